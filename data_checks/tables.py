"""Rules on the rows of Arrow tables, counted over every row a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_checks.results import SAMPLES, Rows
from data_checks.verdicts import Measure
from recsys.base.blocks import map_blocks
from recsys.base.ids import contiguous
from recsys.base.kernels import kernel
from recsys.base.tables import Feature, list_parts

_VALUES_PER_BLOCK = 1 << 20
_NONE = np.zeros(0, bool)


class Breach(NamedTuple):
    """The rows of a block, or the members of its lists, that break one rule."""

    check: str
    column: str
    cause: str
    mask: np.ndarray
    of_members: bool = False


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


@dataclass(frozen=True)
class Block:
    table: pa.Table

    @cached_property
    def lists(self) -> dict[str, tuple[np.ndarray, pa.Array]]:
        """The offsets and members of each list column."""
        return {
            f.name: list_parts(self.table[f.name]) for f in self.table.schema if is_list(f.type)
        }

    def values(self, column: str) -> pa.Array:
        return self.lists[column][1] if column in self.lists else contiguous(self.table[column])

    def samples(self, breach: Breach) -> Rows:
        """Offenders with their row's ids; an offending member, with its place in its list."""
        found, table = np.flatnonzero(breach.mask)[:SAMPLES], self.table
        keys = [table.schema.names[0], *{"item_id", "rank"} & set(table.schema.names)]
        if not breach.of_members:
            shown = [name for name in table.schema.names if name in (*keys, breach.column)]
            return table.select([n for n in shown if n not in self.lists]).take(found).to_pylist()
        offsets, samples = self.lists[breach.column][0], []
        for member, row in zip(found, offsets.searchsorted(found, "right") - 1, strict=True):
            place = int(member - offsets[row])
            cells = {name: table[name][row].as_py() or [] for name in self.lists}
            members = {name: cell[place] for name, cell in cells.items() if place < len(cell)}
            samples.append({keys[0]: table[0][row].as_py(), "position": place} | members)
        return samples


Rules = Callable[[Block], Iterable[Breach]]
Tally = list[tuple[Breach, int, Rows]]


def tally(block: Block, rules: Rules) -> Tally:
    """Each rule's count of offenders and the first of them."""
    counted = ((breach, int(np.count_nonzero(breach.mask))) for breach in rules(block))
    return [(b._replace(mask=_NONE), n, block.samples(b) if n else []) for b, n in counted]


def totals(tallies: Iterable[Tally], where: str) -> Iterator[Measure]:
    found: dict[tuple[str, str, str], tuple[int, Rows]] = {}
    for block in tallies:
        for breach, count, samples in block:
            total, first = found.get(breach[:3], (0, []))
            found[breach[:3]] = total + count, first or samples
    for (check, column, cause), (count, samples) in found.items():
        yield Measure(check, count, column + where, cause.format(f"{count:,}"), samples.copy)


