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
    from recsys.config.data import DataSettings
    from recsys.ingest import read_user_ids
    from recsys.lists.output import export_lists, refuse_bad_output

    refuse_bad_output(output, "--output", [users] if users else [])
    chosen = read_user_ids(users, DataSettings()) if users else None

    from feature_repo import open_service
    from recsys.base.blocks import use_threads

    with use_threads(threads):
        rows = export_lists(open_service(workspace, release).lists(chosen), output)
    print(f"Lists: {output}, {rows:,} rows")
