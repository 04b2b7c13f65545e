"""One file or frame, as batches of its own columns."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from recsys.base.blocks import thread_count
from recsys.base.errors import InputError
from recsys.config.data import DataSettings
from recsys.ingest import delimited
from recsys.ingest.files import COMPRESSED, plain_suffix
from recsys.ingest.sql import connect, first_line, literal

BATCH_ROWS = 1 << 22

_REFUSED = {
    b"PK\x03\x04": "a zip archive or a workbook; unzip it, or save the sheet as CSV UTF-8",
    b"\xd0\xcf\x11\xe0": "a workbook; save the sheet as CSV UTF-8",
    b"\x1f\x8b": "gzipped; end its name with .gz",
    b"\xfd7zXZ": "an xz archive; unpack it, or compress it with gzip",
    b"PAR1": "Parquet that was compressed again; unpack it",
    b"ARROW1": "an Arrow file; save it as Parquet",
}


@dataclass(frozen=True)
class Source:
    name: str
    schema: pa.Schema
    untyped: frozenset[str]
    """Columns that are text only because the format has no other type."""
    read: Callable[[list[str]], Iterator[pa.Table]]
    count_rows: Callable[[], float]
    """Quick, and for text only an estimate."""
    delimiter: str | None = None

    def batches(self, columns: Sequence[str], size: int = 0) -> Iterator[pa.Table]:
        """Few and large, since work on distinct values is done once for each."""
        waiting: list[pa.Table] = []
        rows = 0
        with _reading(self.name):
            for batch in self.read(list(dict.fromkeys(columns))):
                waiting.append(batch)
                rows += len(batch)
                if rows >= (size or BATCH_ROWS):
                    yield pa.concat_tables(waiting)
                    waiting, rows = [], 0
        if rows:
            yield pa.concat_tables(waiting)


def open_file(
    path: Path, settings: DataSettings, header: Sequence[str] | None = None, key: Sequence[str] = ()
) -> Source:
    """`header` names the columns of text that has none; the names in `key` mark a header line."""
    with _reading(str(path)):
        with path.open("rb") as file:
            if file.read(4) == b"PAR1":  # Whatever its name, such as events.parquet.gz.
                return _with_partitions(_parquet(path), path)
        with pa.input_stream(path) as stream:
            start = stream.read(64)
        for magic, what in _REFUSED.items():
            if start.startswith(magic):
                raise InputError(f"{path}: this is {what}")
        if not start:
            raise InputError(f"{path}: the file is empty; export it again")
        suffix = plain_suffix(path)
        if suffix in (".parquet", ".pq"):
            raise InputError(f"{path}: this is not Parquet; export it again, or rename it")
        if suffix in (".json", ".jsonl", ".ndjson") or start.startswith(b'{"'):
            source = _json(path)
        else:
            text = delimited.DelimitedFile.of(path, settings, header, key)
            schema = pa.schema([(name, pa.string()) for name in text.names])
            source = Source(
                str(path),
                schema,
                frozenset(text.names),
                text.read,
                partial(_count_lines, path),
                text.delimiter,
            )
    return _with_partitions(source, path)


def open_frame(frame: Any, table: str) -> Source:
    """A pandas DataFrame, or anything that Arrow takes for a table."""
    name, mixed = f"the {table} frame", []
    with _reading(name):
        if hasattr(frame, "iloc"):
            frame = frame.reset_index(drop=not any(frame.index.names) or _indexed_by_column(frame))
            columns = []
            for label, series in frame.items():
                try:
                    columns.append(pa.array(series, from_pandas=True))
                except (pa.ArrowException, OverflowError):  # Such as ids 85123 and "85123A".
                    columns.append(pa.array(series.astype("string"), pa.string()))
                    mixed.append(str(label))
            rows = pa.table(columns, [str(label) for label in frame.columns])
        else:
            rows = pa.table(frame)

    def read(names: list[str]) -> Iterator[pa.Table]:
        for start in range(0, len(rows), BATCH_ROWS):
            yield rows.select(names).slice(start, BATCH_ROWS)

    return Source(name, rows.schema, frozenset(mixed), read, rows.__len__)


def _indexed_by_column(frame: Any) -> bool:
    return any(name in frame.columns for name in frame.index.names)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{name}: {delimited.WRONG_ENCODING}") from None
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        if "invalid UTF8" in str(error):
            raise InputError(f"{name}: {delimited.WRONG_ENCODING}") from None
        raise InputError(f"{name}: cannot be read ({first_line(error)}); export it again") from None


def _count_lines(path: Path) -> float:
    """At the rate of the first megabytes, however they are compressed."""
    with _reading(str(path)), pa.OSFile(str(path)) as file:
        codec = COMPRESSED.get(path.suffix.lower())
        stream = pa.CompressedInputStream(file, codec) if codec else file
        return stream.read(1 << 22).count(b"\n") * file.size() / max(file.tell(), 1)


def _parquet(path: Path) -> Source:
    from pyarrow import parquet

    # Nanoseconds, the default for Spark's times, overflow silently outside 1677 to 2262.
    with parquet.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows

    def read(names: list[str]) -> Iterator[pa.Table]:
        with parquet.ParquetFile(path, coerce_int96_timestamp_unit="us", pre_buffer=False) as file:
            for batch in file.iter_batches(1 << 20, columns=names, use_threads=thread_count() > 1):
                yield pa.table(batch)

    return Source(str(path), schema, frozenset(), read, lambda: rows)


def _json(path: Path) -> Source:
    import duckdb

    def query(sql: str) -> Iterator[pa.Table]:
        try:
            with connect(files=True) as connection:
                yield from map(pa.table, connection.execute(sql).to_arrow_reader())
        except (duckdb.Error, OSError) as error:
            mend = "write one JSON object on each line, in UTF-8"
            raise InputError(f"{path}: {first_line(error)}; {mend}") from None

    file = f"{literal(glob.escape(str(path)))}, records = true, hive_partitioning = false"
    sniffed = f"read_json({file}, sample_size = 100000, map_inference_threshold = -1)"
    described = pa.concat_tables(query(f"DESCRIBE FROM {sniffed}")).to_pydict()
    kinds = dict(zip(described["column_name"], described["column_type"], strict=True))

    def read(names: list[str]) -> Iterator[pa.Table]:
        # As text, so that long numbers keep their digits and a column may change its type.
        columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
        return query(f"FROM read_json({file}, format = 'auto', columns = {{{columns}}})")

    nested = {name for name, kind in kinds.items() if kind.endswith("]") or "STRUCT" in kind}
    fields = [(name, pa.json_() if name in nested else pa.string()) for name in kinds]
    untyped = frozenset(name for name, kind in kinds.items() if kind != "VARCHAR")
    return Source(str(path), pa.schema(fields), untyped, read, partial(_count_lines, path))


def _with_partitions(source: Source, path: Path) -> Source:
    """Folders such as event_type=buy/ give a column to the files in them."""
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    constants = {key: unquote(value) for key, value in pairs if key not in source.schema.names}
    if not constants:
        return source

    def read(names: list[str]) -> Iterator[pa.Table]:
        for batch in source.read([name for name in names if name not in constants]):
            for name in constants.keys() & names:
                batch = batch.append_column(name, pa.repeat(constants[name], len(batch)))
            yield batch

    schema = pa.schema([*source.schema, *((name, pa.string()) for name in constants)])
    return replace(source, schema=schema, untyped=source.untyped | set(constants), read=read)
