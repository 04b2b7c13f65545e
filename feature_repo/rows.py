"""The rankers' whole feature table for any rows, for users who train their own model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from feature_repo.source import FeastSource
from recsys.base.errors import InputError
from recsys.candidates.any_pairs import features_of_pairs
from recsys.candidates.snapshot import Snapshot
from recsys.features.source import snapshot_paths
from recsys.workspace.releases import Releases

_COLUMNS = ("user_id", "item_id", "event_timestamp")


def feature_table(
    workspace: Path | str, rows: pd.DataFrame, release: str | None = None
) -> pd.DataFrame:
    """`rows`, with a column for each ranker feature as of the last cutoff at or before its time.

    A time without a zone is UTC, as in Feast. A row from before the first cutoff has only NaN.
    """
    if missing := [name for name in _COLUMNS if name not in rows.columns]:
        raise InputError(f"the rows have no column {missing[0]}; they need {', '.join(_COLUMNS)}")
    opened = Releases(Path(workspace)).open(release, whole=True)
    folder, source = opened.folder, FeastSource(opened.folder)
    cutoffs = list(snapshot_paths(folder / "features" / "user_history"))
    times = pd.to_datetime(rows["event_timestamp"], utc=True, format="ISO8601").dt.as_unit("us")
    in_force = np.searchsorted(cutoffs, times.astype("int64"), "right") - 1
    users, items = (pa.array(rows[name], from_pandas=True) for name in _COLUMNS[:2])

    names: list[str] = []
    for position in sorted({*np.unique(in_force[in_force >= 0]).tolist()} or {len(cutoffs) - 1}):
        own = np.flatnonzero(in_force == position)
        snapshot = Snapshot.through(source, folder, cutoffs[position], opened.config)
        matrix = features_of_pairs(snapshot, source, users.take(own), items.take(own))
        if not names:
            names, values = (
                matrix.names,
                np.full((len(matrix.names), len(rows)), np.nan, np.float32),
            )
        values[:, own] = matrix.values
    return pd.concat([rows, pd.DataFrame(values.T, rows.index, names)], axis=1)
