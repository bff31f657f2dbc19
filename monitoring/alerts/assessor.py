"""Running every detector on a snapshot, and keeping what they find."""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from liftwatch.config import Config
from liftwatch.errors import UnavailableError
from liftwatch.monitoring.alerts import drift, harm, integrity, pipeline, revalidation
from liftwatch.monitoring.alerts.alert import Alert, Change
from liftwatch.monitoring.alerts.assessment import Assessment, GuardrailReading
from liftwatch.monitoring.alerts.ledger import LEDGERS, PIPELINE, Ledger
from liftwatch.monitoring.alerts.parts import Decided, PartReader, Sightings
from liftwatch.monitoring.alerts.scene import Progress, Scene
from liftwatch.monitoring.alerts.tables import Tables
from liftwatch.monitoring.explain import detectors as model_detectors
from liftwatch.records import Records
from liftwatch.snapshot import Snapshot
from liftwatch.times import HOUR, NEVER, Micros
from liftwatch.validation import CHALLENGERS, VALIDATIONS

_SLOW_PASSES_PER_ROUND = 8
"""So that the turn of an hour never holds up the guardrails for long."""

_log = logging.getLogger(__name__)


class Assessor:
    """Any number of these may share `records`. One must not be used by two threads at once.

    `announce` is given each start and end at least once. If it raises `UnavailableError`, the
    round still counts, and the same changes are offered in the next.
    """

    def __init__(
        self,
        config: Config,
        records: Records,
        announce: Callable[[list[Change]], None] | None = None,
    ) -> None:
        self._config, self._records, self._announce = config, records, announce
        self._ledgers: dict[str, Ledger] = {}
        """As last seen, to be put back if Redis rolls back."""
        self._backgrounds: dict[str, tuple[Hashable, harm.Background]] = {}
        """Each with the state of its inputs, least recently made first."""
        self._parts = PartReader()
        self._lag = pipeline.LagWatch(config.alerts.max_lag)
        self._loads = pipeline.LoadWatch(config)

    def assess(self, snapshot: Snapshot) -> Assessment:
        progress = Progress(self._config, snapshot, self._parts.fates(snapshot))
        stored, sightings = LEDGERS.read(self._records), self._parts.sightings(snapshot)
        scenes, readings = self._scenes(progress), {}
        due = self._due(scenes)
        loading = self._loads.loading(snapshot)
        for scene in scenes:
            ledger = self._known(scene.name, stored)
            if scene.validation:
                ledger = ledger.validated(scene.validation)
            if scene.name in due:
                ledger = self._slow_pass(due[scene.name], ledger)
            ledger, readings[scene.name] = self._fast_pass(scene, ledger, sightings, loading)
            self._keep(scene.name, ledger, stored.get(scene.name, Ledger()))
        ledger = self._pipeline_pass(progress, scenes, self._known(PIPELINE, stored), loading)
        self._keep(PIPELINE, ledger, stored.get(PIPELINE, Ledger()))
        self._tell()
        return self._assessment(readings)

    def _scenes(self, progress: Progress) -> list[Scene]:
        validations = {name: each[-1] for name, each in VALIDATIONS.read(self._records).items()}
        challengers = CHALLENGERS.read(self._records)
        decided, tables = self._parts.decided(progress.snapshot), Tables(progress.snapshot)
        return [
            Scene(
                name,
                experiment,
                progress,
                decided.get(name, Decided()),
                validations.get(name),
                challengers.get(name, []),
                tables,
            )
            for name, experiment in self._config.experiments.items()
        ]

    def _due(self, scenes: Sequence[Scene]) -> dict[str, Scene]:
        """The experiments whose slow detectors have something new to look at."""
        stamps = {scene.name: _stamp(scene) for scene in scenes}
        moved = [name for name, (seen, _) in self._backgrounds.items() if seen != stamps[name]]
        names = {*moved[:_SLOW_PASSES_PER_ROUND], *(stamps.keys() - self._backgrounds.keys())}
        tables = Tables(scenes[0].snapshot, names if len(names) < len(scenes) else None)
        return {
            each.name: dataclasses.replace(each, tables=tables)
            for each in scenes
            if each.name in names
        }

    def _slow_pass(self, scene: Scene, ledger: Ledger) -> Ledger:
        background = harm.Background(scene)
        exposures = background.exposures
        baseline = revalidation.measured(scene, background, ledger.baseline)
        any_exposure = next(iter(exposures.values()))
        days = drift.judge_new_days(scene, self._records, any_exposure, baseline.judged)
        signals = [
            *harm.negative_lift(scene, background),
            *(integrity.sample_ratio(scene, *each) for each in exposures.items()),
            *integrity.changed_arms(scene),
            *integrity.deliveries(scene),
            *days.signals,
            *model_detectors.signals(scene),
            revalidation.due("feature_set", days.feature_set),
            revalidation.due("population", days.population),
            *revalidation.changes(scene, background, baseline),
        ]
        self._backgrounds.pop(scene.name, None)
        self._backgrounds[scene.name] = _stamp(scene), background
        ledger = ledger.advanced(scene.name, signals, baseline.validated_at)
        return replace(ledger, baseline=replace(baseline, judged=days.judged))

    def _fast_pass(
        self, scene: Scene, ledger: Ledger, sightings: Sightings, loading: Mapping[str, Micros]
    ) -> tuple[Ledger, list[GuardrailReading]]:
        ledger, readings = self._backgrounds[scene.name][1].guarded(scene, sightings, ledger)
        ledger = ledger.advanced(scene.name, pipeline.silent_events(scene, loading))
        validated_at = scene.validation.at if scene.validation else NEVER
        consequences = revalidation.consequences(ledger.alerts)
        return ledger.advanced(scene.name, consequences, validated_at), readings

    def _pipeline_pass(
        self,
        progress: Progress,
        scenes: Sequence[Scene],
        ledger: Ledger,
        loading: Mapping[str, Micros],
    ) -> Ledger:
        alerts = (alert for scene in scenes for alert in self._ledgers[scene.name].alerts)
        any_silent = any(alert.name == "EventSilent" and alert.firing for alert in alerts)
        signals = [
            *pipeline.refused_events(progress, ledger),
            *pipeline.lost_events(progress.snapshot, ledger),
            *pipeline.stalled_sources(progress, scenes, any_silent, loading),
            *self._lag.signals(progress.snapshot),
        ]
        return ledger.advanced(None, signals)

    def _known(self, key: str, stored: Mapping[str, Ledger]) -> Ledger:
        return self._ledgers.get(key, Ledger()).merged(stored.get(key, Ledger()))

    def _keep(self, key: str, ledger: Ledger, stored: Ledger | None) -> None:
        self._ledgers[key] = ledger
        if ledger != stored:
            kept = LEDGERS.update(self._records, key, lambda old: (old or Ledger()).merged(ledger))
            self._ledgers[key] = kept or ledger

    def _tell(self) -> None:
        pending = {key: list(ledger.unannounced()) for key, ledger in self._ledgers.items()}
        if self._announce is None or not any(pending.values()):
            return
        try:
            self._announce([change for changes in pending.values() for change in changes])
        except UnavailableError as error:
            _log.warning("alert changes will be announced later: %s", error)
            return
        for key in filter(pending.get, pending):
            self._keep(key, self._ledgers[key].announced(), None)

    def _assessment(self, readings: dict[str, list[GuardrailReading]]) -> Assessment:
        shared = self._ledgers[PIPELINE].alerts
        alerts = {name: _by_start([*self._ledgers[name].alerts, *shared]) for name in readings}
        return Assessment(
            alerts=alerts,
            untrusted={name: list(dict.fromkeys(_doubts(alerts[name]))) for name in alerts},
            uneven_return={
                name: any(each.is_uneven for each in background.exposures.values())
                for name, (_, background) in self._backgrounds.items()
            },
            guardrails=readings,
            every_alert=_by_start([a for each in self._ledgers.values() for a in each.alerts]),
        )


def _stamp(scene: Scene) -> Hashable:
    """Changes with each hour, each validation and each 1% more decisions."""
    progress, clocks = scene.progress, scene.snapshot.clocks
    times = [
        progress.closed,
        *(clocks.get((scene.name, m), NEVER) for m in scene.experiment.metrics),
    ]
    return (
        tuple(time // HOUR for time in times),
        round(100 * math.log1p(scene.decided.total)),
        scene.validation.at if scene.validation else None,
    )


def _doubts(alerts: Sequence[Alert]) -> Iterator[str]:
    for alert in alerts:
        if alert.kind.undermines == "never":
            continue
        if alert.firing:
            yield f"{alert.name}: {alert.kind.meaning}"
        elif alert.awaits_a_person:
            yield f"{alert.name} has ended, but the decisions made meanwhile are in the lift."


def _by_start(alerts: list[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: alert.started_at)
