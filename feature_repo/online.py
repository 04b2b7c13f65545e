"""A Feast online store that serves each view's latest snapshot from its mapped Arrow file."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from feast import FeatureService, FeatureView, RepoConfig, utils
from feast.infra.online_stores.online_store import OnlineStore
from feast.online_response import TIMESTAMP_POSTFIX, OnlineResponse
from feast.protos.feast.serving.ServingService_pb2 import FieldStatus, GetOnlineFeaturesResponse
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import RepeatedValue, Value
from feast.repo_config import FeastConfigBaseModel
from feast.type_map import feast_value_type_to_python_type
from google.protobuf.timestamp_pb2 import Timestamp

from feature_repo.immutable import ReadOnlyError
from feature_repo.snapshots import MOMENT, ViewSnapshots, as_keys
from feature_repo.values import to_values
from recsys.base.errors import InputError
from recsys.base.ids import ABSENT, as_indices
from recsys.base.tables import decoded
from recsys.log.calendar import SECOND, to_datetime


class SnapshotOnlineStoreConfig(FeastConfigBaseModel):
    type: Literal["feature_repo.online.SnapshotOnlineStore"] = (
        "feature_repo.online.SnapshotOnlineStore"
    )


class _Reader:
    """Some features of one view's latest snapshot."""

    def __init__(
        self, view: FeatureView, features: list[str], full_names: bool, repo: Path | None
    ) -> None:
        snapshots = ViewSnapshots.of(view.batch_source, repo)
        label = view.projection.name_to_use()
        self.key = view.projection.join_key_map.get(snapshots.key.name, snapshots.key.name)
        self.names = [f"{label}__{name}" for name in features] if full_names else features
        self.cutoff = snapshots.latest.cutoff
        self.key_type, self.codes = snapshots.key.type, snapshots.latest.codes
        self._table = snapshots.latest.table.select(features)
        self._null_row = decoded(self._table.take(as_indices(np.array([ABSENT]))))

    def rows(self, codes: np.ndarray) -> pa.Table:
        if len(codes) == 1:
            return self._null_row if codes[0] == ABSENT else decoded(self._table.slice(codes[0], 1))
        return decoded(self._table.take(as_indices(codes)))


