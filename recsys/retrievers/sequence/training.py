"""Fit one network on token sequences, and keep the epoch that predicts held-out tokens best."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from recsys.base.blocks import thread_count
from recsys.base.errors import InputError
from recsys.base.memory import require_memory
from recsys.base.ragged import ItemLists
from recsys.retrievers.sequence.batches import Packed, Windows, augmented, latest
from recsys.retrievers.sequence.layers import Dropout, TensorLayers
from recsys.retrievers.sequence.losses import SoftmaxLoss, barlow_twins
from recsys.retrievers.sequence.network import encode, initial_weights
from recsys.retrievers.sequence.settings import SasRecSettings

_log = logging.getLogger(__name__)

# With fewer users, NDCG is too noisy to stop on; more add time and little certainty.
_FEWEST_VALIDATED, _MOST_VALIDATED = 200, 10_000
_VALIDATION_BATCH, _VALIDATION_K = 128, 10


def train(
    sequences: ItemLists, tokens: int, settings: SasRecSettings, seed: int
) -> tuple[dict[str, np.ndarray], list[float]]:
    """The weights, and each epoch's validation NDCG@10. Some sequence must have two tokens."""
    random = np.random.default_rng(seed)
    held_out = random.permutation(np.flatnonzero(sequences.lengths > 2))
    held_out = held_out[: settings.validation_users if len(held_out) >= _FEWEST_VALIDATED else 0]
    validated = sequences.take(held_out[:_MOST_VALIDATED])
    windows = Windows.of(sequences, held_out, settings.max_length, settings.windows)
    _require_memory(windows, tokens, settings)
    curve: list[float] = []
    with _torch_threads(thread_count()):
        learner = Learner(tokens, settings, random)
        for epoch, batches in enumerate(_epochs(windows, settings, random), 1):
            partners = windows.partners(random) if settings.pairing == "same_last_item" else None
            for batch in batches:
                others = None if partners is None else windows.inputs(partners[batch])
                learner.step(windows.inputs(batch), windows.targets(batch), others)
            weights = learner.arrays()
            if len(validated):
                curve.append(learner.ndcg(validated))
                _log.info("Epoch %d: validation NDCG@10 %.4f", epoch, curve[-1])
            stale = epoch - 1 - np.argmax(curve) if curve else 0
            if not stale:
                best = weights
            elif stale == settings.patience:
                break
    return best, curve


