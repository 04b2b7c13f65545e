"""The user's ids, which are int64 or strings, and their dense int32 codes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.kernels import kernel

ABSENT = -1

Ids: TypeAlias = pa.Array | pa.ChunkedArray
AnyIds: TypeAlias = Ids | Sequence[int | str | None] | np.ndarray


def contiguous(values: Ids) -> pa.Array:
    """One array, without the copy that `combine_chunks` makes of a single chunk."""
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def distinct_ids(given: AnyIds) -> pa.Array:
    """In their first order, without nulls."""
    return contiguous(given if isinstance(given, Ids) else pa.array(given)).drop_null().unique()


def as_id_type(given: AnyIds, kind: pa.DataType) -> pa.Array:
    """Spell ids in the type `kind`. One that has no such spelling, as "007" in int64, is null."""
    values = contiguous(given if isinstance(given, Ids) else pa.array(given, from_pandas=True))
    if values.type == kind:
        return values
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    if not (is_text and pa.types.is_integer(kind)):
        return values.cast(kind)
    digits = pc.if_else(pc.match_substring_regex(values, r"^(0|-?[1-9]\d{0,18})$"), values, None)
    wide = digits.cast(pa.decimal128(20, 0))
    fits = pc.less_equal(pc.abs(wide), pa.scalar(2**63 - 1).cast(wide.type))
    return pc.if_else(fits, digits, None).cast(kind)


class Vocabulary:
    """Distinct ids in ascending order. An id's code is its position."""

    def __init__(self, ids: Ids) -> None:
        self.ids = contiguous(ids)

    @classmethod
    def of(cls, *columns: Ids) -> Self:
        """The ids in any of `columns`, which share one type; nulls are left out."""
        distinct = pa.chunked_array([pc.unique(column) for column in columns])
        return cls(pc.unique(distinct).drop_null().sort())

    def __len__(self) -> int:
        return len(self.ids)

    def codes(self, given: AnyIds) -> np.ndarray:
        """The code of each value, or ABSENT. A few values cost nothing that grows with `self`."""
        values = as_id_type(given, self.ids.type)
        if len(values) == len(self) and values.equals(self.ids):
            return np.arange(len(self), dtype=np.int32)
        if len(values) * 8 >= len(self) > 512 or len(values) > 4096 >= len(self) or not len(self):
            return np.array(pc.index_in(values, self.ids).fill_null(ABSENT), np.int32)
        if not pa.types.is_integer(values.type):
            codes = _search_texts(*self._texts, *_text_buffers(values))
        else:
            numbers = (values.fill_null(0) if values.null_count else values).to_numpy()
            codes = _search_numbers(self._numbers, numbers)
        if values.null_count:
            codes[values.is_null().to_numpy(zero_copy_only=False)] = ABSENT
        return codes

    def decode(self, codes: np.ndarray) -> pa.Array:
        """The id of each code; null for ABSENT."""
        return self.ids.take(as_indices(codes))

    def coded(self, codes: np.ndarray) -> pa.Array:
        """Codes that are not ABSENT, with their ids as a dictionary: far less to store."""
        small = codes.astype(np.int8) if len(self) < 128 else codes
        return pa.DictionaryArray.from_arrays(small, self.ids, safe=False)

    def to_list(self, codes: np.ndarray) -> list[int | str]:
        """The ids of codes that are not ABSENT. On a few integers NumPy is far quicker."""
        is_text = not pa.types.is_integer(self.ids.type)
        return self.ids.take(codes).to_pylist() if is_text else self._numbers[codes].tolist()

    @cached_property
    def _numbers(self) -> np.ndarray:
        return self.ids.to_numpy()

    @cached_property
    def _texts(self) -> tuple[np.ndarray, np.ndarray]:
        return _text_buffers(self.ids)


def as_indices(codes: np.ndarray) -> pa.Array:
    """Indices for Arrow's `take`, which then gives null where a code is ABSENT."""
    absent = codes < 0
    return pa.array(codes, mask=absent if absent.any() else None)


def _text_buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    texts = texts.cast(pa.large_string())
    _, offsets, letters = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1, texts.offset * 8)
    return starts, np.frombuffer(letters or b"", np.uint8)


@kernel
def _search_numbers(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    codes = np.empty(len(wanted), np.int32)
    for row, value in enumerate(wanted):
        low, length = 0, len(known)
        while length > 1:
            half = length // 2
            low += half if known[low + half] <= value else 0
            length -= half
        codes[row] = low if known[low] == value else ABSENT
    return codes


@kernel
def _search_texts(
    starts: np.ndarray, letters: np.ndarray, wanted_starts: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Binary search in byte order, which is the order that Arrow sorts strings in."""
    codes = np.empty(len(wanted_starts) - 1, np.int32)
    for row in range(len(codes)):
        text = wanted[wanted_starts[row] : wanted_starts[row + 1]]
        low, high = 0, len(starts) - 1
        codes[row] = ABSENT
        while low < high:
            middle = (low + high) // 2
            other = letters[starts[middle] : starts[middle + 1]]
            order = len(other) - len(text)
            for position in range(min(len(other), len(text))):
                if other[position] != text[position]:
                    order = 1 if other[position] > text[position] else -1
                    break
            if order == 0:
                codes[row] = middle
                break
            low, high = (middle + 1, high) if order < 0 else (low, middle)
    return codes
