"""Run a pure function over consecutive blocks of users or items."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar

import pyarrow as pa
from threadpoolctl import ThreadpoolController, threadpool_limits

Result = TypeVar("Result")

# Yields a function's result for each block, in order, from other machines.
Workers = Callable[[Callable[[slice], Any], list[slice]], Iterator[Any]]

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)


def thread_count() -> int:
    """The threads that the current step may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return _threads.get() or (len(affinity(0)) if affinity else os.cpu_count() or 1)


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Bound blocks, BLAS, Arrow, and whatever asks `thread_count`. None means all cores."""
    token, arrow_threads = _threads.set(count), pa.cpu_count()
    pa.set_cpu_count(count or arrow_threads)
    try:
        with threadpool_limits(count):
            yield
    finally:
        pa.set_cpu_count(arrow_threads)
        _threads.reset(token)


@contextmanager
def use_workers(workers: Workers | None) -> Iterator[None]:
    """Send the blocks that may run anywhere to a cluster."""
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


@lru_cache(1)
def _blas(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas")


def map_blocks(
    function: Callable[[slice], Result], total: int, size: int, anywhere: bool = False
) -> Iterator[Result]:
    """Yield `function(block)` in order for the slices of `size` that cover `range(total)`.

    An empty range is one empty block, so that callers always have a result to concatenate.
    Only a few results wait at a time: a consumer that writes them out needs little memory.
    `anywhere` says that the function changes nothing, so that a cluster may run copies of it.
    """
    blocks = [slice(start, min(start + size, total)) for start in range(0, max(total, 1), size)]
    if anywhere and (workers := _workers.get()):
        yield from workers(function, blocks)
        return
    threads = min(thread_count(), len(blocks))
    if threads == 1:
        yield from map(function, blocks)
        return
    # Threads that the blocks leave over are shared out for their own use.
    each = thread_count() // threads
    with (
        _blas(len(sys.modules)).limit(limits=each),
        ThreadPoolExecutor(threads, initializer=_threads.set, initargs=(each,)) as pool,
    ):
        waiting: deque[Future[Result]] = deque()
        for block in blocks:
            waiting.append(pool.submit(function, block))
            if len(waiting) > 4 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
