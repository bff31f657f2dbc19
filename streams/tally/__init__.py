"""From facts to rows of the stored tables."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from liftwatch.streams.facts import Facts
from liftwatch.streams.plan import Plan
from liftwatch.streams.tally import alerts, counts, explain, moments
from liftwatch.tables.table import Table

_TALLIES = (counts, moments, alerts, explain)

TABLES: dict[str, Table] = {table.name: table for each in _TALLIES for table in each.TABLES}


def tally(plan: Plan, facts: Facts) -> Iterator[tuple[Table, pl.DataFrame]]:
    """What these facts add to each table."""
    for each in _TALLIES:
        for table, rows in each.tally(plan, facts):
            if not rows.is_empty():
                yield (
                    table,
                    pl.DataFrame([rows[name].cast(kind) for name, kind in table.schema.items()]),
                )
