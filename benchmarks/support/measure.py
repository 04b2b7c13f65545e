"""Time, memory and tables."""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil
from rich.console import Console
from rich.table import Table

Result = TypeVar("Result")


def timed(function: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The shortest time of `repeats` calls, and the last call's result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a module-level function where `peak_gb` sees that call alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gb() -> float:
    """The most resident memory that this process has held (Linux)."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e9


def measured(command: list[Any]) -> tuple[float, float]:
    """A command's seconds, and the most resident GB of its processes together, maps included."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), stdout=sys.stderr) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(own.memory_info().rss for own in tree))
            time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak / 1e9


def disk_gb(folder: Path) -> float:
    """A file with several links counts once."""
    files = (path.lstat() for path in folder.rglob("*"))
    return sum({file.st_ino: file.st_size for file in files}.values()) / 1e9


def make_log(shared: Path, folder: Path, events: int) -> Path:
    """Write a synthetic events.parquet and items.parquet into `folder`."""
    command = [sys.executable, str(shared / "bench/make_log.py"), str(folder), f"--events={events}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


def print_table(title: str, rows: Iterable[dict[str, Any]]) -> None:
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table = Table(*columns, title=title)
    for row in rows:
        values = (row.get(column, "") for column in columns)
        table.add_row(
            *(f"{value:.4g}" if isinstance(value, float) else str(value) for value in values)
        )
    Console(width=160, markup=False).print(table)
