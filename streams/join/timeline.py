"""Many series of times, searched all at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from liftwatch.streams.keys import Keys
from liftwatch.streams.plan import Indexes, Mask, Times


class Timeline:
    """Items in order of series, then time. A *position* is a place in that order."""

    def __init__(
        self, items: Indexes, series: Keys, times: Times, ties: NDArray[np.number]
    ) -> None:
        """`ties` orders the items of one series and time."""
        order = np.argsort(series)
        in_order = series[order]
        self.is_start = starts_of_runs(in_order)
        self._series = in_order.compress(self.is_start)
        ranks = np.cumsum(self.is_start) - 1
        # numpy orders complex numbers by their real part, then their imaginary part, and a float
        # holds microseconds exactly until the year 2255.
        points = ranks + 1j * times[order]
        within = np.argsort(points, kind="stable")
        self._points, order = points[within], order[within]
        tied = np.flatnonzero(self._points[1:] == self._points[:-1])
        if len(tied):
            tied = np.union1d(tied, tied + 1)
            order[tied] = order[tied][np.lexsort([ties[order[tied]], self._points[tied]])]
        self.order = order
        self.items: Indexes = items[order]
        self.times: Times = times[order]
        self.ranks: Indexes = ranks

    def __len__(self) -> int:
        return len(self.items)

    def rank_of(self, series: Keys) -> Indexes:
        """Each series' number here, or -1."""
        return find(series, self._series)

    def first_from(self, ranks: Indexes, times: Times) -> Indexes:
        """The position of the first item at or after each time, or just past its series."""
        return np.searchsorted(self._points, ranks + 1j * times)

    def spans(self, series: Keys, starts: Times, ends: Times) -> tuple[Indexes, Indexes]:
        """Where the items from each start and before each end begin, and how many there are."""
        first, count = np.zeros((2, len(series)), np.int64)
        asked, ranks = _found_in_order(series, self._series)
        positions = self.first_from(ranks, starts[asked])
        first[asked], count[asked] = positions, self.first_from(ranks, ends[asked]) - positions
        return first, count

    def latest(self, series: Keys, times: Times) -> Indexes:
        """The last item at or before each time, or -1."""
        if not len(self):
            return np.full(len(series), -1)
        ranks = self.rank_of(series)
        positions = np.maximum(self.first_from(ranks, times + 1) - 1, 0)
        found = (self.ranks[positions] == ranks) & (self.times[positions] <= times)
        return np.where(found, self.items[positions], -1)

    def previous_times(self, otherwise: int) -> Times:
        """By position, the time of the item before in the same series."""
        return np.where(self.is_start, otherwise, np.roll(self.times, 1))


def find(keys: Keys, ascending: Keys) -> Indexes:
    """Each key's position among the ascending keys, or -1."""
    positions = np.full(len(keys), -1)
    asked, found = _found_in_order(keys, ascending)
    positions[asked] = found
    return positions


def _found_in_order(keys: Keys, ascending: Keys) -> tuple[Indexes, Indexes]:
    """Which keys are there, and where. Searching in order stays in the cache, so is far quicker."""
    if not len(ascending):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    asked = np.argsort(keys)
    keys = keys[asked]
    positions = np.searchsorted(ascending, keys)
    is_there = ascending.take(positions, mode="clip") == keys
    return asked.compress(is_there), positions.compress(is_there)


def is_among(keys: Keys, few: Keys) -> Mask:
    """A table of their highest bits rules out nearly all keys without a search."""
    has_prefix = np.zeros(2**16, np.bool_)
    has_prefix[(few >> np.uint64(48)).view(np.int64)] = True
    found = has_prefix[(keys >> np.uint64(48)).view(np.int64)]
    suspects = np.flatnonzero(found)
    found[suspects] = find(keys[suspects], np.sort(few)) >= 0
    return found


def distinct(*keys: Keys) -> Keys:
    """The keys in ascending order, each once."""
    ordered = np.sort(np.concatenate(keys))
    return ordered.compress(starts_of_runs(ordered))


def starts_of_runs(values: NDArray[np.integer]) -> Mask:
    """Where a value differs from the one before it."""
    starts = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def ends_of_runs(values: NDArray[np.integer]) -> Mask:
    return np.roll(starts_of_runs(values), -1)
