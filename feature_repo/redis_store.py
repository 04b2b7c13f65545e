"""Load a release into Feast's own Redis store, under its own project, and remove it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import yaml
from feast import FeatureStore
from feast.infra.online_stores.helpers import _redis_key
from feast.infra.online_stores.redis import RedisOnlineStore
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from redis import RedisError

from feature_repo.repo import CONFIG_FILE, open_repo
from feature_repo.snapshots import view_snapshots
from feature_repo.values import to_values
from recsys.base.errors import InputError, RecsysError
from recsys.config.stores import VARIABLE
from recsys.log.calendar import to_datetime

_BATCH_ROWS = 5000
_BATCH_BYTES = 8 << 20


def load_online(repo: Path) -> None:
    """Make the latest snapshots readable online. The default store reads them where they are."""
    store = open_repo(repo)
    if store.config.online_store.type != "redis":
        return
    with _connected(store) as redis:
        for name, snapshots in view_snapshots(store.repo_path).items():
            view, names = store.get_feature_view(name), snapshots.features.names
            moment = to_datetime(snapshots.latest.cutoff)
            for batch in _batches(snapshots.latest.table):
                rows = zip(_entity_keys(batch), *map(to_values, batch.columns[1:]), strict=True)
                data = [(key, dict(zip(names, r, strict=True)), moment, None) for key, *r in rows]
                redis.online_write_batch(store.config, view, [*data], None)


def drop_online(repo: Path) -> None:
    """Remove a release's keys from Redis. Call this while its files are still there."""
    store = open_repo(repo)
    if store.config.online_store.type != "redis":
        return
    # Feast's teardown would also take the keys of any project whose name ends in this one's.
    with _connected(store) as redis:
        client = redis._get_client(store.config.online_store)
        for snapshots in view_snapshots(store.repo_path).values():
            for batch in _batches(snapshots.latest.table.select([0])):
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
        written = yaml.safe_load((store.repo_path / CONFIG_FILE).read_bytes())["online_store"]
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
