"""The files of the two competitions: how they are read, and what is handed in."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from recsys.base.errors import InputError
from recsys.config.data import DataSettings

AVITO_EVENT_TYPES = "events.pq"
CIKM_NO_BRAND = -1

_FILES = {
    "cikm": {"events": "user_behavior.csv", "items": "item.csv", "users": "user.csv"},
    "avito": {"events": "clickstream.pq", "items": "cat_features.pq"},
}
_SETTINGS: dict[str, dict[str, Any]] = {
    "cikm": {
        "header": ("user_id", "item_id", "event_type", "timestamp"),
        "item_header": ("item_id", "category_id", "shop_id", "brand_id"),
        "user_header": ("user_id", "sex", "age", "ability"),
        "time_format": "elapsed_s",
    },
    "avito": {"skip_columns": ("clean_params",), "nodes": True},
}
_AVITO_COLUMNS = {
    "user_id": "cookie",
    "item_id": "item",
    "event_type": "event",
    "timestamp": "event_date",
    "node_id": "node",
    "location_id": "location",
    "category_id": "category",
}


def layout_of(path: Path) -> str | None:
    """The layout whose log is this file, or is in this folder."""
    for layout, files in _FILES.items():
        log = path / files["events"] if path.is_dir() else path
        if log.name == files["events"] and log.is_file():
            return layout
    return None


def with_layout(settings: DataSettings) -> DataSettings:
    """The settings, with what their layout implies in place of those left at their default."""
    if settings.layout is None:
        return settings
    implied = dict(_SETTINGS[settings.layout])
    if settings.events is not None:
        folder = settings.events if settings.events.is_dir() else settings.events.parent
        implied |= {table: folder / name for table, name in _FILES[settings.layout].items()}
    update = {name: value for name, value in implied.items() if not getattr(settings, name)}
    if settings.events is not None and settings.events.is_dir():
        update["events"] = implied["events"]
    if settings.layout == "avito":
        update["columns"] = _AVITO_COLUMNS | settings.columns
    return settings.model_copy(update=update)


def write_submission(lists: pa.Table, layout: str, path: Path) -> None:
    """Write lists that are grouped by user and in rank order as the competition wants them."""
    table = lists.select(["user_id", "item_id"])
    if layout == "avito":
        options = csv.WriteOptions(quoting_header="none")
        csv.write_csv(table.rename_columns(["cookie", "node"]), path, options)
        return
    users, items = (column.cast(pa.large_string()).combine_chunks() for column in table)
    if any(pc.any(pc.match_substring_regex(ids, '[,"]')).as_py() for ids in (users, items)):
        raise InputError(f"{path}: this layout cannot hold an id with a comma or a quote in it")
    runs = pc.run_end_encode(users, run_end_type=pa.int64())
    offsets = pa.concat_arrays([pa.array([0]), runs.run_ends])
    rows = pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), pa.scalar(",", users.type))
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{user},{row}\n" for user, row in zip(runs.values, rows, strict=True))
