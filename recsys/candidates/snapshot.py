"""Everything fitted at one cutoff, as training, batch lists and requests all use it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists
from recsys.base.tables import LARGEST, Column, Feature
from recsys.base.top import ranks_among
from recsys.candidates.matrix import FeatureMatrix
from recsys.candidates.merge import merge
from recsys.config import Config
from recsys.features.columns import ranker_columns
from recsys.features.families import configured_families
from recsys.features.item_side import Fetch, ItemSide
from recsys.features.pairs import Pairs
from recsys.features.source import FeatureSource, stamp
from recsys.history.histories import Codebook, Histories
from recsys.history.queries import Queries
from recsys.history.rules import EventRules
from recsys.retrievers.registry import configured_retrievers

USER_VIEWS = ("user_history", "user_features")
# Small enough for a block's columns to stay in the processor's cache.
USERS_PER_BLOCK = 64


def models_path(repo: Path, cutoff: int, retriever: str = "") -> Path:
    """Where a staged repo, and so a release, keeps a cutoff's codebook and its retrievers."""
    return repo / "snapshots" / stamp(cutoff) / retriever


@dataclass(frozen=True)
class Users:
    """Some users' histories and stored features."""

    histories: Histories
    features: pa.Table

    @classmethod
    def of(cls, views: dict[str, pa.Table], codebook: Codebook) -> Self:
        return cls(Histories.from_table(views["user_history"], codebook), views["user_features"])

    def __len__(self) -> int:
        return len(self.histories)

    def block(self, users: slice) -> Self:
        return type(self)(self.histories.block(users), self.features[users])

    def take(self, users: np.ndarray) -> Self:
        return type(self)(self.histories.take(users), self.features.take(users))


def fetch_users(source: FeatureSource, ids: pa.Array, cutoff: int) -> dict[str, pa.Table]:
    return {view: source.historical(view, ids, cutoff) for view in USER_VIEWS}


class Retrieval:
    """The first stage at one cutoff."""

    def __init__(self, repo: Path, cutoff: int, config: Config) -> None:
        self.config = config
        self.codebook = Codebook.load(models_path(repo, cutoff))
        self.rules = EventRules(self.codebook, config)
        self.specs = configured_retrievers(config)
        self.retrievers = {
            spec.name: spec.kind.load(models_path(repo, cutoff, spec.name), spec.settings)
            for spec in self.specs
        }
        self.budget = max(config.retrieval.candidates, config.task.k)
        self.every_item = np.ones(len(self.codebook.items), bool)

    def queries(self, users: Users, allowed: np.ndarray | None = None) -> Queries:
        return Queries.of(
            users.histories, self.rules, self.every_item if allowed is None else allowed
        )

    def retrieve(self, queries: Queries, k: int = 0) -> ItemLists:
        """Each user's candidates, in the order that the retrievers agree on."""
        budget = max(self.budget, k)
        sharing = [spec for spec in self.specs if spec.settings.share]
        proposals = [self.retrievers[spec.name].propose(queries, budget) for spec in sharing]
        return merge(proposals, [spec.settings.share for spec in sharing], budget)


class Snapshot(Retrieval):
    def __init__(self, repo: Path, cutoff: int, config: Config, fetch: Fetch) -> None:
        super().__init__(repo, cutoff, config)
        self.item_side = ItemSide(self.codebook.items, fetch)
        self.families = configured_families(config)

    @classmethod
    def through(cls, source: FeatureSource, repo: Path, cutoff: int, config: Config) -> Self:
        """With the item side joined point-in-time."""
        return cls(repo, cutoff, config, lambda view, keys: source.historical(view, keys, cutoff))

    def features(
        self, users: Users, queries: Queries, retrieved: ItemLists, chosen: ItemLists | None = None
    ) -> FeatureMatrix:
        """The ranker columns of `chosen`: by default, of all that was retrieved.

        Ranks are among the retrieved candidates, so that sampling negatives changes no value.
        """
        chosen = retrieved if chosen is None else chosen
        pairs = Pairs(
            users.histories, users.features, chosen, self.item_side, self.rules, self.config
        )
        computed = list(self._retriever_columns(queries, retrieved, chosen))
        for family in self.families:
            computed += family.pair_columns(pairs)
        stored = [(*ranker_columns("user", users.features), chosen.owners)]
        for entity, (features, table) in self.item_side.columns.items():
            stored.append((features, table, self.item_side.rows(entity, chosen.items)))

        features = [feature for feature, _ in computed]
        values = np.empty(
            (len(features) + sum(len(own) for own, _, _ in stored), len(chosen.items)), np.float32
        )
        for position, (_, column) in enumerate(computed):
            values[position] = column
        for own, table, rows in stored:
            _gather(table, rows, values[len(features) :])
            features += own
        return FeatureMatrix(tuple(features), values)

    def beyond_caps(self, items: np.ndarray) -> np.ndarray:
        """Whether each item has events, yet every proposing model left it out for `max_items`."""
        beyond, is_capped = self.item_side.column("item", "event_count", items) > 0, False
        for spec in self.specs:
            model = self.retrievers[spec.name]
            if spec.settings.share and (held := model.models(items)) is not None:
                cap = getattr(spec.settings, "max_items", None)
                beyond &= ~held & (model.summary().get("modelled_items") == cap)
                is_capped = True
        return beyond & is_capped

    def _retriever_columns(
        self, queries: Queries, retrieved: ItemLists, chosen: ItemLists
    ) -> Iterator[Column]:
        with_ranks = self.config.retrieval.ranks
        has_rivals = with_ranks and chosen is not retrieved
        positions = chosen.positions_in(retrieved) if has_rivals else np.empty(0, int)
        for name in (spec.name for spec in self.specs if spec.settings.ranked):
            retriever = self.retrievers[name]
            rivals = scores = retriever.score(queries, retrieved if has_rivals else chosen)
            if has_rivals:
                # Scored twice, a candidate could differ in its last bit and outrank itself.
                scores = np.empty((len(rivals), len(positions)), np.float32)
                scores[:, positions >= 0] = rivals[:, positions[positions >= 0]]
                if (positions < 0).any():
                    scores[:, positions < 0] = retriever.score(queries, chosen.where(positions < 0))
            for column, own, others in zip(retriever.columns, scores, rivals, strict=True):
                score, rank = _score_features(name, column)
                yield score, own
                if with_ranks:
                    yield rank, ranks_among(chosen.offsets, own, retrieved.offsets, others)


@cache
def _score_features(retriever: str, column: str) -> tuple[Feature, Feature]:
    name = f"{retriever}_{column}"
    meaning = f"The score of {retriever}" + ("" if column == "score" else f" for {column}")
    return (
        Feature(name, meaning, -LARGEST, nulls="any"),
        Feature(
            f"{name}_rank", f"The rank of `{name}` among the user's candidates", 1, nulls="any"
        ),
    )


@kernel
def _gather(table: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    # A tile's table rows stay in cache while each column is written in order.
    for start in range(0, len(rows), 256):
        for column in range(table.shape[1]):
            for position in range(start, min(start + 256, len(rows))):
                out[column, position] = table[rows[position], column]
