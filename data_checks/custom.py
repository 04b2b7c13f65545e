"""The user's own expectations, from `[[checks.expectations]]`, run on every row."""

from collections.abc import Callable, Collection, Mapping
from datetime import date
from typing import Any

import pyarrow as pa

from data_checks.results import SAMPLES, WORST_FIRST, CheckResult, plain, printable
from data_checks.verdicts import crash_of, eve_of, stake, validate, waiver_note
from recsys.base.errors import InputError
from recsys.base.plugins import find_class
from recsys.base.tables import decoded
from recsys.config import Config
from recsys.config.checks import Expectation, unknown
from recsys.log.cutoffs import spell_time

_SETTING = "checks.expectations"


def validate_expectations(views: Collection[str], config: Config) -> None:
    """Refuse an expectation that could never run. `views` names all views of this config."""
    files = {"catalogue": config.data.items, "profiles": config.data.users}
    assets = ["event_log", "training_table", *files, *views]
    for own in config.checks.expectations:
        if own.asset not in assets:
            raise InputError(f"{_SETTING}: {unknown(own.asset, assets, 'asset')}")
        _build(own)


def check_own(
    asset: str, cutoffs: Collection[int], table_at: Callable[[int], pa.Table], config: Config
) -> list[CheckResult]:
    """The worst result of each of the asset's expectations, over its tables."""
    severity = config.checks.severity
    chosen = [
        own.model_copy(update={"severity": severity.get(own.label, own.severity)})
        for own in config.checks.expectations
        if own.asset == asset and severity.get(own.label, own.severity) != "off"
    ]
    results = []
    for cutoff in sorted(cutoffs, reverse=True) if chosen else ():
        table = decoded(table_at(cutoff))
        frame = table.to_pandas()
        subject = f"{asset} at {spell_time(cutoff, config.data.timezone)}"
        for own in chosen:
            # One at a time, because a suite drops an expectation that equals another.
            [validation] = validate(frame, [_build(own)])
            results.append(_result(own, subject, eve_of(cutoff, config), table, validation, config))
    results.sort(key=lambda result: WORST_FIRST.index(result.status))
    return [next(r for r in results if r.name == own.label) for own in chosen if results]


def _build(own: Expectation) -> Any:
    from great_expectations import expectations
    from great_expectations.compatibility.pydantic import ValidationError

    names = [name for name in dir(expectations) if name.startswith("Expect")]
    built_in = {name: f"{expectations.__name__}:{name}" for name in names if name != "Expectation"}
    spellings: Mapping[str, str] = {name.lower(): name for name in built_in}
    name = spellings.get(own.type.replace("_", "").lower(), own.type)
    if ":" not in name and name not in built_in:
        raise InputError(f"{_SETTING}: {unknown(name, built_in, 'expectation')}")
    try:
        return find_class(name, built_in, expectations.Expectation, _SETTING)(**own.arguments)  # type: ignore[type-abstract]
    except ValidationError as errors:
        error = errors.errors()[0]
        argument = str(error["loc"][0]).replace("__root__", "arguments")
        raise InputError(f"{_SETTING}: {own.label}: {argument}: {error['msg']}") from None


def _result(
    own: Expectation,
    subject: str,
    day: date,
    table: pa.Table,
    validation: dict[str, Any],
    config: Config,
) -> CheckResult:
    if crash := crash_of(validation):
        message = f"{subject}: {crash}; mend it in {_SETTING}"
        return CheckResult(own.asset, own.label, "failed", printable(message), [], validation)
    if validation["success"]:
        return CheckResult(own.asset, own.label, "passed", "Your expectation holds", [], validation)
    found = validation["result"]
    if "unexpected_count" in found:
        cause = f"has {found['unexpected_count']:,} rows that break {own.label}"
    else:
        cause = f"breaks {own.label} with the value {str(found.get('observed_value'))[:200]}"
    status = stake(own.label, own.severity, day, config.checks)
    mend = "" if status == "waived" else "; mend the data"
    message = f"{subject} {cause}{mend}{waiver_note(own.label, status, day, config.checks)}"
    rows = pa.array(found.get("partial_unexpected_index_list", [])[:SAMPLES], pa.int64())
    samples = plain(table.take(rows).to_pylist())
    return CheckResult(own.asset, own.label, status, printable(message), samples, validation)
