"""Where features come from. `feature_repo` implements this on Feast."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from recsys.log.calendar import to_datetime, to_micros

_STAMP = "%Y%m%dT%H%M%SZ"


class FeatureSource(Protocol):
    """Each table has the view's stored schema, metadata included, less its key column.

    It has one row for each key, in the order given, all null where the snapshot lacks the key.
    """

    def historical(self, view: str, keys: pa.Array, cutoff: int) -> pa.Table:
        """A view as it was at `cutoff`, for distinct keys."""

    def online(self, views: Sequence[str], key: int | str) -> dict[str, pa.Table]:
        """The latest row of one entity in several views that share its key."""


def stamp(cutoff: int) -> str:
    """A cutoff as a file name that sorts by time."""
    return to_datetime(cutoff).strftime(_STAMP)


def snapshot_path(repo: Path, view: str, cutoff: int) -> Path:
    """Where a staged Feast repo, and so a release, keeps an entity table."""
    return repo / "features" / view / f"{stamp(cutoff)}.arrow"


def snapshot_paths(view_folder: Path) -> dict[int, Path]:
    """A view's snapshots by cutoff, oldest first."""
    return {
        to_micros(datetime.strptime(path.stem, _STAMP).replace(tzinfo=UTC)): path
        for path in sorted(view_folder.glob("*.arrow"))
    }
