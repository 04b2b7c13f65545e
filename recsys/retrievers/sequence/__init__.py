"""SASRec: a causal transformer that reads a history in order and predicts what comes next.

Only `training`, `layers` and `losses` import PyTorch. A fitted model runs on NumPy.
"""

from recsys.retrievers.sequence.retriever import SasRec

__all__ = ["SasRec"]
