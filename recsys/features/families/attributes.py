"""The further columns of the user's own catalogue, and how each user's history leans on them."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from recsys.base.ids import as_indices
from recsys.base.tables import LARGEST, Column, Feature
from recsys.features.facts import Facts, attribute
from recsys.features.families import Family
from recsys.features.item_side import ATTRIBUTE, LINE
from recsys.features.pairs import Pairs
from recsys.history.totals import recent_events
from recsys.log.catalogue import GROUPS, line_codes

_OURS = {"item_id", "node_id", "created_at", "available", *(f"{group}_id" for group in GROUPS)}
# Only the catalogue's first few attributes are compared with the history, which bounds a request.
_COMPARED = 4


class Attributes(Family):
    def entity_columns(self, facts: Facts, entity: str) -> Iterator[Column]:
        catalogue = facts.past.catalogue
        if entity != "item":
            return
        if facts.groups:
            yield from _line_columns(facts)
        for name in catalogue.schema.names:
            if name not in _OURS:
                yield attribute(ATTRIBUTE, name, catalogue[name], f"The catalogue's {name}")

    def pair_columns(self, pairs: Pairs) -> Iterator[Column]:
        side, items, owners = pairs.item_side, pairs.candidates.items, pairs.candidates.owners
        events = np.maximum(pairs.count(), 1)
        for group in (*side.groups, *list(side.attribute_labels)[:_COMPARED]):
            activity, (share, lift, age) = pairs.activity(group), _label_features(group)
            own = np.fmax(activity.events, 0) / events
            rows = side.rows(group, items)
            own[rows < 0] = np.nan
            yield lift, own / side.event_shares(group)[rows]
            if group not in side.groups:
                yield from ((share, own), (age, activity.seconds_since))
        for name in side.attribute_numbers[:_COMPARED]:
            histories, usual = pairs.histories, np.full(len(pairs.histories), np.nan)
            values = side.column("item", name, histories.items)
            known = np.bincount(histories.owners, np.isfinite(values), len(usual))
            totals = np.bincount(histories.owners, np.nan_to_num(values, posinf=0), len(usual))
            np.divide(totals, known, usual, where=known > 0)
            gaps = side.column("item", name, items) - usual[owners]
            yield _gap_feature(name), gaps.clip(-LARGEST / 2, LARGEST / 2)


def _line_columns(facts: Facts) -> Iterator[Column]:
    lines = line_codes(facts.past.catalogue)
    meaning = "Its product line, of the items that share all its labels; numbered for each cutoff"
    yield Feature(LINE, meaning, nulls="any", role="stored"), as_indices(lines).cast(pa.int64())

    def of_line(values: np.ndarray | None) -> np.ndarray:
        return np.where(lines < 0, np.nan, np.bincount(lines + 1, values)[lines + 1])

    fast, slow, slowest = (recent_events(facts.past, life) for life in (0.25, 1.0, 8.0))
    usual = of_line(slowest) / (slowest.sum() or 1)
    columns = {
        "line_items": ("Items in its line", of_line(None)),
        "line_part": ("Its part of its line's recent events", (slow + 0.1) / (of_line(slow) + 1)),
        "line_trend_fast": (
            "Its line's latest events over the usual",
            (of_line(fast) + 2) / (usual * fast.sum() + 2),
        ),
        "line_trend_slow": (
            "The same over a longer span",
            (of_line(slow) + 2) / (usual * slow.sum() + 2),
        ),
    }
    for name, (meaning, values) in columns.items():
        yield Feature(name, meaning, nulls="any"), values


@cache
def _label_features(group: str) -> tuple[Feature, ...]:
    meanings = {
        "share": "The share of the user's events with the item's {}",
        "lift": "The share of the user's events with the item's {}, over that of everyone's",
        "seconds_since": "Seconds since the user's latest event with the item's {}",
    }
    return tuple(
        Feature(f"user_{group}_{name}", meaning.format(group), nulls="any")
        for name, meaning in meanings.items()
    )


@cache
def _gap_feature(name: str) -> Feature:
    meaning = f"The item's {name} less its mean in the user's history"
    return Feature(f"user_{name}_gap", meaning, -LARGEST, nulls="any")
