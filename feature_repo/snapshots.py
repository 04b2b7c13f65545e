"""A view's snapshots, read in place. The one in force at a time is the latest not after it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from feast import FileSource

from recsys.base.blocks import map_blocks
from recsys.base.errors import InputError
from recsys.base.files import load_table
from recsys.base.ids import ABSENT, Ids, Vocabulary, as_id_type, as_indices, contiguous
from recsys.base.tables import decoded, decoded_schema, list_parts
from recsys.features.source import snapshot_paths
from recsys.workspace.erasures import Erasures

CUTOFF_COLUMN = "snapshot_cutoff"
EXPORT_FILE = "snapshots.parquet"
MOMENT = pa.timestamp("us", "UTC")


class Snapshot:
    def __init__(self, cutoff: int, path: Path) -> None:
        self.cutoff = cutoff
        self.table = load_table(path)
        self.keys = Vocabulary(self.table[0])
        is_personal = self.table.field(0).name == "user_id"
        self._erasures = Erasures(path.parents[2]) if is_personal else None

    def unless_erased(self, keys: pa.Array) -> pa.Array:
        """The keys, with null for each erased user."""
        if self._erasures and (is_erased := self._erasures.marks(keys)).any():
            return pc.if_else(is_erased, None, keys)
        return keys

    def codes(self, keys: pa.Array) -> np.ndarray:
        return self.keys.codes(self.unless_erased(keys))

    def visible(self) -> pa.Table:
        """The rows that have a key, other than an erased user's."""
        keys = self.unless_erased(self.keys.ids)
        return self.table.filter(keys.is_valid()) if keys.null_count else self.table


class ViewSnapshots:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._paths = snapshot_paths(folder)
        if not self._paths:
            raise InputError(
                f"{folder} holds no snapshots; this store reads only the views of a release "
                "that has not been pruned (see docs/feast.md)"
            )
        self.cutoffs = list(self._paths)

    @classmethod
    def of(cls, source: object, repo: Path | None) -> Self:
        if not isinstance(source, FileSource):
            raise InputError("this store reads only the views of a release (see docs/feast.md)")
        path = (repo or Path()) / source.path
        return cls(path.parent if path.name == EXPORT_FILE else path)

    def at(self, cutoff: int) -> Snapshot:
        return Snapshot(cutoff, self._paths[cutoff])

    @cached_property
    def latest(self) -> Snapshot:
        return self.at(self.cutoffs[-1])

    @cached_property
    def key(self) -> pa.Field:
        return self.latest.table.field(0)

    @cached_property
    def features(self) -> pa.Schema:
        """The latest schema less its key. Older snapshots are made to fit it."""
        return decoded_schema(self.latest.table.schema).remove(0)

    def as_of(
        self, keys: Ids, times: np.ndarray, names: Sequence[str], max_age: int = 0
    ) -> list[pa.Array]:
        """These features of each key, from the snapshot in force at its time, or null."""
        keys = as_keys(keys, self.key.type)
        schema = pa.schema([self.features.field(name) for name in names])
        ends = [*self.cutoffs[1:], 2**63 - 1]

        def look_up(one: slice) -> tuple[np.ndarray, pa.Table, np.ndarray]:
            cutoff, end = self.cutoffs[one.start], ends[one.start]
            end = min(end, cutoff + max_age + 1) if max_age else end
            rows = np.flatnonzero((times >= cutoff) & (times < end))
            if not len(rows):
                return rows, schema.empty_table(), rows
            snapshot = self.at(cutoff)
            codes = snapshot.codes(keys if len(rows) == len(keys) else keys.take(rows))
            part = snapshot.table.select(
                [n for n in snapshot.table.column_names if n in names] or [0]
            )
            # Stacking or decoding a snapshot copies it, so it is cut down to the rows first.
            if len(rows) < len(part):
                part, codes = part.take(as_indices(codes)), np.arange(len(rows))
            return rows, conform(part, schema), codes

        parts, stacked = [], 0
        positions = np.full(len(keys), ABSENT, np.int64)
        for rows, part, codes in map_blocks(look_up, len(self.cutoffs), 1):
            if len(rows):
                positions[rows] = np.where(codes < 0, ABSENT, codes + np.int64(stacked))
                parts.append(part)
                stacked += len(part)
        return _take_columns(pa.concat_tables(parts or [schema.empty_table()]), positions)

    def dated_rows(self) -> Iterator[tuple[int, pa.Table]]:
        """Each cutoff's rows as stock stores need them: all null for a key that has dropped out."""
        schema = self.features.insert(0, self.key.with_nullable(True))
        earlier = pa.array([], self.key.type)
        for cutoff in self.cutoffs:
            table = conform(self.at(cutoff).visible(), schema)
            table = table.filter(table[0].is_valid()) if table[0].null_count else table
            gone = earlier.filter(pc.invert(pc.is_in(earlier, table[0])))
            earlier = contiguous(table[0])
            table = pa.concat_tables([table, conform(pa.table({self.key.name: gone}), schema)])
            moments = pa.repeat(pa.scalar(cutoff, MOMENT), len(table))
            yield cutoff, table.append_column(CUTOFF_COLUMN, moments)


def _take_columns(table: pa.Table, positions: np.ndarray) -> list[pa.Array]:
    """Null where a position is ABSENT."""
    if len(table) == len(positions) and np.array_equal(positions, np.arange(len(table))):
        return list(map(contiguous, table.columns))
    indices, clamped = as_indices(positions), pa.array(np.maximum(positions, 0))

    def take(one: slice) -> pa.Array:
        column = contiguous(table[one.start])
        if column.null_count or not (len(column) and pa.types.is_primitive(column.type)):
            return column.take(indices)
        # Arrow is far quicker without nulls, and all such columns can share one validity bitmap.
        values = pc.take(column, clamped, boundscheck=False).buffers()[1]
        return pa.Array.from_buffers(column.type, len(indices), [indices.buffers()[0], values])

    return list(map_blocks(take, table.num_columns, 1))


def view_snapshots(repo: Path) -> dict[str, ViewSnapshots]:
    """The views staged in a repo, by name."""
    folders = sorted({path.parent for path in repo.glob("features/*/*.arrow")})
    if not folders:
        raise InputError(f"{repo} holds no feature snapshots; name the folder of a release")
    return {folder.name: ViewSnapshots(folder) for folder in folders}


def as_keys(values: Ids | Sequence[Any] | np.ndarray, kind: pa.DataType) -> pa.Array:
    """Like `as_id_type`, but a value of any kind that is no id, as 1.5 or 2**64, is null."""
    try:
        return as_id_type(values, kind)
    except (pa.ArrowException, OverflowError):
        plain = values.to_pylist() if isinstance(values, Ids) else values
        texts = [None if value is None else str(value).removesuffix(".0") for value in plain]
        return as_id_type(pa.array(texts, pa.large_string()), kind)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The columns of `schema` in its types, all null where `table` lacks one."""
    table, present = decoded(table), set(table.column_names)
    columns = [
        _as_type(table[field.name], field.type)
        if field.name in present
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def _as_type(column: Ids, kind: pa.DataType) -> Ids:
    if column.type == kind:
        return column
    if pa.types.is_large_list(kind):
        offsets, members = list_parts(column)
        nulls = contiguous(column).is_null()
        return pa.LargeListArray.from_arrays(
            offsets, _as_type(members, kind.value_type), kind, mask=nulls
        )
    return as_keys(column, kind) if pa.types.is_integer(kind) else column.cast(kind, safe=False)
