"""Linear autoencoders: one learned item-by-item matrix W scores any view x of a history as xW."""

from recsys.retrievers.linear.dense import LinearAutoencoder

__all__ = ["LinearAutoencoder"]
