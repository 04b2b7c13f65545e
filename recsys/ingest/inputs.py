"""The three inputs, with each of our column names matched to one of the user's."""

import difflib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from recsys.base.errors import InputError
from recsys.config.data import (
    EVENT_COLUMNS,
    ITEM_COLUMNS,
    LABEL_COLUMNS,
    USER_COLUMNS,
    DataSettings,
)
from recsys.ingest.delimited import folded
from recsys.ingest.files import table_files
from recsys.ingest.layouts import with_layout
from recsys.ingest.sources import Source, open_file, open_frame
from recsys.ingest.values import is_attribute_type


@dataclass(frozen=True)
class Role:
    """What one kind of table holds, and the settings that describe it."""

    ours: tuple[str, ...]
    required: tuple[str, ...]
    header: str
    columns: str


ROLES = {
    "events": Role(EVENT_COLUMNS + LABEL_COLUMNS, EVENT_COLUMNS[:3], "header", "columns"),
    "items": Role(ITEM_COLUMNS, ("item_id",), "item_header", "item_columns"),
    "users": Role(USER_COLUMNS, ("user_id",), "user_header", "user_columns"),
}


@dataclass(frozen=True)
class Part:
    """A file or frame, and its column for each name that we keep."""

    source: Source
    columns: dict[str, str]
    unusable: tuple[str, ...] = ()


@dataclass(frozen=True)
class Inputs:
    settings: DataSettings
    events: list[Part]
    items: list[Part]
    users: list[Part]

    @classmethod
    def open(cls, settings: DataSettings, frames: Mapping[str, Any], lenient: bool = False) -> Self:
        """If `lenient`, the log's bad files are passed over, as long as it has a good one."""
        if unknown := frames.keys() - ROLES.keys():
            raise InputError(f"a frame stands for events, items or users, not {min(unknown)!r}")
        settings = with_layout(settings)
        parts = {
            table: _parts(settings, table, frames.get(table), lenient and table == "events")
            for table in ROLES
        }
        if not parts["events"]:
            raise InputError("data.events: name the event log, or let `recsys init FILE` do it")
        inputs = cls(settings, **parts)
        inputs._check()
        return inputs

    @property
    def event_names(self) -> list[str]:
        return list(dict.fromkeys([*names_of(self.events), *self.settings.derived]))

    @property
    def log_labels(self) -> list[str]:
        """What the log says of items and the catalogue does not."""
        unlisted = set(self.event_names).difference(names_of(self.items))
        return [name for name in LABEL_COLUMNS if name in unlisted]

    @property
    def nodes(self) -> bool:
        return bool(self.settings.nodes) and "node_id" in self.event_names + names_of(self.items)

    def _check(self) -> None:
        log = self.events[0].source
        if self.settings.nodes is True and not self.nodes:
            raise InputError(
                "data.nodes is on, but neither the log nor the catalogue has a node_id column; "
                "name it in data.columns.node_id"
            )
        if unknown := self.settings.derived.keys() - ROLES["events"].ours:
            raise InputError(f"data.derived.{min(unknown)}: only the log's columns can be derived")
        parts = self.events + self.items + self.users
        for ours, theirs in self.settings.columns.items():
            is_found = any(folded(part.columns.get(ours, "")) == folded(theirs) for part in parts)
            if not is_found and ours not in self.settings.derived and not self.settings.layout:
                raise _missing(log, theirs, f"data.columns.{ours}")
        if "event_type" in names_of(self.events) and "event_type" not in self.settings.derived:
            for part in self.events:
                if "event_type" not in part.columns:
                    raise InputError(
                        f"{part.source.name}: no event_type column, which the log's other files "
                        "have; give them all the same columns"
                    )


def input_columns(
    settings: DataSettings, frames: Mapping[str, Any] = {}
) -> dict[str, tuple[str, ...]]:
    """The columns that the dataset's "events", "items" and "users" will have, from headers.

    A bad file of the log fails the run that reads it, and not the graph's definitions.
    """
    inputs = Inputs.open(settings, frames, lenient=True)
    events = [name for name in inputs.event_names if name not in LABEL_COLUMNS] + ["event_type"]
    items = names_of(inputs.items)
    if inputs.log_labels:
        items += ["item_id", *inputs.log_labels, "created_at"]
    if inputs.nodes:
        events += ["listing_id"] + ["location_id"] * ("location_id" in items)
        items = [{"item_id": "listing_id", "node_id": "item_id"}.get(name, name) for name in items]
    tables = {"events": events, "items": items, "users": names_of(inputs.users)}
    return {table: tuple(dict.fromkeys(names)) for table, names in tables.items()}


