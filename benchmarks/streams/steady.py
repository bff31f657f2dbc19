"""The CPU that a worker needs when it has caught up, and so takes many small steps."""

import time

import polars as pl

from benchmarks.streams.harness import BOOTSTRAP, bench_for, cpu_seconds, print_heading, print_row
from benchmarks.streams.workload import Workload
from liftwatch.times import DAY

_RATES = (0, 100, 1000, 10_000)
_SECONDS, _SENDS_A_SECOND = 15, 20


def run(arguments):
    print("\nCaught up, with windows maturing. CPU of the worker and Redis.\n")
    print_heading("Events a second", "Share of a core", "µs an event")
    workload = Workload.of_size(1_000_000, days=14)
    events = _in_order(workload)
    needed = sum(_RATES) * _SECONDS
    history, events = events.head(-needed), events.tail(needed)
    with bench_for(workload) as bench:
        workload.publish(BOOTSTRAP, bench.topics, [_by_topic(history)])
        worker = bench.service.start().wait_until_ready()
        bench.wait_for_clock(workload.end - 5 * DAY)
        time.sleep(5)
        for rate in _RATES:
            paced, events = events.head(rate * _SECONDS), events.slice(rate * _SECONDS)
            started, before = time.monotonic(), _cpu(worker, bench)
            workload.publish(BOOTSTRAP, bench.topics, _paced(paced, rate // _SENDS_A_SECOND))
            share = (_cpu(worker, bench) - before) / (time.monotonic() - started)
            print_row(f"{rate:,}", f"{share:.0%}", f"{share / rate * 1e6:,.0f}" if rate else "")
    return True


def _cpu(worker, bench):
    return cpu_seconds(worker.popen.pid) + cpu_seconds(bench.redis.pid)


def _in_order(workload):
    frames = (
        frame.with_columns(topic=topic)
        for frames in workload.chunks()
        for topic, frame in enumerate(frames)
    )
    return pl.concat(frames).sort(pl.col("value").str.extract(r'_at":"([^"]+)'))


def _by_topic(events):
    return [events.filter(topic=topic).drop("topic") for topic in range(2)]


def _paced(events, size):
    started = time.monotonic()
    for number in range(_SECONDS * _SENDS_A_SECOND):
        time.sleep(max(started + number / _SENDS_A_SECOND - time.monotonic(), 0))
        yield _by_topic(events.slice(number * size, size))
