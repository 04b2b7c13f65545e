"""`recsys lists`."""

from pathlib import Path
from typing import Annotated

import typer

from dagster_project.cli.options import WORKSPACE, ReleaseId, UsersFile, Workspace


def lists(
    output: Annotated[Path, typer.Option(help="The Parquet or CSV file to write.")],
    workspace: Workspace = WORKSPACE,
    users: UsersFile = None,
    release: ReleaseId = None,
    threads: Annotated[int | None, typer.Option(min=1, help="By default, all cores.")] = None,
) -> None:
    """Make lists from a published release. It needs no log, and trains nothing."""
    from recsys.ingest import read_user_ids
    from recsys.lists.output import export_lists, refuse_bad_output
    from recsys.workspace.releases import open_release, sealed_lists

    refuse_bad_output(output, "--output", sealed_lists(workspace) + ([users] if users else []))
    chosen = read_user_ids(users, open_release(workspace, release).data) if users else None

    from feature_repo import open_service
    from recsys.base.blocks import use_threads

    with use_threads(threads):
        rows = export_lists(open_service(workspace, release).lists(chosen), output)
    print(f"Lists: {output}, {rows:,} rows")
