"""Which Feast stores hold the features."""

from typing import Literal

from recsys.config.section import Section


class StoreSettings(Section):
    offline: Literal["snapshots", "duckdb"] = "snapshots"
    """The store that answers training joins."""
    online: Literal["snapshots", "redis"] = "snapshots"
    """The store that answers requests."""
