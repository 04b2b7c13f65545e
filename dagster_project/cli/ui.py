"""`recsys ui`."""

import json
import os
import sys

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
    os.execve(sys.executable, [sys.executable, *dagster], environment)
