"""All that is known at a cutoff. Code that builds a snapshot gets nothing else, so cannot leak."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import scipy.sparse

from recsys.base.blocks import map_blocks
from recsys.base.files import load_array, load_table, save_arrays, save_table
from recsys.base.ids import Vocabulary
from recsys.base.ragged import ItemLists, group_by
from recsys.config import Config
from recsys.history.histories import Codebook, Histories
from recsys.history.rules import EventRules
from recsys.history.views import HistoryViews
from recsys.log.calendar import Calendar
from recsys.log.catalogue import aligned_items, rows_before
from recsys.log.events import Coded, Dataset, EventLog

_USERS_PER_BLOCK = 8192
# The calendar starts after this share of the events, so that a few from 1970 do not stretch it.
_STRAY_SHARE = 1e-4


@dataclass(frozen=True)
class UserLog:
    """The events before a cutoff, grouped by user. A last row of `events` holds the guests'."""

    codebook: Codebook
    users: Vocabulary
    events: Histories
    locations: Coded | None

    @classmethod
    def of(cls, log: EventLog, listings: pa.Table | None, cutoff: int, timezone: str) -> Self:
        """From a log and a catalogue that are already cut at `cutoff`."""
        items = log["item_id"].vocabulary
        if listings is not None:
            items = Vocabulary.of(items.ids, listings["item_id"].cast(items.ids.type))
        first = int(log.times[int(len(log) * _STRAY_SHARE)]) if len(log) else cutoff
        codebook = Codebook(items, log["event_type"].vocabulary, Calendar(first, cutoff, timezone))
        users = log["user_id"].vocabulary
        offsets, order = group_by(log["user_id"].codes, len(users))
        columns = (log["item_id"].codes_in(items), log["event_type"].codes, log.times)
        grouped = map_blocks(lambda one: columns[one.start].take(order), len(columns), 1)
        locations = log.columns.get("location_id")
        return cls(
            codebook,
            users,
            Histories(offsets, *grouped),
            locations and Coded(locations.codes[order], locations.vocabulary),
        )

    @cached_property
    def histories(self) -> Histories:
        """The events of `users`, without the guests'."""
        return self.events.block(slice(0, len(self.users)))

    @cached_property
    def newest(self) -> int:
        return int(self.events.times.max(initial=self.codebook.calendar.first))

    def save(self, folder: Path) -> None:
        self.codebook.save(folder)
        save_table(folder / "users.arrow", pa.table({"user_id": self.users.ids}))
        events = self.events
        save_arrays(
            folder,
            offsets=events.offsets,
            items=events.items,
            kinds=events.kinds,
            times=events.times,
        )
        if self.locations:
            save_arrays(folder, locations=self.locations.codes)
            save_table(folder / "locations.arrow", pa.table({"id": self.locations.vocabulary.ids}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        def vocabulary(name: str) -> Vocabulary:
            return Vocabulary(load_table(folder / f"{name}.arrow")[0])

        events = Histories(*(load_array(folder, n) for n in ("offsets", "items", "kinds", "times")))
        locations = None
        if (folder / "locations.npy").exists():
            locations = Coded(load_array(folder, "locations"), vocabulary("locations"))
        return cls(Codebook.load(folder), vocabulary("users"), events, locations)


@dataclass(frozen=True)
class Past:
    log: UserLog
    config: Config
    listings: pa.Table | None = None
    """The catalogue's rows, in no set order."""
    profiles: pa.Table | None = None

    @classmethod
    def at(cls, cutoff: int, dataset: Dataset, config: Config) -> Self:
        listings = rows_before(dataset.items, cutoff)
        log = UserLog.of(
            dataset.events.between(None, cutoff), listings, cutoff, config.data.timezone
        )
        return cls(log, config, listings, rows_before(dataset.users, cutoff))

    @property
    def items(self) -> Vocabulary:
        return self.log.codebook.items

    @cached_property
    def rules(self) -> EventRules:
        return EventRules(self.log.codebook, self.config)

    @cached_property
    def catalogue(self) -> pa.Table:
        """One row for each item code."""
        return aligned_items(self.listings, self.items)

    def view(self, name: str, max_items: int | None = None) -> ItemLists:
        """A history view of every user. All views have the same items; a value may be 0."""
        histories, rules = self.log.histories, self.rules

        def one_block(users: slice) -> ItemLists:
            views = HistoryViews.of(histories.block(users), rules, max_items)
            return ItemLists(views.offsets, views.items.copy(), views[name].copy())

        blocks = map_blocks(one_block, len(histories), _USERS_PER_BLOCK, anywhere=True)
        return ItemLists.concatenate(blocks)

    def matrix(self, name: str) -> scipy.sparse.csr_array:
        """A view as the users-by-items matrix that retrievers fit on, with heavy users capped."""
        view = self.view(name, self.config.history.max_items_fitted)
        offsets = view.offsets.astype(np.int32) if len(view.items) < 2**31 else view.offsets
        return scipy.sparse.csr_array(
            (view.scores, view.items, offsets), (len(view), len(self.items))
        )
