"""Ids, numbers and flags, whatever type they were stored in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.errors import InputError
from recsys.base.ids import ABSENT, Ids, Vocabulary, contiguous
from recsys.log.events import Coded

TEXT = pa.large_string()

_MISSING = (
    *("", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "None", "<NA>", "NaT", r"\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
    *("0000-00-00", "0000-00-00 00:00:00", "__HIVE_DEFAULT_PARTITION__"),
)
_TRUE = ("true", "t", "yes", "y", "1")
_FALSE = ("false", "f", "no", "n", "0")
# For each decimal mark, a number, and the signs between its thousands. "007" is a code.
_NUMBERS = {
    ".": (r"((0|[1-9]\d*|[1-9]\d{0,2}([,'\pZ]\d{3})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?", r"[,'\pZ]"),
    ",": (r"(0|[1-9]\d*|[1-9]\d{0,2}([.'\pZ]\d{3})+)(,\d+)?(e[-+]?\d+)?", r"[.'\pZ]"),
}


class BadValue(Exception):
    """Says what is wrong with a value and how to mend it; `in_column` adds where it is."""


@contextmanager
def in_column(source: str, column: str) -> Iterator[None]:
    try:
        yield
    except BadValue as error:
        raise InputError(f"{source}: column {column!r}: {error}") from None


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), TEXT, pa.string_view())


def is_attribute_type(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return is_text(kind) or pa.types.is_null(kind) or any(test(kind) for test in tests)


def plain(values: Ids) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    return contiguous(values.cast(TEXT) if is_text(values.type) else values)


def first_where(values: pa.Array, mask: pa.Array | np.ndarray) -> str | None:
    """The first value that the mask picks, spelled for a message."""
    picked = values.filter(mask)
    return repr(str(picked[0])[:60]) if len(picked) else None


def trimmed(text: pa.Array) -> pa.Array:
    """Without the spaces around it, and null where it is one of the usual words for nothing."""
    text = pc.utf8_trim_whitespace(text.cast(TEXT))
    missing = pc.is_in(text, pa.array(_MISSING, TEXT))
    return pc.if_else(missing, None, text) if missing.true_count else text


def as_integers(text: pa.Array) -> pa.Array | None:
    """As int64, if every value would be spelled the same again, which "007" would not."""
    with suppress(pa.ArrowInvalid):
        text[:64].cast(pa.int64())  # Arrow is slow to fail on many values.
        numbers = text.cast(pa.int64())
        if numbers.cast(text.type).equals(text):
            return numbers
    return None


def clean_ids(values: Ids, untyped: bool) -> pa.Array:
    """As int64 or TEXT. Digits stay text if the file's own type for them is text."""
    values = plain(values)
    kind = values.type
    if pa.types.is_null(kind) or (pa.types.is_integer(kind) and kind != pa.uint64()):
        return values.cast(pa.int64())
    if pa.types.is_floating(kind):
        return _float_ids(values)
    if kind in (pa.uuid(), pa.binary(16)):
        spelled = (None if value is None else _spelled(value) for value in values.to_pylist())
        return pa.array(spelled, TEXT)
    if untyped and kind == TEXT and (numbers := as_integers(values)) is not None:
        return numbers
    if untyped and kind == TEXT and pc.ends_with(values, '"').true_count:
        # A quote after a space is not CSV's, and ="007" is how exports guard their zeros.
        values = pc.replace_substring_regex(values, r'^[ =]+"(.*)"$', r"\1")
    if pa.types.is_nested(kind):
        raise BadValue(f"it holds {kind}, not ids; give each event a row of its own")
    try:
        text = trimmed(values)
    except pa.ArrowException:
        raise BadValue(f"it holds {kind}, not ids; store them as integers or text") from None
    odd = text.filter(
        pc.match_substring_regex(text, r"[\r\n]|^\d([.,]\d+[eE]\+?|[eE]\+)\d+$|\.0+$")
    )
    if example := first_where(odd, pc.match_substring_regex(odd, r"[\r\n]")):
        raise BadValue(f"{example} runs over several lines; close or remove the quote before it")
    if example := first_where(odd, pc.match_substring_regex(odd, r"^\d([.,]\d+)?[eE]\+?\d+$")):
        raise BadValue(f"{example} has lost digits, as in a spreadsheet; export the column as text")
    if len(odd):
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")
    numbers = as_integers(text) if untyped or kind != TEXT else None
    return text if numbers is None else numbers


