"""Each item's totals and ages, worked out a block of the log at a time."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from recsys.base.blocks import map_blocks
from recsys.base.kernels import kernel
from recsys.history.past import Past
from recsys.log.calendar import SECOND

# Each block gives a value for every item, so blocks are long. Their length fixes how sums round.
_EVENTS_PER_BLOCK = 1 << 24


def item_totals(past: Past, values: np.ndarray) -> np.ndarray:
    """Each item's sum of a value, or count of a mask, that is given for each event."""
    items, count = past.log.events.items, len(past.items)
    totals = _over_blocks(lambda rows: _sums(items[rows], values[rows], count), len(items), np.add)
    return totals.astype(np.int64) if values.dtype == bool else totals


def item_spans(past: Past) -> np.ndarray:
    """Two rows: seconds since each item's latest event, and minus those since its first, or NaN."""
    events, count, cutoff = past.log.events, len(past.items), past.rules.calendar.cutoff
    items, times = events.items, events.times
    return _over_blocks(
        lambda rows: _least_ages(items[rows], times[rows], cutoff, count), len(items), np.fmin
    )


def recent_events(past: Past, half_life: float, among: np.ndarray | None = None) -> np.ndarray:
    """Each item's events, all or `among` a mask, halved for every `half_life` horizons of age."""
    items, times, count = past.log.events.items, past.log.events.times, len(past.items)
    newest, span = past.log.newest, half_life * past.rules.horizon

    def one_block(rows: slice) -> np.ndarray:
        mask = None if among is None else among[rows]
        return _decayed_counts(items[rows], times[rows], mask, newest, span, count)

    return _over_blocks(one_block, len(items), np.add)


def recent_shares(past: Past, half_life: float) -> np.ndarray:
    counts = recent_events(past, half_life)
    return counts / (counts.sum() or 1)


def listing_ages(past: Past) -> np.ndarray:
    """Seconds from each item's `created_at` to the cutoff; NaN where there is none."""
    if "created_at" not in past.catalogue.schema.names:
        return np.full(len(past.items), np.nan)
    return past.rules.calendar.seconds_since(past.catalogue["created_at"].cast("int64").to_numpy())


def trend_ratios(past: Past) -> np.ndarray:
    """Each item's recent events over those that its long-run share would give, both plus 2."""
    recent = recent_events(past, 0.5)
    return (recent + 2) / (recent_shares(past, 8.0) * recent.sum() + 2)


def _over_blocks(
    function: Callable[[slice], np.ndarray], events: int, join: np.ufunc
) -> np.ndarray:
    return reduce(join, map_blocks(function, events, _EVENTS_PER_BLOCK, anywhere=True))


@kernel
def _sums(items: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    totals = np.zeros(count)
    for event, item in enumerate(items):
        totals[item] += values[event]
    return totals


@kernel
def _least_ages(items: np.ndarray, times: np.ndarray, cutoff: int, count: int) -> np.ndarray:
    ages = np.full((count, 2), np.nan)
    for event, item in enumerate(items):
        age = (cutoff - times[event]) / SECOND
        ages[item, 0], ages[item, 1] = np.fmin(ages[item, 0], age), np.fmin(ages[item, 1], -age)
    return ages.T


@kernel
def _decayed_counts(
    items: np.ndarray,
    times: np.ndarray,
    among: np.ndarray | None,
    newest: int,
    half_life: float,
    count: int,
) -> np.ndarray:
    totals = np.zeros(count)
    for event, item in enumerate(items):
        if among is None or among[event]:
            totals[item] += np.exp2((times[event] - newest) / half_life)
    return totals
