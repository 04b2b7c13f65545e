"""Run the asset graph from Python, as `recsys run` and `recsys check` do."""

import errno
import os
import shutil
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg
import pyarrow as pa

from dagster_project.graph import build_definitions
from dagster_project.names import JOB
from dagster_project.project import Project, Report
from recsys.base.errors import RecsysError
from recsys.base.ids import distinct_ids
from recsys.config import Config
from recsys.config.loading import load_config, make_config, tuned_settings

AnyConfig = Config | Mapping[str, Any] | Path | str

_FULL = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    "disk is full",  # SQLite
    "Not enough free space",  # NumPy
)
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class GateError(RecsysError):
    """Data failed its checks. `report.checks` has them all."""

    def __init__(self, report: Report) -> None:
        failed = [check for check in report.checks if check["status"] == "failed"]
        more = f" ({len(failed) - 1} more failed)" if len(failed) > 1 else ""
        super().__init__(
            f"{failed[0]['suite']} failed the check {failed[0]['name']}: "
            f"{failed[0]['message']}{more}"
        )
        self.report = report


def run(
    config: AnyConfig = "recsys.toml",
    workspace: Path | str = "workspace",
    *,
    frames: Mapping[str, Any] = {},
    users: Sequence[int | str] | pa.Array | None = None,
    publish: bool | None = None,
    only: Sequence[str] | None = None,
    past: str | None = None,
    report: Report | None = None,
) -> Report:
    """Materialize every asset, or `only` some, and publish the release.

    `config` is a file, or settings nested as in one. `frames` holds DataFrames that stand in for
    the files of "events", "items" or "users". `users` selects whose lists are made. `past` is an
    earlier cutoff to rebuild, which leaves the live release and the daily run's snapshots alone.
    """
    users = None if users is None else distinct_ids(users)
    project = Project(
        resolved(config, workspace), Path(workspace).absolute(), frames, users, publish
    )
    project = project.at_past(past) if past else project
    return materialize(project, report or Report(), only and dg.AssetSelection.assets(*only))


def check(
    config: AnyConfig = "recsys.toml",
    workspace: Path | str = "workspace",
    *,
    frames: Mapping[str, Any] = {},
    report: Report | None = None,
) -> Report:
    """Build and check the inputs and the live cutoff's snapshots. It trains nothing."""
    project = Project(
        resolved(config, workspace), Path(workspace).absolute(), frames, gates_only=True
    )
    return materialize(project, report or Report())


def resolved(config: AnyConfig, workspace: Path | str) -> Config:
    if isinstance(config, Config):
        return config
    if isinstance(config, Mapping):
        return make_config(config, tuned=tuned_settings(Path(workspace), config))
    return load_config(config, workspace=Path(workspace))


def materialize_up_to(asset: str, project: Project, report: Report) -> Report:
    return materialize(project, report, dg.AssetSelection.assets(asset).upstream())


def materialize(project: Project, report: Report, selection: Any = None) -> Report:
    definitions = build_definitions(project, report)
    keys = list(selection.resolve(definitions.resolve_asset_graph())) if selection else None
    with project.locked(report.waiting):
        try:
            with dg.DagsterInstance.from_config(str(project.dagster_home())) as instance:
                job = definitions.resolve_job_def(JOB)
                result = job.execute_in_process(
                    _QUIET, instance, raise_on_error=False, asset_selection=keys
                )
        except Exception as error:
            report.errors.append(error)
        if report.errors:
            raise _explained(report.errors[0], project.workspace)
        if project.gates_only:
            project.artifacts.prune(list(report.records), project.config.releases.keep_snapshots)
    if any(record.failures for record in report.records.values()):
        raise GateError(report)
    if not result.success:
        raise RecsysError(
            f"the run did not finish; `recsys ui -w {project.workspace}` shows its log"
        )
    return report


def _explained(error: BaseException, workspace: Path) -> BaseException:
    """A full disk surfaces in many libraries, each with an error of its own."""
    text = "".join(traceback.format_exception(error, limit=0))
    is_full = any(words in text for words in _FULL)
    if is_full or (
        not isinstance(error, RecsysError) and shutil.disk_usage(workspace).free < 2**22
    ):
        return RecsysError(
            f"the disk of {workspace} is full; free some space and run again. The live "
            "release is unharmed"
        )
    return error
