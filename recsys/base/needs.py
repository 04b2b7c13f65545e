"""How large a log is, and what a step expects to need for it."""

from typing import NamedTuple


class Size(NamedTuple):
    events: float
    users: float
    items: float
    """With the catalogue's items that have no event."""
    active_items: float


class Need(NamedTuple):
    """In bytes. A snapshot's `disk` is for one cutoff."""

    memory: float = 0.0
    disk: float = 0.0
    mend: str = "keep fewer events with data.where"
    """How to need less, naming the setting."""