def names_of(parts: Iterable[Part]) -> list[str]:
    return list(dict.fromkeys(name for part in parts for name in part.columns))


def spellings(settings: DataSettings, table: str, ours: str) -> list[str]:
    """What the user may call one of our columns in this table, the most particular first."""
    if table != "events" and ours in (own := getattr(settings, ROLES[table].columns)):
        return [own[ours]]
    return [settings.columns[ours], ours] if ours in settings.columns else [ours]


def find_column(source: Source, names: Iterable[str]) -> str | None:
    """The column that has the first of these names that any has."""
    present = source.schema.names
    for name in names:
        found = [column for column in present if column == name]
        found = found or [column for column in present if folded(column) == folded(name)]
        if len(found) > 1:
            raise InputError(f"{source.name}: {len(found)} columns are called {name!r}; rename one")
        if found:
            return found[0]
    return None


def has_header(source: Source) -> bool:
    numbers = [name for name in source.schema.names if name[:1].isdigit()]
    return not source.untyped or len(numbers) < min(2, len(source.schema))


def _parts(settings: DataSettings, table: str, frame: Any, lenient: bool) -> list[Part]:
    role = ROLES[table]
    if frame is not None:
        return [_matched(open_frame(frame, table), settings, table)]
    key = [name for ours in role.required for name in spellings(settings, table, ours)]
    header, files = getattr(settings, role.header), table_files(settings, table)

    def part(path: Path) -> Part:
        return _matched(open_file(path, settings, header, key), settings, table)

    readable = []
    for path in files if lenient else []:
        with suppress(InputError):
            readable.append(part(path))
    return readable or list(map(part, files))


def _matched(source: Source, settings: DataSettings, table: str) -> Part:
    role, columns = ROLES[table], {}
    own = {} if table == "events" else getattr(settings, role.columns)
    for ours in dict.fromkeys([*role.ours, *own]):
        if table == "events" and ours in settings.derived:
            continue
        names = spellings(settings, table, ours)
        if (theirs := find_column(source, names)) is not None:
            columns[ours] = theirs
        elif ours in role.required or ours in own:
            if not has_header(source) and len(source.schema) >= len(role.required):
                raise InputError(
                    f"{source.name}: there is no header line; name its {len(source.schema)} "
                    f"columns in data.{role.header}, such as {list(role.required)}"
                )
            raise _missing(source, names[0], f"data.{role.columns}.{ours}")
    if table == "events":
        return Part(source, columns)

    # A column that the log calls its time or its item, say, is not also something else of ours.
    skipped = {folded(name) for name in (*settings.skip_columns, "listing_id")}
    columns = {
        ours: theirs
        for ours, theirs in columns.items()
        if ours in role.required or folded(theirs) not in skipped
    }
    skipped |= {folded(name) for name in (*columns, *columns.values())}
    unusable = []
    for field in source.schema:
        if folded(field.name) in skipped or field.name.startswith(("Unnamed: ", "__index_level")):
            continue
        find_column(source, [field.name])
        if is_attribute_type(field.type):
            columns[field.name] = field.name
        else:
            unusable.append(field.name)
    return Part(source, columns, tuple(unusable))


def _missing(source: Source, name: str, setting: str) -> InputError:
    present = source.schema.names
    shown = ", ".join(repr(column[:40]) for column in present[:15]) + ", ..." * (len(present) > 15)
    mend = f"name the right one in {setting}"
    if "\ufffd" in shown:
        mend = "set data.encoding to the file's encoding"
    elif setting.endswith("timestamp") and _lacks_year(source.schema):
        mend = NO_YEAR
    elif len(present) == 1:
        mend += ", or set data.delimiter"
    elif close := difflib.get_close_matches(name, present, 1, 0.75):
        mend += f" (is it {close[0]!r}?)"
    return InputError(f"{source.name}: no column {name!r} among {shown}; {mend}")


NO_YEAR = (
    "it has a month and a day but no year, so give the year in "
    'data.derived.timestamp = "make_date(YEAR, month::INT, day::INT)"'
)


def _lacks_year(schema: pa.Schema) -> bool:
    return {"month", "day", "year"}.intersection(map(folded, schema.names)) == {"month", "day"}
