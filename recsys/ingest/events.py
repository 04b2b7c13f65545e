"""The event log: filtered, coded batch by batch, cleaned and put in time order."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.blocks import map_blocks
from recsys.base.errors import InputError
from recsys.base.ids import ABSENT, Ids
from recsys.config.data import LABEL_COLUMNS, DataSettings
from recsys.ingest import values
from recsys.ingest.inputs import Inputs, Part
from recsys.ingest.sql import connect, evaluated
from recsys.ingest.times import NO_TIME, TimeReader
from recsys.log.events import UNTYPED_EVENT, Coded, EventLog

_Piece = tuple[np.ndarray, pa.Array]


def read_events(inputs: Inputs, dirt: Counter[str]) -> EventLog:
    """The log, still with the columns that describe items."""
    settings = inputs.settings
    labels = inputs.log_labels + ["node_id"] * inputs.nodes
    names = [name for name in inputs.event_names if name not in LABEL_COLUMNS or name in labels]
    clock = TimeReader(settings.time_format, settings.timezone, "data.time_format")
    pieces: dict[str, list[_Piece]] = {name: [] for name in names if name != "timestamp"}
    ends = [0]
    for part in inputs.events:
        ends.append(ends[-1])
        for batch in _batches(part, names, settings, dirt):
            _code_batch(batch, part, clock, pieces)
            ends[-1] += len(batch)
    first = inputs.events[0]
    where = first.source.name if len(inputs.events) == 1 else str(settings.events)
    if not ends[-1]:
        cause = "data.where keeps no rows" if dirt.total() else "there are no rows; export it again"
        raise InputError(f"{where}: {cause}")
    with values.in_column(where, first.columns.get("timestamp", "timestamp")):
        times = clock.finish()
    pieces.setdefault("event_type", [(np.zeros(len(times), np.int8), pa.array([UNTYPED_EVENT]))])

    def merged(block: slice) -> Coded:
        name = order[block.start]
        return values.coded(pieces.pop(name), values.TEXT if name == "event_type" else None)

    order = list(pieces)
    columns = dict(zip(order, map_blocks(merged, len(order), 1), strict=True))
    pa.default_memory_pool().release_unused()

    keep = _first_deliveries(times, columns, ends)
    dirt["events dropped: their file was delivered twice"] += int(
        len(keep) - np.count_nonzero(keep)
    )
    for what, missing in (
        ("item_id", columns["item_id"].codes == ABSENT),
        ("timestamp", times == NO_TIME),
        ("event_type", columns["event_type"].codes == ABSENT),
    ):
        dirt[f"events dropped: no {what}"] += int(np.count_nonzero(missing & keep))
        keep &= ~missing
        if not keep.any():
            theirs = first.columns.get(what, what)
            raise InputError(f"{where}: column {theirs!r} is empty; check data.columns.{what}")
    rows = _time_order(times, keep)
    for name, column in columns.items():
        column = column.rows(rows)
        # A row that was dropped, such as a line of totals, may have held the only text.
        is_untyped = name != "event_type" and first.columns.get(name) in first.source.untyped
        ids = column.vocabulary.ids
        if is_untyped and ids.type == values.TEXT and values.as_integers(ids) is not None:
            column = values.retyped(column, pa.int64())
        columns[name] = column
    return EventLog(times[rows], columns)


def _batches(
    part: Part, names: list[str], settings: DataSettings, dirt: Counter[str]
) -> Iterator[pa.Table]:
    """The rows that `data.where` keeps, under our names."""
    source = part.source
    stored = {name: part.columns[name] for name in names if name in part.columns}
    expressions = [*filter(None, [settings.where]), *settings.derived.values()]
    mentioned = [name for name in source.schema.names if _mentions(expressions, name)]

    def value_of(expression: str, rows: pa.Table, setting: str) -> pa.Array:
        used = [name for name in mentioned if _mentions([expression], name)]
        typed = {name: _typed(rows[name], settings) for name in used if name in source.untyped}
        typed = {name: column for name, column in typed.items() if column.type != values.TEXT}
        rows = rows.select(used or [0])
        for place, name in enumerate(used):
            if name in source.untyped:
                rows = rows.set_column(place, name, values.trimmed(values.plain(rows[name])))
        assert connection is not None
        return evaluated(connection, expression, rows, typed, f"{source.name}: {setting}")

    with connect(settings.timezone) if expressions else nullcontext() as connection:
        for rows in source.batches([*mentioned, *stored.values()]):
            if settings.where:
                kept = value_of(settings.where, rows, "data.where")
                if not pa.types.is_boolean(kept.type):
                    raise InputError('data.where must be a condition, such as "quantity > 0"')
                dirt["events dropped by data.where"] += len(rows) - kept.true_count
                rows = rows.filter(kept)
            if len(rows):
                columns = {ours: rows[theirs] for ours, theirs in stored.items()}
                for name in settings.derived.keys() & names:
                    columns[name] = value_of(settings.derived[name], rows, f"data.derived.{name}")
                yield pa.table({name: columns.get(name, pa.nulls(len(rows))) for name in names})


def _mentions(expressions: list[str], column: str) -> bool:
    return any(column.lower() in expression.lower() for expression in expressions)


def _typed(text: Ids, settings: DataSettings) -> pa.Array:
    indices, distinct = values.distinct_values(text)
    typed = values.plain(distinct)
    with suppress(values.BadValue):
        typed = values.attribute(typed, True, settings.decimal)
    return typed.take(pa.array(indices, mask=indices == ABSENT))


def _code_batch(
    batch: pa.Table, part: Part, clock: TimeReader, pieces: dict[str, list[_Piece]]
) -> None:
    def code(block: slice) -> None:
        name = batch.schema.names[block.start]
        theirs = part.columns.get(name)
        with values.in_column(part.source.name, theirs or name):
            if name == "timestamp":
                clock.add(batch[name])
                return
            indices, distinct = values.distinct_values(batch[name])
            ids = values.clean_ids(distinct, theirs is None or theirs in part.source.untyped)
            pieces[name].append((indices, event_types(ids) if name == "event_type" else ids))

    list(map_blocks(code, batch.num_columns, 1))


def event_types(ids: pa.Array) -> pa.Array:
    return pc.utf8_lower(ids.cast(values.TEXT))


def _first_deliveries(times: np.ndarray, columns: dict[str, Coded], ends: list[int]) -> np.ndarray:
    """False for the rows of a file that has the same events as an earlier one, in any order."""

    def events(rows: slice) -> np.ndarray:
        table = np.array([times[rows], *(column.codes[rows] for column in columns.values())])
        return table[:, np.lexsort(table)]

    keep = np.ones(len(times), bool)
    seen: dict[tuple[int, ...], list[slice]] = {}
    for start, end in pairwise(ends if len(ends) > 2 else []):
        rows = slice(start, end)
        sums = (int(column[rows].sum()) for column in (times, columns["item_id"].codes))
        alike = seen.setdefault((end - start, *sums), [])
        if any(np.array_equal(events(rows), events(other)) for other in alike):
            keep[rows] = False
        else:
            alike.append(rows)
    return keep


def _time_order(times: np.ndarray, keep: np.ndarray) -> np.ndarray | slice:
    """The kept rows in time order. Events of one instant stay in the order of their files."""
    rows = None if keep.all() else np.flatnonzero(keep)
    times = times if rows is None else times[rows]
    if np.all(times[1:] >= times[:-1]):
        return slice(None) if rows is None else rows
    # Sorting time and row as one number is several times faster than a stable argsort.
    keys = times - times.min()
    keys //= _tick(keys)
    row_bits = len(times).bit_length()
    if int(keys.max()).bit_length() + row_bits < 64:
        keys <<= row_bits
        keys |= np.arange(len(keys), dtype=np.uint32)
        keys.sort()
        keys &= (1 << row_bits) - 1
    else:
        keys = np.argsort(times, kind="stable")
    return keys if rows is None else rows[keys]


def _tick(micros: np.ndarray) -> int:
    return next(tick for tick in (10**6, 10**3, 1) if not np.any(micros % tick))
