"""Data Docs: Great Expectations renders each validation, in pages that need no network.

Its own page template loads styles and scripts from public servers, so ours takes its place.
"""

import copy
import html
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from data_checks.reports import by_suite, spell_counts
from data_checks.results import CheckResult


def write_data_docs(results: Sequence[CheckResult], folder: Path) -> Path:
    """Write an index and a page for each suite, in place of any earlier ones."""
    import jinja2
    from great_expectations import __version__ as version
    from great_expectations.render.view import DefaultJinjaComponentView

    view = DefaultJinjaComponentView()
    pages = jinja2.Environment(loader=jinja2.PackageLoader("data_checks", "."), autoescape=True)
    pages.globals |= {
        "counts": spell_counts,
        "expectation": lambda result: view.render({"content_block": _table(result.validation)}),
        "version": version,
        "written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    }
    template, suites = pages.get_template("data_docs.html"), by_suite(results)
    links = {suite: f"suite-{number}.html" for number, suite in enumerate(suites, 1)}
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("suite-*.html"):
        old.unlink()
    for suite, link in [*links.items(), (None, "index.html")]:
        page = template.render(results=results, suites=suites, links=links, suite=suite)
        (folder / link).write_text(page, encoding="utf-8")
    return folder / "index.html"


def _table(validation: dict[str, Any]) -> dict[str, Any]:
    from great_expectations.core import ExpectationValidationResult
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
    from great_expectations.render.renderer.content_block import (
        ValidationResultsTableContentBlockRenderer,
    )

    # The renderers escape an expectation's arguments, but not its description or the data's values.
    settings = copy.deepcopy(validation["expectation_config"])
    found = validation["result"]
    unshown = {name for name in found if name.startswith("partial_")}
    if "unexpected_percent" not in found:  # The renderer fails on a count without a share.
        unshown.add("unexpected_count")
    result = ExpectationValidationResult(
        success=validation["success"],
        expectation_config=ExpectationConfiguration(settings["type"], settings["kwargs"]),
        result={name: _escaped(value) for name, value in found.items() if name not in unshown},
    )
    table: Any = ValidationResultsTableContentBlockRenderer.render([result])
    return table.to_json_dict()


def _escaped(value: Any) -> Any:
    if isinstance(value, list):
        return [_escaped(member) for member in value]
    if isinstance(value, dict):
        return {_escaped(name): _escaped(member) for name, member in value.items()}
    return html.escape(value) if isinstance(value, str) else value
