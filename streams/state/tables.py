"""A partition's statistics. Each step adds a part, and small parts are merged now and then."""

from __future__ import annotations

from collections.abc import Collection

import polars as pl

from liftwatch.streams.state.parts import Parts
from liftwatch.streams.state.store import Shelf, Store
from liftwatch.tables.table import DETAIL_KEPT, Table
from liftwatch.times import Micros

_MOST_PARTS = 16


class StoredTables:
    def __init__(self, store: Store) -> None:
        self.parts = Parts(store, Shelf.TABLES)

    def add(self, table: Table, rows: pl.DataFrame, clock: Micros) -> None:
        """Detail from long before `clock` may be folded."""
        self.parts.add(table.name, rows)
        parts = sorted(self.parts.of(table.name), key=lambda part: part.rows)
        if len(parts) <= _MOST_PARTS:
            return
        # A part is rewritten only with others that add up to about its size, so each row is
        # rewritten a logarithmic number of times.
        count = _MOST_PARTS // 2
        while count < len(parts) and parts[count].rows <= 2 * sum(p.rows for p in parts[:count]):
            count += 1
        merged = table.fold(pl.concat(self.parts.read(parts[:count])), clock - DETAIL_KEPT)
        self.parts.remove(parts[:count])
        self.parts.add(table.name, merged.select(table.schema.names()))

    def drop_experiments(self, names: Collection[str]) -> None:
        for series in self.parts.series:
            parts = self.parts.of(series)
            rows = pl.concat(self.parts.read(parts))
            if "experiment" in rows.columns:
                self.parts.remove(parts)
                self.parts.add(series, rows.filter(~pl.col("experiment").is_in(list(names))))
