"""Stage the checked snapshots in Feast, and join them into labelled rows."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import data_checks
import feature_repo
from dagster_project.assets.inputs import dataset_of, planned
from dagster_project.assets.snapshots import MODEL_FOLDER, view_name
from dagster_project.steps import Build, Step
from recsys.base.files import load_json, load_table, save_json, save_table
from recsys.base.needs import Need, Size
from recsys.base.tables import TABLE_FILE, declared
from recsys.candidates.snapshot import Retrieval, Snapshot, models_path
from recsys.config import Config
from recsys.features.source import FeatureSource, snapshot_path
from recsys.history.histories import Codebook
from recsys.history.past import UserLog
from recsys.log.cutoffs import window_end
from recsys.training.budget import Places, measured_shares, with_shares
from recsys.training.rows import held_out, training_table
from recsys.training.window import Window
from recsys.workspace.release import BUDGET_FILE
from recsys.workspace.sealed import Summary, link

_BUDGET_USERS = 10_000
# What the one assembly reads and runs, beside the snapshots.
ASSEMBLY_SETTINGS = ("task", "history", "retrievers", "retrieval", "features", "seed")
ASSEMBLY_CODE = ("recsys.retrievers", "recsys.features", "recsys.candidates", "recsys.training")
# Not `task.cutoff`, which moves every day while past windows stay as they are.
_WINDOW_SETTINGS = (
    *ASSEMBLY_SETTINGS[1:],
    "task.k",
    "task.horizon",
    "task.target_events",
    "task.exclude_seen",
)


_SAMPLING = (
    "training.positives_per_user",
    "training.negatives_per_user",
    "training.negatives_per_positive",
    "training.max_rows",
)


def steps(snapshot_steps: list[Step]) -> list[Step]:
    return [
        Step(
            "feature_store",
            "training",
            "A Feast repo of the snapshots that passed their checks, which becomes part of "
            "the release.",
            _stage,
            deps=tuple(step.name for step in snapshot_steps),
            settings=("stores.offline",),
            code=("feature_repo",),
            suite=lambda build: data_checks.check_model(
                "feature_store",
                [build.made[None].folder / "features"],
                [build.made[None].summary],
                build.config,
            ),
            kinds=frozenset({"feast"}),
        ),
        Step(
            "budget",
            "training",
            "Each retriever's share of the candidates: as set, or by the extra hits that it "
            "finds before the evaluation window.",
            _share_budget,
            deps=("feature_store",),
            settings=_WINDOW_SETTINGS,
            code=ASSEMBLY_CODE,
            preview=lambda build: load_json(build.made[None].folder / BUDGET_FILE),
        ),
        Step(
            "candidates",
            "training",
            "At each past cutoff: sampled users, their targets, and what retrieval would "
            "have found.",
            _retrieve,
            deps=("budget",),
            settings=(*_WINDOW_SETTINGS, "training.users"),
            need=_candidates_need,
            code=ASSEMBLY_CODE,
        ),
        Step(
            "training_table",
            "training",
            "Retrieved candidates with labels, negatives sampled, joined point-in-time "
            "through Feast.",
            _join,
            deps=("candidates",),
            settings=(*_WINDOW_SETTINGS, *_SAMPLING),
            need=_rows_need,
            code=ASSEMBLY_CODE,
            suite=lambda build: data_checks.check_training_table(
                tables_of(build.made), build.config
            ),
            kinds=frozenset({"feast"}),
        ),
    ]


def _candidates_need(size: Size, config: Config) -> Need:
    each = 8 * config.retrieval.candidates + 40 * size.events / max(size.users, 1)
    window = min(config.training.users, size.users) * each
    return Need(5 * window, config.training.cutoffs * window, "lower training.users")


def _rows_need(size: Size, config: Config) -> Need:
    """The rankers hold a few copies of these rows."""
    columns = 40 * len(config.features.families) + 6 * len(config.retrievers) + 20
    table = 4 * columns * min(config.training.max_rows, size.events)
    return Need(5 * table + 200 * size.items, table, "lower training.max_rows")


def staged(build: Build) -> tuple[Path, FeatureSource]:
    repo = build.one("feature_store").folder
    return repo, feature_repo.FeastSource(repo)


def chosen_config(build: Build) -> Config:
    """The config with the retrievers' measured shares, as the release keeps it."""
    return with_shares(build.config, load_json(build.one("budget").folder / BUDGET_FILE))


def snapshot_at(build: Build, cutoff: int) -> Snapshot:
    repo, source = staged(build)
    return Snapshot.through(source, repo, cutoff, chosen_config(build))


def window_at(build: Build, cutoff: int) -> Window:
    codebook = Codebook.load(build.parts("user_history")[cutoff].folder)
    return Window.load(build.parts("candidates")[cutoff].folder, codebook)


def tables_of(parts: dict) -> dict[int, pa.Table]:
    return {cutoff: load_table(sealed.folder / TABLE_FILE) for cutoff, sealed in parts.items()}


def snapshot_digests(build: Build, cutoff: int) -> dict[str, str]:
    """Of one cutoff alone, so that what is made from it outlasts a new day's cutoff."""
    return {
        name: build.parts(name)[cutoff].digest for name in build.session.steps["feature_store"].deps
    }


def _stage(build: Build) -> None:
    def fill(repo: Path) -> Summary:
        views = set()
        for name in build.step.deps:
            step = build.session.steps[name]
            for cutoff, sealed in build.parts(name).items():
                for file in sealed.files:
                    if file == TABLE_FILE:
                        views.add(view_name(step))
                        link(sealed.folder / file, snapshot_path(repo, view_name(step), cutoff))
                    elif file.startswith(f"{MODEL_FOLDER}/"):
                        link(
                            sealed.folder / file,
                            models_path(repo, cutoff, name) / file.partition("/")[2],
                        )
                    elif name == "user_history" and file in Codebook.FILES:
                        link(sealed.folder / file, models_path(repo, cutoff) / file)
        stores = build.config.stores.model_copy(update={"online": "snapshots"})
        feature_repo.register(repo, stores, "staging")
        return {"views": len(views), "offline_store": stores.offline}

    build.obtain(fill)


def _sample(build: Build, cutoff: int, config: Config, most: int) -> tuple[Window, Retrieval]:
    repo, source = staged(build)
    future = dataset_of(build.one("event_log")).events.between(cutoff, window_end(cutoff, config))
    users = UserLog.load(build.parts("user_history")[cutoff].folder).users
    retrieval = Retrieval(repo, cutoff, config)
    return Window.sample(future, users, retrieval, source, most), retrieval


def _share_budget(build: Build) -> None:
    config, plan = build.config, planned(build)
    training = list(plan)[:-1]
    cutoffs = (training[:-1] or training) if config.retrieval.shares == "measured" else []

    def fill(folder: Path) -> Summary:
        parts: list[Places] = []
        for cutoff in reversed(cutoffs):
            if (wanted := _BUDGET_USERS - sum(part.users for part in parts)) > 0:
                window, retrieval = _sample(build, cutoff, config, min(wanted, _BUDGET_USERS // 2))
                if len(training) == 1:
                    window = window.take(np.flatnonzero(~held_out(window.user_ids, 1, config)))
                parts.append(Places.of(window, retrieval))
        records = []
        if parts:
            names = [spec.name for spec in retrieval.specs if spec.settings.share]
            records = measured_shares(Places.pooled(parts), names, config.task.k, retrieval.budget)
        save_json(folder / BUDGET_FILE, records)
        return {"shares": config.retrieval.shares, "users": sum(part.users for part in parts)}

    reads = [(snapshot_digests(build, cutoff), plan[cutoff]["future"]) for cutoff in cutoffs]
    build.obtain(fill, reads, len(training) == 1)


def _retrieve(build: Build) -> None:
    for cutoff, known in list(planned(build).items())[:-1]:

        def fill(folder: Path, cutoff: int = cutoff) -> Summary:
            config = chosen_config(build)
            window, retrieval = _sample(build, cutoff, config, config.training.users)
            window = window.retrieved(retrieval)
            window.save(folder)
            recall = window.recalls(window.candidates).sum() / max(len(window), 1)
            return {
                "rows": len(window.candidates.items),
                "users": len(window),
                "recall": float(recall),
            }

        reads = snapshot_digests(build, cutoff), known["future"], chosen_config(build).retrievers
        build.obtain(fill, *reads, cutoff=cutoff)


def _join(build: Build) -> None:
    count = len(build.parts("candidates"))
    for cutoff, candidates in build.parts("candidates").items():

        def fill(folder: Path, cutoff: int = cutoff) -> Summary:
            table = training_table(window_at(build, cutoff), snapshot_at(build, cutoff), count)
            save_table(folder / TABLE_FILE, table)
            return {
                "rows": len(table),
                "positives": int(np.sum(table["label"].to_numpy())),
                "features": len(declared(table.schema)),
            }

        reads = (
            snapshot_digests(build, cutoff),
            candidates.digest,
            count,
            chosen_config(build).retrievers,
        )
        build.obtain(fill, *reads, cutoff=cutoff)
