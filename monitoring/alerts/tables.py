"""The tables of the experiments that one round looks at in depth."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from typing import Any

import polars as pl

from liftwatch.monitoring.rows import Rows
from liftwatch.snapshot import Snapshot
from liftwatch.tables.histograms import HISTOGRAMS
from liftwatch.tables.table import Table
from liftwatch.times import NEVER, WEEK, Micros


class Tables:
    def __init__(self, snapshot: Snapshot, only: Collection[str] | None = None) -> None:
        """A table is merged for all of its experiments at once, so name the `only` ones needed."""
        self.snapshot = snapshot if only is None else _narrowed(snapshot, only)
        self._rows: dict[tuple[Table, str], Rows] = {}
        self._histograms: dict[Micros, dict[tuple[Any, ...], pl.DataFrame]] = {}

    def rows(self, table: Table, experiment: str) -> Rows:
        """Merged, and in order of period."""
        if (table, experiment) not in self._rows:
            merged = self.snapshot.rows(table, experiment)
            self._rows[table, experiment] = Rows.of(merged).sorted("period")
        return self._rows[table, experiment]

    def histograms(self, experiment: str, start: Micros, end: Micros) -> pl.DataFrame:
        """Not yet merged: the whole table is too large to merge for the sake of a few days."""
        lately, period = self.snapshot.newest - 3 * WEEK, pl.col("period")
        since = lately if start >= lately and NEVER not in self._histograms else NEVER
        if since not in self._histograms:
            recent = _stacked(self.snapshot, HISTOGRAMS).filter(period >= since)
            self._histograms[since] = recent.partition_by("experiment", as_dict=True)
        rows = self._histograms[since].get((experiment,), HISTOGRAMS.schema.to_frame())
        return rows.filter(period.is_between(start, end, closed="left"))


def _stacked(snapshot: Snapshot, table: Table) -> pl.DataFrame:
    return pl.concat(snapshot.parts(table) or [table.schema.to_frame()])


def _narrowed(snapshot: Snapshot, experiments: Collection[str]) -> Snapshot:
    @cache
    def parts(table: Table) -> list[pl.DataFrame]:
        return [_stacked(snapshot, table).filter(pl.col("experiment").is_in(list(experiments)))]

    newest = snapshot.newest_events, snapshot.newest_assignment
    return Snapshot(parts, snapshot.clocks, *newest, snapshot.taken_at, snapshot.sources)
