"""Every feature through every interface, on a small log, a large one, and an awkward one."""

import http.client
import json
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from dagster_graphql import DagsterGraphQLClient

from benchmarks.support.clients import free_port, server
from benchmarks.support.measure import in_new_process, print_table, timed
from benchmarks.support.synthetic import synthetic_task
from benchmarks.support.tasks import RECSYS, recsys

EVENTS, LISTED_USERS, JOINED_ROWS = 2_000_000, 5000, 100_000
Timings = Iterator[tuple[str, float]]


def run(shared: Path, scratch: Path) -> dict:
    first, second = (timed(partial(recsys, "demo", "-w", scratch / f"demo-{n}"))[0] for n in (1, 2))
    large = synthetic_task(shared, scratch, EVENTS)
    logs = {
        "small": (scratch / "demo-1/demo-data", "parquet"),
        "large": (large, "parquet"),
        "awkward": (awkward(large, scratch / "awkward-log"), "csv"),
    }
    seconds = {name: dict(Tour(*log, scratch / name).timings()) for name, log in logs.items()}
    rows = [
        {"seconds": what} | {name: own[what] for name, own in seconds.items()}
        for what in seconds["small"]
    ]
    print_table(
        f"The default preset. The first demo took {first:.0f} s, and the second {second:.0f} s",
        rows,
    )
    return {"second_demo_s": second} | seconds


def awkward(source: Path, folder: Path) -> Path:
    """As CSV, with UUIDs. A category has 70% of the items, and 50 users a fifth of the events."""
    events, items = (pd.read_parquet(source / f"{name}.parquet") for name in ("events", "items"))
    rng = np.random.default_rng(0)
    is_heavy = events["user_id"] % 5 == 0
    events.loc[is_heavy, "user_id"] = -1 - events["user_id"] // 5 % 50
    items.loc[rng.random(len(items)) < 0.7, "category_id"] = -1
    folder.mkdir()
    for name, table in {"events": events, "items": items}.items():
        for column in table.filter(like="_id"):
            spelled = {
                own: str(uuid.uuid5(uuid.NAMESPACE_OID, str(own))) for own in table[column].unique()
            }
            table[column] = table[column].map(spelled)
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


