"""Great Expectations gives every verdict, on a small frame of measures of the whole data."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

from data_checks.results import SAMPLES, WORST_FIRST, CheckResult, Rows, Status, plain, printable
from recsys.config import Config
from recsys.config.checks import CHECKS, CheckSettings, Severity
from recsys.log.calendar import to_datetime

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Measure:
    """One figure that must not be over its check's limit."""

    check: str
    value: float
    subject: str
    """The day, or the table or column at a cutoff, that was measured."""
    cause: str
    """What is wrong with the subject if the figure is too high."""
    samples: Callable[[], Rows] = list
    day: date | None = None
    """The day that a waiver must name."""
    excuse: str = ""
    """Why a failure only warns, if it does."""


def eve_of(cutoff: int, config: Config) -> date:
    """The last day with any time before the cutoff."""
    return to_datetime(cutoff - 1, config.data.timezone).date()


def validate(frame: "pd.DataFrame", expectations: Sequence[Any]) -> list[dict[str, Any]]:
    """Great Expectations' result for each expectation, in the order given."""
    import great_expectations as gx
    from great_expectations.data_context.types import base

    settings = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    source = gx.get_context(settings, mode="ephemeral").data_sources.add_pandas("recsys")
    definition = source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("all")
    numbered = [e.copy(update={"meta": {"number": n}}) for n, e in enumerate(expectations)]
    suite = gx.ExpectationSuite("suite", numbered)
    results = definition.get_batch({"dataframe": frame}).validate(suite, result_format="SUMMARY")
    by_number = {
        own["expectation_config"]["meta"]["number"]: own
        for own in plain([result.to_json_dict() for result in results.results])
    }
    return [by_number[number] for number in range(len(expectations))]


def crash_of(validation: dict[str, Any]) -> str | None:
    """The exception, if the expectation raised one. After a crash they are keyed by metric."""
    info = validation["exception_info"] or {}
    for exception in [info] if "raised_exception" in info else info.values():
        if exception["raised_exception"]:
            return f"the expectation crashed ({exception['exception_message']})"
    return None


def stake(check: str, severity: Severity, day: date | None, settings: CheckSettings) -> Status:
    """The status that a failure of this check on this day would get."""
    if settings.waiver(check, day):
        return "waived"
    return "failed" if severity == "error" else "warned"


def waiver_note(check: str, status: Status, day: date | None, settings: CheckSettings) -> str:
    if waiver := settings.waiver(check, day):
        return f"; waived: {waiver.reason}"
    return f", or waive {check} for {day}" if day and status == "failed" else ""


def judge(suite: str, measures: Iterable[Measure], config: Config) -> list[CheckResult]:
    """One result for each check that was measured.

    A check has one column, and one expectation, for each status that its failure could get.
    """
    import pandas as pd
    from great_expectations.expectations import ExpectColumnMaxToBeBetween

    settings = config.checks
    groups: dict[tuple[str, Status], list[Measure]] = defaultdict(list)
    for measure in measures:
        severity = settings.severity.get(measure.check, CHECKS[measure.check].severity)
        if severity != "off":
            severity = "warning" if measure.excuse else severity
            status = stake(measure.check, severity, measure.day, settings)
            groups[measure.check, status].append(measure)
    columns, expectations = {}, []
    for (check, status), group in groups.items():
        column = check if status == "failed" else f"{check}_if_{status}"
        columns[column] = pd.Series([_figure(measure) for measure in group], dtype=float)
        limit = _limit(check, settings)
        expectations.append(ExpectColumnMaxToBeBetween(column=column, max_value=limit))
    validations = dict(zip(groups, validate(pd.DataFrame(columns), expectations), strict=True))
    results = []
    for check in dict.fromkeys(check for check, _ in groups):
        stakes = [status for status in WORST_FIRST if (check, status) in groups]
        judged = [(status, groups[check, status], validations[check, status]) for status in stakes]
        results.append(_result(suite, check, judged, settings))
    return results


def _figure(measure: Measure) -> float:
    # A maximum would skip NaN, and a measure that could not be taken must not pass.
    return math.inf if math.isnan(measure.value) else measure.value


def _limit(check: str, settings: CheckSettings) -> float:
    return settings.thresholds.get(check, CHECKS[check].limit)


def _result(
    suite: str,
    check: str,
    judged: list[tuple[Status, list[Measure], dict[str, Any]]],
    settings: CheckSettings,
) -> CheckResult:
    limit = _limit(check, settings)
    for _, _, validation in judged:
        if crash := crash_of(validation):
            return CheckResult(suite, check, "failed", printable(crash), [], validation)
    failures = [group for group in judged if not group[2]["success"]]
    status, measures, validation = (failures or judged)[0]
    worst = max(reversed(measures), key=_figure)
    if not failures:
        message = f"{CHECKS[check].measure}: {worst.value:.3g}, within the limit of {limit:g}"
        return CheckResult(suite, check, "passed", message, [], validation)
    over = (m.subject for _, group, _ in failures for m in group[::-1] if _figure(m) > limit)
    others = [subject for subject in dict.fromkeys(over) if subject != worst.subject]
    message = f"{worst.subject} {worst.cause}"
    if others:
        more = f" and {len(others) - 3} more" if len(others) > 3 else ""
        message += f" (also {', '.join(others[:3])}{more})"
    if status != "waived":
        message += f"; {CHECKS[check].mend}"
    message += waiver_note(check, status, worst.day, settings)
    if status == "warned" and worst.excuse:
        message += f" (only a warning: {worst.excuse})"
    samples = plain(worst.samples()[:SAMPLES])
    return CheckResult(suite, check, status, printable(message), samples, validation)
