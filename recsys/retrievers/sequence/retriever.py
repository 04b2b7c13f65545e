"""SASRec under the retriever contract: on items or categories, alone or with a contact network."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from recsys.base.files import load_array, load_json, save_arrays, save_json
from recsys.base.ids import ABSENT
from recsys.base.ragged import ItemLists, offsets_of
from recsys.history.contacts import count_users, smoothed_ratio
from recsys.history.histories import Histories
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.rules import EventRules
from recsys.history.views import in_window
from recsys.retrievers.contract import Retriever
from recsys.retrievers.linear.lists import best_eligible
from recsys.retrievers.rules import Groups, label_codes, missing_column_note
from recsys.retrievers.sequence.inference import Predictions
from recsys.retrievers.sequence.settings import SasRecSettings


@dataclass(frozen=True)
class SasRec(Retriever):
    """Scores are probabilities of being next, so that they can be added and weighted."""

    Settings = SasRecSettings

    settings: SasRecSettings
    tokens: np.ndarray
    """For each item code, its token or ABSENT."""
    factors: np.ndarray
    """For each token, the square root of its smoothed contact ratio."""
    networks: dict[str, dict[str, np.ndarray]]
    """The weights of "click", which reads every event, and of "contact", where they were fitted."""
    groups: Groups | None
    """For category sequences, the items of each token."""
    facts: dict[str, Any]

    @classmethod
    def fit(cls, past: Past, settings: SasRecSettings) -> Self:
        from recsys.retrievers.sequence.training import hardware, train

        tokens, rules = _choose_tokens(past, settings), past.rules
        count = int(tokens.max(initial=ABSENT)) + 1
        networks, curves = {}, {}
        has_contacts = settings.contact_weight and not rules.is_contact.all()
        for name in ("click", "contact") if has_contacts else ("click",):
            sequences = _sequences(name, past.log.histories, rules, tokens)
            if sequences.lengths.max(initial=0) > 1:
                networks[name], curves[name] = train(sequences, count, settings, past.config.seed)
        factors = np.ones(count, np.float32)
        if settings.contact_weight:
            users = count_users(past, tokens, count)
            factors[:] = np.sqrt(smoothed_ratio(*users, past.config.history))
        facts = {"curves": curves, "device": hardware(settings)[0].type}
        by_category = settings.sequence == "category"
        if by_category and not count:
            facts["note"] = missing_column_note("category_id")
        elif not networks:
            facts["note"] = (
                "no user has two events to learn from, so it proposes and scores nothing"
            )
        elif settings.contact_weight and "contact" not in networks:
            facts["note"] = (
                "no sequence of contacts differs from the clicks, so there is one network"
            )
        groups = Groups.of(past, tokens) if by_category else None
        return cls(settings, tokens, factors, networks, groups, facts)

    @property
    def columns(self) -> tuple[str, ...]:
        parts = ("click", "contact") if self.settings.contact_weight else ()
        return ("score", *(("category",) if self.groups else ()), *parts)

    def propose(self, queries: Queries, k: int) -> ItemLists:
        if not self.networks:
            return ItemLists.unscored(np.zeros(len(queries) + 1, np.int64), np.empty(0, np.int32))
        predictions, parts = queries.once(self, self._predictions), []
        click = predictions["click"]
        for chunk in click.chunks():
            table = self._blend({name: own.table(chunk) for name, own in predictions.items()})
            offsets = queries.excluded.offsets[chunk.start : chunk.stop + 1]
            excluded = offsets, queries.excluded.items
            parts.append(self._best(table, click.present[chunk], excluded, queries.allowed, k))
        return parts[0] if len(parts) == 1 else ItemLists.concatenate(parts)

    def _best(
        self,
        table: np.ndarray,
        present: np.ndarray,
        excluded: tuple[np.ndarray, np.ndarray],
        allowed: np.ndarray,
        k: int,
    ) -> ItemLists:
        if self.groups:
            every = np.tile(np.arange(table.shape[1], dtype=np.int32), present.sum())
            liked = ItemLists(offsets_of(present * table.shape[1]), every, table[present].ravel())
            return self.groups.best(liked, excluded, allowed, k)
        query = np.arange(len(present) + 1), present.astype(np.float32)
        catalogue = self._items, self.tokens, allowed.take(self._items)
        return ItemLists(*best_eligible(table, query, excluded, catalogue, k))

    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        table = np.full((len(self.columns), len(candidates.items)), np.nan, np.float32)
        if not self.networks:
            return table
        predictions, tokens = queries.once(self, self._predictions), self.tokens[candidates.items]
        known = np.flatnonzero((tokens >= 0) & predictions["click"].present[candidates.owners])
        owners, tokens = candidates.owners[known], tokens[known]
        parts = {name: own.at(owners, tokens) for name, own in predictions.items()}
        scores = {"score": self._blend(parts, tokens)}
        if self.groups:
            scores["category"] = scores["score"]
            scores["score"] = scores["category"] * self.groups.shares[candidates.items[known]]
        for name, own in predictions.items():
            scores[name] = np.where(own.present[owners], parts[name], np.nan)
        for row, name in enumerate(self.columns):
            table[row, known] = scores.get(name, np.nan)
        return table

    def _blend(
        self, parts: dict[str, np.ndarray], tokens: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        weight = self.settings.contact_weight
        if not weight:
            return parts["click"]
        return (parts["click"] + weight * parts.get("contact", 0)) * self.factors[tokens]

    def _predictions(self, queries: Queries) -> dict[str, Predictions]:
        histories, rules = queries.histories, queries.views.rules
        return {
            name: Predictions(
                weights, _sequences(name, histories, rules, self.tokens), self.settings
            )
            for name, weights in self.networks.items()
        }

    @cached_property
    def _items(self) -> np.ndarray:
        """For item sequences, each token's item code."""
        return np.flatnonzero(self.tokens != ABSENT).astype(np.int32)

    def save(self, folder: Path) -> None:
        from safetensors.numpy import save

        save_arrays(folder, tokens=self.tokens, factors=self.factors)
        save_json(folder / "model.json", self.facts)
        for name, weights in self.networks.items():
            (folder / f"{name}.safetensors").write_bytes(save(weights))
        if self.groups:
            self.groups.save(folder)

    @classmethod
    def load(cls, folder: Path, settings: SasRecSettings) -> Self:
        from safetensors.numpy import load_file

        facts = load_json(folder / "model.json")
        return cls(
            settings,
            load_array(folder, "tokens"),
            load_array(folder, "factors"),
            {name: load_file(folder / f"{name}.safetensors") for name in facts["curves"]},
            Groups.load(folder) if settings.sequence == "category" else None,
            facts,
        )

    def models(self, items: np.ndarray) -> np.ndarray:
        return self.tokens[items] != ABSENT

    def summary(self) -> dict[str, int | float | str]:
        summary = {name: value for name, value in self.facts.items() if name != "curves"}
        summary["modelled_items"] = int(np.count_nonzero(self.tokens != ABSENT))
        for name, curve in self.facts["curves"].items():
            if curve:
                summary[f"{name}_validation_ndcg"] = max(curve)
                summary[f"{name}_best_epoch"] = curve.index(max(curve)) + 1
        return summary


def _choose_tokens(past: Past, settings: SasRecSettings) -> np.ndarray:
    """Each item's token. The items or categories with most events get one, in order of code."""
    labels = np.arange(len(past.items), dtype=np.int32)
    if settings.sequence == "category":
        labels = label_codes(past, "category_id")
    read = _sequences("click", past.log.histories, past.rules, labels).items
    events = np.bincount(read, minlength=labels.max(initial=ABSENT) + 1)
    kept = np.argsort(-events, kind="stable")[: min(settings.max_items, np.count_nonzero(events))]
    tokens = np.full(len(events) + 1, ABSENT, np.int32)
    tokens[np.sort(kept)] = np.arange(len(kept))
    return tokens[labels]


def _sequences(
    network: str, histories: Histories, rules: EventRules, tokens: np.ndarray
) -> ItemLists:
    """What a network reads of each history, repeats included."""
    histories = in_window(histories, rules)
    own = tokens[histories.items]
    read = own != ABSENT
    if network == "contact":
        read &= rules.is_contact[histories.kinds]
    return ItemLists.unscored(histories.offsets, own).where(read)
