"""The `FeatureSource` that training and serving use: Feast, with any choice of stores."""

import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from feature_repo.online import ArrowResponse
from feature_repo.redis_store import redis_failures
from feature_repo.repo import open_repo
from feature_repo.snapshots import MOMENT, as_keys, conform, view_snapshots
from feature_repo.values import from_values
from recsys.base.blocks import thread_count
from recsys.base.errors import InputError

_ROW = "entity_row_number"
# Feast's DuckDB store uses one connection for the whole process, which threads cannot share.
_DUCKDB = threading.Lock()
_REGISTRY_LOADED = datetime.fromtimestamp(0, UTC)


def configure_duckdb() -> None:
    """Feast's config has no settings for the connection that its DuckDB store uses."""
    import ibis

    ibis.get_backend().raw_sql(f"SET threads = {thread_count()}; SET enable_progress_bar = false")


class FeastSource:
    def __init__(self, repo: Path) -> None:
        self.store = open_repo(repo)
        self._views = view_snapshots(self.store.repo_path)
        self._refs = {
            view: [f"{view}:{name}" for name in snapshots.features.names]
            for view, snapshots in self._views.items()
        }
        # Feast makes these on first use, with no lock.
        _ = self.store.registry, self.store.provider.online_store

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """A cluster's worker opens the repo for itself."""
        return type(self), (self.store.repo_path,)

    def historical(self, view: str, keys: pa.Array, cutoff: int) -> pa.Table:
        refs = self._references([view])
        key, schema = self._views[view].key, self._views[view].features
        if not len(keys):
            return schema.empty_table()
        rows = pa.table(
            {
                key.name: self._views[view].latest.unless_erased(as_keys(keys, key.type)),
                "event_timestamp": pa.repeat(pa.scalar(cutoff, MOMENT), len(keys)),
            }
        )
        frame = rows.to_pandas(types_mapper={key.type: pd.ArrowDtype(key.type)}.get)
        if self.store.config.offline_store.type == "duckdb":
            joined = self._join_in_duckdb(frame, refs)
        else:
            joined = self.store.get_historical_features(frame, refs, True).to_arrow()
        features = joined.select([f"{view}__{name}" for name in schema.names])
        return conform(features.rename_columns(schema.names), schema)

    def online(self, views: Sequence[str], key: int | str) -> dict[str, pa.Table]:
        refs = self._references(views)
        field = self._views[views[0]].key
        if self.store.config.online_store.type == "redis":
            return self._read_redis(views, refs, field, key)
        response = self.store.get_online_features(refs, {field.name: [key]}, True)
        assert isinstance(response, ArrowResponse)
        return dict(zip(views, response.tables, strict=True))

    def _references(self, views: Sequence[str]) -> list[str]:
        refs = []
        for view in views:
            if view not in self._refs:
                raise InputError(
                    f"{self.store.repo_path} has no view {view}; it has {', '.join(self._refs)}"
                )
            refs += self._refs[view]
        return refs

    def _join_in_duckdb(self, frame: pd.DataFrame, refs: list[str]) -> pa.Table:
        frame[_ROW] = np.arange(len(frame))
        with _DUCKDB:
            configure_duckdb()
            joined = self.store.get_historical_features(frame, refs, True).to_arrow()
        return joined.sort_by(_ROW)

    def _read_redis(
        self, views: Sequence[str], refs: list[str], field: pa.Field, key: int | str
    ) -> dict[str, pa.Table]:
        schemas = {view: self._views[view].features for view in views}
        keys = self._views[views[0]].latest.unless_erased(as_keys([key], field.type))
        if keys.null_count:
            nothing = pa.table({field.name: keys})
            return {view: conform(nothing, schema) for view, schema in schemas.items()}
        # Feast empties its process-wide cache of requests whenever it meets a registry with
        # another load time. Entries are per project, so all releases can claim the same time.
        self.store.registry.cached_registry_proto_created = _REGISTRY_LOADED  # type: ignore[attr-defined]
        with redis_failures(self.store):
            message = self.store.get_online_features(
                refs, {field.name: keys.to_pylist()}, True
            ).proto
        results = dict(zip(message.metadata.feature_names.val, message.results, strict=True))
        return {
            view: pa.Table.from_arrays(
                [from_values(results[f"{view}__{f.name}"].values, f.type) for f in schema],
                schema=schema,
            )
            for view, schema in schemas.items()
        }
