"""What each part adds, by LightGBM's recall on the held-out window. No task's answers are read."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.support.measure import print_table
from benchmarks.support.tasks import LARGE_TASKS
from dagster_project import Project
from dagster_project.assets import project_steps
from dagster_project.assets.rankers import training_rows
from dagster_project.assets.training import snapshot_at, window_at
from dagster_project.project import Report
from dagster_project.runs import materialize_up_to
from dagster_project.steps import Build, Session
from recsys.base.blocks import map_blocks
from recsys.base.top import best_first
from recsys.candidates.any_pairs import features_in_blocks
from recsys.config.loading import load_config
from recsys.config.presets import PRESETS
from recsys.config.ranking import LightGBMSettings
from recsys.training.breakdown import mean_and_error
from recsys.training.fitting import fit_ranker
from recsys.training.rows import TrainingRows

RANKER = LightGBMSettings(
    trees=100, learning_rate=0.1, leaves=16, parameters={"feature_fraction": 0.3}
)
USERS = 10_000
# Columns to leave out, by a pattern of their names.
PARTS = {
    "spectral": "^spectral_",
    "linear": "^linear_",
    "Item CF, by user and by visit": "^(item_cf|covisit)_",
    "ranks among the candidates": r"(score|cosine|closest|heaviest|weight|count|decay)_rank$",
    "trends": "_(share_|trend_|newcomers_)|^trending_",
    "locations": "^local_|location",
    "attributes and lines": "attribute|(^|_)line_",
}
VIEWS = PRESETS["amazme"]["retrievers"]["rdlae"]["views"]
# AmazMe's RDLAE alone, on 10,000 items.
VIEW_SETTINGS = {
    "preset": "amazme",
    "retrievers": {name: {"enabled": False} for name in PRESETS["amazme"]["retrievers"]}
    | {"rdlae": {"max_items": 10_000}},
    "training": {"cutoffs": 3},
}


class Bench:
    """A run's training rows, and the held-out users' whole candidate lists."""

    def __init__(self, config: Path, flags: dict[str, Any], workspace: Path) -> None:
        project, report = Project(load_config(config, flags), workspace), Report()
        materialize_up_to("training_table", project, report)
        steps = project_steps(project)
        build = Build(steps["selection"], Session(project, steps, report))
        cutoff = max(build.parts("candidates"))
        self.rows, window = training_rows(build).for_choices, window_at(build, cutoff)
        self.window = window = window.take(np.arange(min(USERS, len(window))))
        found, self.k = window.candidates, project.config.task.k
        self.found = found.where((window.recalls(found) > 0)[found.owners])
        self.matrix = features_in_blocks(
            snapshot_at(build, cutoff), window.users, self.found, found
        )

    def compare(self, variants: dict[str, tuple[TrainingRows, str]]) -> dict[str, str]:
        """The first one's recall, then each other's change. A variant is rows and a pattern."""
        jobs = list(variants.values())
        first, *others = map_blocks(lambda one: self._recalls(*jobs[one.start]), len(jobs), 1)
        changes = ["{:+.4f} ± {:.4f}".format(*mean_and_error(own - first)) for own in others]
        return dict(zip(variants, [f"{first.mean():.4f}", *changes], strict=True))

    def _recalls(self, rows: TrainingRows, without: str) -> np.ndarray:
        names = [name for name in rows.matrix.names if not (without and re.search(without, name))]
        scores = fit_ranker(rows, names, RANKER, 1, 0).scores(self.matrix).astype(np.float32)
        return self.window.recalls(best_first(replace(self.found, scores=scores), self.k))


def run(shared: Path, scratch: Path) -> dict:
    configs = {task: shared / "data/tasks" / task / "recsys.toml" for task in LARGE_TASKS}
    parts = {
        task: without_parts(Bench(path, {}, scratch / f"{task}-default"))
        for task, path in configs.items()
    }
    show("The default preset, and the change without each part", parts)
    views = {
        task: with_views(Bench(configs[task], VIEW_SETTINGS, scratch / f"{task}-views"))
        for task in LARGE_TASKS[:2]
    }
    show("RDLAE's ranker, and the change with each history view", views)
    return {"parts": parts, "views": views}


def without_parts(bench: Bench) -> dict[str, str]:
    rows = bench.rows
    variants = {"everything": (rows, "")} | {
        part: (rows, pattern)
        for part, pattern in PARTS.items()
        if any(re.search(pattern, name) for name in rows.matrix.names)
    }
    variants["all training cutoffs but one"] = rows.groups(rows.is_validation), ""
    variants["weights by targets"] = replace(rows, group_weights=rows.group_weights**0), ""
    return bench.compare(variants)


def with_views(bench: Bench) -> dict[str, str]:
    def without(views: list[str]) -> tuple[TrainingRows, str]:
        return bench.rows, f"^rdlae_({'|'.join(views)})(_rank)?$"

    each = {view: without([other for other in VIEWS if other != view]) for view in VIEWS}
    return bench.compare({"no view": without(VIEWS), **each, "all six": (bench.rows, "")})


def show(title: str, by_task: dict[str, dict[str, str]]) -> None:
    print_table(title, pd.DataFrame(by_task).fillna("").reset_index(names="").to_dict("records"))
