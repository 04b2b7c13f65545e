"""Arrow columns as Feast's types and protobuf values, and back, with no loss of precision.

Feast's own converters pass through NumPy, which rounds an int64 column that has nulls.
"""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
from feast import types
from feast.protos.feast.types.Value_pb2 import Value

from recsys.base.errors import InputError
from recsys.base.ids import Ids

# The Feast type, and the stem of its fields' names in a `Value`.
_SCALARS = {
    pa.int64(): (types.Int64, "int64"),
    pa.float32(): (types.Float32, "float"),
    pa.float64(): (types.Float64, "double"),
    pa.bool_(): (types.Bool, "bool"),
    pa.large_string(): (types.String, "string"),
}


def feast_type(field: pa.Field) -> types.FeastType:
    if pa.types.is_timestamp(field.type):
        return types.UnixTimestamp
    is_list = pa.types.is_large_list(field.type)
    member = field.type.value_type if is_list else field.type
    if member not in _SCALARS:
        raise InputError(
            f"{field.name} has the type {field.type}, which a feature view cannot hold; "
            "use int64, float32, float64, bool, large_string, a large_list of one, or a timestamp"
        )
    return types.Array(_SCALARS[member][0]) if is_list else _SCALARS[member][0]


def to_values(column: Ids) -> list[Value]:
    """One `Value` per row; an unset one is null. Feast keeps timestamps to the second."""
    slot = _slot(column.type)
    if pa.types.is_timestamp(column.type):
        instants = column.cast(pa.timestamp(column.type.unit))
        column = pc.floor_temporal(instants, unit="second").cast(pa.timestamp("s")).cast(pa.int64())
    cells = column.to_pylist()
    if pa.types.is_large_list(column.type):
        cells = [None if cell is None else {"val": cell} for cell in cells]
    return [Value(**{slot: cell}) for cell in cells]


def from_values(values: Iterable[Value], kind: pa.DataType) -> pa.Array:
    slot = _slot(kind)
    cells = [getattr(value, slot) if value.WhichOneof("val") == slot else None for value in values]
    if pa.types.is_large_list(kind):
        cells = [None if cell is None else cell.val[:] for cell in cells]
    if pa.types.is_timestamp(kind):
        return pa.array(cells, pa.timestamp("s", kind.tz)).cast(kind)
    return pa.array(cells, kind)


def _slot(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return "unix_timestamp_val"
    if pa.types.is_large_list(kind):
        return f"{_SCALARS[kind.value_type][1]}_list_val"
    return f"{_SCALARS[kind][1]}_val"
