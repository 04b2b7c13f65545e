"""The suite of the event log: the whole of it before the cutoff, and then day by day."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from data_checks.comparisons import REFERENCE_DAYS, Comparison, event_rows
from data_checks.custom import check_own
from data_checks.days import HOURS, count_days
from data_checks.results import CheckResult
from data_checks.verdicts import Measure, eve_of, judge
from recsys.base.ids import ABSENT
from recsys.config import Config
from recsys.log.calendar import DAY, HOUR, day_starts, to_datetime, to_micros
from recsys.log.catalogue import rows_before
from recsys.log.cutoffs import spell_time
from recsys.log.events import Coded, Dataset, EventLog

_REQUIRED = ("user_id", "item_id", "event_type")
_NO_NODE = "events dropped: their listing has no node_id"
_STRAY_GAP = 5 * 365 * DAY


def check_event_log(dataset: Dataset, cutoff: int, config: Config) -> list[CheckResult]:
    whole = dataset.events
    end = int(whole.times.searchsorted(cutoff))
    columns = {name: Coded(c.codes[:end], c.vocabulary) for name, c in whole.columns.items()}
    log = EventLog(whole.times[:end], columns)
    measures = list(_structure(log, whole, cutoff, config))
    is_sound = not any(measure.value for measure in measures)
    if is_sound:
        measures += [*_times(log, cutoff, config), *_references(log, dataset, cutoff)]
    measures = [replace(measure, day=eve_of(cutoff, config)) for measure in measures]
    if is_sound:
        measures += _daily(log, rows_before(dataset.items, cutoff), cutoff, config)
    own = check_own("event_log", [cutoff] if is_sound else [], lambda _: log.to_table(), config)
    return judge("event_log", measures, config) + own


def _structure(log: EventLog, whole: EventLog, cutoff: int, config: Config) -> Iterator[Measure]:
    cause = f"has no events before the cutoff {spell_time(cutoff, config.data.timezone)}"
    if len(whole):
        cause += f": its first timestamp is {spell_time(int(whole.times[0]), config.data.timezone)}"
    yield Measure("rows", not len(log), "the log", cause)
    for name in dict.fromkeys([*_REQUIRED, *log.columns]):
        kind = log[name].vocabulary.ids.type if name in log.columns else None
        is_wrong = kind not in (pa.int64(), pa.large_string())
        yield Measure("schema", is_wrong, name, "is missing, or neither whole numbers nor text")
    if not (len(log) and set(_REQUIRED) <= set(log.columns)):
        return
    yield _offenders(log, "sorted", "timestamp", "is out of order", np.diff(log.times) < 0)
    for name in ("item_id", "event_type"):
        yield _offenders(log, "nulls", name, "is empty", log[name].codes == ABSENT)
    is_empty = log["user_id"].codes.max() == ABSENT
    yield Measure("nulls", is_empty, "user_id", "is empty in every event")


def _offenders(log: EventLog, check: str, column: str, cause: str, mask: np.ndarray) -> Measure:
    rows = np.flatnonzero(mask)
    cause += f" in {len(rows):,} events"
    return Measure(check, len(rows), column, cause, lambda: event_rows(log, rows))


def _first_real(log: EventLog) -> int:
    """The row after the last gap of years, or 0."""
    gaps = np.flatnonzero(log.times[1:] - _STRAY_GAP > log.times[:-1])
    return int(gaps[-1]) + 1 if len(gaps) else 0


def _times(log: EventLog, cutoff: int, config: Config) -> Iterator[Measure]:
    strays, newest = _first_real(log), int(log.times[-1])
    cause = (
        f"is years before the rest in {strays:,} events, from"
        f" {spell_time(int(log.times[0]), config.data.timezone)}, as if it were in another unit"
    )
    first_rows = np.arange(min(strays, 10))
    yield Measure(
        "stray_times", strays / len(log), "timestamp", cause, lambda: event_rows(log, first_rows)
    )

    def last_event() -> list[dict]:
        return event_rows(log, np.array([len(log) - 1]))

    recent = log.times[log.times.searchsorted(newest - REFERENCE_DAYS * DAY) :]
    silence = (cutoff - newest - np.diff(recent).max(initial=0)) / HOUR
    ends = f"is stale: its newest timestamp is {spell_time(newest, config.data.timezone)}"
    cause = f"{ends}, {(cutoff - newest) / DAY:,.1f} days before the cutoff"
    yield Measure("freshness", max(silence, 0), "the log", cause, last_event)
    if config.checks.max_age:
        age = to_micros(datetime.now(UTC)) - newest
        cause = f"{ends}, {age / HOUR:,.0f} hours ago, which is more than checks.max_age"
        excess = (age - to_micros(config.checks.max_age)) / HOUR
        yield Measure("max_age", max(excess, 0), "the log", cause, last_event)


def _listed_values(column: Coded, ids: pa.ChunkedArray, values: np.ndarray | int) -> np.ndarray:
    """For each code of `column`, the value of its row among `ids`, or ABSENT."""
    found = np.full(len(column.vocabulary) + 1, ABSENT)
    found[column.vocabulary.codes(ids)] = values
    return found[:ABSENT]


def _references(log: EventLog, dataset: Dataset, cutoff: int) -> Iterator[Measure]:
    """Only recent events count, since a catalogue may drop what is long gone."""
    start = int(log.times.searchsorted(log.times[-1] - REFERENCE_DAYS * DAY))
    for check, key, name, table in (
        ("catalogue_references", "item_id", "the catalogue", dataset.items),
        ("profile_references", "user_id", "the users file", dataset.users),
    ):
        table = rows_before(table, cutoff)
        if table is not None and key in table.schema.names:
            yield _reference(log, start, check, key, name, table)
    # With nodes on, the events of a listing that the catalogue lacks never reach the log.
    if dropped := dataset.dirt.get(_NO_NODE, 0):
        read = dropped + len(dataset.events)
        cause = f"has no node_id for the listing of {dropped:,} of {read:,} events"
        yield Measure("catalogue_references", dropped / read, "the catalogue", cause)


def _reference(
    log: EventLog, start: int, check: str, key: str, name: str, table: pa.Table
) -> Measure:
    codes = log[key].codes[start:]
    is_active = np.zeros(len(log[key].vocabulary) + 1, bool)
    is_active[codes] = True
    is_active[ABSENT] = False
    is_lacking = is_active & np.append(_listed_values(log[key], table[key], 0) < 0, False)
    lacking, active = is_lacking.sum(), is_active.sum()
    return Measure(
        check,
        lacking / max(active, 1),
        name,
        f"lacks {lacking:,} of the {active:,} {key} values of the last {REFERENCE_DAYS} days",
        lambda: event_rows(log, start + np.flatnonzero(is_lacking[codes])[::-1]),
    )


def _daily(log: EventLog, items: pa.Table | None, cutoff: int, config: Config) -> Iterator[Measure]:
    """The latest days block. The other days that the rankers learn from only warn."""
    settings, timezone = config.checks, config.data.timezone
    training = math.ceil(config.training.cutoffs * config.task.horizon / timedelta(days=1))
    judged = max(training, settings.blocking_days, 7)
    reach = max(REFERENCE_DAYS, settings.min_earlier_days)
    first = max(int(log.times[_first_real(log)]), cutoff - (judged + reach + 1) * DAY)
    starts = day_starts(first, cutoff - 1, timezone)
    is_catalogued = categories = None
    if items is not None and "item_id" in items.schema.names:
        is_catalogued = _listed_values(log["item_id"], items["item_id"], 0) == 0
        if "category_id" in items.schema.names:
            labels = Coded.of(items["category_id"]).codes
            categories = _listed_values(log["item_id"], items["item_id"], labels)
    days = count_days(log, np.append(starts, cutoff), timezone, is_catalogued, categories)
    is_whole = day_starts(cutoff, cutoff, timezone)[0] == cutoff
    last_hours = HOURS if is_whole else to_datetime(cutoff, timezone).hour
    for number in range(max(len(days) - judged, 1), len(days)):
        earlier = days[max(number - reach, 0) : number]
        excuse = ""
        if number < settings.min_earlier_days:
            excuse = f"under {settings.min_earlier_days} earlier days"
        elif number < len(days) - settings.blocking_days:
            excuse = f"not among the last {settings.blocking_days} days"
        hours = last_hours if number == len(days) - 1 else HOURS
        yield from Comparison(
            log, days[number], earlier, hours, settings, is_catalogued, excuse
        ).measures()
