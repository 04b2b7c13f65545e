"""CSV and its kin. Arrow reads them, once it is told the delimiter and where the header is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recsys.base.blocks import thread_count
from recsys.base.errors import InputError
from recsys.config.data import DataSettings

WRONG_ENCODING = (
    'the text is not in data.encoding; save it as CSV UTF-8, or set that to "cp1252", "utf-16" '
    "or whichever it is"
)

_SAMPLE_LETTERS = 100_000
_SAMPLE_ROWS = 200

_Row = tuple[int, list[str]]  # The number of the line on which it ends, and its cells.


def folded(name: str) -> str:
    """Column names match whatever their case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold() or name


@dataclass(frozen=True)
class DelimitedFile:
    path: Path
    encoding: str
    delimiter: str
    names: list[str]
    skipped_lines: int

    @classmethod
    def of(
        cls, path: Path, settings: DataSettings, header: Sequence[str] | None, key: Sequence[str]
    ) -> Self:
        # Stray bytes matter only in the columns that are used, and Arrow checks those.
        with io.TextIOWrapper(pa.input_stream(path), settings.encoding, "replace") as file:
            sample = file.read(_SAMPLE_LETTERS).removeprefix("\ufeff")
        if "\0" in sample[:200]:
            raise InputError(f"{path}: {WRONG_ENCODING}")
        readings = {mark: _rows(sample, mark) for mark in settings.delimiter or ",;\t|"}
        keys = {folded(name) for name in key}
        delimiter = max(readings, key=lambda mark: _fitness(readings[mark], keys))
        rows = readings[delimiter]
        if not rows:
            raise InputError(f"{path}: the file is empty; export it again")
        line, cells = _keyed_row(rows, keys) or _first_full_row(rows)
        if header is None:
            widths = [len(row) for number, row in rows if number > line]
            padding = min(widths, default=0) - len(cells)
            # Some exports end every row but the header with a delimiter.
            if padding == 1 and not any(row[-1] for number, row in rows if number > line):
                cells = [*cells, ""]
            names = [cell.strip() or f"Unnamed: {place}" for place, cell in enumerate(cells)]
            return cls(path, settings.encoding, delimiter, names, line)
        if len(cells) != len(header):
            raise InputError(
                f"{path}: it has {len(cells)} columns, but its header in the config or the layout "
                f"names {len(header)}: {', '.join(header)}"
            )
        has_header = _keyed_row(rows[:1], keys) is not None
        return cls(path, settings.encoding, delimiter, list(header), line if has_header else 0)

    def read(self, columns: list[str]) -> Iterator[pa.Table]:
        ragged: list[str] = []

        def on_ragged(row: arrow_csv.InvalidRow) -> str:
            if not row.text.strip(self.delimiter + " \t\x1a"):
                return "skip"
            cells = f"{row.actual_columns} columns, not {row.expected_columns}"
            ragged.append(f"the row {row.text[:80]!r} has {cells}; mend or remove it")
            return "error"

        reading = arrow_csv.ReadOptions(
            use_threads=thread_count() > 1,
            block_size=1 << 22,
            skip_rows=self.skipped_lines,
            column_names=self.names,
            encoding=self.encoding,
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
        )
        converting = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.string()), include_columns=columns
        )
        try:
            with arrow_csv.open_csv(self.path, reading, parsing, converting) as reader:
                yield from map(_without_headers, map(pa.table, reader))
        except pa.ArrowInvalid as error:
            if ragged:
                raise InputError(f"{self.path}: {ragged[0]}") from None
            if not re.search("Empty CSV file|Could not skip initial", str(error)):
                raise


def _without_headers(rows: pa.Table) -> pa.Table:
    """Files that were joined end to end repeat their header."""
    repeated = pc.equal(rows[-1], rows.schema.names[-1])
    return rows.filter(pc.invert(repeated)) if pc.any(repeated).as_py() else rows


def _rows(sample: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(sample), delimiter=delimiter)
    rows = ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
    return list(islice(rows, _SAMPLE_ROWS))


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of cells, and the rows that have it."""
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths.items(), key=lambda width: width[::-1], default=(0, 0))


def _fitness(rows: list[_Row], keys: set[str]) -> tuple[bool, bool, int, int]:
    width, count = _usual_width(rows)
    return _keyed_row(rows, keys) is not None, width > 1, count, width


def _keyed_row(rows: list[_Row], keys: set[str]) -> _Row | None:
    return next((row for row in rows[:30] if keys & set(map(folded, row[1]))), None)


def _first_full_row(rows: list[_Row]) -> _Row:
    """Titles above a table fill few of its columns. A header may leave its first one unnamed."""
    width = _usual_width(rows)[0]
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    enough = min(max(filled), max(min(max(filled), width) - 1, 2), width)
    return next(row for row, count in zip(rows, filled, strict=True) if count >= enough)
