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


@dataclass(frozen=True)
class Ranker:
    """One forest for each fold, averaged."""

    inputs: RankerInputs
    forests: list[Forest]
    scales: list[tuple[float, float]]
    """The centre and spread that turn each forest's raw score into a logit."""
    importances: dict[str, float]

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
        }
        save_json(folder / "ranker.json", stored)

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = load_json(folder / "ranker.json")
        forests = [
            load_forest(folder / f"fold_{fold}" / "forest") for fold in range(len(stored["scales"]))
        ]
        return cls(
            RankerInputs(**stored["inputs"]), forests, stored["scales"], stored["importances"]
        )


@dataclass(frozen=True)
class Blend:
    rankers: dict[str, Ranker]
    lightgbm_exponent: float

    def scores(self, matrix: FeatureMatrix) -> dict[str, np.ndarray]:
        """Each ranker's scores, and the `blend` of them."""
        scores = {name: ranker.scores(matrix) for name, ranker in self.rankers.items()}
        return scores | {
            "blend": blended(scores["lightgbm"], scores["catboost"], self.lightgbm_exponent)
        }

    @classmethod
    def load(cls, folder: Path) -> Self:
        rankers = {name: Ranker.load(folder / name) for name in RANKERS}
        return cls(rankers, load_json(folder / "blend.json")["lightgbm_exponent"])


def blended(first: np.ndarray, second: np.ndarray, exponent: float) -> np.ndarray:
    """The average of the harmonic mean and a geometric mean that gives `first` this exponent."""
    return first * second / (first + second) + second * (first / second) ** exponent / 2
