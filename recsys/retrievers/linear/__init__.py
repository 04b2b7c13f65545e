"""Linear autoencoders: one learned item-by-item matrix W scores any view x of a history as xW."""

from recsys.retrievers.linear.dense import LinearAutoencoder
from recsys.retrievers.linear.elsa import Elsa
from recsys.retrievers.linear.sansa import Sansa

__all__ = ["Elsa", "LinearAutoencoder", "Sansa"]
