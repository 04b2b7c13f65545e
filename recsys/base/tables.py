"""Snapshot tables that describe themselves.

A feature is declared once, as a `Feature`, and travels in its Arrow field's metadata. Its Feast
field, its expectations, its line in the docs and its ranker column all follow from there.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from recsys.base.ids import contiguous

TABLE_FILE = "table.arrow"
LARGEST = 1e18


@dataclass(frozen=True)
class Feature:
    name: str
    description: str
    low: float = 0.0
    high: float = LARGEST
    """Bounds of a number, or of each member of a list. They do not apply to ids and labels."""
    nulls: Literal["never", "some", "any"] = "some"
    """Whether no row, some rows or even all rows may be null."""
    role: Literal["number", "category", "stored", "label"] = "number"
    """Rankers take a number or a category as it is. The others are only stored: a label is an
    id or a word, or a list of them."""
    published: str = ""
    """Its name in the competition solution that it comes from."""

    def field(self, kind: pa.DataType) -> pa.Field:
        return pa.field(self.name, kind, metadata={"feature": json.dumps(asdict(self))})

    @classmethod
    def of(cls, field: pa.Field) -> Self:
        return cls.parse(field.metadata[b"feature"])

    @classmethod
    def parse(cls, metadata: bytes) -> Self:
        return cls(**json.loads(metadata))


Column = tuple[Feature, np.ndarray | pa.Array | pa.ChunkedArray]


def entity_table(key: str, ids: pa.Array, description: str, columns: Iterable[Column]) -> pa.Table:
    """A table with the distinct, ascending `ids` first. Floats become float32, and NaN null."""
    fields, arrays = [pa.field(key, ids.type, nullable=False)], [ids]
    for feature, values in columns:
        if isinstance(values, np.ndarray):
            values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
            values = pa.array(values, from_pandas=True)
        fields.append(feature.field(values.type))
        arrays.append(values)
    return pa.table(arrays, pa.schema(fields, metadata={"description": description}))


def declared(schema: pa.Schema) -> list[Feature]:
    """The features of an entity table, which are all its columns but the key."""
    return [Feature.of(field) for field in schema if b"feature" in (field.metadata or {})]


def list_column(offsets: np.ndarray, members: np.ndarray | pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(offsets, members)


def list_parts(column: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """The int64 offsets, from 0, and the decoded members of a list column. A null list is empty."""
    column = contiguous(column)
    offsets = np.zeros(len(column) + 1, np.int64)
    lengths = column.value_lengths()
    np.cumsum((lengths.fill_null(0) if lengths.null_count else lengths).to_numpy(), out=offsets[1:])
    members = column.flatten()
    return offsets, members.dictionary_decode() if _is_coded(column.type) else members


def decoded_schema(schema: pa.Schema) -> pa.Schema:
    """Lists of ids are stored as codes into a dictionary, and read as the ids themselves."""
    for place, field in enumerate(schema):
        if _is_coded(field.type):
            schema = schema.set(
                place, field.with_type(pa.large_list(field.type.value_type.value_type))
            )
    return schema


def decoded(table: pa.Table) -> pa.Table:
    for place, field in enumerate(table.schema):
        if _is_coded(field.type):
            lists = contiguous(table[place])
            nulls = lists.is_null() if lists.null_count else None
            lists = pa.LargeListArray.from_arrays(*list_parts(lists), mask=nulls)
            table = table.set_column(place, field.with_type(lists.type), lists)
    return table


def _is_coded(kind: pa.DataType) -> bool:
    return pa.types.is_large_list(kind) and pa.types.is_dictionary(kind.value_type)
