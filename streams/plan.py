"""The config laid out as arrays and small frames, so that one pass serves every experiment."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from liftwatch.config import Config, Experiment, Metric
from liftwatch.config.alerts import QUIET_PERIOD
from liftwatch.config.experiments import NET_CONTRIBUTION
from liftwatch.errors import InputError
from liftwatch.streams.keys import Space, key_of, scatter
from liftwatch.times import NEVER, Micros

Indexes = NDArray[np.int64]
Times = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_FEW_NAMES = 4
"""Up to so many, comparing with each is quicker than looking up."""


@dataclass(frozen=True)
class Gauge:
    """A number kept per decision: one of an experiment's metrics, or its net contribution."""

    experiment: str
    experiment_index: int
    name: str
    metric: Metric
    window: Micros
    margin: float | None = None
    """Set for net contribution alone, which also takes off the cost."""

    @property
    def key(self) -> tuple[str, str]:
        return self.experiment, self.name


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self.series = pl.Series(self.names, dtype=pl.String)
        self._enum = pl.Enum(self.series)

    def index_of_names(self, names: pl.Series) -> Indexes:
        """Each name's position, or -1."""
        if len(self.names) <= _FEW_NAMES and not names.null_count():
            return _first_true((names == name).to_numpy() for name in self.names)
        known = names.cast(self._enum, strict=False)
        return known.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()


class Codes(Names):
    """Names as the 32-bit codes that stored records carry, whatever the order of the config."""

    def __init__(self, names: Iterable[str], space: Space) -> None:
        super().__init__(names)
        self.codes = np.array([key_of(name, space) >> 32 for name in self.names], np.uint32)
        self.keys = scatter(self.codes)
        if len(set(self.codes.tolist())) < len(self.names):
            raise InputError(f"two of these names share a hash; rename one: {self.names}")
        # In a table this large, the codes more likely than not fall into different slots.
        size = len(self.codes) ** 2 + 1
        while len(set((self.codes % size).tolist())) < len(self.codes):
            size += 1
        self._slots = np.zeros(size, np.min_scalar_type(len(self.codes)))
        self._slots[self.codes % size] = range(len(self.codes))

    def index_of_codes(self, codes: NDArray[np.uint32]) -> Indexes:
        """Each code's position among the names, or -1."""
        if len(self.names) <= _FEW_NAMES:
            return _first_true(codes == code for code in self.codes)
        index = self._slots.take(codes % len(self._slots)).astype(np.int64)
        return np.where(self.codes[index] == codes, index, -1)

    def index_in(self, frame: pl.DataFrame, column: str) -> Indexes:
        return self.index_of_codes(frame[column].to_numpy())

    def newest(self, codes: pl.Series, times: pl.Series) -> dict[str, Micros]:
        """The latest of the times, for each name that occurs."""
        latest = np.full(len(self.names) + 1, NEVER)
        np.maximum.at(latest, self.index_of_codes(codes.to_numpy()), times.to_numpy())
        return {
            name: at
            for name, at in zip(self.names, latest[:-1].tolist(), strict=True)
            if at > NEVER
        }


def _first_true(exclusive: Iterable[Mask]) -> Indexes:
    """For each row, which of the masks is true there, or -1."""
    places = sum(mask.view(np.int8) * np.int8(place) for place, mask in enumerate(exclusive, 1))
    return np.subtract(places, 1, dtype=np.int64)


