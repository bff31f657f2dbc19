"""Events per CPU-second on Kafka and Redis, beside the peers and the ceiling."""

import sys
from operator import itemgetter

from benchmarks.streams.harness import (
    BOOTSTRAP,
    bench_for,
    peer_cell,
    print_heading,
    print_row,
    run_command,
    run_peer,
    same_totals,
    source_topics,
)
from benchmarks.streams.workload import Workload

_PEER_LIMITS = {"quix": 1_000_000, "faust_tables": 100_000}
"""The most events that each is given, about a minute's worth. The plain case has ten times."""
_MOST_SKEWED_FOR_PEERS = 100_000
"""With a million events, the busiest unit's state is too large for Quix's changelog."""
_REPEATS = 3
_REPEATED_UP_TO = 100_000
"""Short runs vary most. Faust's are never short."""
_OTHER_CASES_AT = 1_000_000


def run(arguments):
    """Returns whether every peer's totals equal ours."""
    print("\nLive, in events per CPU-second. In brackets: how many times as fast liftwatch is.\n")
    figures = "liftwatch", "Quix Streams", "Faust Tables", "Ceiling", "In Redis"
    print_heading("Events", "Case", *figures, "Worker, MB", "status, s", "Scrape, s")
    agreed = []
    for size in arguments.events:
        for experiments in (1, 20):
            for skewed in (False, True):
                workload = Workload.of_size(size, experiments=experiments, skewed=skewed)
                peers = [name for name in arguments.peers if size <= _most_events(name, workload)]
                workers = (1, 2) if workload.is_plain and size == _OTHER_CASES_AT else (1,)
                agreed.append(_compare(workload, size, peers, arguments.peers_python, workers))
        if size == _OTHER_CASES_AT:
            _compare(Workload.of_size(size, bot_outcomes=size), size, [], None, (1,))
    return all(agreed)


def _most_events(peer, workload):
    limit = _PEER_LIMITS.get(peer, 0)
    if workload.skewed:
        return min(limit, _MOST_SKEWED_FOR_PEERS)
    return 10 * limit if workload.is_plain else limit


def _compare(workload, size, peers, peers_python, worker_counts):
    repeats = _REPEATS if size <= _REPEATED_UP_TO else 1
    with source_topics() as topics:
        events = workload.publish(BOOTSTRAP, topics)
        ceiling = _median(
            run_peer(sys.executable, "ceiling", workload, topics, events) for _ in range(repeats)
        )
        runs = {
            workers: _median(_measure(workload, topics, workers) for _ in range(repeats))
            for workers in worker_counts
        }
        theirs = {
            name: _median(
                run_peer(peers_python, name, workload, topics, events)
                for _ in range(1 if name == "faust_tables" else repeats)
            )
            for name in peers
        }
    for workers, ours in runs.items():
        spent = ours["cpu_seconds"]
        print_row(
            f"{events:,}",
            workload.description + (f", {workers} workers" if workers > 1 else ""),
            f"{events / spent:,.0f}",
            *(peer_cell(theirs.get(name), ours, events) for name in _PEER_LIMITS),
            f"{events / ceiling['cpu_seconds']:,.0f} ({ceiling['cpu_seconds'] / spent:.0%})",
            f"{ours['in_redis'] / spent:.0%}",
            f"{ours['peak_bytes'] / 1e6:.0f}",
            f"{ours['status_seconds']:.2f}",
            f"{ours['scrape_seconds']:.2f}",
        )
    every = [*runs.values(), *theirs.values()]
    return all(same_totals(runs[1]["totals"], each["totals"]) for each in every)


def _measure(workload, topics, workers):
    with bench_for(workload, topics) as bench:
        ours = bench.run(workload, workers)
        status = run_command("status", "-c", bench.service.path, "--json")
        return ours | {"status_seconds": status[1]}


def _median(results):
    ordered = sorted(results, key=itemgetter("cpu_seconds"))
    return ordered[len(ordered) // 2]
