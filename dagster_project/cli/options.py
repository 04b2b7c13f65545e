"""Flags that several verbs share."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from recsys.config import Config

UI_VARIABLE = "RECSYS_UI"
WORKSPACE = Path("workspace")
CONFIG = Path("recsys.toml")

Workspace = Annotated[Path, typer.Option("--workspace", "-w", help="Where all output goes.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="The config: recsys.toml here, or else in the workspace."),
]
Preset = Annotated[str | None, typer.Option(help="default, fast, qdu or amazme.")]
Cutoff = Annotated[str | None, typer.Option(help="Use the events before this ISO date or time.")]
UsersFile = Annotated[
    Path | None, typer.Option(help="A table with a user_id column: whose lists to make.")
]
ReleaseId = Annotated[str | None, typer.Option(help="This release, not the live one.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]


def config_path(given: Path | None, workspace: Path) -> Path:
    in_workspace = not CONFIG.exists() and (workspace / CONFIG).exists()
    return given or (workspace / CONFIG if in_workspace else CONFIG)


def flags(preset: str | None, cutoff: str | None) -> dict[str, Any]:
    return ({"preset": preset} if preset else {}) | ({"task": {"cutoff": cutoff}} if cutoff else {})


def read_config(
    given: Path | None, workspace: Path, preset: str | None, cutoff: str | None
) -> "Config":
    from recsys.config.loading import load_config

    return load_config(config_path(given, workspace), flags(preset, cutoff), workspace)


def refuse_busy_port(host: str, port: int) -> None:
    import socket

    from recsys.base.errors import InputError

    try:
        socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"cannot listen on {host}:{port}: {reason}; choose another --port or --host"
        ) from None


def command(verb: str, workspace: Path) -> str:
    return shlex.join(
        ["recsys", *verb.split(), *(["-w", str(workspace)] if workspace != WORKSPACE else [])]
    )
