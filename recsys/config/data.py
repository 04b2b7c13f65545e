"""Where the user's files are and how to read them."""

import codecs
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from recsys.config.section import Section

EVENT_COLUMNS = ("user_id", "item_id", "timestamp", "event_type", "location_id")
LABEL_COLUMNS = ("category_id", "shop_id", "brand_id", "node_id")
ITEM_COLUMNS = ("item_id", *LABEL_COLUMNS, "location_id", "created_at", "available")
USER_COLUMNS = ("user_id", "created_at")

DATE_ORDERS = ("day_first", "month_first", "year_first")
TIME_UNITS = ("epoch_s", "epoch_ms", "epoch_us", "epoch_ns", "excel", "elapsed_s")


class DataSettings(Section):
    events: Path | None = None
    """The event log: a file, folder or glob, relative to the config file."""
    items: Path | None = None
    """The catalogue: a file, folder or glob."""
    users: Path | None = None
    """User profiles: a file, folder or glob."""
    layout: Literal["cikm", "avito"] | None = None
    """Read the files of CIKM 2019 or of the Avito ML Cup 2025; `events` may be their folder."""
    timezone: str = "UTC"
    """Where days begin, and the zone of times that carry none."""
    time_format: str | None = None
    """For times that do not speak for themselves: day_first, month_first, year_first, epoch_s,
    epoch_ms, epoch_us, epoch_ns, excel, elapsed_s, or a pattern such as "%d.%m.%Y %H.%M"."""
    created_at_format: str | None = None
    """The same for `created_at` in the catalogue and the profiles."""
    columns: dict[str, str] = {}
    """The user's column names, where they differ from ours, in any of the tables."""
    item_columns: dict[str, str] = {}
    """The catalogue's column names, where they differ from those in `columns`."""
    user_columns: dict[str, str] = {}
    """The profiles' column names, where they differ from those in `columns`."""
    skip_columns: tuple[str, ...] = ()
    """Columns of the catalogue and the profiles that are not read, such as descriptions."""
    where: str | None = None
    """A DuckDB condition on the log's own columns. Only the rows that meet it are kept."""
    derived: dict[str, str] = {}
    """Columns of the log, by our names, as DuckDB expressions of its own columns."""
    nodes: bool | Literal["auto"] = False
    """Recommend nodes in place of listings; "auto" does so where there is a `node_id` column."""
    header: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Names for the columns of a log that has no header line."""
    item_header: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Names for the columns of a catalogue that has no header line."""
    user_header: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Names for the columns of profiles that have no header line."""
    delimiter: str | None = Field(default=None, pattern=r"^[\t !#-~]$")
    """What separates the columns of text files: by default, a comma, semicolon, tab or bar."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of attributes in text files, for numbers such as 1,234 that leave doubt."""
    encoding: str = "utf-8"
    """The encoding of CSV files, such as cp1252, gbk or utf-16."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'{name!r} is not a time zone; write one as "Europe/Paris"') from None
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f'{name!r} is not an encoding; write one as "cp1252"') from None
        return codecs.lookup(name).name

    @field_validator("time_format", "created_at_format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name is None or name in DATE_ORDERS + TIME_UNITS or "%y" in name.lower():
            return name
        names = ", ".join(DATE_ORDERS + TIME_UNITS)
        raise ValueError(f'write one of {names}, or a pattern with a year, such as "%d.%m.%Y"')

    @field_validator("columns", "item_columns", "derived")
    @classmethod
    def _our_names(cls, columns: dict[str, str]) -> dict[str, str]:
        ours = dict.fromkeys(EVENT_COLUMNS + ITEM_COLUMNS)
        for name in columns:
            if name not in ours:
                raise ValueError(f"{name!r} is left of the =, where one of {', '.join(ours)} goes")
        return columns
