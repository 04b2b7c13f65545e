"""`recsys explain`."""

import json
from typing import Annotated, Any

import typer

from dagster_project.cli.options import WORKSPACE, ReleaseId, Workspace


def explain(
    user: Annotated[str, typer.Argument(help="A user_id.")],
    item: Annotated[str | None, typer.Argument(help="An item_id: by default, the top 3.")] = None,
    workspace: Workspace = WORKSPACE,
    release: ReleaseId = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print what /explain answers.")] = False,
) -> None:
    """Say why an item is in a user's list, or which stage lost it."""
    from dagster_project.cli.terminal import say, show_table
    from feature_repo import open_service

    answer = open_service(workspace, release).explain(user, item)
    if as_json:
        print(json.dumps(answer))
        return
    say(f"User {user} has {answer['history_events']:,} events in release {answer['release']}.")
    for own in answer["items"]:
        say("", f"Item {own['item_id']}: {own['outcome']}")
        if own["retrievers"]:
            show_table([_retriever_row(found) for found in own["retrievers"]])
        if own["features"]:
            show_table(own["features"])


def _retriever_row(found: dict[str, Any]) -> dict[str, Any]:
    return {
        "retriever": found["retriever"],
        "its place": found["place"] or "",
        "found it": "yes" if found["found"] else "",
        "from history items": ", ".join(str(own["item_id"]) for own in found["from_items"]),
    }
