"""What several stored features of one snapshot share, each worked out at most once."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.blocks import map_blocks
from recsys.base.errors import InputError
from recsys.base.ids import ABSENT, Vocabulary
from recsys.base.tables import Column, Feature
from recsys.history.past import Past
from recsys.history.totals import item_spans, item_totals
from recsys.log.catalogue import GROUPS, aligned, commonest
from recsys.log.events import Coded

_ANY_SIZE = float(np.finfo(np.float32).max)
_MAX_LABELS = 256
_MIN_LABEL_ROWS = 20


class Facts:
    """An entity is "item", or one of the catalogue's groups: "category", "shop" or "brand"."""

    def __init__(self, past: Past) -> None:
        self.past, self.events, self.rules = past, past.log.events, past.rules

    @cached_property
    def groups(self) -> dict[str, Coded]:
        """Each item's group, for the groups that the catalogue has."""
        catalogue = self.past.catalogue
        present = [group for group in GROUPS if f"{group}_id" in catalogue.schema.names]
        return {group: Coded.of(catalogue[f"{group}_id"]) for group in present}

    def ids(self, entity: str) -> Vocabulary:
        return self.past.items if entity == "item" else self.groups[entity].vocabulary

    def of_items(self, entity: str) -> np.ndarray:
        """The entity of each item, or ABSENT."""
        if entity == "item":
            return np.arange(len(self.past.items), dtype=np.int32)
        return self.groups[entity].codes

    def of_events(self, entity: str) -> np.ndarray:
        """The entity of each event, or ABSENT."""
        return self.events.items if entity == "item" else self.of_items(entity)[self.events.items]

    def total(self, entity: str, per_item: np.ndarray) -> np.ndarray:
        """A value of each item, summed over the items of each entity."""
        if entity == "item":
            return per_item
        sums = np.bincount(self.of_items(entity) + 1, per_item, len(self.ids(entity)) + 1)[1:]
        return sums.astype(per_item.dtype)

    def count(self, entity: str, events: np.ndarray | None = None) -> np.ndarray:
        """The events on each entity: all of them, or those that a mask marks."""
        return self.total(
            entity, self._counts if events is None else item_totals(self.past, events)
        )

    def ages(self, entity: str) -> tuple[np.ndarray, np.ndarray]:
        """Seconds since each entity's latest event and since its first; NaN if it has none."""
        spans = self._spans
        if entity != "item":
            spans = np.full((2, len(self.ids(entity)) + 1), np.nan)
            for least, of_items in zip(spans, self._spans, strict=True):
                np.fmin.at(least, self.of_items(entity), of_items)
            spans = spans[:, :ABSENT]
        return spans[0].copy(), -spans[1]

    @cached_property
    def _counts(self) -> np.ndarray:
        return item_totals(self.past, np.ones(len(self.events.items), bool))

    @cached_property
    def _spans(self) -> np.ndarray:
        return item_spans(self.past)

    @cached_property
    def weights(self) -> np.ndarray:
        """The behaviour-and-recency weight of each event."""
        events, rules = self.events, self.rules
        blocks = map_blocks(
            lambda users: rules.weights(events.block(users)), len(events), 2048, anywhere=True
        )
        weights, start = np.empty(len(events.items)), 0
        for block in blocks:
            weights[start : start + len(block)], start = block, start + len(block)
        return weights

    @cached_property
    def users(self) -> Vocabulary:
        """Users with an event or a profile."""
        active, profiles = self.past.log.users, self.past.profiles
        return (
            active
            if profiles is None
            else Vocabulary.of(active.ids, profiles["user_id"].cast(active.ids.type))
        )

    def for_users(self, values: np.ndarray, otherwise: float) -> np.ndarray:
        """From one value for each user of the log to one for each of `users`."""
        return np.append(values, otherwise)[self.past.log.users.codes(self.users.ids)]

    @cached_property
    def user_locations(self) -> pa.Array | None:
        """The commonest location of the events of each of `users`, if the log has locations."""
        log = self.past.log
        rows = np.append(self.users.codes(log.users.ids), ABSENT)
        return log.locations and commonest(rows[self.events.owners], log.locations, len(self.users))

    @cached_property
    def profile(self) -> list[tuple[Feature, pa.Array]]:
        """The chosen profile columns, for each of `users`."""
        settings, table = (
            self.past.config.features,
            aligned(self.past.profiles, "user_id", self.users),
        )
        present = [name for name in table.schema.names if name not in ("user_id", "created_at")]
        by_lower_case = {name.lower(): name for name in present}
        widths = {name.lower(): width for name, width in settings.profile_buckets.items()}
        columns = []
        for name in present if settings.profile is None else settings.profile:
            if name.lower() not in by_lower_case:
                raise InputError(
                    f"features.profile: the users file (data.users) has no column {name!r}; "
                    f"choose from: {', '.join(present) or 'none'}"
                )
            values, note = table[by_lower_case[name.lower()]], ""
            width = widths.get(name.lower())
            if width and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
                buckets = pc.floor(pc.divide(values.cast(pa.float64(), safe=False), width))
                values = pc.if_else(pc.is_finite(buckets), buckets, None).cast(
                    pa.int64(), safe=False
                )
                note = f", in steps of {width:g}"
            columns.append(attribute("profile", name, values, f"The user's {name}{note}"))
        return columns


def is_serial(values: pa.ChunkedArray) -> bool:
    """Whether it is a row number, a barcode or the like: an id under another name."""
    count = len(values) - values.null_count
    is_many = pa.types.is_integer(values.type) and count > _MAX_LABELS
    return is_many and pc.count_distinct(values).as_py() == count


def attribute(prefix: str, name: str, values: pa.ChunkedArray, description: str) -> Column:
    """One of the user's own columns as a feature: a category if it holds words or ids."""
    is_label = name.lower().endswith("_id") and pa.types.is_integer(values.type)
    if not (is_label := is_label or not pa.types.is_primitive(values.type)):
        kind = pa.float32() if pa.types.is_floating(values.type) else pa.int64()
        values = pa.nulls(len(values), kind) if is_serial(values) else values.cast(kind, safe=False)
    else:
        labels = Coded.of(values)
        values = labels.decode()
        if len(labels.vocabulary) > _MAX_LABELS:
            # Names, titles and addresses are ids in disguise: keep only labels that rows share.
            shared = np.bincount(labels.codes + 1)[labels.codes + 1] >= _MIN_LABEL_ROWS
            values = pc.if_else(shared, values, None)
    name = re.sub(r"\W+", "_", f"{prefix}_{name.lower()}")
    return Feature(
        name, description, -_ANY_SIZE, _ANY_SIZE, "any", "category" if is_label else "number"
    ), values
