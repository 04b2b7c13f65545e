"""The log, the catalogue and the profiles, made to agree with one another."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.errors import InputError
from recsys.base.ids import ABSENT, as_indices
from recsys.config.data import LABEL_COLUMNS, DataSettings
from recsys.ingest import values
from recsys.ingest.attributes import read_attributes
from recsys.ingest.events import event_types, read_events
from recsys.ingest.files import files_at, table_files
from recsys.ingest.inputs import Inputs, Part, find_column, has_header, spellings
from recsys.ingest.layouts import CIKM_NO_BRAND, with_layout
from recsys.ingest.sources import open_file
from recsys.log.events import TIME_TYPE, Coded, Dataset, EventLog


def read_dataset(settings: DataSettings, frames: Mapping[str, Any] = {}) -> Dataset:
    """Read the inputs. A DataFrame or Arrow table in `frames` stands in for a table's files."""
    inputs = Inputs.open(settings, frames)
    settings = inputs.settings
    dirt: Counter[str] = Counter()
    log = read_events(inputs, dirt)
    items = read_attributes(inputs.items, "item_id", "catalogue", settings, dirt)
    users = read_attributes(inputs.users, "user_id", "profile", settings, dirt)
    if items is not None and settings.layout == "cikm" and "brand_id" in items.schema.names:
        brands = items["brand_id"]
        unbranded = pc.equal(brands, pa.scalar(CIKM_NO_BRAND).cast(brands.type))
        items = _with_column(items, "brand_id", pc.if_else(unbranded, None, brands))
    items = _agreed(log, items, ("item_id", "location_id", "node_id"))
    users = _agreed(log, users, ("user_id",))

    if items is not None:
        unlisted = _first_rows(log["item_id"], items) == ABSENT
        if unlisted.any():
            count = int(np.count_nonzero(unlisted[log["item_id"].codes]))
            dirt["events kept though their item is not in the catalogue"] += count
    if inputs.log_labels:
        items = _with_log_labels(items, log, inputs.log_labels, dirt)
    if inputs.nodes:
        assert items is not None
        log, items = _as_nodes(log, items, dirt)
    log = EventLog(log.times, {n: c for n, c in log.columns.items() if n not in LABEL_COLUMNS})
    guests = int(np.count_nonzero(log["user_id"].codes == ABSENT))
    dirt["events of guests, with no user_id, kept for popularity"] += guests
    counts = {rule: count for rule, count in dirt.items() if count}
    return Dataset(log, items, users, counts, _contact_events(settings))


def read_user_ids(path: Path, settings: DataSettings) -> pa.Array:
    """The distinct ids in a table's user column, in the order of the file."""
    settings = with_layout(settings)
    names = [*spellings(settings, "users", "user_id"), *spellings(settings, "events", "user_id")]
    parts = []
    for file in files_at(path, "--users"):
        source = open_file(file, settings, key=names)
        if settings.layout == "cikm" and not has_header(source):
            header = ["user_id", *map(str, range(1, len(source.schema)))]
            source = open_file(file, settings, header)
        if (column := find_column(source, names)) is None:
            raise InputError(f"{file}: no user_id column; give the table that header")
        parts.append(Part(source, {"user_id": column}))
    table = read_attributes(parts, "user_id", "user", settings, Counter())
    if not table:
        raise InputError(f"{path}: it names no user; check --users")
    return values.plain(table["user_id"])


def _contact_events(settings: DataSettings) -> tuple[str, ...] | None:
    for file in table_files(settings, "contacts"):
        source = open_file(file, settings)
        if not {"event", "is_contact"} <= set(source.schema.names):
            raise InputError(f"{file}: Avito's event table has the columns event and is_contact")
        part = Part(source, {"item_id": "event", "available": "is_contact"})
        table = read_attributes([part], "item_id", "event", settings, Counter())
        assert table is not None
        contacts = table["item_id"].filter(table["available"]).sort()
        return tuple(event_types(contacts).to_pylist()) or None
    return None


