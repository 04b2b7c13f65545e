"""Load a release into Feast's own Redis store, under its own project, and remove it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from feast import FeatureStore
from feast.infra.online_stores.helpers import _redis_key
from feast.infra.online_stores.redis import RedisOnlineStore
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from redis import RedisError

from feature_repo.repo import open_repo
from feature_repo.snapshots import as_keys, view_snapshots
from feature_repo.store_file import online_settings
from feature_repo.values import to_values
from recsys.base.errors import InputError, RecsysError
from recsys.base.tables import decoded
from recsys.config.stores import VARIABLE
from recsys.log.calendar import to_datetime

_BATCH_ROWS = 5000
_BATCH_BYTES = 8 << 20


def load(repo: Path) -> None:
    store = open_repo(repo)
    with _connected(store) as redis:
        for name, snapshots in view_snapshots(store.repo_path).items():
            view, names = store.get_feature_view(name), snapshots.features.names
            moment = to_datetime(snapshots.latest.cutoff)
            for batch in _batches(snapshots.latest.visible()):
                features = decoded(pa.table(batch)).columns[1:]
                rows = zip(_entity_keys(batch), *map(to_values, features), strict=True)
                data = [(key, dict(zip(names, r, strict=True)), moment, None) for key, *r in rows]
                redis.online_write_batch(store.config, view, [*data], None)


def drop(repo: Path, users: pa.Array | None = None) -> None:
    """Remove the release's keys: all, or only those of these users."""
    store = open_repo(repo)
    # Feast's teardown would also take the keys of any project whose name ends in this one's.
    with _connected(store) as redis:
        client = redis._get_client(store.config.online_store)
        for snapshots in view_snapshots(store.repo_path).values():
            key, table = snapshots.key, snapshots.latest.table.select([0])
            if users is not None:
                ids = (
                    as_keys(users, key.type).drop_null() if key.name == "user_id" else table[0][:0]
                )
                table = pa.table({key.name: ids})
            for batch in _batches(table):
                client.unlink(*(_redis_key(store.project, key) for key in _entity_keys(batch)))


@contextmanager
def redis_failures(store: FeatureStore) -> Iterator[None]:
    """Turn the client's errors into one line that holds no password."""
    try:
        yield
    except (RedisError, IndexError, KeyError, TypeError, ValueError) as error:
        if store.config.online_store.type != "redis":
            raise
        if unset := VARIABLE.search(store.config.online_store.connection_string):
            raise InputError(
                f"stores.redis names the environment variable {unset[1]}; set it"
            ) from None
        if not isinstance(error, RedisError):
            raise
        written = online_settings(store.repo_path)
        address = next(part for part in written["connection_string"].split(",") if "=" not in part)
        raise RecsysError(
            f"Redis at {address} failed with {type(error).__name__}; check that it is running "
            "and has room, and that stores.redis has its address and password"
        ) from None


@contextmanager
def _connected(store: FeatureStore) -> Iterator[RedisOnlineStore]:
    redis = RedisOnlineStore()
    with redis_failures(store), redis._get_client(store.config.online_store) as client:
        client.ping()
        yield redis


def _batches(table: pa.Table) -> list[pa.RecordBatch]:
    if not len(table):
        return []
    return table.to_batches(min(_BATCH_ROWS, _BATCH_BYTES * len(table) // table.nbytes + 1))


def _entity_keys(batch: pa.RecordBatch) -> list[EntityKey]:
    join_keys = batch.column_names[:1]
    return [EntityKey(join_keys=join_keys, entity_values=[key]) for key in to_values(batch[0])]
