"""Selection, the two rankers, their blend and its evaluation."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from dagster_project.assets.inputs import dataset_of, planned
from dagster_project.assets.snapshots import past_at
from dagster_project.assets.training import (
    ASSEMBLY_CODE,
    chosen_config,
    snapshot_at,
    snapshot_digests,
    tables_of,
    window_at,
)
from dagster_project.steps import Build, Step, scalars
from recsys.base.blocks import map_blocks
from recsys.base.files import load_json, save_json
from recsys.log.cutoffs import spell_time, window_end
from recsys.ranking.ranker import RANKERS, Blend, BlendWeights, Ranker
from recsys.training.blending import measured_weights
from recsys.training.evaluation import evaluate
from recsys.training.exploration import explore
from recsys.training.fitting import fit_ranker, probed, select_features
from recsys.training.rows import TrainingRows, held_out, validating
from recsys.workspace.release import BUDGET_FILE
from recsys.workspace.sealed import Summary, link

# A probe never saw the validation rows, and a trial model never saw the evaluation window.
# Shipped models are refitted with both.
PROBE, TRIAL, SHIPPED = "probe", "trial", "shipped"
_RANK = "_score_rank"
_CODE = ("recsys.candidates.matrix", "recsys.ranking", "recsys.training")


def steps() -> list[Step]:
    def ranker(name: str, description: str, dependency: str) -> Step:
        settings = (name, "training.folds", "training.target_weighting", "blend.weights", "seed")
        return Step(
            name,
            "rankers",
            description,
            _fit,
            (dependency,),
            settings,
            _CODE,
            preview=_importances,
            kinds=frozenset({name}),
        )

    return [
        Step(
            "selection",
            "rankers",
            "LightGBM's features: the Mean Variance index drops weak ones, then importance picks.",
            _select,
            deps=("training_table",),
            settings=("selection", "training.target_weighting", "seed"),
            code=_CODE,
            preview=lambda build: sorted(
                load_json(build.made[None].folder / "selection.json"),
                key=lambda row: -row["mv_index"],
            ),
        ),
        ranker(
            "lightgbm",
            "LightGBM on the selected features, without the evaluation window and with it.",
            "selection",
        ),
        ranker(
            "catboost",
            "CatBoost on all features, without the evaluation window and with it.",
            "training_table",
        ),
        Step(
            "blend",
            "rankers",
            "The average of the rankers' harmonic and geometric means.",
            _blend,
            RANKERS,
            ("blend", "task.k", "training.evaluation_users"),
            (*ASSEMBLY_CODE, "recsys.ranking"),
        ),
        Step(
            "evaluation",
            "rankers",
            "Every stage's lists, scored on the latest window, which nothing in them was "
            "fitted on.",
            _evaluate,
            deps=("blend",),
            settings=(
                "training.evaluation_users",
                "task.k",
                "task.max_per_category",
                "task.max_per_shop",
            ),
            code=(*ASSEMBLY_CODE, "recsys.ranking", "recsys.lists"),
            preview=_stages,
        ),
    ]


def training_rows(build: Build) -> TrainingRows:
    return TrainingRows.of(list(tables_of(build.parts("training_table")).values()), build.config)


def ranker_features(build: Build, ranker: str, rows: TrainingRows) -> list[str]:
    if ranker == "catboost":
        return rows.matrix.names
    return [
        row["feature"]
        for row in load_json(build.one("selection").folder / "selection.json")
        if row["selected"]
    ]


def _select(build: Build) -> None:
    def fill(folder: Path) -> Summary:
        records = select_features(training_rows(build).for_choices, build.config)
        save_json(folder / "selection.json", records)
        return {"features": len(records), "selected": sum(record["selected"] for record in records)}

    build.obtain(fill)


def _fit(build: Build) -> None:
    def fill(folder: Path) -> Summary:
        config, name, rows = build.config, build.step.name, training_rows(build)
        names = ranker_features(build, name, rows)
        settings, choices, folds = getattr(config, name), rows.for_choices, config.training.folds
        jobs = [(TRIAL, choices), (SHIPPED, rows)]
        if settings.early_stopping or config.blend.weights == "measured":
            settings = probed(choices, names, settings, config.seed, folder / PROBE)

        def fit(block: slice) -> None:
            for which, own in jobs[block]:
                fit_ranker(own, names, settings, folds, config.seed, folder / which)

        # LightGBM is quicker on two models at once; CatBoost's logger is not safe for that.
        list(map_blocks(fit, len(jobs), 1 if name == "lightgbm" else len(jobs)))
        return {
            "training_rows": len(rows.labels),
            "features": len(names),
            "models": folds,
            "trees": settings.trees,
        }

    build.obtain(fill, build.inputs, build.session.require("training_table").digest)


def _importances(build: Build) -> list[dict[str, Any]]:
    shares = load_json(build.made[None].folder / SHIPPED / "ranker.json")["importances"]
    return [
        {"feature": name, "importance": shares[name]}
        for name in sorted(shares, key=shares.get, reverse=True)[:15]
    ]


def _blend(build: Build) -> None:
    def fill(folder: Path) -> Summary:
        for name in RANKERS:
            ranker = build.one(name)
            for file in ranker.files:
                which, _, rest = file.partition("/")
                link(ranker.folder / file, folder / which / name / rest)
        weights = _blend_weights(build, folder / PROBE)
        for which in (TRIAL, SHIPPED):
            save_json(folder / which / "blend.json", asdict(weights))
        follows = weights.anchor.removesuffix(_RANK) if weights.anchor_weight == 1 else ""
        note = f"The rankers did not clearly beat the retriever {follows}, so lists keep its order."
        return asdict(weights) | {"notes": [note] if follows else []}

    build.obtain(fill, build.inputs, build.session.require("candidates").digest)


def _blend_weights(build: Build, probes: Path) -> BlendWeights:
    config, cutoffs = build.config, list(build.parts("candidates"))
    if config.blend.weights == "fixed":
        return BlendWeights(config.blend.lightgbm_exponent)
    columns = tables_of(build.parts("training_table"))[cutoffs[-1]].schema.names
    records = load_json(build.one("budget").folder / BUDGET_FILE)
    best = [record["retriever"] + _RANK for record in records if record["best"]]
    plain = BlendWeights(
        config.blend.lightgbm_exponent, *(name for name in best if name in columns)
    )
    if not probes.exists():
        return replace(plain, anchor_weight=float(bool(plain.anchor)))
    window = window_at(build, cutoffs[-2:][0])
    users = np.flatnonzero(validating(window.user_ids, len(cutoffs), config))
    return measured_weights(
        window.take(users[: config.training.evaluation_users]),
        snapshot_at(build, cutoffs[-2:][0]),
        {name: Ranker.load(probes / name) for name in RANKERS},
        plain,
    )


def _evaluate(build: Build) -> None:
    windows = build.parts("candidates")
    cutoff = max(windows)

    def fill(folder: Path) -> Summary:
        config, window = build.config, window_at(build, cutoff)
        users = np.flatnonzero(held_out(window.user_ids, len(windows), config))
        blend = Blend.load(build.one("blend").folder / TRIAL)
        dataset = dataset_of(build.one("event_log"))
        metrics = evaluate(
            window.take(users[: config.training.evaluation_users]),
            snapshot_at(build, cutoff),
            blend,
            dataset.items,
        )
        metrics["cutoff"] = spell_time(cutoff, config.data.timezone)
        future = dataset.events.between(cutoff, window_end(cutoff, config))
        metrics["exploration"] = explore(past_at(build, cutoff), future)
        save_json(folder / "metrics.json", metrics)
        stages = metrics["stages"]
        return scalars(metrics) | {
            f"{stage.replace(' ', '_')}_recall": own["recall"] for stage, own in stages.items()
        }

    catalogue = list(planned(build).values())[-1]["items"]
    build.obtain(
        fill,
        build.inputs,
        windows[cutoff].digest,
        snapshot_digests(build, cutoff),
        catalogue,
        planned(build)[cutoff]["future"],
        chosen_config(build).retrievers,
    )


def _stages(build: Build) -> list[dict[str, Any]]:
    stages = load_json(build.made[None].folder / "metrics.json")["stages"]
    return [{"stage": stage, **metrics} for stage, metrics in stages.items()]
