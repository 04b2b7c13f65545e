"""What a release's online store needs as it comes and goes. Only Redis has anything to load."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from feature_repo.store_file import online_settings
from recsys.base.errors import InputError
from recsys.workspace.erasures import Erasures
from recsys.workspace.releases import release_folders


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
    users = Erasures(repo).ids()
    if len(users) and (redis := _redis_of(repo)):
        redis.drop(repo, users)


def erase_users(
    workspace: Path | str, users: Iterable[int | str] | int | str, undo: bool = False
) -> None:
    """Take users out of every release's serving now, and out of all that later runs make."""
    erasures = Erasures(Path(workspace))
    releases = release_folders(erasures.home)
    if not (releases or (erasures.home / "records").is_dir()):
        raise InputError(f"{workspace} is not a workspace or a release; name yours with -w")
    erasures.update(users, undo)
    for release in releases:
        (load_online if undo else drop_erased)(release)


def _redis_of(repo: Path) -> Any:
    if online_settings(repo)["type"] != "redis":
        return None
    from feature_repo import redis_store

    return redis_store
