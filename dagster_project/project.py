"""What a run is given, and what it reports as it goes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
from filelock import FileLock, Timeout

from recsys.base.errors import InputError
from recsys.config import Config
from recsys.config.loading import load_config
from recsys.config.section import validated
from recsys.config.task import TaskSettings
from recsys.workspace.artifacts import MAIN_JOB, Artifacts, Record

# Runs start at once, and Dagster neither reports usage nor captures or floods the terminal.
_DAGSTER_YAML = """\
telemetry:
  enabled: false
python_logs:
  python_log_level: WARNING
nux:
  enabled: false
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
"""


@dataclass
class Report:
    """Subclass it to show progress."""

    records: dict[str, Record] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    errors: list[BaseException] = field(default_factory=list)
    release: Path | None = None
    outcome: str = ""
    page: Path | None = None
    """The release's HTML report."""

    def waiting(self) -> None:
        """Another run holds the workspace."""

    def expects(self, line: str) -> None:
        """The run has estimated its memory and disk."""

    def started(self, asset: str) -> None:
        """A step has begun."""

    def finished(self, asset: str, remark: str) -> None:
        """A step has ended, and `records` and `seconds` have it."""

    @property
    def checks(self) -> list[dict[str, Any]]:
        return [check for record in self.records.values() for check in record.checks]


@dataclass(frozen=True)
class Project:
    config: Config
    workspace: Path
    frames: Mapping[str, Any] = field(default_factory=dict)
    """DataFrames that stand in for the files of "events", "items" or "users"."""
    users: pa.Array | None = None
    """Whose lists to make: by default, everyone's."""
    publish: bool | None = None
    """By default, publish unless a rollback holds."""
    gates_only: bool = False
    """Build only what `recsys check` needs, at the live cutoff."""
    is_past: bool = False
    """Rebuild an earlier cutoff, and leave the daily run's records as they are."""
    reports_url: str | None = None
    """Where `recsys ui` serves the reports, since a browser follows no link from it to a file."""

    @classmethod
    def load(cls, config: Path | str = "recsys.toml", workspace: Path | str = "workspace") -> Self:
        workspace = Path(workspace).absolute()
        return cls(load_config(config, workspace=workspace), workspace)

    @cached_property
    def artifacts(self) -> Artifacts:
        job = "check" if self.gates_only else "past" if self.is_past else MAIN_JOB
        return Artifacts(self.workspace, job)

    def at_past(self, cutoff: str) -> Self:
        config, task = self.config, self.config.task.model_dump() | {"cutoff": cutoff}
        changes = {
            "task": validated(TaskSettings, task, "task"),
            "checks": config.checks.model_copy(update={"max_age": None}),
        }
        return replace(self, config=config.model_copy(update=changes), publish=False, is_past=True)

    def dagster_home(self) -> Path:
        home = self._made(self.workspace / "dagster")
        settings = home / "dagster.yaml"
        if not (settings.exists() and settings.stat().st_size):
            settings.write_text(_DAGSTER_YAML)
        return home

    @contextmanager
    def locked(self, waiting: Callable[[], None]) -> Iterator[None]:
        """One run at a time. The system frees the lock of a run that was killed."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            waiting()
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    @cached_property
    def _lock(self) -> FileLock:
        return FileLock(self._made(self.workspace) / ".lock")

    def _made(self, folder: Path) -> Path:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise InputError(
                f"{folder}: {error.strerror}; name a writable folder with -w"
            ) from None
        return folder
