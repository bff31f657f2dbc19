"""Decoding source records and sharing them out by unit, whatever their keys and partitions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import msgspec
import numpy as np
import polars as pl

from liftwatch.streams.admit import Admitted, Admitter
from liftwatch.streams.batch import Batch
from liftwatch.streams.dead_letters import DeadLetter
from liftwatch.streams.decode import Decoder, Headers
from liftwatch.streams.frames import to_bytes
from liftwatch.streams.live.envelope import ENVELOPE_FORMAT, EndCheck, Envelope, Report
from liftwatch.streams.live.horizon import Horizon
from liftwatch.streams.live.origins import Origins
from liftwatch.streams.parsed import Parsed
from liftwatch.streams.plan import Indexes, Mask, Plan, Times
from liftwatch.times import NEVER, Micros


@dataclass(frozen=True)
class Fetched:
    """All the records of one source partition from `first_offset` up to `next_offset`."""

    topic: str
    partition: int
    first_offset: int
    next_offset: int
    offsets: Sequence[int] = ()
    payloads: Sequence[bytes | None] = ()
    headers: Sequence[Headers] = ()
    """Empty unless the topic's decoder needs them."""
    check: EndCheck | None = None
    came_from: str | None = None
    """For dead letters that are sent in again, the topic whose format they are in."""

    def halves(self) -> tuple[Fetched, Fetched]:
        half = len(self.offsets) // 2
        middle = self.offsets[half] if self.offsets else self.next_offset

        def cut(part: slice) -> Fetched:
            offsets, payloads, headers = self.offsets[part], self.payloads[part], self.headers[part]
            return replace(self, offsets=offsets, payloads=payloads, headers=headers)

        head = replace(cut(slice(half)), next_offset=middle, check=None)
        return head, replace(cut(slice(half, None)), first_offset=middle)


@dataclass
class Routed:
    envelopes: list[list[bytes]]
    """For each target partition, in order."""
    reports: list[Report]
    dead_letters: list[DeadLetter] = field(default_factory=list)


class Router:
    def __init__(self, plan: Plan, partitions: int, most_bytes: int) -> None:
        self._plan, self._partitions, self._most_bytes = plan, partitions, most_bytes
        self._admitter = Admitter(plan)
        config = plan.config
        self.horizon = Horizon(config)
        self.decoders = {
            topic: Decoder(config, [each for each in config.live_sources if each.topic == topic])
            for topic in config.topics
        }

    def route(
        self, fetched: Sequence[Fetched], now: Micros, forgotten: frozenset[int] = frozenset()
    ) -> Routed:
        """Every partition gets an envelope, since each needs every source's progress."""
        reports = [
            Report(each.topic, each.partition, each.first_offset, each.next_offset, each.check)
            for each in fetched
        ]
        blank = Envelope(ENVELOPE_FORMAT, now, self._plan.events.names, reports)
        if not any(each.offsets for each in fetched):
            for report in reports:
                self.horizon.may_be_late(report, np.empty(0, np.int64), now)
            return Routed([[blank.to_bytes()]] * self._partitions, reports)

        records = _Records(fetched)
        admitted = self._admit(records, now, forgotten)
        times = records.times_by_report(admitted)
        _report_times(self._plan, reports, times, records.report, admitted.batch)
        may_be_late = np.concatenate(
            [self.horizon.may_be_late(*each, now) for each in zip(reports, times, strict=True)]
        )
        envelopes = [
            _filled(blank, share, records, may_be_late).to_bytes()
            for share in admitted.batch.shares(self._partitions)
        ]
        if max(map(len, envelopes)) > self._most_bytes and len(records.payloads) > 1:
            head, tail = (self.route(half, now, forgotten) for half in _halve(fetched))
            both = zip(head.envelopes, tail.envelopes, strict=True)
            return Routed([a + b for a, b in both], reports, head.dead_letters + tail.dead_letters)
        letters = [records.dead_letter(*refusal) for refusal in admitted.rejected]
        return Routed([[envelope] for envelope in envelopes], reports, letters)

    def _admit(self, records: _Records, now: Micros, forgotten: frozenset[int]) -> Admitted:
        parsed = Parsed.concat(
            (rows.start, self.decoders[topic].decode(records.payloads[rows], records.headers[rows]))
            for topic, rows in records.by_topic()
        )
        return self._admitter.admit(parsed, now, forgotten=forgotten)


