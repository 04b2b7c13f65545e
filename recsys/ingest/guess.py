"""Which of the user's columns are ours, judged by their names."""

import re
from typing import Any

import pyarrow as pa

from recsys.base.errors import InputError
from recsys.config.data import DataSettings
from recsys.ingest.delimited import folded
from recsys.ingest.files import table_files
from recsys.ingest.inputs import ROLES, find_column, has_header
from recsys.ingest.sources import Source, open_file
from recsys.ingest.values import is_text

_ID = "(id|no|number|code|key|uuid)"
_USER = "(user|customer|client|member|visitor|buyer|shopper|household|account|reviewer|cookie)"
_ITEM = "(item|product|sku|article|listing|stock|goods|movie|book|track|video|content|offer)"
_EVENT = "(event|action|behaviou?r|interaction|activity)"
_TIME = "(timestamp|datetime|time|date|ts)"

# For each column, patterns of its folded name, the likeliest first.
_NAMES = {
    "user_id": (f"user{_ID}?|uid", f"{_USER}{_ID}", _USER, f".*{_USER}.*id", "session(id)?"),
    "item_id": (f"item{_ID}?|iid", f"{_ITEM}{_ID}", "sku|asin|isbn|upc|ean", _ITEM, f".*{_ITEM}id"),
    "timestamp": (
        f"(event)?(timestamp|datetime|ts)|eventtime|occurredat|unix{_TIME}",
        "createdat|created",
        f"{_TIME}|eventdate",
        f"(order|invoice|purchase|transaction|click|view|visit)({_TIME}|dat)",
        f".*{_TIME}(utc|ms)?",
    ),
    "event_type": (f"{_EVENT}(type|name)", _EVENT, "type"),
    "location_id": (f"location{_ID}?", f"(click)?(region|city){_ID}?"),
    "category_id": (f"(category|cate?){_ID}", "(item|product)?category(name)?"),
    "shop_id": (f"(shop|seller|merchant|vendor){_ID}", "(shop|seller|merchant|vendor)(name)?"),
    "brand_id": (f"brand{_ID}", "brand(name)?"),
    "node_id": ("node(id)?",),
    "available": ("(is)?(available|instock)",),
}
_QUANTITY = ("quantity|qty", "(item|order|product)?(quantity|qty)(ordered|sold)?|units")


def guessed(given: dict[str, Any], settings: DataSettings) -> tuple[dict[str, Any], list[str]]:
    """The `given` data settings with the mappings that they lack, and what was assumed."""
    found = {name: dict(given.get(name, {})) for name in ("columns", "derived")}
    notes: list[str] = []
    log = _first_source(settings, "events")
    assert log is not None
    if "timestamp" not in found["columns"] | found["derived"] and (joined := _split_time(log)):
        found["derived"]["timestamp"] = joined
        notes.append(f"The time is put together as {joined}.")
    found["columns"] |= _mapping(log, "events", found["columns"] | found["derived"], notes)
    for table in ("items", "users"):
        if (source := _first_source(settings, table)) is None:
            continue
        setting = ROLES[table].columns
        shared = {o: t for o, t in found["columns"].items() if find_column(source, [t])}
        own = dict(given.get(setting, {}))
        found[setting] = own | _mapping(source, table, shared | own, notes)
    return given | {name: mapping for name, mapping in found.items() if mapping}, notes


def quantity_column(source: Source) -> str | None:
    return next(iter(_named_like(source.schema.names, _QUANTITY)), None)


def quoted(column: str) -> str:
    """A column's name in a DuckDB expression."""
    return '"' + column.replace('"', '""') + '"'


def _first_source(settings: DataSettings, table: str) -> Source | None:
    header = getattr(settings, ROLES[table].header)
    files = table_files(settings, table)
    return open_file(files[0], settings, header) if files else None


def _mapping(source: Source, table: str, known: dict[str, str], notes: list[str]) -> dict[str, str]:
    role, mapping = ROLES[table], {}
    free = [name for name in source.schema.names if name not in known.values()]
    for ours in role.ours if has_header(source) else ():
        if ours in known or ours not in _NAMES or find_column(source, [ours]):
            continue
        is_required = ours in role.required
        patterns = _NAMES[ours] + ("id",) * (is_required and table != "events")
        names = _named_like(free, patterns)
        if not names and ours == "timestamp":
            names = [field.name for field in source.schema if pa.types.is_temporal(field.type)]
        setting = f"data.{role.columns}.{ours}"
        if len(names) == 1:
            mapping[ours] = names[0]
            free.remove(names[0])
            notes.append(f"In the {table}, {ours} is the column {names[0]!r}.")
        elif names:
            doubt = f"{ours} may be {' or '.join(map(repr, names))}; name one in {setting}"
            if is_required:
                raise InputError(f"{source.name}: {doubt}")
            notes.append(f"Left out, since {doubt}.")
    return mapping


def _named_like(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    """The names that fit the first pattern that any fits."""
    fitting = ([name for name in names if re.fullmatch(p, folded(name))] for p in patterns)
    return next(filter(None, fitting), [])


def _split_time(log: Source) -> str | None:
    """An expression for a time that is spread over several columns."""
    if find_column(log, ["timestamp"]):
        return None
    dates, clocks = (_named_like(log.schema.names, (f".*{end}",)) for end in ("date|day", "time"))
    if len(dates) == len(clocks) == 1 and _holds_clock(log, clocks[0]):
        return f"{quoted(dates[0])} || ' ' || {quoted(clocks[0])}"
    parts = [find_column(log, [name]) for name in ("year", "month", "day")]
    if all(parts) and not _named_like(log.schema.names, _NAMES["timestamp"]):
        return f"make_date({', '.join(f'{quoted(part)}::INT' for part in parts if part)})"
    return None


def _holds_clock(log: Source, column: str) -> bool:
    kind = log.schema.field(column).type
    rows = next(log.batches([column]), None) if is_text(kind) else None
    if rows is None:
        return pa.types.is_time(kind)
    return any(re.match(r"\s*\d\d?:\d\d", text or "") for text in rows[0][:100].to_pylist())
