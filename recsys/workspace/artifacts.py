"""Each asset's artifacts, and the record of what its last materialization made and passed."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from recsys.base.files import load_json, save_json
from recsys.workspace.fingerprints import fingerprint
from recsys.workspace.sealed import Sealed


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
        try:
            stored = load_json(self._records / f"{asset}.json")
            return Record(**stored | {"parts": [Part(**part) for part in stored["parts"]]})
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return None

    def forget(self, asset: str) -> None:
        (self._records / f"{asset}.json").unlink(missing_ok=True)

    def remember(self, asset: str, record: Record) -> None:
        self._records.mkdir(parents=True, exist_ok=True)
        save_json(self._records / f"{asset}.json", asdict(record))

    def prune(self, assets: list[str], runs: int) -> None:
        """Keep the artifacts that the records of `assets` name now, or did in the last `runs`."""
        records = filter(None, map(self.record, assets))
        used = sorted(part.folder for record in records for part in record.parts)
        self._records.mkdir(parents=True, exist_ok=True)
        (self._records / f"{fingerprint(used)}.used").write_text("\n".join(used))
        lists = sorted(self._records.glob("*.used"), key=lambda path: path.stat().st_mtime_ns)
        for path in lists[:-runs]:
            path.unlink()
        for path in self._records.parent.glob("*/*.used"):
            used += path.read_text().splitlines()
        for path in self._records.parent.glob("*/*.json"):  # Of another job's unfinished run.
            other = Artifacts(self.workspace, path.parent.name)
            if other._records != self._records and (record := other.record(path.stem)):
                used += [part.folder for part in record.parts]
        for folder in set(self._root.glob("*/*")) - {self.workspace / name for name in used}:
            shutil.rmtree(folder)
