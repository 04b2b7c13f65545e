"""Users who are erased: no store answers for them, and no later run reads their rows."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock

from recsys.base.errors import DamagedError
from recsys.base.files import file_version, load_json, save_json
from recsys.base.ids import Vocabulary, as_id_type


class Erasures:
    """Only the ids are kept, as text, so that the users' rows are dropped each time they come."""

    def __init__(self, folder: Path) -> None:
        """`folder` is a workspace or a release. One that was copied elsewhere keeps its own."""
        self.home = folder.resolve()
        above = self.home.parent.parent
        is_in_workspace = (above / "records").is_dir() or (above / "live").is_symlink()
        if self.home.parent.name == "releases" and is_in_workspace:
            self.home = above
        self._path = self.home / "erased.json"
        self._known: tuple[Any, pa.Array] = (None, pa.array([], pa.large_string()))
        self._typed: tuple[Any, Vocabulary] = (None, Vocabulary(self._known[1]))

    def ids(self) -> pa.Array:
        """The file is read again only when it has changed."""
        version, known = file_version(self._path), self._known
        if known[0] != version:
            try:
                ids = pa.array(load_json(self._path) if version else [], pa.large_string())
            except (ValueError, TypeError):
                raise DamagedError(
                    f"{self._path} is damaged; restore it, or delete it and erase those users again"
                ) from None
            self._known = known = version, ids
        return known[1]

    def marks(self, users: pa.Array) -> np.ndarray:
        """Whether each of these is erased."""
        ids, typed = self.ids(), self._typed
        if not len(ids):
            return np.zeros(len(users), bool)
        if typed[0] is not ids or typed[1].ids.type != users.type:
            self._typed = typed = ids, Vocabulary.of(as_id_type(ids, users.type))
        return typed[1].codes(users) >= 0

    def update(self, users: Iterable[int | str] | int | str, undo: bool = False) -> None:
        given: Iterable[Any] = [users] if isinstance(users, int | str) else users
        # A column of ids that has blanks comes as floats.
        named = {f"{user:.0f}" if isinstance(user, float) else str(user) for user in given}
        with FileLock(self.home / ".erased.lock"):
            erased = set(self.ids().to_pylist())
            save_json(self._path, sorted(erased - named if undo else erased | named))