class Plan:
    """Arrays named `gauge_*` have one entry per gauge; the others, one per experiment."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._examples: dict[tuple[str, ...], Indexes] = {}
        self.experiments = Codes(config.experiments, Space.EXPERIMENT_NAME)
        self.events = Codes(config.event_names, Space.EVENT_NAME)
        self.gauges = [
            gauge
            for index, (name, experiment) in enumerate(config.experiments.items())
            for gauge in _gauges(name, index, experiment)
        ]

        self.longest_window = self.per_experiment(lambda each: each.longest_window)
        self.by_decision = self.per_experiment(lambda each: each.repeats == "by_decision")
        self.first_only = self.per_experiment(lambda each: each.repeats == "first")
        self.by_unit = self.per_experiment(lambda each: each.randomised_by == "unit")
        self.remembers_units = self.by_unit | self.first_only
        self.arm_count = self.per_experiment(lambda each: len(each.arm_names))
        self._first_arm = np.cumsum(self.arm_count) - self.arm_count
        self._arm_names = pl.Series(
            [arm for experiment in config.experiments.values() for arm in experiment.arm_names]
        )

        event_index = {name: index for index, name in enumerate(self.events.names)}
        self.gauge_experiment = self.per_gauge(lambda gauge: gauge.experiment_index)
        self.gauge_window = self.per_gauge(lambda gauge: gauge.window)
        self.gauge_window_index = np.unique(self.gauge_window, return_inverse=True)[1]
        self.gauge_event = self.per_gauge(lambda gauge: event_index[gauge.metric.event])
        self.gauge_minus = self.per_gauge(
            lambda gauge: event_index.get(gauge.metric.minus or "", -1)
        )
        self.gauge_is_any = self.per_gauge(lambda gauge: gauge.metric.measure == "any")
        self.gauge_is_sum = self.per_gauge(lambda gauge: gauge.metric.measure == "sum")
        self.gauge_margin = self.per_gauge(lambda gauge: gauge.margin or np.nan)
        self.gauge_is_guardrail = self.per_gauge(
            lambda gauge: gauge.margin is None and gauge.metric.guardrail is not None
        )
        self.gauge_is_net = ~np.isnan(self.gauge_margin)
        self.gauge_is_primary = self.per_gauge(
            lambda gauge: gauge.name == config.experiments[gauge.experiment].primary
        )
        self.gauge_is_watched = self.gauge_is_primary | self.gauge_is_guardrail
        self.gauge_names = pl.Series([gauge.name for gauge in self.gauges])
        self.gauge_count = np.bincount(self.gauge_experiment)
        self.first_gauge = np.cumsum(self.gauge_count) - self.gauge_count

    def per_experiment(self, read: Callable[[Experiment], object]) -> NDArray[Any]:
        return np.array([read(experiment) for experiment in self.config.experiments.values()])

    def alike_in(
        self, experiments: Indexes, *settings: str
    ) -> Iterator[tuple[Experiment, Indexes]]:
        """The rows whose experiments agree on these settings, with one of those experiments."""
        if settings not in self._examples:
            texts = self.per_experiment(lambda each: repr(attrgetter(*settings)(each)))
            _, first, kind = np.unique(texts, return_index=True, return_inverse=True)
            self._examples[settings] = first[kind]
        examples = self._examples[settings][experiments]
        for index in np.flatnonzero(np.bincount(examples)):
            example = self.config.experiments[self.experiments.names[index]]
            yield example, np.flatnonzero(examples == index)

    def per_gauge(self, read: Callable[[Gauge], object]) -> NDArray[Any]:
        return np.array([read(gauge) for gauge in self.gauges])

    def over_experiment(self, reduce: np.ufunc, per_gauge: NDArray[Any]) -> NDArray[Any]:
        """Reduce a value per gauge to one per experiment."""
        reduced: NDArray[Any] = reduce.reduceat(per_gauge, self.first_gauge)
        return reduced

    def over_event(self, reduce: np.ufunc, per_gauge: NDArray[Any]) -> NDArray[Any]:
        """Reduce a value per gauge to one per event, over the gauges that use the event."""
        return np.array([reduce.reduce(per_gauge[users]) for users in self.event_gauges])

    def arm_names(self, experiments: Indexes, arms: NDArray[np.integer]) -> pl.Series:
        places: Indexes = self._first_arm[experiments] + arms
        return self._arm_names[places]

    def names_of(self, experiments: Indexes, arms: NDArray[np.integer]) -> dict[str, pl.Series]:
        """The columns `experiment` and `arm`."""
        return {
            "experiment": self.experiments.series[experiments],
            "arm": self.arm_names(experiments, arms),
        }

    @cached_property
    def event_gauges(self) -> list[Indexes]:
        return [
            np.flatnonzero((self.gauge_event == event) | (self.gauge_minus == event))
            for event in range(len(self.events.names))
        ]

    @cached_property
    def event_is_guarded(self) -> Mask:
        return self.over_event(np.logical_or, self.gauge_is_guardrail)

    @cached_property
    def gauge_memory(self) -> Times:
        """How long an outcome is kept once every decision that could hold it has closed.

        That is for recognising its repeats, and on a guardrail, its unit's next event.
        """
        longest = self.longest_window[self.gauge_experiment]
        memory: Times = np.maximum(longest, QUIET_PERIOD * self.gauge_is_guardrail)
        return memory


def _gauges(name: str, index: int, experiment: Experiment) -> list[Gauge]:
    gauges = [
        Gauge(name, index, metric_name, metric, experiment.window_of(metric_name))
        for metric_name, metric in experiment.metrics.items()
    ]
    if money := experiment.money:
        metric, window = experiment.metrics[money.metric], experiment.window_of(money.metric)
        gauges.append(Gauge(name, index, NET_CONTRIBUTION, metric, window, money.margin))
    return gauges