def _with_column(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    if name in table.schema.names:
        return table.set_column(table.schema.names.index(name), name, column)
    return table.append_column(name, column)


def _agreed(log: EventLog, table: pa.Table | None, names: tuple[str, ...]) -> pa.Table | None:
    """Give each id one type in both: the log's, unless the table's ids do not all fit it."""
    for name in names:
        if table is None or name not in log.columns or name not in table.schema.names:
            continue
        column = values.plain(table[name])
        kind = log[name].vocabulary.ids.type if len(log[name].vocabulary) else column.type
        if kind != column.type == values.TEXT and values.as_integers(column) is None:
            kind = values.TEXT
        log.columns[name] = values.retyped(log[name], kind)
        table = _with_column(table, name, column.cast(kind))
    return table


def _first_rows(ids: Coded, items: pa.Table) -> np.ndarray:
    """For each id in the vocabulary, its first row in the catalogue, or ABSENT."""
    return pc.index_in(ids.vocabulary.ids, items["item_id"]).fill_null(ABSENT).to_numpy()


def _log_labels(log: EventLog, labels: list[str], rows: np.ndarray) -> pa.Table:
    """Each item's labels in the first of these events that it has, and unknown before that."""
    item = log["item_id"]
    first = np.full(len(item.vocabulary), len(log))
    np.minimum.at(first, item.codes[rows], rows)
    first = first[first < len(log)]
    columns = {n: log[n].vocabulary.decode(log[n].codes[first]) for n in ("item_id", *labels)}
    return pa.table(columns | {"created_at": pa.array(log.times[first], TIME_TYPE)})


def _with_log_labels(
    items: pa.Table | None, log: EventLog, labels: list[str], dirt: Counter[str]
) -> pa.Table:
    if items is None:
        labelled = np.logical_or.reduce([log[name].codes != ABSENT for name in labels])
        return _log_labels(log, labels, np.flatnonzero(labelled))
    # A row has one `created_at`, so all of it waits for the item's first event. If rows without
    # an event stayed, their presence at a cutoff would tell that they will never have one.
    found = _log_labels(log, labels, np.arange(len(log)))
    rows = pc.index_in(items["item_id"], found["item_id"])
    dirt[f"catalogue rows dropped: no event gives them a {labels[0]}"] += rows.null_count
    items, found = items.filter(rows.is_valid()), found.take(rows.drop_null())
    created = found["created_at"]
    if "created_at" in items.schema.names:
        is_later = pc.greater(items["created_at"], created).fill_null(False)
        created = pc.if_else(is_later, items["created_at"], created)
    for name in labels:
        items = items.append_column(name, found[name])
    return _with_column(items, "created_at", created)


def _as_nodes(log: EventLog, items: pa.Table, dirt: Counter[str]) -> tuple[EventLog, pa.Table]:
    listing = log["item_id"]
    rows = as_indices(_first_rows(listing, items))

    def own_or_listed(name: str) -> Coded:
        listed = values.plain(items[name].take(rows))
        own = log.columns.get(name)
        if own is None:
            return values.coded([(listing.codes, listed)], listed.type)
        indices = np.where(own.codes == ABSENT, listing.codes + len(own.vocabulary), own.codes)
        both = pa.concat_arrays([own.vocabulary.ids, listed])
        return values.coded([(indices, both)], listed.type).rows(slice(None))

    columns = log.columns | {"listing_id": listing, "item_id": own_or_listed("node_id")}
    if "location_id" in items.schema.names:
        columns["location_id"] = own_or_listed("location_id")
    times, placed = log.times, columns["item_id"].codes != ABSENT
    if not placed.any():
        raise InputError("data.nodes is on, but no event's listing has a node_id; check data.items")
    if not placed.all():
        dirt["events dropped: their listing has no node_id"] += int(np.count_nonzero(~placed))
        times, columns = times[placed], {n: column.rows(placed) for n, column in columns.items()}
    dirt["catalogue rows dropped: no node_id"] += items["node_id"].null_count
    items = items.filter(items["node_id"].is_valid()) if items["node_id"].null_count else items
    renamed = {"item_id": "listing_id", "node_id": "item_id"}
    return EventLog(times, columns), items.rename_columns(renamed)
