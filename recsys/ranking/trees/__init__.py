"""Boosted trees, scored by one compiled kernel without the library that trained them."""

from recsys.ranking.trees.boosters import from_catboost, from_lightgbm
from recsys.ranking.trees.forest import Forest, load_forest

__all__ = ["Forest", "from_catboost", "from_lightgbm", "load_forest"]
