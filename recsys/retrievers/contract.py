"""What every retriever does."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import NonNegativeFloat

from recsys.base.ids import Vocabulary
from recsys.base.needs import Need, Size
from recsys.base.ragged import ItemLists
from recsys.config.section import Section
from recsys.history.past import Past
from recsys.history.queries import Queries


class RetrieverSettings(Section):
    share: NonNegativeFloat = 1.0
    """Its part of the candidates, relative to the other retrievers. At 0 it only scores."""
    ranked: bool = True
    """Whether its scores reach the rankers."""

    def history_views(self) -> tuple[str, ...]:
        """The history views that the retriever reads. Each becomes an asset and a Feast view."""
        return ()

    def need(self, size: Size) -> Need:
        """What a fit takes at its peak and stores, for the estimate before a run."""
        return Need(30 * size.events + 100 * size.items, 16 * size.items)


class Retriever(ABC):
    """A model fitted at one cutoff, in that snapshot's item codes.

    `propose` and `score` are serial and pure, and are called from several threads at once. A
    user's result must not depend on who else is in the block; a request is a block of one.
    """

    Settings: ClassVar[type[RetrieverSettings]] = RetrieverSettings
    reads: ClassVar[tuple[str, ...]] = ("items", "users")
    """The tables that `fit` reads beside the events. A change in one of them fits it again.
    It is not inherited, since a subclass may read more."""

    @classmethod
    @abstractmethod
    def fit(cls, past: Past, settings: Any) -> Self:
        """Learn from the past, with an instance of `Settings`. Random choices use its seed."""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """Names of the scores, which depend on the settings alone. `propose` ranks by the first."""

    @abstractmethod
    def propose(self, queries: Queries, k: int) -> ItemLists:
        """At most `k` allowed, unexcluded items for each query, best first, ties by item."""

    @abstractmethod
    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        """A float32 row for each of `columns`, with a value for each candidate.

        A list's candidates are distinct, in any order. NaN means that the model has no opinion.
        """

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write arrays, tables or JSON into an empty folder. Never pickle."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, settings: Any) -> Self:
        """Read what `save` wrote, given the settings of the fit."""

    def summary(self) -> dict[str, int | float | str]:
        """A few figures on the fit, shown in Dagster and in the run's summary."""
        return {}

    def models(self, items: np.ndarray) -> np.ndarray | None:
        """If the model holds only part of the catalogue, whether it holds each of these."""
        return None

    def neighbours(self, items: Vocabulary) -> pa.Table | None:
        """The item-to-item index, if the model is one, as an entity table for Feast."""
        return None
