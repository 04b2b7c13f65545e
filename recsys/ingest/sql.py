"""DuckDB, for JSON, time patterns and the config's expressions."""

from collections.abc import Mapping
from itertools import combinations
from typing import TYPE_CHECKING

import pyarrow as pa

from recsys.base.blocks import thread_count
from recsys.base.errors import InputError
from recsys.base.ids import contiguous

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_RETYPED = 3


def connect(timezone: str = "UTC", files: bool = False) -> "DuckDBPyConnection":
    """A connection that spills nothing, fetches no extension and ignores the machine's zone."""
    import duckdb

    connection = duckdb.connect(
        config={
            "threads": thread_count(),
            "temp_directory": "",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
    )
    connection.execute(f"SET TimeZone = {literal(timezone)}; SET Calendar = 'gregorian'")
    connection.execute("SET enable_progress_bar = false")
    if not files:
        connection.execute("SET enable_external_access = false")
    return connection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


def evaluated(
    connection: "DuckDBPyConnection",
    expression: str,
    rows: pa.Table,
    typed: Mapping[str, pa.Array],
    setting: str,
) -> pa.Array:
    """The expression's value for each row.

    A text file does not say whether 536365 is a number or a code. So columns take their `typed`
    form, except for the fewest that the expression needs as text, as in `invoice LIKE 'C%'`.
    """
    import duckdb

    failure = None
    for count in range(min(len(typed), _MOST_RETYPED) + 1):
        for as_text in combinations(typed, count):
            columns = dict(zip(rows.schema.names, rows.columns, strict=True))
            columns |= {name: values for name, values in typed.items() if name not in as_text}
            try:
                relation = connection.from_arrow(pa.table(columns))
                result = relation.select(duckdb.SQLExpression(expression)).to_arrow_table()
            except duckdb.Error as error:
                failure = failure or error
                continue
            if result.shape != (len(rows), 1):
                raise InputError(f"{setting} must give one value for each row")
            return contiguous(result[0])
    assert failure is not None
    raise InputError(f"{setting}: {first_line(failure)}")
