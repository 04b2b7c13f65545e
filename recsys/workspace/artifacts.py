"""Each asset's artifacts, and the record of what its last materialization made and passed."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from recsys.base.files import load_json, save_json
from recsys.workspace.fingerprints import fingerprint
from recsys.workspace.sealed import Sealed

MAIN_JOB = "run"


@dataclass(frozen=True)
class Part:
    """One artifact of an asset: a cutoff's snapshot, or the only one."""

    cutoff: int | None
    folder: str
    digest: str


@dataclass(frozen=True)
class Record:
    parts: list[Part]
    recipe: str
    """A fingerprint of the settings and code that made the parts."""
    inputs: dict[str, str]
    """The `digest` of each asset that they were made from."""
    checks: list[dict[str, Any]] = field(default_factory=list)
    check_key: str = ""
    """A fingerprint of the data and the suite behind `checks`."""
    seconds: float = 0.0
    peak_gb: float = 0.0

    @property
    def digest(self) -> str:
        return fingerprint([(part.cutoff, part.digest) for part in self.parts])

    @property
    def failures(self) -> list[dict[str, Any]]:
        return [check for check in self.checks if check["status"] == "failed"]


class Artifacts:
    def __init__(self, workspace: Path, job: str) -> None:
        """Jobs share artifacts, but each has its own records."""
        self.workspace = workspace
        self._root, self._records = workspace / "artifacts", workspace / "records" / job

    def folder(self, asset: str, key: str) -> Path:
        return self._root / asset / key

    def open(self, part: Part) -> Sealed:
        return Sealed.open(self.workspace / part.folder)

    def part(self, cutoff: int | None, sealed: Sealed) -> Part:
        return Part(cutoff, sealed.folder.relative_to(self.workspace).as_posix(), sealed.digest)

    def record(self, asset: str) -> Record | None:
        """None if the asset was never materialized, or its last materialization did not finish."""
        return _read_record(self._records / f"{asset}.json")

    def forget(self, asset: str) -> None:
        (self._records / f"{asset}.json").unlink(missing_ok=True)

    def remember(self, asset: str, record: Record) -> None:
        self._records.mkdir(parents=True, exist_ok=True)
        save_json(self._records / f"{asset}.json", asdict(record))

    def prune(self, assets: list[str], runs: int) -> None:
        """After a whole run: keep what the records of `assets` name, or did in the last `runs`."""
        for path in self._records.glob("*.json"):
            if path.stem not in assets:
                path.unlink()
        used = sorted(_folders(self._records))
        self._records.mkdir(parents=True, exist_ok=True)
        (self._records / f"{fingerprint(used)}.used").write_text("\n".join(used))
        lists = sorted(self._records.glob("*.used"), key=_modified)
        for path in lists[:-runs]:
            path.unlink()
        # What the other jobs made before those runs goes too, or it would stay for ever.
        for path in self._records.parent.glob("*/*") if self._records.name == MAIN_JOB else ():
            if path.parent != self._records and _modified(path) < _modified(lists[-runs:][0]):
                path.unlink()
        self._remove_unused(self._root.glob("*/*"))

    def sweep(self) -> None:
        """After any run, so that failures pile nothing up. An unfinished asset keeps its parts."""
        finished = {record.stem for record in self._records.glob("*.json")}
        self._remove_unused(own for own in self._root.glob("*/*") if own.parent.name in finished)

    def _remove_unused(self, folders: Iterable[Path]) -> None:
        used = set()
        for records in self._records.parent.glob("*"):
            used |= _folders(records)
            for path in records.glob("*.used"):
                used.update(path.read_text().splitlines())
        for folder in set(folders) - {self.workspace / name for name in used}:
            shutil.rmtree(folder)


def _folders(records: Path) -> set[str]:
    found = filter(None, map(_read_record, records.glob("*.json")))
    return {part.folder for record in found for part in record.parts}


def _read_record(path: Path) -> Record | None:
    try:
        stored = load_json(path)
        return Record(**stored | {"parts": [Part(**part) for part in stored["parts"]]})
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return None


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns
