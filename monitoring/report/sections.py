"""An experiment's sections, which the report and the status page share."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from markupsafe import Markup

from liftwatch import pages
from liftwatch.monitoring.report import actions, breakdowns, headline, terms
from liftwatch.monitoring.report.blocks import Section
from liftwatch.monitoring.report.evidence import Evidence

if TYPE_CHECKING:
    from liftwatch.monitoring.view import View

_SECTIONS = {
    "verdict": ("", headline.verdict),
    "results": ("What the policy changed", headline.results),
    "attribution": ("Attributed against incremental", headline.attribution),
    "delivery": ("Who was reached", headline.delivery),
    "actions": ("Actions", actions.actions),
    "calibration": ("Do the predictions come true?", actions.calibration),
    "segments": ("Groups", breakdowns.segments),
    "cohorts": ("Over time", breakdowns.cohorts),
    "versions": ("Versions", breakdowns.versions),
    "terms": ("What was measured", terms.terms),
}


def sections(evidence: Evidence, only: Collection[str] | None = None) -> list[Section]:
    """One that has nothing to say is left out."""
    chosen = (each for name, each in _SECTIONS.items() if only is None or name in only)
    return [Section(title, blocks) for title, write in chosen if (blocks := list(write(evidence)))]


def html(view: View, name: str, only: Collection[str] | None = None) -> Markup:
    """For a page that extends `base.html`. `only` names the sections wanted."""
    found = sections(Evidence(view, name), only)
    return Markup(pages.render(__package__, "sections.html", sections=found))
