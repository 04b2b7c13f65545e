"""What a run expects to need, said and checked before it reads the log."""

import shutil
from dataclasses import dataclass

from dagster_project.steps import Build, Step
from recsys.base.errors import InputError
from recsys.base.memory import free_bytes
from recsys.base.needs import Need, Size
from recsys.ingest.size import estimate_size
from recsys.log.cutoffs import FEWEST_CAPPED
from recsys.workspace.artifacts import MAIN_JOB, Artifacts

# Python and the libraries, which are partly loaded by now.
_LIBRARIES = 1e9


@dataclass(frozen=True)
class _Cost:
    step: Step
    need: Need
    disk: float

    @property
    def mend(self) -> str:
        owner = (
            f"retrievers.{self.step.name}" if self.step.group == "retrievers" else self.step.name
        )
        return f"most is for {owner}, so {self.need.mend}"


def preflight(build: Build, is_log_new: bool) -> None:
    config, workspace = build.project.config, build.project.workspace
    size = estimate_size(config.data, build.frames)
    has_new_cutoff = is_log_new or not _is_kept(build, build.session.steps["cutoffs"])
    costs = [_cost(build, step, size, has_new_cutoff) for step in build.session.steps.values()]
    hungriest = max(costs, key=lambda cost: cost.need.memory)
    memory, disk = _LIBRARIES + hungriest.need.memory, sum(cost.disk for cost in costs)
    free_memory, free_disk = free_bytes(), shutil.disk_usage(workspace).free
    line = (
        f"About {size.events:,.0f} events: expect {memory / 1e9:.1f} GB of memory and "
        f"{disk / 1e9:.1f} GB more disk, of {free_memory / 1e9:.1f} GB and "
        f"{free_disk / 1e9:.1f} GB free."
    )
    build.session.report.expects(line)
    build.links["expected"] = line
    # How many rows data.where keeps is not known until all are read.
    if not config.preflight or config.data.where:
        return
    otherwise = "; or set preflight = false to try all the same"
    if hungriest.need.memory > free_memory:
        raise InputError(
            f"the run needs about {memory / 1e9:.1f} GB of memory and {free_memory / 1e9:.1f} GB "
            f"is free: {hungriest.mend}{otherwise}"
        )
    if disk > free_disk:
        largest = max(costs, key=lambda cost: cost.disk)
        raise InputError(
            f"the run needs about {disk / 1e9:.1f} GB of disk and {workspace} has "
            f"{free_disk / 1e9:.1f} GB free: {largest.mend}, or lower training.cutoffs{otherwise}"
        )


def _is_kept(build: Build, step: Step) -> bool:
    project = build.project
    records = (
        own.record(step.name) for own in (project.artifacts, Artifacts(project.workspace, MAIN_JOB))
    )
    return step.recipe(project.config) in [record.recipe for record in records if record]


def _cost(build: Build, step: Step, size: Size, has_new_cutoff: bool) -> _Cost:
    """What was made with the same settings is counted on, but for one new cutoff."""
    project, training = build.project, build.project.config.training
    need, is_kept = step.need(size, project.config), step is build.step or _is_kept(build, step)
    if is_kept and not has_new_cutoff:
        return _Cost(step, Need(), 0.0)
    copies = 1.0
    if step.is_snapshot and not project.gates_only:
        capped = max((training.max_events or 1e18) // max(size.events, 1), FEWEST_CAPPED)
        # Earlier cutoffs are a little smaller, and the release has its own copy of the live one.
        copies = 2 + (0 if is_kept else 0.85 * min(training.cutoffs, capped))
    return _Cost(step, need, copies * need.disk)
