"""Lists in files."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from recsys.base.errors import InputError

_SUFFIXES = (".parquet", ".pq", ".csv")


def save_lists(path: Path, batches: Iterator[pa.RecordBatch], as_csv: bool = False) -> int:
    """One row group for each batch, so that no user's list is split. Gives the number of rows."""
    first, rows = next(batches), 0
    options = pyarrow.csv.WriteOptions(quoting_header="none")
    with (
        pyarrow.csv.CSVWriter(str(path), first.schema, write_options=options)
        if as_csv
        else pq.ParquetWriter(path, first.schema)
    ) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
            rows += len(batch)
    return rows


def saved_batches(path: Path, most: int | None = None) -> Iterator[pa.RecordBatch]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups)[:most]:
            yield from file.read_row_group(group).combine_chunks().to_batches()


def refuse_bad_output(path: Path, flag: str, inputs: Iterable[Path]) -> None:
    """Called before a run, so that a slip costs no time and no data."""
    if path.suffix.lower() not in _SUFFIXES or path.is_dir():
        raise InputError(f"{flag} {path}: name a file that ends in .parquet or .csv")
    if path.resolve() in {own.resolve() for own in inputs}:
        raise InputError(
            f"{flag} {path}: that is an input, or part of a release; name another file"
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _draft(path).touch()
        _draft(path).unlink()
    except OSError as error:
        raise InputError(
            f"{flag} {path}: {error.strerror}; name a file in a writable folder"
        ) from None


def export_lists(batches: Iterator[pa.RecordBatch], path: Path) -> int:
    """Write lists as Parquet or CSV. An earlier file stays until the new one is whole."""
    draft = _draft(path)
    try:
        rows = save_lists(draft, batches, as_csv=path.suffix.lower() == ".csv")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return rows


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")
