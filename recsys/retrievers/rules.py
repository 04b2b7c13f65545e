"""QDU's rules: what is popular in a user's categories or shops, and their qualification entry."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from recsys.base.errors import InputError
from recsys.base.files import load_array, load_json, save_arrays, save_json
from recsys.base.ids import ABSENT
from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists, find_in_lists, group_by
from recsys.base.top import best_first, top_positions
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.totals import recent_shares
from recsys.history.views import distinct_items, in_window
from recsys.log.catalogue import aligned, line_codes
from recsys.log.events import Coded
from recsys.retrievers.contract import Retriever, RetrieverSettings

_MAX_SEGMENTS = 32
# An item's evidence on a segment starts from this many users in the overall proportions.
_PRIOR_USERS = 5.0


def label_codes(past: Past, column: str) -> np.ndarray:
    """Each item's code in a column of the catalogue; ABSENT throughout if there is none."""
    if column not in past.catalogue.schema.names:
        return np.full(len(past.items), ABSENT, np.int32)
    return Coded.of(past.catalogue[column]).codes


def missing_column_note(column: str) -> str:
    return f"the data has no {column}, so it proposes and scores nothing"


@dataclass(frozen=True)
class Groups:
    """Items by category or shop, each with its share of its group's recent events."""

    of_item: np.ndarray
    shares: np.ndarray
    offsets: np.ndarray
    members: np.ndarray
    """Each group's items, largest share first."""

    @classmethod
    def of(cls, past: Past, of_item: np.ndarray, half_life: float = 1.0) -> Self:
        recent = recent_shares(past, half_life)
        totals = np.bincount(of_item + 1, recent)[of_item + 1]
        shares = (recent / np.where(totals > 0, totals, 1)).astype(np.float32)
        by_share = np.argsort(-shares, kind="stable").astype(np.int32)
        offsets, order = group_by(of_item[by_share], int(of_item.max(initial=ABSENT)) + 1)
        return cls(of_item, shares, offsets, by_share[order])

    def best(
        self, liked: ItemLists, excluded: tuple[np.ndarray, np.ndarray], allowed: np.ndarray, k: int
    ) -> ItemLists:
        """Items by their share times their group's score in `liked`, which lists groups."""
        own = liked.offsets, liked.items, liked.scores
        groups = self.offsets, self.members, self.shares
        return ItemLists(*_best_members(own, groups, excluded, allowed, min(k, len(self.shares))))

    def save(self, folder: Path) -> None:
        save_arrays(folder, **{f"group_{name}": array for name, array in vars(self).items()})

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(load_array(folder, f"group_{name}") for name in cls.__dataclass_fields__))


class GroupRuleSettings(RetrieverSettings):
    half_life: PositiveFloat = 1.0
    """In an item's share of its category or shop, an event counts half after this many horizons."""

    def history_views(self) -> tuple[str, ...]:
        return ("weight",)


@dataclass(frozen=True)
class GroupRule(Retriever):
    """A group's share of the user's history, times the item's share of the group."""

    Settings = GroupRuleSettings
    column: ClassVar[str]

    groups: Groups

    @classmethod
    def fit(cls, past: Past, settings: GroupRuleSettings) -> Self:
        return cls(Groups.of(past, label_codes(past, cls.column), settings.half_life))

    @property
    def columns(self) -> tuple[str, ...]:
        return ("score",)

    def propose(self, queries: Queries, k: int) -> ItemLists:
        excluded = queries.excluded.offsets, queries.excluded.items
        return self.groups.best(queries.once(self, self._liked), excluded, queries.allowed, k)

    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        groups, items = self.groups, candidates.items
        liking = _scores_at(
            queries.once(self, self._liked), candidates.owners, groups.of_item[items]
        )
        return (liking * groups.shares[items])[np.newaxis]

    def _liked(self, queries: Queries) -> ItemLists:
        views = queries.views
        return _summed(views.owners, self.groups.of_item[views.items], views["weight"], len(views))

    def save(self, folder: Path) -> None:
        self.groups.save(folder)

    @classmethod
    def load(cls, folder: Path, settings: GroupRuleSettings) -> Self:
        return cls(Groups.load(folder))

    def summary(self) -> dict[str, int | float | str]:
        count = int(self.groups.of_item.max(initial=ABSENT)) + 1
        return {"groups": count} if count else {"note": missing_column_note(self.column)}


