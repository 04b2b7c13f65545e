"""`recsys run`."""

from pathlib import Path
from typing import Annotated

import typer

from dagster_project.cli.options import (
    WORKSPACE,
    ConfigFile,
    Cutoff,
    Preset,
    UsersFile,
    Workspace,
    read_config,
)
from recsys.base.errors import InputError


def run(
    workspace: Workspace = WORKSPACE,
    config: ConfigFile = None,
    preset: Preset = None,
    cutoff: Cutoff = None,
    users: UsersFile = None,
    output: Annotated[
        Path | None, typer.Option(help="Also write the lists to this Parquet or CSV file.")
    ] = None,
    submission: Annotated[
        Path | None,
        typer.Option(help="Also write the CSV file that the competition of data.layout takes."),
    ] = None,
    publish: Annotated[
        bool | None,
        typer.Option(
            "--publish/--no-publish",
            help="By default the release goes live, unless a rollback holds.",
        ),
    ] = None,
    past: Annotated[
        str | None,
        typer.Option(help="Rebuild this earlier cutoff, and leave the live release alone."),
    ] = None,
) -> None:
    """Materialize the asset graph and publish a release."""
    if past and (cutoff or publish):
        raise InputError("--past names its own cutoff and publishes nothing; drop the other flag")
    settings = read_config(config, workspace, preset, cutoff)

    import pyarrow.parquet as pq

    from dagster_project.cli.display import gated_progress, show_release
    from dagster_project.cli.terminal import say
    from recsys.ingest import input_files, read_user_ids, write_submission
    from recsys.lists.output import export_lists, refuse_bad_output, saved_batches
    from recsys.workspace.release import LISTS_FILE
    from recsys.workspace.releases import Releases, sealed_lists

    inputs = input_files(settings.data) + ([users] if users else []) + sealed_lists(workspace)
    for flag, path in {"--output": output, "--submission": submission}.items():
        if path:
            refuse_bad_output(path, flag, inputs)
    if submission and not settings.data.layout:
        raise InputError(
            '--submission needs data.layout = "cikm" or "avito"; otherwise use --output'
        )
    chosen = read_user_ids(users, settings.data) if users else None

    from dagster_project import runs

    with gated_progress() as report:
        runs.run(settings, workspace, users=chosen, publish=publish, past=past, report=report)
    assert report.release
    show_release(report.release)
    lists = report.release / LISTS_FILE
    if publish is None and not past and Releases(workspace).live != report.release.name:
        say("", report.outcome, "Its lists are held back too, so no file was written.")
        return
    if output:
        export_lists(saved_batches(lists), output)
    if submission and settings.data.layout:
        write_submission(pq.read_table(lists), settings.data.layout, submission)
    say("", report.outcome)
    say(f"Lists: {', '.join(str(path) for path in (output or lists, submission) if path)}")
    say(f"Report: {report.page}")