class _Records:
    """A batch's records end to end. A record's position here is its `row`."""

    def __init__(self, fetched: Sequence[Fetched]) -> None:
        self._fetched = fetched
        self.payloads: list[bytes | None] = []
        self.headers: list[Headers] = []
        for each in fetched:
            self.payloads += each.payloads
            self.headers += each.headers or [None] * len(each.payloads)
        self.report: Indexes = np.arange(len(fetched)).repeat([len(e.offsets) for e in fetched])
        self.offsets: Indexes = np.concatenate([np.asarray(e.offsets, np.int64) for e in fetched])
        self._has_headers = any(each.headers for each in fetched)

    def origins(self, with_payloads: Indexes, others: Indexes) -> Origins:
        rows, kept = np.r_[with_payloads, others], with_payloads.tolist()
        payloads, headers = self.payloads, self.headers
        return Origins(
            rows,
            self.report[rows],
            self.offsets[rows],
            [payloads[row] for row in kept],
            [headers[row] for row in kept] if self._has_headers else [],
        )

    def times_by_report(self, admitted: Admitted) -> list[Times]:
        """Each record's time, or `NEVER` where it has no sound one."""
        times = np.full(len(self.report), NEVER)
        times[admitted.valid_times["row"].to_numpy()] = admitted.valid_times["at"].to_numpy()
        return np.split(
            times, np.cumsum([len(each.offsets) for each in self._fetched[:-1]], dtype=np.int64)
        )

    def by_topic(self) -> list[tuple[str, slice]]:
        """Runs of rows that one decoder reads."""
        runs, start = [], 0
        for topic, run in groupby(self._fetched, lambda each: each.came_from or each.topic):
            if count := sum(len(each.offsets) for each in run):
                runs.append((topic, slice(start, start := start + count)))
        return runs

    def dead_letter(self, row: int, reason: str, detail: str) -> DeadLetter:
        source, headers = self._fetched[self.report[row]], self.headers[row]
        return msgspec.structs.replace(
            DeadLetter.of(self.payloads[row], reason, detail),
            topic=source.topic,
            partition=source.partition,
            offset=int(self.offsets[row]),
            came_from=source.came_from,
            headers=headers and list(headers),
        )


def _report_times(
    plan: Plan, reports: list[Report], by_report: list[Times], report_of_row: Indexes, batch: Batch
) -> None:
    def newest(
        frame: pl.DataFrame, column: str, kind: Indexes | int = 0, kinds: int = 1
    ) -> list[list[Micros]]:
        times = np.full(len(reports) * kinds, NEVER)
        slots = report_of_row[frame["row"].to_numpy()] * kinds + kind
        np.maximum.at(times, slots, frame[column].to_numpy())
        return list(times.reshape(-1, kinds).tolist())

    (decisions, outcomes, _), events = batch.frames, plan.events
    for report, times, (assigned,), occurred in zip(
        reports,
        by_report,
        newest(decisions, "assigned_at"),
        newest(outcomes, "occurred_at", events.index_in(outcomes, "event"), len(events.names)),
        strict=True,
    ):
        if len(times):
            report.first_time, report.newest = (
                int(times[np.argmax(times > NEVER)]),
                int(times.max()),
            )
            report.newest_assignment = assigned
            report.newest_events = {
                name: at for name, at in zip(events.names, occurred, strict=True) if at > NEVER
            }


def _filled(blank: Envelope, share: Batch, records: _Records, may_be_late: Mask) -> Envelope:
    if not len(share):
        return blank
    decisions, outcomes, refusals = (frame["row"].to_numpy() for frame in share.frames)
    times = np.r_[
        share.decisions["assigned_at"].to_numpy(), share.outcomes["occurred_at"].to_numpy()
    ]
    events = np.r_[decisions, outcomes]
    is_kept = may_be_late[events]
    origins = records.origins(events[is_kept], np.r_[events[~is_kept], refusals])
    return msgspec.structs.replace(
        blank,
        size=len(share),
        earliest=int(times.min()) if len(times) else None,
        frames=tuple(to_bytes(frame) if len(frame) else None for frame in share.frames),
        origins=origins.to_bytes(),
    )


def _halve(fetched: Sequence[Fetched]) -> tuple[list[Fetched], list[Fetched]]:
    """Two batches in the same order, each with some of the records."""
    filled = [index for index, each in enumerate(fetched) if each.offsets]
    middle = filled[len(filled) // 2]
    if len(filled) > 1:
        return list(fetched[:middle]), list(fetched[middle:])
    head, tail = fetched[middle].halves()
    return [*fetched[:middle], head], [tail, *fetched[middle + 1 :]]