class CategoryRule(GroupRule):
    """What is popular in the user's categories."""

    column = "category_id"


class ShopRule(GroupRule):
    """What is popular in the user's shops."""

    column = "shop_id"


class LineRule(GroupRule):
    """What is popular among the items that share every label with one of the user's own."""

    column = "category_id, shop_id or brand_id"

    @classmethod
    def fit(cls, past: Past, settings: GroupRuleSettings) -> Self:
        return cls(Groups.of(past, line_codes(past.catalogue), settings.half_life))


class QualificationSettings(RetrieverSettings):
    own_items: NonNegativeInt = 27
    """The user's own heaviest items come first, as far as `task.exclude_seen` lets them."""
    popular_items: PositiveInt = 500
    """The rest come from this many of the segment's heaviest, in categories new to the user."""
    segment: str | None = None
    """A column of the users file, such as "sex": by default, all users are one segment."""


@dataclass(frozen=True)
class Qualification(Retriever):
    """The user's own items, scoring above 1, then their segment's favourites in new categories.

    A query has no profile, so its segment is the one that naive Bayes infers from its items.
    """

    Settings = QualificationSettings

    settings: QualificationSettings
    categories: np.ndarray
    favourites: ItemLists
    """A list for each segment, scored by share of the segment's weight."""
    evidence: np.ndarray
    """Log likelihood ratios: a row for each segment, of each item's and then of the prior."""
    missing_column: str | None

    @classmethod
    def fit(cls, past: Past, settings: QualificationSettings) -> Self:
        categories, segments = label_codes(past, "category_id"), _segments(past, settings.segment)
        count, items = max(int(segments.max(initial=0)) + 1, 1), len(past.items)
        events = in_window(past.log.histories, past.rules)
        own = _summed(events.owners, events.items, past.rules.weights(events), len(events))
        own = own.where(segments[own.owners] >= 0)
        liked = _as_shares(_summed(segments[own.owners], own.items, own.scores, count))
        users = np.bincount(segments[own.owners] * np.int64(items) + own.items, None, count * items)
        users = users.reshape(count, items)
        sizes = np.bincount(segments[segments >= 0], minlength=count)[:, np.newaxis] + 1
        prior = sizes / sizes.sum()
        ratios = (users / prior + _PRIOR_USERS) / (users.sum(0) + _PRIOR_USERS)
        evidence = np.log(np.hstack([ratios, prior])).astype(np.float32)
        missing = settings.segment if (segments == ABSENT).all() else None
        missing = "category_id" if (categories == ABSENT).all() else missing
        favourites = best_first(liked, settings.popular_items)
        return cls(settings, categories, favourites, evidence, missing)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("score",)

    def propose(self, queries: Queries, k: int) -> ItemLists:
        lists = self._lists(queries)
        eligible = queries.allowed[lists.items] & ~lists.within(queries.excluded)
        return best_first(lists.where(eligible), k)

    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        return _scores_at(self._lists(queries), candidates.owners, candidates.items)[np.newaxis]

    def _lists(self, queries: Queries) -> ItemLists:
        """All that the rule offers each user, ascending."""
        rules, count = queries.views.rules, len(queries)
        events = in_window(queries.histories, rules)
        own = _as_shares(_summed(events.owners, events.items, rules.weights(events), count))
        votes = [np.bincount(own.owners, row[own.items], count) + row[-1] for row in self.evidence]
        others = self.favourites.take(np.argmax(votes, 0))
        touched = _summed(own.owners, self.categories[own.items], own.scores, count)
        categories = self.categories[others.items]
        is_new = np.isnan(_scores_at(touched, others.owners, categories)) & (categories >= 0)
        own, others = best_first(own, self.settings.own_items), others.where(is_new)
        lists = _summed(
            np.append(own.owners, others.owners),
            np.append(own.items, others.items),
            np.append(1 + own.scores, others.scores),
            count,
        )
        return lists.where(np.full(len(lists.items), self.missing_column is None))

    def save(self, folder: Path) -> None:
        lists = {name: getattr(self.favourites, name) for name in ("offsets", "items", "scores")}
        save_arrays(folder, categories=self.categories, evidence=self.evidence, **lists)
        save_json(folder / "model.json", {"missing_column": self.missing_column})

    @classmethod
    def load(cls, folder: Path, settings: QualificationSettings) -> Self:
        return cls(
            settings,
            load_array(folder, "categories"),
            ItemLists(*(load_array(folder, name) for name in ("offsets", "items", "scores"))),
            load_array(folder, "evidence"),
            load_json(folder / "model.json")["missing_column"],
        )

    def summary(self) -> dict[str, int | float | str]:
        if self.missing_column:
            return {"note": missing_column_note(self.missing_column)}
        return {"segments": len(self.favourites)}


