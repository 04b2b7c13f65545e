"""The steps, in the order that the data flows."""

from dataclasses import replace

import data_checks
from dagster_project.assets import inputs, rankers, release, snapshots, training
from dagster_project.project import Project
from dagster_project.steps import Step
from recsys.base.errors import InputError
from recsys.features.families import configured_families
from recsys.ingest import input_columns
from recsys.retrievers.registry import configured_retrievers


def project_steps(project: Project) -> dict[str, Step]:
    columns = input_columns(project.config.data, project.frames)
    steps = inputs.steps(project, columns)
    snapshot_steps = snapshots.steps(project.config, columns)
    data_checks.validate_expectations(
        list(map(snapshots.view_name, snapshot_steps)), project.config
    )
    if project.gates_only:
        steps += snapshots.steps(project.config, columns, indexes_only=True)
    else:
        steps += snapshot_steps
        steps += training.steps(snapshot_steps) + rankers.steps() + release.steps()
    # The assembly runs the user's own retrievers and features too.
    classes: list[type] = [spec.kind for spec in configured_retrievers(project.config)]
    classes += [type(family) for family in configured_families(project.config)]
    own = sorted({kind.__module__ for kind in classes})
    steps = [
        replace(step, code=(*step.code, *own)) if "recsys.candidates" in step.code else step
        for step in steps
    ]
    names = [step.name for step in steps]
    for name in project.config.retrievers:
        if names.count(name) > 1:
            raise InputError(f"retrievers.{name}: another asset has this name; choose another")
    return dict(zip(names, steps, strict=True))
