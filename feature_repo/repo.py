"""Make a folder of snapshots a Feast repo, and open it."""

import re
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from feast import FeatureStore, FeatureView, FileSource, RepoConfig
from feast.infra.registry.file import FileRegistryStore

from feature_repo.definitions import NO_SERVICES, Services, feast_objects
from feature_repo.snapshots import EXPORT_FILE, ViewSnapshots, view_snapshots
from feature_repo.store_file import CONFIG_FILE
from recsys.base.errors import InputError
from recsys.config.stores import StoreSettings

REGISTRY_FILE = "registry.db"

_CONFIG = """\
project: "{project}"
provider: feature_repo.immutable.ReleaseProvider
registry:
  registry_store_type: feature_repo.immutable.ReleaseRegistryStore
  path: {registry}
  cache_ttl_seconds: 0
offline_store:
  type: {offline}
online_store:
  type: {online}
"""
_OFFLINE = {"snapshots": "feature_repo.offline.SnapshotOfflineStore", "duckdb": "duckdb"}
_ONLINE = {"snapshots": "feature_repo.online.SnapshotOnlineStore", "redis": "redis"}
# Feast expands ${VAR} before it parses the YAML; in a block scalar any password stays text.
# Options given later win, so the user's own replace these bounds on a silent server.
_REDIS = """\
  skip_dedup: true
  connection_string: |-
    socket_connect_timeout=5,socket_timeout=10,retry=null,{connection}
"""


class WholeFileRegistryStore(FileRegistryStore):
    """Feast's own makes one unbuffered write, which a full disk cuts short with no error."""

    def _write_registry(self, registry_proto: Any) -> None:
        self._filepath.write_bytes(registry_proto.SerializeToString())


def register(
    repo: Path, settings: StoreSettings, project: str, services: Services = NO_SERVICES
) -> None:
    """Write feature_store.yaml and the registry for the snapshots in `repo`, replacing any."""
    if not re.fullmatch(r"[A-Za-z0-9]\w*", project, re.ASCII):
        raise InputError(
            f"{project!r} cannot name a Feast project; use letters, digits and inner underscores"
        )
    repo = repo.resolve()
    for snapshots in view_snapshots(repo).values():
        (snapshots.folder / EXPORT_FILE).unlink(missing_ok=True)
        if settings.offline == "duckdb":
            _export(snapshots)
    objects = feast_objects(repo, services)
    for view in objects:
        if isinstance(view, FeatureView) and isinstance(view.batch_source, FileSource):
            options = view.batch_source.file_options
            options.uri = Path(options.uri).relative_to(repo).as_posix()
    offline = _OFFLINE[settings.offline]
    # Unlinked first, in case another release shares these files through hard links.
    (repo / REGISTRY_FILE).unlink(missing_ok=True)
    (repo / CONFIG_FILE).unlink(missing_ok=True)
    registry = {"path": REGISTRY_FILE, "registry_store_type": f"{__name__}.WholeFileRegistryStore"}
    writable = RepoConfig(
        project=project, registry=registry, offline_store=offline, online_store=None
    )
    FeatureStore(str(repo), writable).apply([*objects])
    text = _CONFIG.format(
        project=project, registry=REGISTRY_FILE, offline=offline, online=_ONLINE[settings.online]
    )
    if settings.online == "redis":
        text += _REDIS.format(connection=settings.redis)
    (repo / CONFIG_FILE).write_text(text, encoding="utf-8")


def open_repo(repo: Path | str) -> FeatureStore:
    """Feast on one release, or on any registered repo."""
    repo = Path(repo).resolve()
    for name in (CONFIG_FILE, REGISTRY_FILE):
        if not (repo / name).is_file():
            raise InputError(f"{repo} has no {name}; name the folder of a whole release")
    # Naming the file keeps FEAST_FS_YAML_FILE_PATH from pointing at another repo's.
    return FeatureStore(str(repo), fs_yaml_file=repo / CONFIG_FILE)


def open_store(workspace: Path | str) -> FeatureStore:
    """Feast on the release that is live now. It stays on that one when another is published."""
    live = Path(workspace) / "live"
    if not live.exists():
        raise InputError(f"{workspace} has no live release; publish one with `recsys run`")
    return open_repo(live)


def _export(snapshots: ViewSnapshots) -> None:
    for name in snapshots.features.names:
        if ":" in name:
            raise InputError(
                f"Feast's DuckDB store cannot read the column {name}, whose name has a colon; "
                'rename it or set stores.offline = "snapshots"'
            )
    tables = (table for _, table in snapshots.dated_rows())
    first = next(tables)
    with pq.ParquetWriter(snapshots.folder / EXPORT_FILE, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
