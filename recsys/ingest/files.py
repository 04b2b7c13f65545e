"""Which files a path in the config stands for."""

import glob
from pathlib import Path

from recsys.base.errors import InputError
from recsys.config.data import DataSettings
from recsys.ingest.layouts import AVITO_EVENT_TYPES, with_layout

TABLES = ("events", "items", "users")
COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

_DATA = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson", ".zip", ".xlsx", ".xls")
# In a folder, these are often notes that lie beside the data.
_MAYBE_DATA = (".json", ".txt", ".tab", ".dat", ".log", "")


def input_files(settings: DataSettings) -> list[Path]:
    """Every file that `read_dataset` would read."""
    settings = with_layout(settings)
    return [file for table in (*TABLES, "contacts") for file in table_files(settings, table)]


def table_files(settings: DataSettings, table: str) -> list[Path]:
    """The files of one of TABLES, or of Avito's "contacts". The layout is already applied."""
    if table == "contacts":
        if settings.layout != "avito" or settings.events is None:
            return []
        return files_at(settings.events.with_name(AVITO_EVENT_TYPES), "data.layout")
    path = getattr(settings, table)
    if path is None:
        return []
    files = files_at(path, f"data.{table}")
    # The catalogue and the profiles may lie in the log's folder.
    others = {other.resolve() for other in (settings.items, settings.users) if other}
    if table == "events" and others:
        return [file for file in files if file.resolve() not in others] or files
    return files


def files_at(path: Path, setting: str) -> list[Path]:
    """A file itself, or the data files in a folder or that match a glob, in order of name."""
    try:
        if path.is_file():
            return [path]
        if path.is_dir():
            files = _data_files(path)
        else:
            files = [file for match in _matches(path) for file in _files_of_match(match)]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check {setting}") from None
    if not files:
        found = "no data files in this folder" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {found}; check {setting}")
    return sorted(set(files))


def plain_suffix(path: Path) -> str:
    """The suffix that the file would have if it were not compressed."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def _matches(pattern: Path) -> list[Path]:
    # The folder that exists is taken literally, since its name may hold brackets.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return [root / name for name in names]


def _files_of_match(match: Path) -> list[Path]:
    if match.is_dir():
        return _data_files(match)
    return [match] if match.stat().st_size else []


def _data_files(folder: Path) -> list[Path]:
    files = [
        file
        for file in folder.rglob("*")
        if not any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
        and file.is_file()
        and file.stat().st_size
    ]
    data = [file for file in files if plain_suffix(file) in _DATA]
    return data or [file for file in files if plain_suffix(file) in _MAYBE_DATA]