def _segments(past: Past, column: str | None) -> np.ndarray:
    """Each user's segment, or ABSENT."""
    profiles = aligned(past.profiles, "user_id", past.log.users)
    if column not in profiles.schema.names:
        return np.full(len(profiles), 0 if column is None else ABSENT, np.int32)
    segments = Coded.of(profiles[column])
    if len(segments.vocabulary) > _MAX_SEGMENTS:
        raise InputError(
            f"a qualification retriever's segment, {column!r}, has {len(segments.vocabulary):,} "
            f"values; choose a column of the users file that has at most {_MAX_SEGMENTS}"
        )
    return segments.codes


def _summed(owners: np.ndarray, codes: np.ndarray, values: np.ndarray, count: int) -> ItemLists:
    """Each of `count` owners' distinct codes, ascending, with the sum of each one's values."""
    owners, codes, values = (array[codes >= 0] for array in (owners, codes, values))
    lists = distinct_items(owners, codes, count)
    places = find_in_lists(lists.offsets, lists.items, owners, codes)
    return ItemLists(lists.offsets, lists.items, np.bincount(places, values).astype(np.float32))


def _as_shares(lists: ItemLists) -> ItemLists:
    totals = np.bincount(lists.owners, lists.scores)[lists.owners]
    shares = lists.scores / np.where(totals > 0, totals, 1)
    return ItemLists(lists.offsets, lists.items, shares.astype(np.float32))


def _scores_at(lists: ItemLists, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The score of each code in its owner's ascending list, or NaN."""
    places = find_in_lists(lists.offsets, lists.items, owners, codes)
    return np.append(lists.scores, np.float32(np.nan))[places]


@kernel
def _best_members(
    liked: tuple, groups: tuple, excluded: tuple, allowed: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A group is read only until its scores fall below the `k`-th best that is known."""
    (liked_offsets, liked_groups, likings), (starts, members, shares) = liked, groups
    excluded_offsets, excluded_items = excluded
    offsets = np.zeros(len(liked_offsets), np.int64)
    items = np.empty((len(offsets) - 1) * k, np.int32)
    scores = np.empty(len(items), np.float32)
    rivals, rival_scores = np.empty(2 * k, np.int32), np.empty(2 * k, np.float32)
    for user in range(len(offsets) - 1 if k else 0):
        own = excluded_items[excluded_offsets[user] : excluded_offsets[user + 1]]
        size, floor = 0, np.float32(0)
        first, end = liked_offsets[user], liked_offsets[user + 1]
        # The best groups go first, which raises the floor early.
        for entry in first + top_positions(
            likings[first:end], liked_groups[first:end], end - first
        ):
            for item in members[starts[liked_groups[entry]] : starts[liked_groups[entry] + 1]]:
                score = likings[entry] * shares[item]
                if score < floor:
                    break
                place = np.searchsorted(own, item)
                if allowed[item] and (place == len(own) or own[place] != item):
                    rivals[size], rival_scores[size], size = item, score, size + 1
                    if size == 2 * k:
                        size = _keep_best(rivals, rival_scores, size, k)
                        floor = rival_scores[k - 1]
        offsets[user + 1] = offsets[user] + _keep_best(rivals, rival_scores, size, k)
        for slot in range(offsets[user + 1] - offsets[user]):
            items[offsets[user] + slot] = rivals[slot]
            scores[offsets[user] + slot] = rival_scores[slot]
    return offsets, items[: offsets[-1]], scores[: offsets[-1]]


@kernel
def _keep_best(items: np.ndarray, scores: np.ndarray, size: int, k: int) -> int:
    """Move the `k` best of the first `size` to the front, in order, and count them."""
    old_items, old_scores = items[:size].copy(), scores[:size].copy()
    for slot, position in enumerate(top_positions(old_scores, old_items, k)):
        items[slot], scores[slot] = old_items[position], old_scores[position]
    return min(k, size)
