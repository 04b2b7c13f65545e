"""The catalogue and the profiles: a key, the columns that we know, and attributes."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.config.data import ITEM_COLUMNS, DataSettings
from recsys.ingest import values
from recsys.ingest.inputs import Part, names_of
from recsys.ingest.times import NO_TIME, TimeReader
from recsys.log.events import TIME_TYPE

_OURS = ("user_id", *ITEM_COLUMNS)


def read_attributes(
    parts: list[Part], key: str, noun: str, settings: DataSettings, dirt: Counter[str]
) -> pa.Table | None:
    """Rows that share a key but differ all stay, for the gates to report."""
    if not parts:
        return None
    batches = []
    for part in parts:
        for batch in part.source.batches([*part.columns.values()]):
            # First, so that a line of units, say, has no part in the type of a column.
            with values.in_column(part.source.name, part.columns[key]):
                keyed = values.clean_ids(batch[part.columns[key]], True).is_valid()
            dirt[f"{noun} rows dropped: no {key}"] += keyed.false_count
            batches.append((part, batch.filter(keyed) if keyed.false_count else batch))
    table = pa.table({name: _column(name, batches, settings) for name in names_of(parts)})
    for name in dict.fromkeys(name for part in parts for name in part.unusable):
        dirt[f"{noun} values dropped: {name!r} holds no numbers, flags or text"] += len(table)
    for name, theirs in parts[0].columns.items():
        is_guessed = name not in _OURS and theirs in parts[0].source.untyped
        if is_guessed and table[name].type == values.TEXT:
            words = values.stray_words(values.plain(table[name]))
            if len(words):
                rule = (
                    f"{noun} values such as {str(words[0])[:30]!r} make {name!r} text, not numbers"
                )
                dirt[rule] += len(words)
    distinct = _distinct_rows(table, key)
    dirt[f"{noun} rows dropped: exact duplicates"] += len(table) - len(distinct)
    return distinct


def _column(name: str, batches: list[tuple[Part, pa.Table]], settings: DataSettings) -> pa.Array:
    clock = TimeReader(settings.created_at_format, settings.timezone, "data.created_at_format")
    is_id = name.endswith("_id") and name in _OURS
    pieces, untyped, place = [], False, ("", name)
    for part, batch in batches:
        theirs = part.columns.get(name)
        column = pa.nulls(len(batch)) if theirs is None else values.plain(batch[theirs])
        untyped |= theirs in part.source.untyped
        place = (part.source.name, theirs or name)
        with values.in_column(*place):
            if name == "created_at":
                clock.add(column)
            else:
                pieces.append(values.clean_ids(column, untyped) if is_id else column)
    with values.in_column(*place):
        if name == "created_at":
            times = clock.finish()
            return pa.array(times, TIME_TYPE, mask=times == NO_TIME)
        if is_id:
            kind = values.common_id_type(pieces)
            return pa.chunked_array([ids.cast(kind) for ids in pieces], kind).combine_chunks()
        kinds = {column.type for column in pieces} - {pa.null()}
        kind = next(iter(kinds)) if len(kinds) == 1 else values.TEXT
        whole = pa.chunked_array([column.cast(kind) for column in pieces], kind).combine_chunks()
        if name == "available":
            return values.flags(whole)
        # Semicolons come from places where 1.234 is a thousand and more.
        doubtful = ".," if any(part.source.delimiter == ";" for part, _ in batches) else ","
        return values.attribute(whole, untyped or len(kinds) > 1, settings.decimal, doubtful)


def _distinct_rows(table: pa.Table, key: str) -> pa.Table:
    if len(pc.unique(table[key])) == len(table):
        return table
    names = [str(place) for place in range(table.num_columns)]
    numbered = table.rename_columns(names).append_column("row", pa.array(np.arange(len(table))))
    firsts = numbered.group_by(names, use_threads=False).aggregate([("row", "min")])
    return table.take(np.sort(firsts["row_min"].to_numpy()))
