"""A function and all that it refers to, packed for a process that shares this one's storage.

Only its small parts travel. An array that is mapped from a file goes as its place in that file,
and any other is written once to a spill file, which the receiver maps too.
"""

import io
import mmap
import pickle
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle
import pyarrow as pa
from numba.core.dispatcher import Dispatcher

_SMALL_BYTES = 4096
_ALIGNMENT = 64


class Place(NamedTuple):
    path: str
    start: int
    size: int


@dataclass(frozen=True)
class Parcel:
    stream: bytes
    places: tuple[Place, ...]

    @classmethod
    def of(cls, value: Any, shared: Path, spill: Path) -> Self:
        """`shared` is the folder that the receiver sees too, and `spill` a new file in it."""
        mapped, places, stream = _mapped_files(shared), [], io.BytesIO()

        def stays_in_stream(buffer: pickle.PickleBuffer) -> bool:
            data = pa.py_buffer(buffer.raw())
            if data.size < _SMALL_BYTES:
                return True
            for address, (path, start, size) in mapped.items():
                if address <= data.address <= address + size - data.size:
                    places.append(Place(path, start + data.address - address, data.size))
                    return False
            file.write(bytes(-file.tell() % _ALIGNMENT))
            places.append(Place(str(spill), file.tell(), data.size))
            file.write(data)
            return False

        with spill.open("wb") as file:
            _Packer(stream, protocol=5, buffer_callback=stays_in_stream).dump(value)
        return cls(stream.getvalue(), tuple(places))

    def unpack(self) -> Any:
        @cache
        def contents(path: str) -> memoryview:
            with Path(path).open("rb") as file:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))

        buffers = [contents(path)[start : start + size] for path, start, size in self.places]
        return pickle.loads(self.stream, buffers=buffers)


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A kernel goes by its name, since a copy would be compiled again.
        is_kernel = isinstance(value, Dispatcher)
        return value.__qualname__ if is_kernel else super().reducer_override(value)


def _mapped_files(folder: Path) -> dict[int, Place]:
    """The parts of the files under `folder` that this process has mapped, by their addresses."""
    mapped = {}
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, _, offset, _, _, *name = line.split(maxsplit=5)
        if name and name[0].startswith(f"{folder}/") and not name[0].endswith(" (deleted)"):
            first, end = (int(address, 16) for address in addresses.split("-"))
            mapped[first] = Place(name[0], int(offset, 16), end - first)
    return mapped
