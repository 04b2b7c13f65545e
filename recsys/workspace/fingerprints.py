"""Short digests of data, settings and code."""

import hashlib
import importlib.util
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from recsys.log.events import EventLog


def fingerprint(*parts: Any) -> str:
    """Of arrays, tables, event logs and anything that JSON can spell."""
    digest = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, EventLog):
            columns = [
                (name, column.codes, column.vocabulary.ids)
                for name, column in sorted(part.columns.items())
            ]
            part = fingerprint(part.times, *(piece for column in columns for piece in column))
        elif isinstance(part, pa.Table):
            part = fingerprint(part.schema.names, *part.columns)
        elif isinstance(part, pa.Array | pa.ChunkedArray):
            part = fingerprint(str(part.type), *_canonical(part))
        data = (
            np.ascontiguousarray(part).view(np.uint8).data
            if isinstance(part, np.ndarray)
            else json.dumps(part, sort_keys=True, default=str).encode()
        )
        digest.update(f"{len(data)}:".encode())
        digest.update(data)
    return digest.hexdigest()[:20]


def _canonical(values: pa.Array | pa.ChunkedArray) -> list[np.ndarray]:
    """The values alone, whatever their chunks, offsets and the bytes under their nulls."""
    present = (
        pa.chunked_array([values] if isinstance(values, pa.Array) else values)
        .drop_null()
        .combine_chunks()
    )
    parts = [values.is_null().to_numpy(zero_copy_only=False)]
    if pa.types.is_primitive(present.type):
        return [*parts, present.to_numpy(zero_copy_only=False)]
    present = present.cast(pa.large_string())
    _, offsets, letters = present.buffers()
    ends = np.frombuffer(offsets, np.int64, len(present) + 1, present.offset * 8)
    return [*parts, np.diff(ends), np.frombuffer(letters or b"", np.uint8)[ends[0] : ends[-1]]]


def file_fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()[:20]


@cache
def code_fingerprint(*modules: str) -> str:
    """Of the source of these modules or packages, so that changed code never reuses old results."""
    files = []
    for module in modules:
        spec = importlib.util.find_spec(module)
        if spec and spec.submodule_search_locations:
            folder = Path(next(iter(spec.submodule_search_locations)))
            files += sorted([*folder.rglob("*.py"), *folder.rglob("*.html")])
        elif spec and spec.has_location:
            files.append(Path(str(spec.origin)))
    return fingerprint([file_fingerprint(file) for file in files])