def _epochs(
    windows: Windows, settings: SasRecSettings, random: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    """Each epoch's batches of windows, until `epochs` or `max_events` runs out."""
    left = settings.max_events or np.inf
    for _ in range(settings.epochs):
        order = random.permutation(len(windows))
        events = np.cumsum((windows.ends - windows.starts)[order])
        order = order[: np.searchsorted(events, left) + 1]
        yield np.array_split(order, -(-len(order) // settings.batch_size))
        left -= events[-1]
        if left <= 0:
            return


class Learner:
    """The weights on their device, with Adam's state."""

    def __init__(self, tokens: int, settings: SasRecSettings, random: np.random.Generator) -> None:
        self.settings, self.random = settings, random
        self.device, self.dtype = hardware(settings)
        self.weights = {
            name: self._tensor(array).requires_grad_()
            for name, array in initial_weights(tokens, settings, random).items()
        }
        # A step reads few token vectors, so autograd sees only those and one gradient is reused.
        self.vectors = self.weights["tokens"].requires_grad_(False)
        self.vectors.grad = self.by_vectors = torch.zeros_like(self.vectors)
        self.optimiser = torch.optim.Adam(self.weights.values(), settings.learning_rate, fused=True)
        self.dropout = Dropout(settings.dropout, random, self.device)
        self.rivals = tokens if settings.loss == "full" else min(settings.negatives, tokens)
        self.softmax = SoftmaxLoss(self.rivals, self.dtype, self.device)

    def step(self, inputs: ItemLists, targets: np.ndarray, partners: ItemLists | None) -> None:
        self.optimiser.zero_grad(set_to_none=False)
        settings, count, views = self.settings, len(inputs), []
        if settings.barlow_twins and count > 1:
            views = (
                [augmented(inputs, settings.augmentation, self.random) for _ in range(2)]
                if partners is None
                else [partners]
            )
        packed = Packed.of(ItemLists.concatenate([inputs, *views]), settings.max_length)
        tokens = self._tensor(packed.tokens)
        read = self.vectors.index_select(0, tokens).requires_grad_()
        every = self._states(packed, read, self.dropout)
        states = every.index_select(0, self._tensor(packed.cells[: len(targets)]))
        loss = torch.dot(states.flatten(), self._next_token_gradient(states, targets).flatten())
        if views:
            # The last two parts of the batch: both augmentations, or the inputs and their partners.
            pair = every.index_select(0, self._tensor(packed.last_cells[-2 * count :])).split(count)
            loss += settings.barlow_twins * barlow_twins(pair[0], pair[1], settings.redundancy)
        loss.backward()
        assert read.grad is not None
        self.by_vectors.index_add_(0, tokens, read.grad)
        self.optimiser.step()

    def _next_token_gradient(self, states: Tensor, targets: np.ndarray) -> Tensor:
        """The loss's gradient by the states. Its gradient by the token vectors is added up here."""
        count, vectors = len(self.vectors), self.vectors
        rivals = np.arange(count)
        if self.rivals < count:
            rivals = self.random.choice(count, self.rivals, replace=False)
        columns = np.full(count, self.rivals)
        columns[rivals] = np.arange(self.rivals)
        own, others = self._tensor(targets.astype(np.int64)), self._tensor(rivals)
        by_states, by_targets, by_rivals = self.softmax.gradients(
            states,
            vectors.index_select(0, own),
            vectors.index_select(0, others) if self.rivals < count else vectors,
            self._tensor(columns[targets]),
        )
        self.by_vectors.index_add_(0, own, by_targets).index_add_(0, others, by_rivals)
        return by_states

    @torch.no_grad()
    def ndcg(self, sequences: ItemLists) -> float:
        """Of each sequence's last token. Earlier items are no rivals; earlier categories are."""
        gain, no_dropout = 0.0, Dropout(0, self.random, self.device)
        table = torch.empty(_VALIDATION_BATCH, len(self.vectors), device=self.device)
        for start in range(0, len(sequences), _VALIDATION_BATCH):
            batch = sequences.take(np.arange(start, min(start + _VALIDATION_BATCH, len(sequences))))
            is_last = batch.places == batch.lengths[batch.owners] - 1
            shown, targets = batch.where(~is_last), self._tensor(batch.items[is_last])
            packed = Packed.of(latest(shown, self.settings.max_length), self.settings.max_length)
            read = self.vectors.index_select(0, self._tensor(packed.tokens))
            states = self._states(packed, read, no_dropout)[packed.last_cells]
            scores = torch.mm(states, self.vectors.T, out=table[: len(batch)])
            own = scores.gather(1, targets[:, None].long())
            if self.settings.sequence == "item":
                scores[shown.owners, shown.items] = -torch.inf
            ranks = scores.gt_(own).sum(1)
            gain += (1 / torch.log2(ranks[ranks < _VALIDATION_K] + 2)).sum().item()
        return gain / len(sequences)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: own.detach().cpu().numpy().copy() for name, own in self.weights.items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise InputError("a sasrec retriever's training diverged; lower its learning_rate")
        return arrays

    def _states(self, packed: Packed, read: Tensor, dropout: Dropout) -> Tensor:
        places = self._tensor(packed.places)
        layers = TensorLayers(places, self.settings.heads, self.dtype, dropout)
        positions = self.weights["positions"].index_select(0, places.flatten())
        return encode(self.weights, read, positions, layers, self.settings.blocks)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def hardware(settings: SasRecSettings) -> tuple[torch.device, torch.dtype]:
    """Where training runs, and the type of its matrix products. Emulated bfloat16 is slow."""
    if settings.device == "auto" and torch.cuda.is_available():
        device, has_bfloat16 = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device, has_bfloat16 = "cpu", torch.cpu.get_capabilities().get("avx512_bf16", False)
    is_short = has_bfloat16 and settings.precision == "auto"
    return torch.device(device), torch.bfloat16 if is_short else torch.float32


def _require_memory(windows: Windows, tokens: int, settings: SasRecSettings) -> None:
    sequences = min(settings.batch_size, len(windows)) * (3 if settings.barlow_twins else 1)
    events = sequences * np.mean(windows.ends - windows.starts)
    per_event = settings.blocks * (16 * settings.width + 3 * settings.heads * settings.max_length)
    require_memory(
        4 * (tokens * (8 * settings.width + 2 * _VALIDATION_BATCH) + events * per_event),
        f"a sasrec retriever of {tokens:,} items",
        "lower its batch_size, max_length, width or max_items",
    )


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
