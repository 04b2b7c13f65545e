"""`recsys releases`, `publish` and `rollback`."""

from pathlib import Path
from typing import Annotated

import typer

from dagster_project.cli.options import WORKSPACE, Workspace


def releases(workspace: Workspace = WORKSPACE) -> None:
    """List the releases, newest first."""
    from dagster_project.cli.terminal import say, show_table
    from recsys.log.calendar import SECOND, to_datetime
    from recsys.workspace.releases import Releases
    from recsys.workspace.track_record import TrackRecord

    kept = Releases(workspace)
    realised = {entry["release"]: entry["recall"] for entry in TrackRecord(workspace).realised()}
    states = {kept.previous: "previous", kept.live: "live"}
    rows = [
        {
            "release": summary["id"],
            "state": states.get(summary["id"], "") if "created" in summary else "damaged",
            "made (UTC)": f"{to_datetime(summary['created'] * SECOND):%m-%d %H:%M}"
            if "created" in summary
            else "",
            "preset": summary.get("preset", ""),
            "recall": summary.get("recall", ""),
            "realised": realised.get(summary["id"], ""),
            "vs popular": summary.get("verdict", ""),
        }
        for summary in kept.summaries()
    ]
    if not rows:
        return say(f"{workspace} has no release yet; `recsys run` makes one.")
    show_table(rows)
    if kept.is_rolled_back:
        say(
            "After a rollback, new releases wait for `recsys publish RELEASE` or `recsys run "
            "--publish`."
        )
    return None


def publish(
    release: Annotated[str, typer.Argument(help="An id from `recsys releases`.")],
    workspace: Workspace = WORKSPACE,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is worse than popularity.")
    ] = False,
) -> None:
    """Make a release live."""
    from recsys.workspace.releases import Releases

    print(Releases(workspace).publish(release, _load_online, force))


def rollback(workspace: Workspace = WORKSPACE) -> None:
    """Go back to the release that was live before, and stay there until the next publish."""
    from recsys.workspace.releases import Releases

    name = Releases(workspace).rollback(_load_online)
    print(
        f"Release {name} is live. It stays so until `recsys publish RELEASE` or `recsys run "
        "--publish`."
    )


def _load_online(folder: Path) -> None:
    import feature_repo

    feature_repo.load_online(folder)
