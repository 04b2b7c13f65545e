"""The features of team QDU's CIKM 2019 solution, all relative to the cutoff."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from recsys.base.blocks import map_blocks
from recsys.base.ids import ABSENT
from recsys.base.kernels import kernel
from recsys.base.ragged import offsets_of
from recsys.base.tables import LARGEST, Column, Feature
from recsys.features.facts import Facts
from recsys.features.families import Family
from recsys.features.label_counts import label_count_columns
from recsys.features.pairs import Pairs
from recsys.history.totals import item_totals
from recsys.log.catalogue import count_labels
from recsys.log.events import Coded

_MAX_SEGMENTS = 32
_BY_PROFILE = "events_by_profile_"

# Fields of `Activity`, with their meanings and published suffixes.
_ACTIVITY = {
    "events": ("Events", "count"),
    "weight": ("Total weight of the events", "sum"),
    "views": ("Views", "count_pv"),
    "purchases": ("Purchases", "count_buy"),
    "events_yesterday": ("Events on the last day", "count_yestday"),
    "views_yesterday": ("Views on the last day", "count_pv_yestday"),
    "purchases_yesterday": ("Purchases on the last day", "count_buy_yestday"),
    "events_recent": ("Events in the recent window", "count_5days"),
    "views_recent": ("Views in the recent window", "count_pv_5days"),
    "purchases_recent": ("Purchases in the recent window", "count_buy_5days"),
    "seconds_since": ("Seconds since the latest event", "lasttime"),
    "days_since": ("Days since the latest event, 1 for the last day,", "lastday"),
}


class Qdu(Family):
    def entity_columns(self, facts: Facts, entity: str) -> Iterator[Column]:
        yield from _weight_statistics(facts, entity)
        if entity == "category":
            yield from _category_sizes(facts)
        else:
            yield from _gaps(facts, entity)
        if entity == "item":
            yield from _category_ranks(facts)
            yield from _events_by_profile(facts)

    def pair_columns(self, pairs: Pairs) -> Iterator[Column]:
        candidates = pairs.candidates
        for name, counts in pairs.item_side.label_counts.items():
            if name.startswith(_BY_PROFILE):
                column = name.removeprefix(_BY_PROFILE)
                labels = pairs.users[f"profile_{column}"]
                yield (
                    _profile_feature(column),
                    counts.lookup(candidates.items, candidates.owners, labels),
                )
        for group in pairs.item_side.groups:
            activity = pairs.activity(group)
            for name, feature in _activity_features(group, pairs.rules.has_event_types).items():
                yield feature, getattr(activity, name)


@cache
def _profile_feature(column: str) -> Feature:
    description = f"Events on the item by users who share this user's {column}"
    return Feature(
        f"item_events_same_{column}", description, nulls="any", published=f"user_to_{column}_count"
    )


@cache
def _activity_features(group: str, has_event_types: bool) -> dict[str, Feature]:
    return {
        name: Feature(
            f"user_{group}_{name}",
            f"{meaning} of the user in the item's {group}",
            nulls="any",
            published=f"user_to_{group}_{suffix}",
        )
        for name, (meaning, suffix) in _ACTIVITY.items()
        if (group == "category" or not name.startswith("events_"))
        and (has_event_types or not name.startswith(("views", "purchases")))
    }


def published_name(entity: str) -> str:
    return "itemID" if entity == "item" else entity


def _weight_statistics(facts: Facts, entity: str) -> Iterator[Column]:
    def feature(name: str, meaning: str, low: float = 0.0) -> Feature:
        description = f"{meaning} of the weights of its events"
        return Feature(
            f"weight_{name}",
            description,
            low,
            nulls="any",
            published=f"{published_name(entity)}_{name}",
        )

    counts = facts.count(entity)
    sums = facts.total(entity, item_totals(facts.past, facts.weights))
    yield feature("sum", "Sum"), np.where(counts > 0, sums, np.nan)
    if entity in ("item", "category"):
        median, deviation, skew = _describe(facts.of_events(entity), facts.weights, counts)
        yield feature("median", "Median"), median
        yield feature("std", "Sample deviation"), deviation
        yield feature("skew", "Skewness", -LARGEST), skew


def _gaps(facts: Facts, entity: str) -> Iterator[Column]:
    seconds, _ = facts.ages(entity)
    published = f"{published_name(entity)}last_time"
    meaning = "since its latest event"
    yield Feature("seconds_since", f"Seconds {meaning}", nulls="any", published=published), seconds
    wrapped = Feature(
        "hours_since_wrapped",
        f"Whole hours {meaning}, modulo 24",
        0,
        23,
        "any",
        published=f"{published}_hour_ed",
    )
    yield wrapped, np.floor(seconds / 3600) % 24


def _category_sizes(facts: Facts) -> Iterator[Column]:
    categories, count = facts.of_items("category"), len(facts.ids("category"))
    for member in ("item", "brand", "shop"):
        if member == "item" or member in facts.groups:
            category, _, _ = count_labels(
                categories, facts.of_items(member), len(facts.ids(member))
            )
            description = f"Distinct {member}s of the category in the catalogue"
            feature = Feature(
                f"{member}s", description, nulls="never", published=f"{member}num_undercat"
            )
            yield feature, np.bincount(category, minlength=count)


def _category_ranks(facts: Facts) -> Iterator[Column]:
    if "category" not in facts.groups:
        return
    counts, categories = facts.count("item"), facts.of_items("category").astype(np.int64)
    # Tied items share the best rank, because the order of ids must not become a feature.
    keys = (categories << 32) - counts + (2**32 - 1)
    _, key_of, tied = np.unique(keys, return_inverse=True, return_counts=True)
    members = np.bincount(categories + 1)
    ranks = offsets_of(tied)[key_of] - offsets_of(members)[categories + 1] + 1.0
    ranks[categories == ABSENT] = np.nan
    sizes = members[categories + 1]
    meaning = "Place by events among the items of its category"
    yield Feature("category_rank", meaning, 1, nulls="any", published="rank"), ranks
    share = Feature(
        "category_rank_share",
        f"{meaning}, over their number",
        0,
        1,
        "any",
        published="rank_percent",
    )
    yield share, ranks / sizes


def _events_by_profile(facts: Facts) -> Iterator[Column]:
    rows = facts.users.codes(facts.past.log.users.ids)
    for feature, values in facts.profile:
        if pa.types.is_floating(values.type):
            continue
        segments = Coded.of(values)
        of_users = np.append(segments.codes[rows], np.int32(ABSENT))
        if len(segments.vocabulary) > _MAX_SEGMENTS:
            of_users[:] = ABSENT
        column = feature.name.removeprefix("profile_")
        yield from label_count_columns(
            _BY_PROFILE + column,
            f"Events on the item by the users' {column}",
            facts.events.items,
            Coded(of_users[facts.events.owners], segments.vocabulary),
            len(facts.past.items),
        )


def _describe(entities: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Median, sample deviation and bias-corrected skewness of each entity's weights."""
    offsets = offsets_of(counts)
    grouped = _grouped(entities, weights, offsets)

    def one_block(block: slice) -> np.ndarray:
        return _moments(grouped, offsets[block.start : block.stop + 1])

    return np.hstack(list(map_blocks(one_block, len(counts), len(counts) // 16 + 1, anywhere=True)))


@kernel
def _grouped(entities: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    ends, grouped = offsets[:-1].copy(), np.empty(offsets[-1])
    for event, entity in enumerate(entities):
        if entity >= 0:
            grouped[ends[entity]] = weights[event]
            ends[entity] += 1
    return grouped


@kernel
def _moments(grouped: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    result = np.full((3, len(offsets) - 1), np.nan)
    for entity in range(len(offsets) - 1):
        own = grouped[offsets[entity] : offsets[entity + 1]].copy()
        n = len(own)
        if n == 0:
            continue
        # Measured from a member, equal weights have exactly no spread.
        mean = squares = cubes = 0.0
        for weight in own:
            mean += (weight - own[0]) / n
        for weight in own:
            gap = weight - own[0] - mean
            squares += gap * gap
            cubes += gap * gap * gap
        if n > 1:
            result[1, entity] = np.sqrt(squares / (n - 1))
        if n > 2:
            spread = squares > 1e-18 * n * own[0] ** 2
            result[2, entity] = (
                n * np.sqrt(n - 1) / (n - 2) * cubes / squares**1.5 if spread else 0.0
            )
        result[0, entity] = _median(own)
    return result


@kernel
def _median(values: np.ndarray) -> float:
    """By Hoare's selection, in place, which stays linear when many values tie."""
    middle, low, high = len(values) // 2, 0, len(values) - 1
    while low < high:
        pivot, left, right = values[middle], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = (left if right < middle else low), (right if middle < left else high)
    return values[middle] if len(values) % 2 else (values[middle] + values[:middle].max()) / 2
