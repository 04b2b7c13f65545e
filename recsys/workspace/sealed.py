"""Folders that are written once, under a manifest, and appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from recsys.base.errors import DamagedError, InputError
from recsys.base.files import load_json, save_json
from recsys.workspace.fingerprints import file_fingerprint, fingerprint

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
DRAFT_PREFIX = ".draft-"

Summary = dict[str, Any]


@dataclass(frozen=True)
class Sealed:
    folder: Path
    files: dict[str, dict[str, Any]]
    summary: Summary

    @classmethod
    def write(cls, folder: Path, fill: Callable[[Path], Summary]) -> Self:
        """`fill` writes into a draft folder and returns a few figures on what it wrote."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder.parent) as scratch:
            draft = Path(scratch) / folder.name
            draft.mkdir()
            summary = fill(draft)
            paths = sorted(path for path in draft.rglob("*") if path.is_file())
            files = {path.relative_to(draft).as_posix(): _describe(path) for path in paths}
            save_json(
                draft / MANIFEST, {"format": FORMAT_VERSION, "summary": summary, "files": files}
            )
            if folder.exists():
                folder.rename(Path(scratch) / "damaged")
            draft.rename(folder)
        return cls.open(folder)

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            manifest = load_json(folder / MANIFEST)
            version = manifest["format"]
            if version <= FORMAT_VERSION:
                return cls(folder, manifest["files"], manifest["summary"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise DamagedError(f"{folder / MANIFEST} is missing or damaged") from None
        raise InputError(
            f"{folder} has format {version}, and this version reads up to {FORMAT_VERSION}; "
            "upgrade recsys"
        )

    @property
    def digest(self) -> str:
        """Of the contents alone."""
        return fingerprint({name: file["hash"] for name, file in self.files.items()})

    def verified(self, wanted: Callable[[str], bool] = bool) -> Self:
        """Files are read again only if they were touched, or copied, since they were sealed."""
        for name in filter(wanted, self.files):
            path, file = self.folder / name, self.files[name]
            if not path.exists():
                raise DamagedError(f"{path} is missing")
            status = path.stat()
            if status.st_size != file["bytes"]:
                raise DamagedError(
                    f"{path} is damaged: it has {status.st_size:,} of {file['bytes']:,} bytes"
                )
            if status.st_mtime_ns != file["modified"] and file_fingerprint(path) != file["hash"]:
                raise DamagedError(f"{path} is damaged: it has changed since it was written")
        return self


def link(source: Path, target: Path) -> None:
    """Share a file's bytes, or copy them on a file system that has no hard links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def flush(folder: Path) -> None:
    """Put a folder on the disk itself, so that a power cut cannot leave it half there."""
    for path in (*folder.rglob("*"), folder, folder.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _describe(path: Path) -> dict[str, Any]:
    status = path.stat()
    return {"bytes": status.st_size, "modified": status.st_mtime_ns, "hash": file_fingerprint(path)}
