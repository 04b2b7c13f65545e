"""Which items can be had now: the catalogue's word, and later updates that need no retraining."""

import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from recsys.base.errors import DamagedError
from recsys.base.files import file_version, load_json, save_json
from recsys.base.ids import Ids, Vocabulary
from recsys.history.past import Past


def unavailable_in_catalogue(past: Past) -> pa.Array:
    if past.listings is None or "available" not in past.listings.schema.names:
        return past.items.ids[:0]
    return past.items.ids.filter(pc.invert(past.catalogue["available"]).combine_chunks())


class AvailabilityUpdates:
    """Kept in the workspace, so that every server worker and the next run see them.

    A withdrawn item stays off the lists until it is restored. A restored one overrules only the
    catalogues that were read before.
    """

    def __init__(self, workspace: Path) -> None:
        self._path = workspace / "availability.json"

    def version(self) -> tuple[int, int] | None:
        return file_version(self._path)

    def read(self) -> dict[str, float | None]:
        """By id: None if it is withdrawn, or the time when it was restored."""
        try:
            return load_json(self._path)
        except FileNotFoundError:
            return {}
        except ValueError:
            raise DamagedError(
                f"{self._path} is damaged; delete it and send the updates again"
            ) from None

    def update(self, unavailable: Iterable[int | str], available: Iterable[int | str]) -> None:
        with FileLock(self._path.with_name(".availability.lock")):
            changes = dict.fromkeys(map(str, available), time.time()) | dict.fromkeys(
                map(str, unavailable)
            )
            save_json(self._path, self.read() | changes)

    def allowed(self, items: Vocabulary, unavailable: Ids, read_at: float) -> np.ndarray:
        """A mask by item code, given the ids that a catalogue read at `read_at` marked."""
        updates = self.read()
        restored = [name for name, when in updates.items() if when and when > read_at]
        withdrawn = [name for name, when in updates.items() if when is None]
        allowed = np.ones(len(items) + 1, bool)
        allowed[items.codes(unavailable)] = False
        allowed[items.codes(pa.array(restored, pa.large_string()))] = True
        allowed[items.codes(pa.array(withdrawn, pa.large_string()))] = False
        return allowed[:-1]
