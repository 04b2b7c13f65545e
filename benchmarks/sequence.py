"""Time to the same validation NDCG@10 as RecTools' SASRec of the same size, on MovieLens-1M.

Nearly every user fills the 50 positions, so the peer wastes little on padding. Its clock covers
training alone; ours also covers validation after every epoch.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.papers_sequence import (
    EVERY,
    FILES,
    PAPER,
    K,
    found_places,
    ndcg,
    past_of,
    read_sequences,
    split_last,
)
from benchmarks.peers.environments import run_peer
from benchmarks.support.measure import print_table, timed
from recsys.base.blocks import thread_count
from recsys.retrievers.sequence import SasRec

PEER = "rectools-torch"
SETTINGS = PAPER | {"max_length": 50, "epochs": 16, "patience": EVERY, "device": "cpu"}


def run(shared: Path, scratch: Path) -> dict:
    return compare(read_sequences(shared / FILES["ml1m"]), SETTINGS, scratch)


def compare(sequences: np.ndarray, settings: dict[str, Any], scratch: Path) -> dict:
    """Each user's last item is the papers' test item, and is left out. The one before validates."""
    shown = split_last(sequences)[0]
    trained, targets = split_last(shown)
    peer = peer_row(trained, targets, settings, scratch)
    past = past_of(shown, 0)
    histories = past.log.histories
    histories = histories.where(np.append(np.diff(histories.owners) == 0, False))

    def fit(**changes: Any) -> SasRec:
        return SasRec.fit(past, SasRec.Settings(**settings | changes))

    # A fit is repeatable, so a first one finds the epochs that the timed one needs.
    for epochs in (settings["epochs"], 3 * settings["epochs"]):
        reached = np.flatnonzero(
            np.array(fit(epochs=epochs).facts["curves"]["click"]) >= peer["ndcg"]
        )
        if len(reached):
            epochs = int(reached[0]) + 1
            break
    rows = [peer]
    for precision in ("auto", "float32"):
        seconds, model = timed(lambda: fit(epochs=epochs, precision=precision))  # noqa: B023
        own = ndcg(found_places(model, past, histories, targets), len(targets))
        row = {"model": f"ours, precision {precision}", "epochs": epochs, "ndcg": own}
        rows.append(row | {"seconds": seconds, "speedup": peer["seconds"] / seconds})
    print_table(f"Time to the peer's best validation NDCG@{K}, {thread_count()} threads", rows)
    return {
        "speedup": rows[1]["speedup"] if len(reached) else 0.0,
        "ndcg": rows[1]["ndcg"],
        "peer_ndcg": peer["ndcg"],
        "float32_speedup": rows[2]["speedup"],
    }


def peer_row(
    trained: np.ndarray, targets: np.ndarray, settings: dict[str, Any], scratch: Path
) -> dict[str, Any]:
    """The peer's best epoch, and its time to the end of that epoch."""
    events, lists = scratch / "events.parquet", scratch / "lists.parquet"
    pd.DataFrame(trained, columns=["user_id", "item_id"]).to_parquet(events)
    arguments = events, lists, K, json.dumps(settings), thread_count()
    seconds = run_peer(PEER, "rectools_sasrec.py", *arguments)
    wanted = pd.DataFrame({"user_id": np.unique(trained[:, 0]), "item_id": targets})
    hits = pd.read_parquet(lists).merge(wanted)
    curve = [
        ndcg(hits["rank"][hits["epoch"] == epoch].to_numpy() - 1, len(targets))
        for epoch in range(1, len(seconds) + 1)
    ]
    best = int(np.argmax(curve))
    return {"model": "RecTools", "epochs": best + 1, "ndcg": curve[best], "seconds": seconds[best]}
