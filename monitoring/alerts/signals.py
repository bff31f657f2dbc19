"""What every detector tells the ledger: when a condition began, and when it was ruled out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from liftwatch.monitoring.alerts.alert import Alert
from liftwatch.monitoring.rows import Floats, Mask, Times
from liftwatch.times import Micros

BUDGET_DAYS = 90
"""The span over which a chance of a false alarm is stated."""


class Onset(NamedTuple):
    at: Micros
    value: float | None
    detail: str
    bar: float = 0.0
    tier: str | None = None


class Detector(Protocol):
    """Both answers depend on the data alone, so that a replay finds what a live run found."""

    def onset(self, since: Micros) -> Onset | None:
        """The first time that evidence gathered from `since` on was enough."""

    def end(self, alert: Alert) -> Micros | None:
        """The first time after its start that evidence ruled it out. No data is no evidence."""


class Signal(NamedTuple):
    name: str
    labels: Mapping[str, str]
    detector: Detector


@dataclass(frozen=True)
class Findings:
    """A detector whose looks have already been taken."""

    onsets: Sequence[Onset] = ()
    clears: Sequence[Micros] = ()

    def onset(self, since: Micros) -> Onset | None:
        found = (onset for onset in self.onsets if onset.at >= since)
        return min(found, key=lambda onset: onset.at, default=None)

    def end(self, alert: Alert) -> Micros | None:
        return min((clear for clear in self.clears if clear > alert.started_at), default=None)


@dataclass(frozen=True)
class Tiers:
    """Fires with the first of its tiers, and that tier alone can end the alert."""

    tiers: Mapping[str, Detector]

    def onset(self, since: Micros) -> Onset | None:
        onsets = {tier: detector.onset(since) for tier, detector in self.tiers.items()}
        found = [onset._replace(tier=tier) for tier, onset in onsets.items() if onset]
        return Findings(found).onset(since)

    def end(self, alert: Alert) -> Micros | None:
        # The config may have dropped the tier since; its bar means nothing to another.
        detector = self.tiers.get(alert.labels["tier"])
        return None if detector is None else detector.end(alert)


def first(mask: Mask) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def rounded(number: float | None) -> float | None:
    """Three significant digits, so that replicas which differ slightly store the same alert."""
    return float(f"{number:.3g}") if number is not None and math.isfinite(number) else None


def running(values: Floats) -> Floats:
    """Sums along the first axis, from a leading zero: a span's sum is a difference of two."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), values.cumsum(axis=0)])


def trailing(periods: Times, values: Floats, length: Micros) -> Floats:
    """For each of the ascending periods, the sum over it and those less than `length` before."""
    sums = running(values)
    return sums[1:] - sums[np.searchsorted(periods, periods - length, side="right")]


def divide(above: Floats, below: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)
