"""The memory that is free, and the refusal of work that would not fit in it."""

import resource
from pathlib import Path

import psutil

from recsys.base.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_bytes() -> int:
    """What this process can still take, within its container's limit and its own."""
    free, used = psutil.virtual_memory().available, psutil.Process().memory_info()
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        free = min(free, addresses - used.vms)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    if limit != "max":
        free = min(free, int(limit) - used.rss)
    return max(free, 0)


def require_memory(needed: float, model: str, mend: str) -> None:
    free = free_bytes()
    if needed > free:
        raise InputError(
            f"{model} needs {needed / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free; {mend}"
        )
