"""Refuse a fit that memory cannot hold, before it starts."""

from pathlib import Path

import psutil

from recsys.base.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_bytes() -> int:
    """What this process can still take, within its container's limit if it has one."""
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    if limit != "max":
        free = min(free, max(int(limit) - psutil.Process().memory_info().rss, 0))
    return free


def require_memory(needed: float, model: str, mend: str) -> None:
    free = free_bytes()
    if needed > free:
        raise InputError(
            f"{model} needs {needed / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free; {mend}"
        )
