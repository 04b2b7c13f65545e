"""`recsys erase`."""

from typing import Annotated

import typer

from dagster_project.cli.options import WORKSPACE, Workspace


def erase(
    users: Annotated[list[str], typer.Argument(help="Their user_id, as the lists spell it.")],
    workspace: Workspace = WORKSPACE,
    undo: Annotated[bool, typer.Option("--undo", help="Let these users back in.")] = False,
) -> None:
    """Take users out of serving now, and out of all that later runs make."""
    from dagster_project.cli.terminal import say
    from feature_repo import erase_users
    from recsys.base.files import load_table
    from recsys.base.ids import Vocabulary
    from recsys.features.source import snapshot_paths
    from recsys.workspace.release import is_release

    users = list(dict.fromkeys(user.strip() for user in users))
    erase_users(workspace, users, undo)
    if undo:
        return say("They are served again by releases that still have them, and from the next run.")
    say(
        f"Erased {len(users):,} user{'s' * (len(users) > 1)} from serving and from later runs. "
        "Earlier releases and snapshots hold their rows until they are pruned."
    )
    release = workspace if is_release(workspace) else workspace / "live"
    for path in list(snapshot_paths(release / "features/user_features").values())[-1:]:
        codes = Vocabulary(load_table(path)[0]).codes(users)
        if unknown := [user for user, code in zip(users, codes, strict=True) if code < 0]:
            say(f"The live release does not have {', '.join(unknown[:10])}; check the spelling.")
    return None
