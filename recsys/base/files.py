"""Arrays and tables on disk, mapped in place when read."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa


def save_arrays(folder: Path, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)


def load_array(folder: Path, name: str) -> np.ndarray:
    # Copy-on-write, because numba would compile every kernel again for a read-only array.
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c", allow_pickle=False))


def save_table(path: Path, table: pa.Table) -> None:
    """Write uncompressed Arrow in one batch, so that `take` on the mapped file copies little."""
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table.combine_chunks())


def load_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def save_json(path: Path, value: Any) -> None:
    """Replace the file atomically: a reader sees the old value or the new one."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("w", encoding="utf-8") as file:
            json.dump(value, file, indent=1, default=str)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_version(path: Path) -> tuple[int, int] | None:
    """It changes whenever `save_json` replaces the file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns


def load_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
