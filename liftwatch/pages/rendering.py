"""The Jinja2 environment: everything is escaped, and a missing variable is an error."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from liftwatch.pages.formats import number, percent

if TYPE_CHECKING:
    import jinja2


@cache
def environment(package: str) -> jinja2.Environment:
    """Templates from the `templates` folder of `package`, beside the shared ones."""
    import jinja2  # `status` needs only this package's formats.

    loaders = [jinja2.PackageLoader(package), jinja2.PackageLoader("liftwatch.pages")]
    pages = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(number=number, percent=percent)
    return pages


def render(package: str, template: str, /, **values: object) -> str:
    """One page, as in `render("liftwatch.models", "report.html", evidence=evidence)`."""
    return environment(package).get_template(template).render(values)