class ArrowResponse(OnlineResponse):
    """Feast's response, which builds its protobuf message only if that is asked for."""

    def __init__(self, readers: Sequence[_Reader], entity_rows: Mapping[str, Any]) -> None:
        self._readers = readers
        self._keys: dict[str, pa.Array] = {}
        for reader in readers:
            if reader.key not in entity_rows:
                raise InputError(f"entity_rows has no {reader.key}; give one for each row")
            if reader.key not in self._keys:
                values = _plain(entity_rows[reader.key])
                self._keys[reader.key] = as_keys(values, reader.key_type)
        if len({len(keys) for keys in self._keys.values()}) > 1:
            raise InputError(f"entity_rows must have equally many of {' and '.join(self._keys)}")
        self._codes = [reader.codes(self._keys[reader.key]) for reader in readers]
        self.tables = [
            reader.rows(codes) for reader, codes in zip(readers, self._codes, strict=True)
        ]

    def to_arrow(self, include_event_timestamps: bool = False) -> pa.Table:
        columns = {}
        for name, column, found, cutoff in self._columns():
            columns[name] = column
            if include_event_timestamps:
                columns[name + TIMESTAMP_POSTFIX] = pa.array(found * (cutoff // SECOND))
        return pa.table(columns)

    def to_dict(self, include_event_timestamps: bool = False) -> dict[str, Any]:
        table = self.to_arrow(include_event_timestamps)
        return dict(zip(table.column_names, map(_as_list, table.columns), strict=True))

    @cached_property
    def proto(self) -> GetOnlineFeaturesResponse:  # type: ignore[override]
        message = GetOnlineFeaturesResponse()
        never = Timestamp()
        for name, column, found, cutoff in self._columns():
            moment = Timestamp(seconds=cutoff // SECOND)
            message.metadata.feature_names.val.append(name)
            message.results.add(
                values=to_values(column),
                statuses=np.where(found, FieldStatus.PRESENT, FieldStatus.NOT_FOUND).tolist(),
                event_timestamps=[moment if present else never for present in found.tolist()],
            )
        return message

    def _columns(self) -> list[tuple[str, Any, np.ndarray, int]]:
        """Each column's name, values, which of its rows were found, and its snapshot's cutoff."""
        columns = [(name, keys, np.ones(len(keys), bool), 0) for name, keys in self._keys.items()]
        for reader, codes, table in zip(self._readers, self._codes, self.tables, strict=True):
            found = codes != ABSENT
            for name, column in zip(reader.names, table.columns, strict=True):
                columns.append((name, column, found, reader.cutoff))
        return columns


class SnapshotOnlineStore(OnlineStore):
    def __init__(self) -> None:
        # Feast's own cache of requests is process-wide, and two releases keep emptying it.
        self._readers = lru_cache(maxsize=256)(_readers)

    def get_online_features(
        self,
        config: RepoConfig,
        features: list[str] | FeatureService,
        entity_rows: Any,
        registry: Any,
        project: str,
        full_feature_names: bool = False,
        include_feature_view_version_metadata: bool = False,
    ) -> OnlineResponse:
        if not registry.is_cache_valid():
            registry.refresh(project)
        readers = self._readers(
            config.repo_path,
            registry,
            registry.cached_registry_proto_created,
            project,
            features if isinstance(features, FeatureService) else tuple(features),
            full_feature_names,
        )
        if not readers or include_feature_view_version_metadata:
            options = (full_feature_names, include_feature_view_version_metadata)
            return super().get_online_features(
                config, features, entity_rows, registry, project, *options
            )
        if isinstance(entity_rows, list):
            keys = [reader.key for reader in readers]
            complete = [key for key in keys if all(key in row for row in entity_rows)]
            entity_rows = {key: [row[key] for row in entity_rows] for key in complete}
        return ArrowResponse(readers, entity_rows)

    def online_read(
        self,
        config: RepoConfig,
        table: FeatureView,
        entity_keys: list[EntityKey],
        requested_features: list[str] | None = None,
    ) -> list[tuple[datetime | None, dict[str, Value] | None]]:
        names = requested_features or [field.name for field in table.features]
        reader = _Reader(table, names, False, config.repo_path)
        keys = _plain([key.entity_values[0] for key in entity_keys])
        codes = reader.codes(as_keys(keys, reader.key_type))
        rows = zip(*map(to_values, reader.rows(codes).columns), strict=True)
        moment = to_datetime(reader.cutoff)
        return [
            (None, None) if code == ABSENT else (moment, dict(zip(names, row, strict=True)))
            for code, row in zip(codes, rows, strict=True)
        ]

    def online_write_batch(self, *arguments: Any, **options: Any) -> None:
        raise ReadOnlyError("write to the online store")

    def update(self, *arguments: Any, **options: Any) -> None:
        """There is nothing to set up: the snapshots are the store."""

    def teardown(self, *arguments: Any, **options: Any) -> None:
        """The snapshots belong to their release, and go when that is pruned."""


def _readers(
    repo: Path | None,
    registry: Any,
    loaded_at: datetime,
    project: str,
    features: tuple[str, ...] | FeatureService,
    full_names: bool,
) -> list[_Reader]:
    """One reader per view, or none if the request needs Feast's general path.

    `loaded_at` is only part of the cache's key, so that a refreshed registry is read again.
    """
    request = features if isinstance(features, FeatureService) else list(features)
    refs, on_demand, _, _, _, views, *_ = utils._get_online_request_context(
        registry, project, request, full_names
    )
    if on_demand or any(view.ttl for view, _ in views):
        return []
    named = [ref.partition(":") for ref in refs]
    readers = []
    for view, _ in views:
        wanted = [name for label, _, name in named if label == view.projection.name_to_use()]
        readers.append(_Reader(view, wanted, full_names, repo))
    return readers


def _plain(keys: Any) -> Any:
    """Feast also takes keys that are already protobuf values."""
    keys = keys.val if isinstance(keys, RepeatedValue) else keys
    if isinstance(next(iter(keys), None), Value):
        return [feast_value_type_to_python_type(key) for key in keys]
    return keys


def _as_list(column: pa.ChunkedArray) -> list[Any]:
    """Python values as Feast gives them: None for NaN, and times in UTC."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(MOMENT, safe=False)
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    return column.to_pylist()
