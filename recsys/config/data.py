"""Where the user's files are and how to read them."""

from pathlib import Path

from recsys.config.section import Section


class DataSettings(Section):
    events: Path | None = None
    """The event log: a file, folder or glob, relative to the config file."""
    items: Path | None = None
    """The catalogue."""
    users: Path | None = None
    """User profiles."""
    timezone: str = "UTC"
    """Where days begin, and the zone of times that carry none."""
    columns: dict[str, str] = {}
    """The user's column names, where they differ from ours."""
    nodes: bool | None = False
    """Recommend nodes in place of listings."""
