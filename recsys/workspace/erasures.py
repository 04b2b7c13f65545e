"""Users who are erased: no store answers for them, and no later run reads their rows."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from filelock import FileLock

from recsys.base.errors import DamagedError
from recsys.base.files import file_version, load_json, save_json
from recsys.base.ids import Vocabulary


class Erasures:
    """Only the ids are kept, as text, so that the users' rows are dropped each time they come."""

    def __init__(self, workspace: Path) -> None:
        self._path = workspace / "erased.json"
        self._known: tuple[Any, np.ndarray] = (None, np.empty(0, np.int32))

    @classmethod
    def of_release(cls, folder: Path) -> Self:
        """Those of its workspace, or its own if it was copied elsewhere."""
        folder = folder.resolve()
        return cls(folder.parents[1] if folder.parent.name == "releases" else folder)

    def ids(self) -> pa.Array:
        try:
            return pa.array(load_json(self._path), pa.large_string())
        except FileNotFoundError:
            return pa.array([], pa.large_string())
        except (ValueError, TypeError):
            raise DamagedError(
                f"{self._path} is damaged; restore it, or delete it and erase those users again"
            ) from None

    def codes(self, users: Vocabulary) -> np.ndarray:
        """Of the erased among `users`. The file is read again only when it has changed."""
        key, known = (file_version(self._path), users), self._known
        if known[0] != key:
            codes = users.codes(self.ids())
            self._known = known = key, codes[codes >= 0]
        return known[1]

    def update(self, users: Iterable[int | str], undo: bool = False) -> None:
        with FileLock(self._path.with_name(".erased.lock")):
            erased, named = set(self.ids().to_pylist()), set(map(str, users))
            save_json(self._path, sorted(erased - named if undo else erased | named))
