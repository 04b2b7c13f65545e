"""A query is a history: the events of some users, in the codes of one snapshot."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from recsys.base.files import load_json, load_table, save_json, save_table
from recsys.base.ids import Vocabulary
from recsys.base.ragged import offsets_of, owners_of, take_ragged
from recsys.base.tables import Feature, entity_table, list_column, list_parts
from recsys.log.calendar import SECOND, Calendar

_ITEMS = Feature("item_ids", "Items of the events, oldest first", nulls="never", role="label")
_TYPES = Feature("event_types", "Types of the events", nulls="never", role="label")
_AGES = Feature(
    "age_seconds", "Seconds from each event to the cutoff", nulls="never", role="stored"
)


@dataclass(frozen=True)
class Codebook:
    """What the codes and times of one snapshot mean."""

    FILES: ClassVar = ("items.arrow", "codebook.json")

    items: Vocabulary
    event_types: Vocabulary
    calendar: Calendar

    def save(self, folder: Path) -> None:
        save_table(folder / "items.arrow", pa.table({"item_id": self.items.ids}))
        event_types = self.event_types.ids.to_pylist()
        save_json(folder / "codebook.json", {"event_types": event_types, **asdict(self.calendar)})

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = load_json(folder / "codebook.json")
        event_types = Vocabulary(pa.array(stored.pop("event_types"), pa.large_string()))
        return cls(
            Vocabulary(load_table(folder / "items.arrow")[0]), event_types, Calendar(**stored)
        )


@dataclass(frozen=True)
class Histories:
    """User `n` has the events `offsets[n]:offsets[n + 1]`, oldest first."""

    offsets: np.ndarray  # int64, from 0
    items: np.ndarray  # int32
    kinds: np.ndarray  # int32 codes of the event types
    times: np.ndarray  # int64

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def owners(self) -> np.ndarray:
        return owners_of(self.offsets)

    def block(self, users: slice) -> Self:
        offsets = self.offsets[users.start : users.stop + 1]
        return self._events(offsets - offsets[0], slice(offsets[0], offsets[-1]))

    def take(self, users: np.ndarray) -> Self:
        """The histories of these rows; ABSENT gives an empty one."""
        return self._events(*take_ragged(self.offsets, users))

    def where(self, keep: np.ndarray) -> Self:
        return self._events(offsets_of(keep)[self.offsets], keep)

    def followed_by(self, items: Sequence[int], kinds: Sequence[int], time: int) -> Self:
        """A single user's history with further events, all at `time`."""
        return type(self)(
            np.array([0, len(self.items) + len(items)]),
            np.concatenate([self.items, np.asarray(items, np.int32)]),
            np.concatenate([self.kinds, np.asarray(kinds, np.int32)]),
            np.concatenate([self.times, np.full(len(items), time)]),
        )

    def to_table(self, user_ids: pa.Array, codebook: Codebook) -> pa.Table:
        """The `user_history` view."""
        members = {
            _ITEMS: codebook.items.coded(self.items),
            _TYPES: codebook.event_types.coded(self.kinds),
            _AGES: codebook.calendar.seconds_since(self.times),
        }
        columns = [(feature, list_column(self.offsets, m)) for feature, m in members.items()]
        return entity_table("user_id", user_ids, "Each user's events before the cutoff.", columns)

    @classmethod
    def from_table(cls, table: pa.Table, codebook: Codebook) -> Self:
        """From rows of the `user_history` view. An unknown user has an empty history."""
        offsets, items = list_parts(table[_ITEMS.name])
        ages = np.rint(list_parts(table[_AGES.name])[1].to_numpy() * SECOND).astype(np.int64)
        kinds = codebook.event_types.codes(list_parts(table[_TYPES.name])[1])
        return cls(offsets, codebook.items.codes(items), kinds, codebook.calendar.cutoff - ages)

    def _events(self, offsets: np.ndarray, rows: slice | np.ndarray) -> Self:
        return type(self)(offsets, self.items[rows], self.kinds[rows], self.times[rows])
