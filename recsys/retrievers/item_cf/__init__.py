"""Item-based collaborative filtering: a neighbour index, and retrieval along its paths."""

from recsys.retrievers.item_cf.model import ItemCF, ItemCFSettings

__all__ = ["ItemCF", "ItemCFSettings"]