def _spelled(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _float_ids(values: pa.Array) -> pa.Array:
    exact = 2.0 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
    values = values.cast(pa.float64())
    values = pc.if_else(pc.is_nan(values), None, values)
    if example := first_where(values, pc.greater_equal(pc.abs(values), exact)):
        raise BadValue(f"{example} is a float that has lost digits; store ids as integers or text")
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values.cast(TEXT)


def common_id_type(columns: Sequence[Ids]) -> pa.DataType:
    has_text = any(ids.type == TEXT and ids.null_count < len(ids) for ids in columns)
    return TEXT if has_text else pa.int64()


def coded(pieces: Sequence[tuple[np.ndarray, pa.Array]], kind: pa.DataType | None = None) -> Coded:
    """One column from pieces, each of them indices (or ABSENT) into clean ids that may repeat."""
    kind = kind or common_id_type([ids for _, ids in pieces])
    encoded = pc.dictionary_encode(pa.concat_arrays([ids.cast(kind) for _, ids in pieces]))
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    ranks = np.full(len(order) + 1, ABSENT, np.int32)
    ranks[order] = np.arange(len(order))
    lookup = ranks[encoded.indices.fill_null(ABSENT).to_numpy()]
    codes = np.empty(sum(len(indices) for indices, _ in pieces), np.int32)
    row = first = 0
    for indices, ids in pieces:
        own = np.append(lookup[first : first + len(ids)], np.int32(ABSENT))
        own.take(indices, out=codes[row : row + len(indices)], mode="wrap")
        row, first = row + len(indices), first + len(ids)
    return Coded(codes, Vocabulary(encoded.dictionary.take(order)))


def retyped(column: Coded, kind: pa.DataType) -> Coded:
    ids = column.vocabulary.ids
    return column if ids.type == kind else coded([(column.codes, ids)], kind)


def distinct_values(values: Ids) -> tuple[np.ndarray, pa.Array]:
    """Each row's index among the distinct values, or ABSENT, and those values."""
    if pa.types.is_dictionary(values.type):
        encoded = contiguous(values)
    elif pa.types.is_integer(values.type) or values.type in (pa.string(), TEXT):
        encoded = contiguous(pc.dictionary_encode(values))
    else:
        return np.arange(len(values), dtype=np.int32), plain(values)
    return encoded.indices.cast(pa.int32()).fill_null(ABSENT).to_numpy(), encoded.dictionary


def flags(values: pa.Array) -> pa.Array:
    """A number above 0, such as a count of stock, is true."""
    if values.type == TEXT:
        values = attribute(values, True, ".")
    if values.type != TEXT:
        return pc.greater(values.cast(pa.float64(), safe=False), 0)
    words = pc.utf8_lower(values)
    known = pc.or_(pc.is_in(words, pa.array(_TRUE + _FALSE, TEXT)), words.is_null())
    if example := first_where(values, pc.invert(known)):
        raise BadValue(f"{example} is neither true nor false; write true, false, yes, no, 1 or 0")
    return pc.if_else(words.is_null(), None, pc.is_in(words, pa.array(_TRUE, TEXT)))


def attribute(
    values: pa.Array, untyped: bool, decimal: str | None, doubtful: str = ","
) -> pa.Array:
    """As int64, float64, bool or TEXT. Untyped text takes the type that all its values fit.

    Without a `decimal` mark, one of the `doubtful` marks is refused where it may mean either.
    """
    if pa.types.is_boolean(values.type):
        return values
    if pa.types.is_integer(values.type):
        return clean_ids(values, False)
    if values.type != TEXT:
        numbers = values.cast(pa.float64())
        return pc.if_else(pc.is_nan(numbers), None, numbers)
    text = trimmed(values)
    if not untyped:
        return text
    if (numbers := as_integers(text)) is not None:
        return numbers
    words = pc.unique(text).drop_null()
    if pc.is_in(pc.utf8_lower(words), pa.array(["true", "false"], TEXT)).false_count == 0:
        return pc.equal(pc.utf8_lower(text), "true")
    numbers = _numbers(text, decimal, doubtful)
    return text if numbers is None else numbers


def stray_words(text: pa.Array) -> pa.Array:
    """The few values that keep a column of numbers from being one."""
    words = text.filter(pc.invert(pc.match_substring_regex(text, r"^[-+]?[\d.,]+$")))
    return words if 3 * len(words) <= len(text) - text.null_count else words[:0]


def _numbers(text: pa.Array, decimal: str | None, doubtful: str) -> pa.Array | None:
    if pc.match_substring_regex(text[:1000], r"\pL{9}|\pL \pL").true_count:  # Prose is costly.
        return None
    bare = pc.replace_substring_regex(text, r"^\p{Sc}\pZ?|\pZ?\p{Sc}$", "")
    readings = []
    for mark in decimal or ".,":
        pattern, noise = _NUMBERS[mark]
        if pc.match_substring_regex(bare, f"(?i)^[-+]?({pattern}|inf|infinity)$").false_count == 0:
            digits = pc.replace_substring(pc.replace_substring_regex(bare, noise, ""), ",", ".")
            readings.append(digits.cast(pa.float64()))
    marked = pc.match_substring_regex(text, f"[{doubtful}]")
    if len(readings) == 2 and (example := first_where(text, marked)):
        raise BadValue(f'{example} may be thousands or a fraction; set data.decimal to "." or ","')
    return next(iter(readings), None)
