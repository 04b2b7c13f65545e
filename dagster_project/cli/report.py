"""`recsys report`."""

from pathlib import Path
from typing import Annotated

import typer

from dagster_project.cli.options import WORKSPACE, ReleaseId, Workspace
from recsys.base.errors import InputError


def report(
    workspace: Workspace = WORKSPACE,
    release: ReleaseId = None,
    output: Annotated[
        Path | None, typer.Option(help="The HTML file: by default, in the workspace's reports.")
    ] = None,
) -> None:
    """Write one self-contained HTML page on a release."""
    from recsys.report.page import write_report
    from recsys.workspace.releases import Releases
    from recsys.workspace.track_record import TrackRecord

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output {output}: name a file that ends in .html")
    releases = Releases(workspace)
    opened = releases.open(release)
    path = output or releases.report_path(opened.id)
    write_report(opened, path, TrackRecord(workspace).realised())
    print(f"Report: {path}")
