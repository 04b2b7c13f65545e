"""A fitted ranker, and the blend of two."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from recsys.base.files import load_json, save_json
from recsys.candidates.matrix import FeatureMatrix
from recsys.ranking.inputs import RankerInputs
from recsys.ranking.trees import Forest, load_forest

RANKERS = ("lightgbm", "catboost")
_MAX_LOGIT = 60.0
# Reciprocal ranks are offset, so that the first few places do not drown the rankers.
_RANK_OFFSET, _UNRANKED = 10.0, 1000.0
# An exponent too small to swap two ranks, yet large enough for float32 to keep.
_TIE_BREAK = 1e-4


@dataclass(frozen=True)
class Ranker:
    """One forest for each fold, averaged."""

    inputs: RankerInputs
    forests: list[Forest]
    scales: list[tuple[float, float]]
    """The centre and spread that turn each forest's raw score into a logit."""
    importances: dict[str, float]
    trees: int

    def scores(self, matrix: FeatureMatrix) -> np.ndarray:
        """In (0, 1] whatever the objective, as the blend's means need."""
        values, total = self.inputs.values(matrix), 0.0
        for forest, (centre, spread) in zip(self.forests, self.scales, strict=True):
            total += 1 / (
                1 + np.exp(np.minimum((centre - forest.scores(values)) / spread, _MAX_LOGIT))
            )
        return np.divide(total, len(self.forests))

    def save(self, folder: Path) -> None:
        for fold, forest in enumerate(self.forests):
            (folder / f"fold_{fold}" / "forest").mkdir(parents=True)
            forest.save(folder / f"fold_{fold}" / "forest")
        stored = {
            "inputs": asdict(self.inputs),
            "scales": self.scales,
            "importances": self.importances,
            "trees": self.trees,
        }
        save_json(folder / "ranker.json", stored)

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = load_json(folder / "ranker.json")
        forests = [
            load_forest(folder / f"fold_{fold}" / "forest") for fold in range(len(stored["scales"]))
        ]
        return cls(RankerInputs(**stored.pop("inputs")), forests, **stored)


@dataclass(frozen=True)
class BlendWeights:
    lightgbm_exponent: float
    anchor: str = ""
    """A retriever's rank column."""
    anchor_weight: float = 0.0
    """At 1, lists follow that retriever, and the rankers only order what it has no rank for."""

    def apply(self, scores: dict[str, np.ndarray], matrix: FeatureMatrix) -> np.ndarray:
        blend = blended(scores["lightgbm"], scores["catboost"], self.lightgbm_exponent)
        if not self.anchor_weight:
            return blend
        ranks = np.fmin(matrix.values[matrix.names.index(self.anchor)], _UNRANKED)
        by_rank = (_RANK_OFFSET + 1) / (_RANK_OFFSET + ranks)
        return blend ** max(1 - self.anchor_weight, _TIE_BREAK) * by_rank**self.anchor_weight


@dataclass(frozen=True)
class Blend:
    rankers: dict[str, Ranker]
    weights: BlendWeights

    def scores(self, matrix: FeatureMatrix) -> dict[str, np.ndarray]:
        """Each ranker's scores, and the `blend` of them."""
        scores = {name: ranker.scores(matrix) for name, ranker in self.rankers.items()}
        return scores | {"blend": self.weights.apply(scores, matrix)}

    @classmethod
    def load(cls, folder: Path) -> Self:
        rankers = {name: Ranker.load(folder / name) for name in RANKERS}
        return cls(rankers, BlendWeights(**load_json(folder / "blend.json")))


def blended(first: np.ndarray, second: np.ndarray, exponent: float) -> np.ndarray:
    """The average of the harmonic mean and a geometric mean that gives `first` this exponent."""
    return first * second / (first + second) + second * (first / second) ** exponent / 2
