"""What a release's online store needs as it comes and goes. Only Redis has anything to load."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from recsys.base.errors import InputError
from recsys.workspace.erasures import Erasures
from recsys.workspace.releases import Releases
from recsys.workspace.sealed import MANIFEST

CONFIG_FILE = "feature_store.yaml"


def online_settings(repo: Path) -> dict[str, Any]:
    """As they are written, and without Feast, which takes seconds to import."""
    return yaml.safe_load((Path(repo) / CONFIG_FILE).read_bytes())["online_store"]


def load_online(repo: Path) -> None:
    """Make the latest snapshots readable online. The default store reads them where they are."""
    if redis := _redis_of(repo):
        redis.load(repo)


def drop_online(repo: Path) -> None:
    """Remove a release's keys from Redis. Call this while its files are still there."""
    if redis := _redis_of(repo):
        redis.drop(repo)


def drop_erased(repo: Path) -> None:
    """Remove the erased users from Redis. The default store hides them as it reads."""
    users = Erasures.of_release(repo).ids()
    if len(users) and (redis := _redis_of(repo)):
        redis.drop(repo, users)


def erase_users(workspace: Path | str, users: Iterable[int | str], undo: bool = False) -> None:
    """Take users out of every release's serving now, and out of all that later runs make."""
    workspace = Path(workspace)
    is_release = (workspace / MANIFEST).exists()
    if not (is_release or (workspace / "records").is_dir() or Releases(workspace).ids()):
        raise InputError(f"{workspace} is not a workspace or a release; name yours with -w")
    Erasures(workspace).update(users, undo)
    for config in workspace.glob(CONFIG_FILE if is_release else f"releases/[!.]*/{CONFIG_FILE}"):
        (load_online if undo else drop_erased)(config.parent)


def _redis_of(repo: Path) -> Any:
    if online_settings(repo)["type"] != "redis":
        return None
    from feature_repo import redis_store

    return redis_store
