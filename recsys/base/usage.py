"""The time and memory that a step takes."""

import threading
import time
from typing import Self

import psutil

_SAMPLE_SECONDS = 0.05


class Usage:
    """Within `with`, a thread samples this process's resident memory."""

    def __init__(self) -> None:
        self.peak_gb, self._started, self._done = 0.0, time.perf_counter(), threading.Event()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def _watch(self) -> None:
        process = psutil.Process()
        while not self._done.is_set():
            self.peak_gb = max(self.peak_gb, process.memory_info().rss / 1e9)
            self._done.wait(_SAMPLE_SECONDS)
