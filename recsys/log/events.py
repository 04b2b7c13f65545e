"""The event log, coded and in time order, and the other inputs beside it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.base.errors import InputError
from recsys.base.files import load_array, load_table, save_arrays, save_table
from recsys.base.ids import ABSENT, Ids, Vocabulary, as_id_type

TIME_TYPE = pa.timestamp("us", "UTC")
UNTYPED_EVENT = "event"
ID_COLUMNS = ("user_id", "item_id", "event_type", "location_id", "listing_id")


def among(event_types: Vocabulary, chosen: Collection[str] | None) -> np.ndarray:
    return np.array(
        [chosen is None or name in chosen for name in event_types.ids.to_pylist()], bool
    )


@dataclass(frozen=True)
class Coded:
    """A column of ids as int32 codes. ABSENT stands for null."""

    codes: np.ndarray
    vocabulary: Vocabulary

    @classmethod
    def of(cls, values: Ids) -> Self:
        if pa.types.is_integer(values.type):
            values = values.cast(pa.int64())
        else:
            values = values.cast(pa.large_string())
        vocabulary = Vocabulary.of(values)
        return cls(vocabulary.codes(values), vocabulary)

    def rows(self, rows: slice | np.ndarray) -> Self:
        """These rows, with a vocabulary that has forgotten the others."""
        codes = self.codes[rows]
        used = np.zeros(len(self.vocabulary) + 1, bool)
        used[codes] = True
        if used[:-1].all():
            return type(self)(codes, self.vocabulary)
        recoded = np.cumsum(used, dtype=np.int32) - 1
        recoded[ABSENT] = ABSENT
        return type(self)(recoded[codes], Vocabulary(self.vocabulary.ids.filter(used[:-1])))

    def codes_in(self, other: Vocabulary) -> np.ndarray:
        return np.append(other.codes(self.vocabulary.ids), np.int32(ABSENT))[self.codes]

    def decode(self) -> pa.Array:
        return self.vocabulary.decode(self.codes)


@dataclass(frozen=True)
class EventLog:
    """Events in time order. A guest's `user_id` is ABSENT; items and event types never are."""

    times: np.ndarray
    columns: dict[str, Coded]

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """From clean columns under our names. Events of one instant keep their order."""
        times = np.array(table["timestamp"].cast(TIME_TYPE, safe=False).cast(pa.int64()))
        columns = {name: Coded.of(table[name]) for name in ID_COLUMNS if name in table.schema.names}
        only_type = Vocabulary(pa.array([UNTYPED_EVENT], pa.large_string()))
        columns.setdefault("event_type", Coded(np.zeros(len(times), np.int32), only_type))
        if np.any(times[1:] < times[:-1]):
            order = np.argsort(times, kind="stable")
            times = times[order]
            columns = {name: Coded(c.codes[order], c.vocabulary) for name, c in columns.items()}
        return cls(times, columns)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, name: str) -> Coded:
        return self.columns[name]

    @property
    def has_event_types(self) -> bool:
        return self["event_type"].vocabulary.ids.to_pylist() != [UNTYPED_EVENT]

    def is_of(self, types: Collection[str] | None) -> np.ndarray:
        """Whether each event has one of these types. None stands for all."""
        return among(self["event_type"].vocabulary, types)[self["event_type"].codes]

    def between(self, start: int | None, end: int) -> Self:
        """The events in [start, end), which keep no trace of any other."""
        first = 0 if start is None else self.times.searchsorted(start)
        return self.rows(slice(first, self.times.searchsorted(end)))

    def rows(self, rows: slice | np.ndarray) -> Self:
        return type(self)(
            self.times[rows], {name: c.rows(rows) for name, c in self.columns.items()}
        )

    def to_table(self) -> pa.Table:
        columns = {name: column.decode() for name, column in self.columns.items()}
        return pa.table(columns | {"timestamp": pa.array(self.times, TIME_TYPE)})

    def save(self, folder: Path) -> None:
        save_arrays(folder, timestamp=self.times)
        for name, column in self.columns.items():
            save_arrays(folder, **{name: column.codes})
            save_table(folder / f"{name}.arrow", pa.table({name: column.vocabulary.ids}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        columns = {
            name: Coded(
                load_array(folder, name), Vocabulary(load_table(folder / f"{name}.arrow")[0])
            )
            for name in ID_COLUMNS
            if (folder / f"{name}.npy").exists()
        }
        return cls(load_array(folder, "timestamp"), columns)


@dataclass(frozen=True)
class Dataset:
    """The user's inputs under our column names, with each kind of id in one type throughout.

    Ids and labels are int64 or large_string, `created_at` is TIME_TYPE and `available` is bool.
    With nodes on, `item_id` is the node, and `items` has one row for each `listing_id`.
    """

    events: EventLog
    items: pa.Table | None = None
    users: pa.Table | None = None
    dirt: dict[str, int] = field(default_factory=dict)
    """Rows that a stated rule handled, by a phrase that names the rule."""
    contact_events: tuple[str, ...] | None = None
    """Event types that the files themselves mark as contacts."""

    def without_users(self, ids: pa.Array) -> Self:
        """As if their events and profiles had never been in the files."""
        if not len(ids):
            return self
        log, profiles = self.events, self.users
        gone = Vocabulary.of(as_id_type(ids, log["user_id"].vocabulary.ids.type))
        keep = log["user_id"].codes_in(gone) == ABSENT
        if not keep.any():
            raise InputError(
                "every event is an erased user's; check the log, or use `recsys erase --undo`"
            )
        if profiles is not None:
            profiles = profiles.filter(gone.codes(profiles["user_id"]) == ABSENT)
        count = len(keep) - int(np.count_nonzero(keep))
        dirt = self.dirt | ({"events dropped: their user is erased": count} if count else {})
        return replace(self, events=log.rows(keep) if count else log, users=profiles, dirt=dirt)
