"""`recsys ui`."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import typer

from dagster_project.cli import options
from dagster_project.cli.options import WORKSPACE, ConfigFile, Cutoff, Host, Port, Preset, Workspace


def ui(
    workspace: Workspace = WORKSPACE,
    config: ConfigFile = None,
    preset: Preset = None,
    cutoff: Cutoff = None,
    host: Host = "127.0.0.1",
    port: Port = 3000,
) -> None:
    """Open Dagster's UI on this workspace."""
    settings = options.read_config(config, workspace, preset, cutoff)
    options.refuse_busy_port(host, port)

    from dagster_project.assets import project_steps
    from dagster_project.project import Project

    project = Project(settings, workspace.absolute())
    project_steps(project)  # A bad setting or file is one line here, not a stack in the browser.
    given = {
        "workspace": str(project.workspace),
        "config": str(options.config_path(config, workspace).absolute()),
        "flags": options.flags(preset, cutoff),
        "reports": _serve_reports(project.workspace / "reports", host, port),
    }
    environment = os.environ | {
        options.UI_VARIABLE: json.dumps(given),
        "DAGSTER_HOME": str(project.dagster_home()),
        "PYTHONWARNINGS": "ignore",  # `dagster dev` would point to `dg`, which is not installed.
    }
    print(
        f"Open http://{host}:{port}/asset-groups and press Materialize all. Ctrl-C stops it.",
        flush=True,
    )
    dagster = [
        "-m",
        "dagster",
        "dev",
        "--host",
        host,
        "--port",
        str(port),
        "--log-level",
        "warning",
    ]
    dagster += ["--module-name", "dagster_project.definitions", "--code-server-log-level", "error"]
    # Dagster is in a session of its own, so that it gets each Ctrl-C once, from here.
    command = [sys.executable, *dagster]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
    with (
        # Dagster's run processes end without clearing away their libraries' temporary files.
        tempfile.TemporaryDirectory(prefix="recsys-") as scratch,
        subprocess.Popen(
            command, env=environment | {"TMPDIR": scratch}, start_new_session=True
        ) as process,
    ):
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, lambda *_: process.send_signal(signal.SIGINT))
    raise typer.Exit(process.returncode != 0)


class _Reports(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        """Keeps the terminal for Dagster."""


def _serve_reports(folder: Path, host: str, port: int) -> str:
    """On the next port if it is free, so that the links of earlier runs keep working."""
    folder.mkdir(parents=True, exist_ok=True)
    handler = partial(_Reports, directory=str(folder))
    try:
        server = ThreadingHTTPServer((host, port + 1), handler)
    except (OSError, OverflowError):
        server = ThreadingHTTPServer((host, 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{host}:{server.server_port}/"
