"""The `recsys` command: one thin module for each verb, which imports what it needs as it runs."""

import atexit
import gc
import os
import sys

import platformdirs
import typer

from dagster_project.cli import (
    check,
    demo,
    erase,
    explain,
    init,
    lists,
    releases,
    report,
    run,
    serve,
    tune,
    ui,
)
from recsys.base.errors import RecsysError

app = typer.Typer(
    help="From an event log to top-k lists, daily and online.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for verb in (
    demo.demo,
    init.init,
    run.run,
    check.check,
    ui.ui,
    serve.serve,
    lists.lists,
    explain.explain,
    report.report,
    releases.releases,
    releases.publish,
    releases.rollback,
    erase.erase,
    tune.tune,
):
    app.command()(verb)


def main() -> None:
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    # Matplotlib would make a folder among the user's settings.
    os.environ.setdefault(
        "MPLCONFIGDIR", str(platformdirs.user_cache_path("recsys") / "matplotlib")
    )
    # Collecting while the libraries load, and again at the end, would take over a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except RecsysError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError:
        _fail("out of memory; lower a retriever's max_items or max_pairs, or training.users", 1)


def _fail(message: str, status: int) -> None:
    line = "".join(letter if letter.isprintable() else " " for letter in message)
    print(f"error: {line}", file=sys.stderr)
    sys.exit(status)