class Tour:
    def __init__(self, log: Path, suffix: str, folder: Path) -> None:
        self.files = [log / f"{name}.{suffix}" for name in ("events", "items")]
        self.folder, self.workspace = folder, folder / "workspace"
        events = (pd.read_csv if suffix == "csv" else pd.read_parquet)(self.files[0])
        self.last_day = str(pd.Timestamp(events["timestamp"].iloc[-1]).date())
        self.rows = events.sample(JOINED_ROWS, replace=True, random_state=0)[["user_id", "item_id"]]
        self.rows["event_timestamp"] = pd.Timestamp(self.last_day, tz="UTC")
        self.users = events["user_id"].drop_duplicates().head(LISTED_USERS).tolist()
        self.heaviest = events["user_id"].mode().tolist()[0]
        folder.mkdir()
        pd.DataFrame({"user_id": self.users}).to_parquet(folder / "users.parquet")

    def timings(self) -> Timings:
        config, users = (
            ("-c", self.folder / "recsys.toml"),
            ("--users", self.folder / "users.parquet"),
        )
        eve = *config, "--cutoff", self.last_day
        yield from self.commands(
            {
                "--help": ["--help"],
                "init": ["init", self.files[0], "--items", self.files[1], *config],
                "check": ["check", *eve, "-w", self.folder / "check"],
                "run": ["run", *eve, *users],
                "run, with nothing new": ["run", *eve, *users],
                "tune for 5 s": ["tune", *eve, "--budget", "5s"],
            }
        )
        (self.workspace / "tuning/default.json").unlink()
        yield from self.dagster(config)
        live = (self.workspace / "live").readlink().name
        yield from self.commands(
            {
                "lists": ["lists", *users, "--output", self.folder / "lists.csv"],
                "explain": ["explain", self.users[0]],
                "report": ["report"],
                "releases": ["releases"],
                "rollback": ["rollback"],
                "publish": ["publish", live],
                "erase": ["erase", self.users[-1]],
            }
        )
        yield from self.http()
        yield from in_new_process(from_python, self)

    def commands(self, lines: dict[str, list[Any]]) -> Timings:
        for name, words in lines.items():
            flags = [] if {"-w", "--help"} & set(words) else ["-w", self.workspace]
            yield f"recsys {name}", timed(partial(recsys, *words, *flags))[0]

    def dagster(self, config: tuple[Any, ...]) -> Timings:
        """Through the API that the UI's button calls."""
        port, started = free_port(), time.perf_counter()
        command = [*RECSYS, "ui", "-w", str(self.workspace), *map(str, config), f"--port={port}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                while not answers(port, "GET", "/server_info") and process.poll() is None:
                    time.sleep(0.2)
                yield "recsys ui, until it answers", time.perf_counter() - started
                client = DagsterGraphQLClient("127.0.0.1", port)
                for name in ("a new day, all users", "nothing new"):
                    yield f"Dagster UI: {name}", timed(lambda: materialize_all(client))[0]
            finally:
                process.terminate()

    def http(self) -> Timings:
        started, items = time.perf_counter(), self.rows["item_id"].tolist()
        with server(self.workspace, workers=1) as port:
            yield "recsys serve, until it answers", time.perf_counter() - started
            requests: dict[str, Callable[[int], tuple]] = {
                "/recommend": lambda n: ("POST", "/recommend", {"user_id": self.users[n]}),
                "/recommend, longest history": lambda n: (
                    "POST",
                    "/recommend",
                    {"user_id": self.heaviest},
                ),
                "/similar": lambda n: ("GET", f"/similar?item_id={items[n]}"),
                "/explain": lambda n: ("GET", f"/explain?user_id={self.users[n]}"),
                "/availability": lambda n: ("PUT", "/availability", {"available": [items[n]]}),
                "/health": lambda n: ("GET", "/health"),
            }
            for name, request in requests.items():
                calls = [timed(partial(answers, port, *request(n))) for n in range(21)]
                if not all(is_answered for _, is_answered in calls):
                    raise RuntimeError(f"{name} failed")
                yield f"HTTP {name}", float(np.median([seconds for seconds, _ in calls]))


def answers(port: int, method: str, path: str, body: Any = None) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body and json.dumps(body))
        response = connection.getresponse()
        return bool(response.read()) and response.status == 200
    return False


def materialize_all(client: DagsterGraphQLClient) -> None:
    run_id = client.submit_job_execution("make_release")
    while (status := client.get_run_status(run_id).name) != "SUCCESS":
        if status in ("FAILURE", "CANCELED"):
            raise RuntimeError("the materialization failed")
        time.sleep(0.5)


def from_python(tour: Tour) -> list[tuple[str, float]]:
    import feature_repo

    opening, store = timed(lambda: feature_repo.open_store(tour.workspace))
    loading, service = timed(lambda: feature_repo.open_service(tour.workspace))
    views = {
        name: [f"{name}:{f.name}" for f in store.get_feature_view(name).features]
        for name in ("item_features", "user_history")
    }
    items, rows = tour.rows["item_id"][:400].tolist(), tour.rows
    calls: dict[str, Callable[[], Any]] = {
        "Feast: item features of 100,000 rows": lambda: store.get_historical_features(
            rows, views["item_features"]
        ).to_arrow(),
        "Feast: up to 5,000 histories": lambda: store.get_historical_features(
            rows.drop_duplicates("user_id")[:LISTED_USERS], views["user_history"]
        ).to_arrow(),
        "Feast: 400 items online": lambda: store.get_online_features(
            views["item_features"], {"item_id": items}
        ).to_dict(),
        "Feast: a history online": lambda: store.get_online_features(
            views["user_history"], {"user_id": tour.users[:1]}
        ).to_dict(),
        "feature_table of 10,000 rows": lambda: feature_repo.feature_table(
            tour.workspace, rows[:10_000]
        ),
        "Service.recommend": lambda: service.recommend(tour.users[0]),
    }
    starts = [("Feast: import and open_store", opening), ("open_service", loading)]
    return starts + [(name, timed(call, 2)[0]) for name, call in calls.items()]
