"""Run blocks on the workers of a Dask cluster that shares the workspace."""

import pickle
import shutil
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError
from threadpoolctl import threadpool_limits

from recsys.base.blocks import use_threads
from recsys.base.errors import InputError, RecsysError
from recsys.cluster.parcels import Parcel
from recsys.config.operations import ClusterSettings
from recsys.workspace.fingerprints import code_fingerprint

# Enough tasks to even out their lengths, and few enough for the scheduler's cost not to show.
_TASKS_PER_THREAD, _MAX_BLOCKS_PER_TASK = 4, 16


class Cluster:
    """A task depends only on files, so Dask can give a lost worker's tasks to the others."""

    def __init__(
        self, client: Client, workspace: Path, settings: ClusterSettings, modules: Sequence[str]
    ) -> None:
        """`modules` are those that blocks run, which each worker must have as they are here."""
        self._modules = tuple(modules)
        self._client, self._workspace = client, workspace.resolve()
        self._name, self._patience = _name(settings), settings.patience.total_seconds()
        self._scratch = self._workspace / "cluster"

    def map(self, function: Callable[[slice], Any], blocks: list[slice]) -> Iterator[Any]:
        self._scratch.mkdir(exist_ok=True)
        spill, waiting = self._scratch / uuid.uuid4().hex, deque[Future]()
        try:
            parcel = Parcel.of(function, self._workspace, spill)
            tasks = _TASKS_PER_THREAD * self._threads()
            size = min(-(-len(blocks) // tasks), _MAX_BLOCKS_PER_TASK)
            job = _Job(spill, self._modules, code_fingerprint(*self._modules), parcel)
            for start in range(0, len(blocks), size):
                key = f"recsys-{spill.name}-{start}"
                waiting.append(self._client.submit(job.run, blocks[start : start + size], key=key))
                if len(waiting) > tasks:
                    yield from self._results(waiting.popleft())
            while waiting:
                yield from self._results(waiting.popleft())
        except KilledWorker:
            raise RecsysError(
                f"{self._name}: workers keep dying on one block; give them more memory"
            ) from None
        except (CancelledError, ConnectionError, ClosedClientError):
            raise RecsysError(f"{self._name} was lost; start it, and run again") from None
        finally:
            waiting.clear()
            spill.unlink(missing_ok=True)

    def _threads(self) -> int:
        if self._client.status != "running":
            raise ConnectionError
        try:
            self._client.wait_for_workers(1, self._patience)
            return max(sum(self._client.nthreads().values()), 1)
        except TimeoutError:
            raise RecsysError(f"{self._name} has no workers; start some, and run again") from None
        except OSError:
            raise ConnectionError from None

    def _results(self, future: Future) -> list[Any]:
        while not future.done():
            with suppress(TimeoutError):
                return pickle.loads(future.result(self._patience))
            self._threads()
        return pickle.loads(future.result())


@contextmanager
def connected(
    workspace: Path, settings: ClusterSettings, modules: Sequence[str]
) -> Iterator[Cluster]:
    try:
        seconds = settings.patience.total_seconds()
        client = Client(settings.scheduler, timeout=seconds, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"{_name(settings)} does not answer; start it, or remove the setting"
        ) from None
    with client:
        try:
            yield Cluster(client, workspace, settings, modules)
        finally:
            with suppress(OSError, CancelledError):  # A mapped file holds its space, even deleted.
                if client.status == "running":
                    client.run(_forget, on_error="ignore")
            shutil.rmtree(workspace / "cluster", ignore_errors=True)


@dataclass(frozen=True)
class _Job:
    """One call of `map_blocks`, as a worker gets it with each task."""

    spill: Path
    modules: tuple[str, ...]
    code: str
    parcel: Parcel

    def run(self, blocks: list[slice]) -> bytes:
        if self.code != code_fingerprint(*self.modules):
            raise InputError(
                "cluster.scheduler: a worker has another version of recsys or of your own "
                "modules; install the same ones there, and restart the workers"
            )
        if not self.spill.exists():
            raise InputError(
                f"cluster.scheduler: a worker cannot see {self.spill.parents[1]}; put the "
                "workspace on storage that every worker mounts at this path"
            )
        function = _unpacked(self.parcel)
        with use_threads(1):
            return pickle.dumps([function(block) for block in blocks], protocol=5)


@lru_cache(1)
def _unpacked(parcel: Parcel) -> Callable[[slice], Any]:
    function = parcel.unpack()
    threadpool_limits(1)  # The worker's own threads are its parallelism.
    return function


def _forget() -> None:
    _unpacked.cache_clear()


def _name(settings: ClusterSettings) -> str:
    return f"cluster.scheduler: {settings.scheduler}"
