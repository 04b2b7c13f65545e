"""Store a small workspace of today's format: `python -m tests.stored.make_workspace`.

Run it once for each new format version. An earlier version's archive is never made again.
"""

import tarfile
import tempfile
from pathlib import Path

from dagster_project import run
from feature_repo import erase_users, open_service
from recsys.config.loading import overlaid
from recsys.demo import marketplace
from recsys.retrievers.registry import BUILT_IN
from recsys.workspace.sealed import FORMAT_VERSION

ERASED, WITHDRAWN = 3, 10_001
SMALL = {
    "spectral": {"width": 4},
    "elsa": {"factors": 4, "epochs": 1},
    "sansa": {"entries_per_item": 4},
    "minhash": {"bands": 4, "neighbours": 4},
    "word2vec": {"width": 4, "epochs": 1},
    "sasrec": {"width": 4, "blocks": 1, "epochs": 1, "max_length": 8},
}
SETTINGS = {
    "task": {"k": 5},
    "history": {"contact_events": ["cart", "buy"]},
    "retrievers": {name: SMALL.get(name, {}) for name in BUILT_IN},
    "retrieval": {"candidates": 20, "shares": "fixed"},
    "training": {"cutoffs": 2, "max_rows": 600},
    "lightgbm": {"trees": 5},
    "catboost": {"trees": 5, "depth": 3},
    "blend": {"weights": "fixed"},
    "releases": {"keep_snapshots": 1, "parity_users": 5},
}


def frames():
    return {name: table.to_pandas() for name, table in marketplace(80, 120, 6).items()}


def _anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    # Dagster migrates its own history, and the reports are written again from the releases.
    return None if {"dagster", "reports", "report"} & set(Path(member.name).parts) else member


def main():
    with tempfile.TemporaryDirectory() as folder:
        for cutoff in ("2024-05-06", "2024-05-07"):
            run(overlaid(SETTINGS, {"task": {"cutoff": cutoff}}), folder, frames=frames())
        erase_users(folder, [ERASED])
        open_service(folder).set_availability(unavailable=[WITHDRAWN])
        path = Path(__file__).with_name(f"format-{FORMAT_VERSION}.tar.xz")
        with tarfile.open(path, "x:xz") as archive:
            archive.add(folder, "workspace", filter=_anonymous)


if __name__ == "__main__":
    main()
