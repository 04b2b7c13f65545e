"""Materialize what a search needs, run it, and keep its results for later runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dagster_project.assets import project_steps
from dagster_project.assets.inputs import planned
from dagster_project.assets.rankers import ranker_features, training_rows
from dagster_project.assets.snapshots import past_at
from dagster_project.assets.training import snapshot_at, window_at
from dagster_project.project import Project, Report
from dagster_project.runs import materialize_up_to
from dagster_project.steps import Build, Session
from recsys.base.blocks import use_threads
from recsys.base.errors import InputError
from recsys.base.files import save_json
from recsys.config import MACHINE_SETTINGS, OPERATING_SETTINGS, Config
from recsys.config.loading import (
    Values,
    load_config,
    make_config,
    overlaid,
    read_values,
    tuned_path,
    tuned_settings,
)
from recsys.config.section import parse_duration
from recsys.ranking.ranker import RANKERS
from recsys.training import tuning
from recsys.training.rows import held_out
from recsys.workspace.fingerprints import fingerprint

# In this order, because each changes the data of the next. With the last asset that each needs.
_SEARCHES = {"weights": "candidates", "linear": "candidates", "rankers": "selection"}


def tune(
    config: Path | str = "recsys.toml",
    workspace: Path | str = "workspace",
    budget: str = "10m",
    search: Sequence[str] = ("rankers",),
    flags: Mapping[str, Any] = {},
    report: Report | None = None,
) -> list[dict[str, Any]]:
    """Share `budget` among the searches, and give a row for each study."""
    if unknown := set(search) - _SEARCHES.keys():
        raise InputError(f"--search {min(unknown)}: use {', '.join(_SEARCHES)}")
    try:
        seconds = parse_duration(budget).total_seconds() / len(set(search))
    except ValueError as error:
        raise InputError(f"--budget: {error}") from None
    path, workspace, report = Path(config), Path(workspace).absolute(), report or Report()
    values, rows = overlaid(read_values(path), flags), []
    for what in (what for what in _SEARCHES if what in search):
        project = Project(load_config(path, flags, workspace), workspace)
        tuned = tuned_settings(workspace, values)
        others = _without(tuned, what)

        def configured(changes: tuning.Changes, others: Values = others) -> Config:
            return make_config(values, path.absolute().parent, overlaid(others, changes))

        with project.locked(report.waiting), use_threads(project.config.threads):
            materialize_up_to(_SEARCHES[what], project, report)
            steps = project_steps(project)
            studies, data = _studies(
                what, Build(steps[_SEARCHES[what]], Session(project, steps, report))
            )
            if not studies:
                report.notes.append(f"This config and log have no {what} to tune.")
            file = tuned_path(workspace, project.config.preset)
            file.parent.mkdir(exist_ok=True)
            key = fingerprint(data, configured({}).model_dump(mode="json", exclude=_unread(what)))
            report.started(f"searching {what}")
            results = list(
                tuning.search(studies, configured, file.with_name("studies.log"), key, seconds)
            )
            save_json(file, _with_results(others, results, what))
        rows += [row for _, row in results]
    return rows


def _studies(what: str, build: Build) -> tuple[list[tuning.Study], Any]:
    """The studies, and a fingerprint of their data. They never see the evaluation users' future."""
    cutoffs = list(build.parts("candidates"))
    cutoff = cutoffs[-2:][0]
    window, data = window_at(build, cutoff), planned(build)[cutoff]
    if len(cutoffs) == 1:
        window = window.take(np.flatnonzero(~held_out(window.user_ids, 1, build.config)))
    if what == "rankers":
        rows = training_rows(build).for_choices
        features = {name: ranker_features(build, name, rows) for name in RANKERS}
        return tuning.ranker_studies(rows, features, window, snapshot_at(build, cutoff)), data
    window = window.take(np.arange(min(len(window), build.config.training.evaluation_users)))
    if what == "weights":
        return tuning.weight_studies(window, snapshot_at(build, cutoff)), data
    return tuning.linear_studies(window, past_at(build, cutoff)), data


def _unread(what: str) -> set[str]:
    """Sections whose change does not start a search afresh."""
    later = {"weights": {"retrievers", *RANKERS}, "linear": {*RANKERS}, "rankers": set()}[what]
    return {*MACHINE_SETTINGS, *OPERATING_SETTINGS, "stores", "blend", *later}


def _without(tuned: Values, what: str) -> dict[str, Any]:
    sections = {"weights": ("history",), "linear": ("retrievers",), "rankers": RANKERS}[what]
    return {name: own for name, own in tuned.items() if name not in sections}


def _with_results(
    tuned: Values, results: list[tuple[tuning.Changes, dict[str, Any]]], what: str
) -> Values:
    for changes, row in results:
        if what == "rankers":
            ranker = row["study"].split()[0]
            earlier = tuned.get(ranker, {}).get("by_fold", [])
            changes = {
                ranker: {"by_fold": earlier + changes.get(ranker, {"by_fold": [{}]})["by_fold"]}
            }
        tuned = overlaid(tuned, changes)
    return tuned
