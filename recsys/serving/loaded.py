"""One release in memory, answering requests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.base.files import load_table
from recsys.base.ids import Vocabulary, contiguous
from recsys.base.ragged import ItemLists
from recsys.base.tables import list_parts
from recsys.candidates.snapshot import USER_VIEWS, Snapshot, Users
from recsys.features.source import FeatureSource, snapshot_path
from recsys.lists.eligibility import Eligibility
from recsys.lists.recommender import Recommender, listed_users
from recsys.ranking.ranker import Blend
from recsys.serving.explanation import Explainer
from recsys.serving.messages import (
    Event,
    ExplainRequest,
    RecommendRequest,
    RequestError,
    SimilarRequest,
)
from recsys.workspace.erasures import Erasures
from recsys.workspace.release import Release

_NEIGHBOURS = "item_neighbours"


class LoadedRelease:
    def __init__(self, release: Release, source: FeatureSource) -> None:
        self.release, self.source, self.task = release, source, release.config.task
        self.snapshot = Snapshot(release.folder, release.cutoff, release.config, self._mapped)
        self.recommender = Recommender(self.snapshot, Blend.load(release.folder / "rankers"))
        self.items, rules = self.snapshot.codebook.items, self.snapshot.rules
        self.unavailable = release.unavailable
        names = rules.codebook.event_types.ids.to_pylist()
        self._kinds = {name: kind for kind, name in enumerate(names)}
        self._default_kind = min(
            self._kinds.values(),
            key=lambda kind: (not rules.is_view[kind], rules.kind_weights[kind]),
        )
        nobody = pa.array([None], pa.int32())
        self._guest = {
            view: self._table(view).take(nobody).drop_columns("user_id") for view in USER_VIEWS
        }
        self._has_neighbours = snapshot_path(release.folder, _NEIGHBOURS, release.cutoff).exists()
        self._warm_up()

    def recommend(self, request: RecommendRequest, available: np.ndarray) -> ItemLists:
        return self.recommender.recommend(
            self._user(request), self._eligibility(request, available)
        )

    def lists(self, chosen: pa.Array | None, available: np.ndarray) -> Iterator[pa.RecordBatch]:
        known = contiguous(self._table("user_features")["user_id"])
        users = listed_users(known.filter(~Erasures(self.release.folder).marks(known)), chosen)
        return self.recommender.batches(users, self.source, Eligibility.of(self.task, available))

    def explain(self, request: ExplainRequest, available: np.ndarray) -> dict[str, Any]:
        user = self._user(request)
        explainer = Explainer(self.recommender, user, self._eligibility(request, available))
        ids = self.items.decode(explainer.listed.items[:3]).to_pylist()
        ids = ids if request.item_id is None else [request.item_id]
        items = [
            {"item_id": own if code < 0 else self.items.ids[code].as_py()} | explainer.explain(code)
            for own, code in zip(ids, _codes(self.items, ids).tolist(), strict=True)
        ]
        return {
            "release": self.release.id,
            "history_events": len(user.histories.items),
            "items": items,
        }

    def _user(self, request: RecommendRequest) -> Users:
        views = (
            self._guest
            if request.user_id is None
            else self.source.online(USER_VIEWS, request.user_id)
        )
        users = Users.of(views, self.snapshot.codebook)
        if request.events:
            users = replace(
                users,
                histories=users.histories.followed_by(
                    *self._coded(request.events), self.release.cutoff
                ),
            )
        return users

    def similar(self, request: SimilarRequest, available: np.ndarray) -> ItemLists:
        """The item's available neighbours, best first; an item that nobody shares has none."""
        if not self._has_neighbours:
            raise RequestError(
                "item_id", "this release has no neighbour index; enable retrievers.item_cf", 404
            )
        if _codes(self.items, [request.item_id])[0] < 0:
            raise RequestError("item_id", f"release {self.release.id} does not know this item", 404)
        row = self.source.online([_NEIGHBOURS], request.item_id)[_NEIGHBOURS]
        offsets, ids = list_parts(row["neighbour_ids"])
        found = ItemLists(
            offsets, self.items.codes(ids), list_parts(row["similarities"])[1].to_numpy()
        )
        found = found.where(available[found.items])
        return found.where(found.places < (request.k or self.task.k))

    def _eligibility(self, request: RecommendRequest, available: np.ndarray) -> Eligibility:
        groups = self.snapshot.item_side.groups
        for field, group in (
            ("categories", "category"),
            ("max_per_category", "category"),
            ("max_per_shop", "shop"),
        ):
            if getattr(request, field) is not None and group not in groups:
                raise RequestError(field, f"the catalogue of this release has no {group}_id")
        if request.categories is not None:
            categories = groups["category"]
            chosen = np.zeros(len(categories.vocabulary) + 1, bool)
            chosen[_codes(categories.vocabulary, request.categories)] = True
            chosen[-1] = False
            available = available & chosen[categories.codes]
        exclude = _codes(self.items, request.exclude) if request.exclude else None
        return Eligibility(
            request.k or self.task.k,
            available,
            None if exclude is None else exclude[exclude >= 0],
            request.max_per_category or self.task.max_per_category,
            request.max_per_shop or self.task.max_per_shop,
        )

    def _coded(self, events: Sequence[Event]) -> tuple[list[int], list[int]]:
        items, kinds = [], []
        codes = _codes(self.items, [event.item_id for event in events]).tolist()
        for position, (event, item) in enumerate(zip(events, codes, strict=True)):
            kind: int | None = self._default_kind
            if event.event_type is not None and self.snapshot.rules.has_event_types:
                kind = self._kinds.get(str(event.event_type).strip().lower())
            if kind is None:
                problem = f"the log has no such type; use one of {', '.join(self._kinds)}"
                raise RequestError(f"events.{position}.event_type", problem)
            if item >= 0:
                items.append(item)
                kinds.append(kind)
        return items, kinds

    def _table(self, view: str) -> pa.Table:
        return load_table(snapshot_path(self.release.folder, view, self.release.cutoff))

    def _mapped(self, view: str, keys: pa.Array) -> pa.Table:
        """The item side is read in place: its tables have a row for each key, in their order."""
        table = self._table(view)
        return table.remove_column(0)

    def _warm_up(self) -> None:
        """Load the kernels and open the store now, so that no request waits for them."""
        item = self.items.ids[int(self.snapshot.item_side.popular_order[0])].as_py()
        for user in (*self._table("user_history")["user_id"][:1].to_pylist(), None):
            request = RecommendRequest(user_id=user, events=[Event(item_id=item)], exclude=[item])
            self.recommend(request, self.snapshot.every_item)


def _codes(vocabulary: Vocabulary, ids: Sequence[int | str]) -> np.ndarray:
    """A request may spell an id as a number or as text, whichever way it is stored."""
    if pa.types.is_integer(vocabulary.ids.type) and all(type(own) is int for own in ids):
        return vocabulary.codes(pa.array(ids, pa.int64()))
    return vocabulary.codes(pa.array(map(str, ids), pa.large_string()))