def measure_rows(table: pa.Table, rules: Rules, where: str) -> Iterator[Measure]:
    """A measure for each rule. A cause has `{}` where the count goes."""
    lists = [column for column in table.columns if is_list(column.type)]
    members = max((pc.sum(pc.list_value_length(c)).as_py() or 0 for c in lists), default=0)
    size = max(_VALUES_PER_BLOCK * len(table) // max(members, len(table), 1), 1)
    return totals(
        map_blocks(lambda rows: tally(Block(table[rows]), rules), len(table), size), where
    )


def nulls_of(values: pa.Array) -> np.ndarray:
    return values.is_null().to_numpy(zero_copy_only=False) if values.null_count else _NONE


def number_rules(
    block: Block, column: str, feature: Feature | None, allow_nan: bool = False
) -> Iterator[Breach]:
    """Finite, and within the feature's bounds if it has any."""
    values, of_members = block.values(column), column in block.lists
    if not is_number(values.type) or (feature and feature.role == "label"):
        return
    numbers = values.drop_null().to_numpy() if values.null_count else values.to_numpy()
    low, high = (feature.low, feature.high) if feature else (-np.inf, np.inf)
    least, most = (np.fmin, np.fmax) if allow_nan else (np.minimum, np.maximum)
    ends = np.array([least.reduce(numbers), most.reduce(numbers)]) if len(numbers) else numbers
    infinite = outside = _NONE
    # Masks are made only when the extremes show that there is something to find.
    if not (np.isfinite(ends) & (ends >= low) & (ends <= high)).all():
        numbers = values.to_numpy(zero_copy_only=False)
        infinite = np.isinf(numbers) if allow_nan else ~np.isfinite(numbers)
        infinite &= values.is_valid().to_numpy(zero_copy_only=False)
        outside = ((numbers < low) | (numbers > high)) & ~infinite
    words = "infinite" if allow_nan else "infinite or NaN"
    yield Breach("finite", column, f"has {{}} {words} values", infinite, of_members)
    if feature:
        cause = f"has {{}} values outside {low:g} to {high:g}"
        yield Breach("range", column, cause, outside, of_members)


def measure_key(table: pa.Table, key: str, where: str) -> Iterator[Measure]:
    ids = contiguous(table[key])
    blank = np.flatnonzero(nulls_of(ids))
    shown = table.select([field.name for field in table.schema if not is_list(field.type)][:8])
    cause = f"is empty in {len(blank):,} rows"
    yield Measure("keys", len(blank), key + where, cause, shown.take(blank[:SAMPLES]).to_pylist)
    repeats = ids[:0]
    if len(blank) or not pc.all(pc.less(ids[:-1], ids[1:]), min_count=0).as_py():
        counts = pc.value_counts(ids.drop_null())
        repeats = counts.field("values").filter(pc.greater(counts.field("counts"), 1))

    def samples() -> Rows:
        return shown.filter(pc.is_in(ids, repeats[:2])).sort_by(key)[:SAMPLES].to_pylist()

    cause = f"has {len(repeats):,} duplicate keys"
    yield Measure("keys", len(repeats), key + where, cause, samples)


def against_previous(
    offsets: np.ndarray, members: pa.Array, compare: Callable[[pa.Array, pa.Array], pa.Array]
) -> np.ndarray:
    """Whether `compare(member, the one before it in its list)` holds."""
    mask = np.zeros(len(members) + 1, bool)
    if len(members) > 1:
        holds = compare(members[1:], members[:-1]).fill_null(False)
        mask[1:-1] = holds.to_numpy(zero_copy_only=False)
    mask[offsets] = False
    return mask[:-1]


def repeated(offsets: np.ndarray, members: pa.Array) -> np.ndarray:
    """Whether each member was in its list before."""
    members = members.indices if pa.types.is_dictionary(members.type) else members
    if members.null_count or not pa.types.is_integer(members.type):
        members = members.dictionary_encode(null_encoding="encode").indices
    return _repeated(offsets, members.cast(pa.int64()).to_numpy())


@kernel
def _repeated(offsets: np.ndarray, members: np.ndarray) -> np.ndarray:
    bits = 4
    for row in range(len(offsets) - 1):
        while 1 << bits < 8 * (offsets[row + 1] - offsets[row]):
            bits += 1
    # An open hash table of positions. Those of earlier lists count as free, so it is never wiped.
    slots = np.full(1 << bits, -1, np.int64)
    found = np.zeros(len(members), np.bool_)
    for row in range(len(offsets) - 1):
        start = offsets[row]
        for position in range(start, offsets[row + 1]):
            member = members[position]
            slot = (member * -0x61C8864680B583EB >> 64 - bits) & (len(slots) - 1)
            while slots[slot] >= start and members[slots[slot]] != member:
                slot = (slot + 1) & (len(slots) - 1)
            found[position] = slots[slot] >= start
            slots[slot] = position
    return found
