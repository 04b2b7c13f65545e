"""`recsys init`: look at the user's files and write a commented config."""

import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from dagster_project.cli import options
from recsys.base.errors import InputError


def init(
    events: Annotated[Path, typer.Argument(help="The event log: a file, folder or quoted glob.")],
    items: Annotated[Path | None, typer.Option(help="The catalogue.")] = None,
    users: Annotated[Path | None, typer.Option(help="User profiles.")] = None,
    config: Annotated[
        Path, typer.Option("--config", "-c", help="The config to write.")
    ] = options.CONFIG,
    workspace: options.Workspace = options.WORKSPACE,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="A data setting, such as data.timezone=Asia/Tokyo."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
) -> None:
    """Look at your files and write a commented config."""
    if config.exists() and not force:
        raise InputError(f"{config} exists; name another file with -c, or replace it with --force")

    from recsys.ingest.proposal import propose

    paths = {"events": events, "items": items, "users": users}
    given = _parsed(settings or []) | {table: path for table, path in paths.items() if path}
    try:
        proposal = propose(given, config.parent)
    except InputError as error:
        hint = " (init takes a setting as --set NAME=VALUE)"
        needs_setting = " data." in str(error) and "; check data." not in str(error)
        raise InputError(f"{error}{hint * needs_setting}") from None
    try:
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(proposal.config, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{config}: {error.strerror}; name another file with -c") from None

    notes = {"Found": proposal.found, "Assumed": proposal.assumed, "Mind": proposal.warnings}
    for heading, lines in notes.items():
        if lines:
            typer.secho(heading, bold=True)
            typer.echo("".join(f"  {line}\n" for line in lines))
    flag = f" -c {shlex.quote(str(config))}" * (config != options.CONFIG)
    typer.echo(f"Wrote {config}. Look it over, then: {options.command('run', workspace)}{flag}")


def _parsed(settings: list[str]) -> dict[str, Any]:
    """A value is plain text, or a TOML list or string."""
    data: dict[str, Any] = {}
    for setting in settings:
        name, equals, text = (part.strip(" ") for part in setting.partition("="))
        table, _, key = name.removeprefix("data.").rpartition(".")
        owner = data.setdefault(table, {}) if table else data
        if not equals or not isinstance(owner, dict):
            raise InputError(f"--set {setting}: write one as data.columns.user_id=CustomerID")
        owner[key] = text
        with suppress(tomllib.TOMLDecodeError):
            if text.startswith(("[", '"')) or text in ("true", "false"):
                owner[key] = tomllib.loads(f"value = {text}")["value"]
    return data
