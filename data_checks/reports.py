"""Results for a terminal and for a CI server."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from rich.console import Console
from rich.table import Table
from rich.text import Text

from data_checks.results import WORST_FIRST, CheckResult, printable, spell_row

_STYLES = {"failed": "bold red", "waived": "cyan", "warned": "yellow", "passed": "green"}


def by_suite(results: Sequence[CheckResult]) -> dict[str, list[CheckResult]]:
    """Each suite's results, the worst first."""
    suites: dict[str, list[CheckResult]] = {result.suite: [] for result in results}
    for result in sorted(results, key=lambda result: WORST_FIRST.index(result.status)):
        suites[result.suite].append(result)
    return suites


def spell_counts(results: Sequence[CheckResult]) -> str:
    counts = Counter(result.status for result in results)
    return ", ".join(f"{counts[status]} {status}" for status in WORST_FIRST if counts[status])


def print_results(results: Sequence[CheckResult], console: Console) -> None:
    """A row for each suite, then each check that did not pass, with its sample rows."""
    suites = by_suite(results)
    table = Table("Suite", "Checks", box=None, pad_edge=False)
    for suite, own in suites.items():
        table.add_row(Text(printable(suite)), Text(spell_counts(own), _STYLES[own[0].status]))
    console.print(table)
    # Failures come last, where a CI log is read first, and unwrapped, so that they can be searched.
    for status in reversed(WORST_FIRST[:-1]):
        for result in (result for result in results if result.status == status):
            heading = (printable(f"{status} {result.suite}.{result.name}"), _STYLES[status])
            console.print(Text.assemble("\n", heading, f": {result.message}"), soft_wrap=True)
            for row in result.samples:
                console.print(Text(f"    {spell_row(row)}", "dim"), soft_wrap=True)


def write_junit(results: Sequence[CheckResult], path: Path) -> None:
    """A test case for each check. A waived one is skipped, and a warning is its output."""

    def counts(own: Sequence[CheckResult]) -> dict[str, str]:
        statuses = Counter(result.status for result in own)
        totals = {"tests": len(own), "failures": statuses["failed"], "skipped": statuses["waived"]}
        return {name: str(count) for name, count in totals.items()} | {"errors": "0"}

    root = ElementTree.Element("testsuites", counts(results), name="recsys check")
    for name, own in by_suite(results).items():
        suite = ElementTree.SubElement(root, "testsuite", counts(own), name=printable(name))
        for result in own:
            names = {"classname": printable(name), "name": printable(result.name)}
            case = ElementTree.SubElement(suite, "testcase", names)
            if tag := {"failed": "failure", "waived": "skipped"}.get(result.status):
                detail = ElementTree.SubElement(case, tag, message=result.message)
            else:
                detail = ElementTree.SubElement(case, "system-out")
            lines = [f"{result.status}: {result.message}", *map(spell_row, result.samples)]
            detail.text = "\n".join(lines)
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
