"""A Feast offline store over cutoff snapshots: pick the snapshot, look the keys up, take."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from feast import FeatureView, OnDemandFeatureView, RepoConfig
from feast.infra.offline_stores.offline_store import OfflineStore, RetrievalJob, RetrievalMetadata
from feast.infra.offline_stores.offline_utils import infer_event_timestamp_from_entity_df
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import FeastConfigBaseModel
from feast.utils import make_tzaware

from feature_repo.immutable import ReadOnlyError
from feature_repo.snapshots import CUTOFF_COLUMN, MOMENT, ViewSnapshots
from recsys.base.errors import InputError
from recsys.log.calendar import to_micros


class SnapshotOfflineStoreConfig(FeastConfigBaseModel):
    type: Literal["feature_repo.offline.SnapshotOfflineStore"] = (
        "feature_repo.offline.SnapshotOfflineStore"
    )


class SnapshotOfflineStore(OfflineStore):
    """One row out per row in, in the same order, with values only from the snapshot in force."""

    @staticmethod
    def get_historical_features(
        config: RepoConfig,
        feature_views: list[FeatureView],
        feature_refs: list[str],
        entity_df: pd.DataFrame | str | None,
        registry: BaseRegistry,
        project: str,
        full_feature_names: bool = False,
        **window: Any,
    ) -> RetrievalJob:
        if not isinstance(entity_df, pd.DataFrame):
            raise InputError("entity_df must be a pandas frame of keys and an event_timestamp")
        time_column = infer_event_timestamp_from_entity_df(dict(entity_df.dtypes))
        frame = entity_df.copy(deep=False)
        frame[time_column] = moments = _in_utc(entity_df[time_column])
        rows = pa.Table.from_pandas(frame, preserve_index=False)
        joins = [_Join.of(view, feature_refs, full_feature_names, rows) for view in feature_views]

        def join() -> pa.Table:
            # A missing time becomes the smallest int64, at which no snapshot is in force.
            times = moments.to_numpy("datetime64[us]").view(np.int64)
            table = rows
            for each in joins:
                snapshots = ViewSnapshots.of(each.source, config.repo_path)
                columns = snapshots.as_of(rows[each.key], times, each.features, each.max_age)
                for name, column in zip(each.names, columns, strict=True):
                    table = table.append_column(name, column)
            return table

        keys = [name for name in rows.column_names if name != time_column]
        metadata = RetrievalMetadata(feature_refs, keys, moments.min(), moments.max())
        on_demand = OnDemandFeatureView.get_requested_odfvs(feature_refs, project, registry)
        return _Job(join, full_feature_names, on_demand, metadata)

    @staticmethod
    def pull_all_from_table_or_query(
        config: RepoConfig,
        data_source: Any,
        join_key_columns: list[str],
        feature_name_columns: list[str],
        timestamp_field: str,
        created_timestamp_column: str | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
    ) -> RetrievalJob:
        """What `materialize` reads, to load an online store of the user's own."""
        start = to_micros(make_tzaware(start_date or datetime.min))
        end = to_micros(make_tzaware(end_date or datetime.max))

        def pull() -> pa.Table:
            dated = ViewSnapshots.of(data_source, config.repo_path).dated_rows()
            table = pa.concat_tables(
                rows if start <= cutoff <= end else rows.slice(0, 0) for cutoff, rows in dated
            )
            return table.select([*join_key_columns, *feature_name_columns, timestamp_field])

        return _Job(pull, False, [], RetrievalMetadata(feature_name_columns, join_key_columns))

    @staticmethod
    def offline_write_batch(*arguments: Any, **options: Any) -> None:
        raise ReadOnlyError("write to the offline store")

    def validate_data_source(self, config: RepoConfig, data_source: Any) -> None:
        ViewSnapshots.of(data_source, config.repo_path)

    def get_table_column_names_and_types_from_data_source(
        self, config: RepoConfig, data_source: Any
    ) -> list[tuple[str, str]]:
        snapshots = ViewSnapshots.of(data_source, config.repo_path)
        stored = snapshots.key, *snapshots.features
        return [*((field.name, str(field.type)) for field in stored), (CUTOFF_COLUMN, str(MOMENT))]


@dataclass(frozen=True)
class _Join:
    """What one view adds to the entity rows."""

    source: Any
    key: str
    features: list[str]
    names: list[str]
    max_age: int

    @classmethod
    def of(cls, view: FeatureView, refs: list[str], full_names: bool, rows: pa.Table) -> "_Join":
        label = view.projection.name_to_use()
        key = view.projection.join_key_map.get(view.join_keys[0], view.join_keys[0])
        if key not in rows.column_names:
            raise InputError(f"entity_df has no column {key}, which {label} is keyed by; add it")
        features = [ref.removeprefix(f"{label}:") for ref in refs if ref.startswith(f"{label}:")]
        names = [f"{label}__{feature}" for feature in features] if full_names else features
        for name in set(names) & set(rows.column_names):
            raise InputError(
                f"entity_df already has a column {name}; drop it or set full_feature_names=True"
            )
        return cls(view.batch_source, key, features, names, to_micros(view.ttl) if view.ttl else 0)


class _Job(RetrievalJob):
    def __init__(
        self,
        compute: Callable[[], pa.Table],
        full_feature_names: bool,
        on_demand: list[OnDemandFeatureView],
        metadata: RetrievalMetadata,
    ) -> None:
        self._compute = compute
        self._full_feature_names = full_feature_names
        self._on_demand = on_demand
        self._metadata = metadata

    def _to_arrow_internal(self, timeout: int | None = None) -> pa.Table:
        return self._compute()

    @property
    def full_feature_names(self) -> bool:
        return self._full_feature_names

    @property
    def on_demand_feature_views(self) -> list[OnDemandFeatureView]:
        return self._on_demand

    @property
    def metadata(self) -> RetrievalMetadata:
        return self._metadata


def _in_utc(times: pd.Series) -> pd.Series:
    """As everywhere in Feast, a time with no zone is in UTC."""
    mend = f"{times.name} must hold timestamps, or text such as 2024-03-01T12:00:00Z"
    if pd.api.types.is_numeric_dtype(times) and times.notna().any():
        raise InputError(f"{mend}, not numbers")
    if isinstance(times.dtype, pd.DatetimeTZDtype):
        return times.dt.tz_convert("UTC")
    try:
        return pd.to_datetime(times, utc=True, format="mixed")
    except (ValueError, TypeError) as error:
        raise InputError(mend) from error
