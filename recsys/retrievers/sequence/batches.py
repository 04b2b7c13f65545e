"""Training sequences, their Barlow Twins views, and their packing into full rows.

A sequence is a list of tokens, oldest first: the model's own codes for items or categories.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists, group_by, offsets_of, owners_of


def spans(tokens: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> ItemLists:
    offsets = offsets_of(ends - starts)
    positions = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(ends - starts)
    return ItemLists.unscored(offsets, tokens[positions])


def latest(sequences: ItemLists, length: int) -> ItemLists:
    starts, ends = sequences.offsets[:-1], sequences.offsets[1:]
    return spans(sequences.items, np.maximum(starts, ends - length), ends)


@dataclass(frozen=True)
class Windows:
    """Window `n` reads `tokens[starts[n]:ends[n]]`, and each token's target is the next one."""

    tokens: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, sequences: ItemLists, held_out: np.ndarray, length: int, most: int) -> Self:
        """Up to `most` from each sequence's end. The `held_out` ones keep their last token back."""
        firsts, lasts = sequences.offsets[:-1], sequences.offsets[1:] - 1
        lasts[held_out] -= 1
        offsets = offsets_of(np.clip(-((firsts - lasts) // length), 0, most))
        owners = owners_of(offsets)
        ends = lasts[owners] - (np.arange(len(owners)) - offsets[owners]) * length
        return cls(sequences.items, np.maximum(ends - length, firsts[owners]), ends)

    def __len__(self) -> int:
        return len(self.starts)

    def inputs(self, chosen: np.ndarray) -> ItemLists:
        return spans(self.tokens, self.starts[chosen], self.ends[chosen])

    def targets(self, chosen: np.ndarray) -> np.ndarray:
        return spans(self.tokens, self.starts[chosen] + 1, self.ends[chosen] + 1).items

    def partners(self, random: np.random.Generator) -> np.ndarray:
        """For each window, a random other one with the same last target, or else itself."""
        lasts = self.tokens[self.ends]
        offsets, order = group_by(lasts, lasts.max() + 1)
        starts, sizes = offsets[lasts[order]], np.diff(offsets)[lasts[order]]
        moved = np.arange(len(self)) - starts + random.integers(1, np.maximum(sizes, 2))
        partners = np.empty(len(self), np.int64)
        partners[order] = order[starts + moved % sizes]
        return partners


def augmented(sequences: ItemLists, share: float, random: np.random.Generator) -> ItemLists:
    """Each sequence, at random, cropped or thinned by `share`, or with that much of it shuffled."""
    owners, places, lengths = sequences.owners, sequences.places, sequences.lengths
    altered = np.minimum((share * lengths + random.random(len(lengths))).astype(int), lengths - 1)
    crop, thin, shuffle = np.arange(3)[:, np.newaxis] == random.integers(3, size=len(lengths))
    sizes = np.where(crop, lengths - altered, altered)
    starts = random.integers(lengths - sizes + 1)[owners]
    inside = (places >= starts) & (places < starts + sizes[owners])
    noise = random.random(len(owners))
    order = np.lexsort((np.where(inside & shuffle[owners], starts + noise, places), owners))
    random_places = places[np.lexsort((noise, owners)).argsort()]
    dropped = (crop[owners] & ~inside) | (thin[owners] & (random_places < altered[owners]))
    return ItemLists.unscored(sequences.offsets, sequences.items[order]).where(~dropped)


@dataclass(frozen=True)
class Packed:
    """Sequences laid end to end in rows of one length, so that short ones need no padding.

    A cell that is left over is a sequence by itself, which nothing reads.
    """

    tokens: np.ndarray
    places: np.ndarray
    """Rows by columns: each cell's place in its sequence."""
    cells: np.ndarray
    """The cell of each event, in the order of the sequences."""
    last_cells: np.ndarray

    @classmethod
    def of(cls, sequences: ItemLists, length: int) -> Self:
        """No sequence may be empty, or longer than `length`."""
        lengths, own_places = sequences.lengths, sequences.places
        firsts, rows = _first_fit(lengths, np.argsort(-lengths, kind="stable"), length)
        cells = firsts[sequences.owners] + own_places
        tokens, places = np.zeros((2, rows * length), np.int64)
        tokens[cells], places[cells] = sequences.items, own_places
        return cls(tokens, places.reshape(rows, length), cells, firsts + lengths - 1)


@kernel
def _first_fit(lengths: np.ndarray, order: np.ndarray, capacity: int) -> tuple[np.ndarray, int]:
    """Each sequence's first cell, and the rows used. `order` is longest first."""
    firsts, used = np.empty(len(lengths), np.int64), np.zeros(len(lengths), np.int64)
    rows, row, previous = 0, 0, 0
    for sequence in order:
        length = lengths[sequence]
        row = row if length == previous else 0
        while used[row] + length > capacity:
            row += 1
        firsts[sequence] = row * capacity + used[row]
        used[row] += length
        rows, previous = max(rows, row + 1), length
    return firsts, rows
