"""`recsys demo`."""

from pathlib import Path
from typing import Annotated

import typer

from dagster_project.cli.options import Preset, Workspace, command, read_config
from recsys.base.errors import InputError


def demo(
    workspace: Workspace = Path("demo-workspace"),
    preset: Preset = None,
    data_only: Annotated[
        bool, typer.Option("--data-only", help="Write the files and a config, and run nothing.")
    ] = False,
) -> None:
    """Make a small synthetic marketplace and run everything on it."""
    is_used = any((workspace / name).exists() for name in ("recsys.toml", "releases"))
    if is_used and not (workspace / "demo-data").is_dir():
        raise InputError(
            f"{workspace} holds your own config or releases; name another folder with -w"
        )

    import pyarrow.parquet as pq

    from dagster_project import runs
    from dagster_project.cli.display import gated_progress, show_release
    from dagster_project.cli.terminal import say, show_table
    from recsys.demo import marketplace, write_demo
    from recsys.workspace.release import LISTS_FILE

    tables = marketplace()
    path = write_demo(workspace, tables)
    say(
        f"A synthetic marketplace: {', '.join(f'{len(t):,} {name}' for name, t in tables.items())}."
    )
    if data_only:
        say(f"Wrote {path}. Next: {command('run', workspace)}")
        return
    with gated_progress() as report:
        runs.run(read_config(path, workspace, preset, None), workspace, report=report)
    assert report.release

    lists = pq.read_table(report.release / LISTS_FILE, filters=[("rank", "<=", 3)]).to_pandas()
    events = tables["events"].to_pandas().merge(tables["items"].to_pandas(), on="item_id")
    key = "node_id" if lists["item_id"].isin(events["node_id"]).all() else "item_id"
    categories = dict(
        zip(
            tables["items"][key].to_pylist(),
            tables["items"]["category_id"].to_pylist(),
            strict=True,
        )
    )
    say("", "Sample lists")
    show_table(
        [
            {
                "user": user,
                "looked most at": ", ".join(
                    events.loc[events["user_id"] == user, "category_id"].value_counts().index[:2]
                ),
                "top 3": ", ".join(f"{item} ({categories[item]})" for item in items),
            }
            for user, items in list(lists.groupby("user_id")["item_id"])[:4]
        ]
    )
    show_release(report.release)
    say(report.outcome, f"Report: {report.page}")
    commands = {
        command("ui", workspace): "the asset graph, in Dagster",
        command("serve", workspace): "lists over HTTP, with docs at /docs",
        command("explain 1", workspace): "why user 1 gets those items",
        command("check", workspace): "the data gates, as CI runs them",
        command("demo --preset qdu", workspace): "QDU's system; or amazme",
        "recsys init EVENTS": "start on your own log",
    }
    show_table([{"try next": line, "for": purpose} for line, purpose in commands.items()])
