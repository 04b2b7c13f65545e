"""Plan the live cutoff and the past ones that rankers learn from."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from recsys.base.errors import InputError
from recsys.config import Config
from recsys.config.section import spell_duration
from recsys.log.calendar import DAY, shifted, to_datetime, to_micros
from recsys.log.events import EventLog
from recsys.log.last_day import default_cutoff

# How many grid windows without a target, as on closed days, the search passes over.
_MAX_EMPTY_WINDOWS = 400
# One to learn from, one to validate on and one to evaluate on.
FEWEST_CAPPED = 3


@dataclass(frozen=True)
class Plan:
    live: int
    training: tuple[int, ...]
    """Oldest first. The last one's window is held out for evaluation."""
    notes: tuple[str, ...] = ()


def live_cutoff(log: EventLog, config: Config) -> int:
    timezone, given = config.data.timezone, config.task.cutoff
    if given is None:
        return default_cutoff(log.times, timezone)
    cutoff = to_micros(given.replace(microsecond=0, tzinfo=given.tzinfo or ZoneInfo(timezone)))
    if cutoff <= log.times[0]:
        raise InputError(
            f"task.cutoff: {spell_time(cutoff, timezone)} is not after the log's first event, at "
            f"{spell_time(log.times[0], timezone)}; choose a later one"
        )
    return cutoff


def window_end(cutoff: int, config: Config) -> int:
    return shifted(cutoff, config.task.horizon, config.data.timezone)


def spell_time(moment: int, timezone: str) -> str:
    return to_datetime(moment, timezone).strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")


def is_target(log: EventLog, config: Config) -> np.ndarray:
    """Whether each event is a known user's and of a type to predict."""
    return log.is_of(config.task.target_events) & (log["user_id"].codes >= 0)


def refuse_unknown_event_types(log: EventLog, config: Config) -> None:
    """A list of event types that matches none of the log's is a slip, and would go unnoticed."""
    present = log["event_type"].vocabulary.ids.to_pylist()
    named = {
        "task.target_events": config.task.target_events,
        "task.exclude_seen": config.task.exclude_seen,
        "history.contact_events": config.history.contact_events,
    }
    for setting, names in named.items():
        if names and not set(names) & set(present):
            raise InputError(
                f"{setting}: the log's event_type column has no {' or '.join(map(repr, names))}; "
                f"choose from: {', '.join(present[:20])}"
            )


def plan_cutoffs(log: EventLog, live: int, config: Config) -> Plan:
    horizon, timezone, wanted = config.task.horizon, config.data.timezone, config.training.cutoffs
    target_times = log.times[is_target(log, config)]
    # A few stray rows from long before are no history to learn from.
    earliest = int(log.times[max(len(log) // 10_000, min(len(log) // 100, 10))])
    earliest += to_micros(horizon) // 2

    def has_targets(cutoff: int) -> bool:
        start, end = target_times.searchsorted([cutoff, window_end(cutoff, config)])
        return cutoff >= earliest and bool(end > start)

    def latest(cutoffs: Iterator[int]) -> list[int]:
        return sorted(filter(has_targets, cutoffs))[-wanted:]

    steps = range(1, wanted + _MAX_EMPTY_WINDOWS)
    steps = steps[: max((live - earliest) // to_micros(horizon) + 1, 0)]
    due = _grid_floor(live, config.training.every, timezone) if config.training.every else live
    training: list[int] = []
    # A short log cannot spare the days between the calendar, or the grid, and the live cutoff.
    for origin in (_grid_floor(due, horizon, timezone), _grid_floor(live, horizon, timezone), live):
        if len(training) < min(wanted, 2):
            counted_back = latest(shifted(origin, -step * horizon, timezone) for step in steps)
            training = max(training, counted_back, key=len)
    if not training:
        raise InputError(
            f"the log has {(live - log.times[0]) / DAY:.1f} days before the cutoff, too few to "
            f"learn a horizon of {spell_duration(horizon)} from its target events; bring at least "
            "two horizons of events, or shorten task.horizon"
        )
    notes = []
    if len(training) < wanted:
        notes.append(
            f"The log is short: training uses {len(training)} of the {wanted} cutoffs in "
            "training.cutoffs."
        )
    if len(training) == 1:
        notes.append(
            "With one training cutoff, evaluation holds out half of its users, not a later window."
        )
    most = config.training.max_events
    if most and len(training) > FEWEST_CAPPED and log.times.searchsorted(training).sum() > most:
        fitting = int(np.sum(log.times.searchsorted(training)[::-1].cumsum() <= most))
        training = training[-max(fitting, FEWEST_CAPPED) :]
        notes.append(f"The log is large: training.max_events leaves {len(training)} cutoffs.")
    return Plan(live, tuple(training), tuple(notes))


def _grid_floor(moment: int, horizon: timedelta, timezone: str) -> int:
    """The grid is fixed to the calendar, so that tomorrow's run finds today's snapshots."""
    origin = datetime(1970, 1, 5, tzinfo=ZoneInfo(timezone))  # A Monday.
    if horizon % timedelta(days=1):
        return moment - (moment - to_micros(origin)) % to_micros(horizon)
    return to_micros(origin + (to_datetime(moment, timezone) - origin) // horizon * horizon)
