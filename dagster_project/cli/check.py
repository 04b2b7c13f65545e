"""`recsys check`."""

from pathlib import Path
from typing import Annotated

import typer

from dagster_project.cli.options import (
    WORKSPACE,
    ConfigFile,
    Cutoff,
    Preset,
    Workspace,
    read_config,
)
from recsys.base.errors import RecsysError


def check(
    workspace: Workspace = WORKSPACE,
    config: ConfigFile = None,
    preset: Preset = None,
    cutoff: Cutoff = None,
    junit: Annotated[Path | None, typer.Option(help="Write the results as JUnit XML.")] = None,
) -> None:
    """Run the data gates alone, for CI. It trains and publishes nothing."""
    settings = read_config(config, workspace, preset, cutoff)

    from dagster_project import runs
    from dagster_project.cli.display import progress
    from dagster_project.cli.terminal import console, say
    from data_checks import CheckResult, print_results, write_data_docs, write_junit

    failure = None
    with progress() as report:
        try:
            runs.check(settings, workspace, report=report)
        except RecsysError as error:
            failure = error
    results = [CheckResult(**own) for own in report.checks]
    if results:
        print_results(results, console)
        say(f"Data Docs: {write_data_docs(results, workspace / 'data-docs')}")
    if junit:
        if failure and not isinstance(failure, runs.GateError):  # CI must not show an old report.
            results.append(CheckResult("inputs", "readable", "failed", str(failure)))
        junit.parent.mkdir(parents=True, exist_ok=True)
        write_junit(results, junit)
    if failure:
        raise failure
