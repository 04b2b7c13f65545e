"""`recsys tune`."""

from typing import Annotated

import typer

from dagster_project.cli.options import (
    WORKSPACE,
    ConfigFile,
    Cutoff,
    Preset,
    Workspace,
    config_path,
    flags,
    read_config,
)


def tune(
    workspace: Workspace = WORKSPACE,
    config: ConfigFile = None,
    preset: Preset = None,
    cutoff: Cutoff = None,
    budget: Annotated[
        str, typer.Option(help="Time to search for, such as 90s, 10m or 2h.")
    ] = "10m",
    search: Annotated[
        list[str] | None,
        typer.Option(help="rankers (the default), weights or linear. Repeat the flag for several."),
    ] = None,
) -> None:
    """Search for better settings with Optuna. It resumes, and later runs use what it finds."""
    settings = read_config(config, workspace, preset, cutoff)

    from dagster_project import tuning
    from dagster_project.cli.display import gated_progress
    from dagster_project.cli.terminal import say, show_table
    from recsys.config.loading import tuned_path

    with gated_progress() as report:
        studies = tuning.tune(
            config_path(config, workspace),
            workspace,
            budget,
            search or ["rankers"],
            flags(preset, cutoff),
            report,
        )
    if not studies:
        return
    show_table(studies)
    say(
        f"Recall is on a window before the evaluation one. Runs of the {settings.preset} "
        "preset now use"
    )
    say(f"{tuned_path(workspace, settings.preset)}, below your config; delete it to go back.")
