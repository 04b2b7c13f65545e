"""The settings of the `sasrec` retriever."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from recsys.retrievers.contract import RetrieverSettings
from recsys.retrievers.extras import require_extra


class SasRecSettings(RetrieverSettings):
    sequence: Literal["item", "category"] = "item"
    """What the model reads and predicts. With nodes on, an item is a node."""
    max_items: PositiveInt = 50_000
    """The most items, or categories, in the model: those with most events."""
    max_length: int = Field(50, ge=1, le=1024)
    """The model reads this many of a user's latest events."""
    width: int = Field(64, ge=2, le=1024)
    """The length of the item vectors and hidden states."""
    blocks: int = Field(2, ge=1, le=12)
    """Blocks of attention and a feed-forward network."""
    heads: PositiveInt = 1
    """Attention heads, which must divide `width`."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """The share of activations dropped in training."""
    loss: Literal["full", "sampled"] = "sampled"
    """Whether the softmax runs over every item, or over the target and `negatives` others."""
    negatives: PositiveInt = 1000
    """Uniform negatives for the sampled loss, shared by a batch."""
    batch_size: int = Field(128, ge=1, le=8192)
    """Sequences in each step."""
    learning_rate: PositiveFloat = 0.001
    """The step size of Adam."""
    windows: PositiveInt = 8
    """A long history gives up to this many training sequences of `max_length`, latest first."""
    epochs: PositiveInt = 20
    """The most passes over the sequences."""
    max_events: PositiveInt | None = None
    """Training of a network ends after this many predictions, which bounds its time on any log."""
    validation_users: NonNegativeInt = 5000
    """Users whose last event before the cutoff is held out, to choose the best epoch."""
    patience: PositiveInt = 3
    """Training ends after this many epochs without a better validation NDCG@10."""
    barlow_twins: NonNegativeFloat = 0.0
    """The weight of the Barlow Twins loss; 0 leaves it out."""
    redundancy: NonNegativeFloat = 0.05
    """Within that loss, the weight of the correlations between different dimensions."""
    pairing: Literal["augmented", "same_last_item"] = "augmented"
    """Its two views: random augmentations of a sequence, or two sequences that end alike."""
    augmentation: float = Field(0.2, ge=0, lt=1)
    """The share of a sequence that an augmented view crops, deletes or shuffles."""
    contact_weight: NonNegativeFloat = 0.0
    """Above 0, the score is (click + contact_weight * contact) * sqrt(smoothed contact ratio)."""
    device: Literal["auto", "cpu"] = "auto"
    """With auto, training uses a CUDA GPU if PyTorch finds one."""
    precision: Literal["auto", "float32"] = "auto"
    """With auto, training multiplies in bfloat16 on hardware that has it."""

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        require_extra("sequence", "torch", "safetensors")
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        return self
