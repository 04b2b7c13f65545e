"""Fill the page from what a release holds. It needs neither the log nor the network."""

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pyarrow.compute as pc

from recsys.base.files import load_json, load_table
from recsys.base.ids import Vocabulary
from recsys.features.source import snapshot_path
from recsys.lists.output import saved_batches
from recsys.log.calendar import to_datetime
from recsys.ranking.ranker import RANKERS
from recsys.report.charts import bars, lines
from recsys.workspace.release import BUDGET_FILE, LISTS_FILE, STEPS_FILE, Release

_FEATURES, _STEPS, _USERS, _ITEMS, _RELEASES = 20, 14, 4, 8, 10


def write_report(release: Release, path: Path, realised: Sequence[dict[str, Any]] = ()) -> None:
    """`realised` is the workspace's track record."""
    metrics, folder = release.metrics, release.folder
    checks = [check for suite in load_json(folder / "checks.json").values() for check in suite]
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        release=release.summary,
        cutoff=f"{to_datetime(release.cutoff):%Y-%m-%d %H:%M} UTC",
        metrics=metrics,
        budget=load_json(folder / BUDGET_FILE),
        charts=_exploration(metrics)
        | _recall(metrics)
        | _features(folder)
        | _costs(folder)
        | _track_record(realised),
        realised=realised[::-1][:_RELEASES],
        statuses=Counter(check["status"] for check in checks),
        findings=[check for check in checks if check["status"] != "passed"],
        samples=_samples(release),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


def _exploration(metrics: dict[str, Any]) -> dict[str, str]:
    levels = metrics["exploration"]["levels"]
    kinds, label = list(levels["item"]["by_behaviour"])[:12], "share that the user returns to"
    rates = {n: [own["by_behaviour"].get(kind, 0) for kind in kinds] for n, own in levels.items()}
    days = {n: list(zip(*own["by_day"], strict=True)) for n, own in levels.items() if own["by_day"]}
    familiar = {"": [own["familiar"] for own in levels.values()]}
    return {
        "behaviours": bars(kinds, rates, label),
        "fading": lines(days, "days before the cutoff", label),
        "familiar": bars(list(levels), familiar, "share already in the user's history"),
    }


def _recall(metrics: dict[str, Any]) -> dict[str, str]:
    stages, label, found = metrics["stages"], f"Recall@{metrics['k']}", metrics["retrievers"]
    main = ("popularity", metrics["best_retriever"], "blend")

    def column(name: str) -> dict[str, list[float]]:
        return {"": [own[name] for own in stages.values()]}

    def by_band(rows: list[dict[str, Any]]) -> str:
        means, errors = (
            {stage: [row["stages"][stage][n] for row in rows] for stage in main} for n in (0, 1)
        )
        return bars([f"{row['band']}, n={row['users']:,}" for row in rows], means, label, errors)

    shares = {"in all": "recall", "found by no other": "unique"}
    curves = {stage: metrics["concentration"][stage].values() for stage in main}
    return {
        "stages": bars(list(stages), column("recall"), label, column("recall_se")),
        "history": by_band(metrics["by_history"]),
        "popularity": by_band(metrics["by_popularity"]),
        "losses": bars(
            list(metrics["losses"]), {"": list(metrics["losses"].values())}, "share of the targets"
        ),
        "retrievers": bars(
            list(found),
            {shown: [own[name] for own in found.values()] for shown, name in shares.items()},
            "recall of each retriever, given the whole budget",
        ),
        "coverage": bars(list(stages), column("coverage"), "share of the catalogue in some list"),
        "concentration": lines(curves, "most listed items", "share of all places", "logarithmic"),
    }


def _track_record(realised: Sequence[dict[str, Any]]) -> dict[str, str]:
    if not realised:
        return {}
    times = np.array([entry["cutoff"] for entry in realised], "datetime64[m]")
    names = {"realised": "recall", "held out, before it went live": "held_out_recall"}
    series = {shown: (times, [entry[name] for entry in realised]) for shown, name in names.items()}
    return {"realised": lines(series, "the release's cutoff", "recall", "dates")}


def _features(folder: Path) -> dict[str, str]:
    indexes = {row["feature"]: row["mv_index"] for row in load_json(folder / "selection.json")}
    gains = {n: load_json(folder / "rankers" / n / "ranker.json")["importances"] for n in RANKERS}
    names = sorted(indexes, key=lambda name: -sum(own.get(name, 0) for own in gains.values()))
    names = names[:_FEATURES]
    shares = {ranker: [own.get(name, 0) for name in names] for ranker, own in gains.items()}
    scaled = [1000 * indexes[name] for name in names]
    return {
        "importance": bars(names, shares, "share of the trees' importance"),
        "mv_index": bars(names, {"": scaled}, "Mean Variance index, in thousandths"),
    }


def _costs(folder: Path) -> dict[str, str]:
    steps = load_json(folder / STEPS_FILE)
    slowest = sorted(steps, key=lambda name: -steps[name]["seconds"])[:_STEPS]
    names = [name for name in steps if name in slowest]
    return {
        "time": bars(names, {"": [steps[name]["seconds"] for name in names]}, "seconds"),
        "memory": bars(names, {"": [steps[name]["peak_gb"] for name in names]}, "peak GB"),
    }


def _samples(release: Release) -> list[dict[str, Any]]:
    histories, items = (
        load_table(snapshot_path(release.folder, view, release.cutoff))
        for view in ("user_history", "item_features")
    )

    def labelled(ids: list) -> list[str]:
        if "category_id" not in items.schema.names:
            return list(map(str, ids))
        categories = items["category_id"].take(Vocabulary(items[0]).codes(ids)).to_pylist()
        return [
            f"{i} ({c})" if c is not None else str(i) for i, c in zip(ids, categories, strict=True)
        ]

    samples = []
    for lists in saved_batches(release.folder / LISTS_FILE, 1):
        users = lists["user_id"].unique()
        rows = Vocabulary(histories[0]).codes(users)
        for user in (rows >= 0).nonzero()[0][:_USERS]:
            history = histories.slice(rows[user], 1).to_pylist()[0]
            seen = labelled(history["item_ids"][-_ITEMS:])
            events = list(zip(history["event_types"][-_ITEMS:], seen, strict=True))
            own = lists["item_id"].filter(pc.equal(lists["user_id"], users[user]))
            listed = labelled(own[:_ITEMS].to_pylist())
            samples.append({"user": history["user_id"], "events": events[::-1], "listed": listed})
    return samples
