"""CSV and its kin. Arrow reads them, once it is told the delimiter and where the header is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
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
        if sample[:100].count("\0") > 2:  # Every other byte of UTF-16, as a rule.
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
        def skip_blank(row: arrow_csv.InvalidRow) -> str:
            return "error" if self._has_cells(row.text) else "skip"

        # Arrow calls the handler from its own threads, so only a file that needs it gets it.
        done = 0
        for handler in (None, skip_blank):
            try:
                for batch in islice(self._batches(columns, handler), done, None):
                    self._check_quotes(batch)
                    yield _without_headers(pa.table(batch).select(columns))
                    done += 1
                return
            except pa.ArrowInvalid as error:
                if re.search("Empty CSV file|Could not skip initial", str(error)):
                    return
                ragged = re.search(r"(?s)Expected (\d+) columns, got (\d+): (.*)", str(error))
                if not ragged:
                    raise
                if handler or self._has_cells(ragged[3]):
                    raise InputError(
                        f"{self.path}: the row {ragged[3][:80]!r} has {ragged[2]} columns, not "
                        f"{ragged[1]}; mend or remove it"
                    ) from None

    def _has_cells(self, row: str) -> bool:
        return bool(row.strip(self.delimiter + " \t\x1a"))

    def _batches(self, columns: list[str], handler: Callable | None) -> Iterator[pa.RecordBatch]:
        reading = arrow_csv.ReadOptions(
            use_threads=thread_count() > 1,
            block_size=1 << 22,
            skip_rows=self.skipped_lines,
            column_names=self.names,
            encoding=self.encoding,
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=handler
        )
        kinds = {self.names[-1]: pa.binary()} | dict.fromkeys(columns, pa.string())
        converting = arrow_csv.ConvertOptions(column_types=kinds, include_columns=list(kinds))
        with arrow_csv.open_csv(self.path, reading, parsing, converting) as reader:
            yield from filter(len, reader)

    def _check_quotes(self, batch: pa.RecordBatch) -> None:
        """Arrow lets a stray quote swallow rows, up to the next quote or the end of the file."""
        mark = f"\\x{ord(self.delimiter):02x}"
        if self.delimiter in "\t|":  # Such files often have no quoting, and prose has neither.
            columns, swallowed = batch.columns, rf"\n.*{mark}"
        else:
            columns, swallowed = (
                [batch[self.names[-1]][-1:]],
                rf"\n(.*{mark}){{{len(self.names) - 1}}}.*\n$",
            )
        for column in columns:
            letters = np.frombuffer(column.buffers()[2] or b"", np.uint8)
            if np.any(letters == ord("\n")):
                for cell in column.filter(pc.match_substring_regex(column, swallowed))[:1]:
                    start = cell.as_buffer().to_pybytes()[:40].decode(errors="replace")
                    raise InputError(f"{self.path}: the quote before {start!r} is not closed")


def _without_headers(rows: pa.Table) -> pa.Table:
    """Files that were joined end to end repeat their header."""
    repeated = pc.equal(rows[-1], rows.schema.names[-1])
    if not pc.any(repeated).as_py():
        return rows
    for name in rows.schema.names:
        repeated = pc.and_(repeated, pc.match_substring(rows[name], name))
    return rows.filter(pc.invert(repeated))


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
    """The first of the rows that hold the most of these names, if any holds one."""
    counts = [len(keys.intersection(map(folded, cells))) for _, cells in rows[:30]]
    return rows[counts.index(max(counts))] if any(counts) else None


def _first_full_row(rows: list[_Row]) -> _Row:
    """Titles above a table fill few of its columns. A header may leave its first one unnamed."""
    width = _usual_width(rows)[0]
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    enough = min(max(filled), max(min(max(filled), width) - 1, 2), width)
    return next(row for row, count in zip(rows, filled, strict=True) if count >= enough)
