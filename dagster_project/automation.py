"""The jobs over the asset graph, the daily schedule, and the watch on the live release's age."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from dagster_project.names import JOB, PAST_JOB, SESSION, asset_key, named
from dagster_project.project import Project
from recsys.base.errors import InputError
from recsys.workspace.releases import Releases


def automation(
    project: Project, assets: Sequence[dg.AssetsDefinition], prefix: str
) -> dg.Definitions:
    def job(name: str, description: str, config: Any = None) -> Any:
        return dg.define_asset_job(
            named(prefix, name), assets, config, description, executor_def=dg.in_process_executor
        )

    daily = job(JOB, "From the event log to a published release.")
    if project.gates_only:
        return dg.Definitions(jobs=[daily])
    cutoff = dg.Field(str, description="An ISO date or time, such as 2024-05-01.")
    past = job(
        PAST_JOB,
        "Build the release of an earlier cutoff, and leave the live one alone. Shift-click "
        "Materialize all to give the cutoff.",
        dg.ConfigMapping(
            lambda given: {
                "resources": {
                    named(prefix, SESSION): {"config": {"past_cutoff": str(given["cutoff"])}}
                }
            },
            {"cutoff": cutoff},
        ),
    )
    try:
        schedule = dg.ScheduleDefinition(
            name=named(prefix, "daily_release"),
            job=daily,
            cron_schedule=project.config.releases.schedule,
            execution_timezone=project.config.data.timezone,
        )
    except dg.DagsterInvalidDefinitionError:
        raise InputError('releases.schedule: write a cron line, such as "0 4 * * *"') from None
    watch = _staleness(project, asset_key(prefix, "release"), prefix)
    return dg.Definitions.merge(dg.Definitions(jobs=[daily, past], schedules=[schedule]), watch)


def _staleness(project: Project, release: dg.AssetKey, prefix: str) -> dg.Definitions:
    """By the live release's own age: a run that publishes nothing new makes nothing fresh."""

    def verdict() -> dict[str, Any]:
        is_stale, line = Releases(project.workspace).staleness(project.config.releases.max_age)
        return {
            "passed": not is_stale,
            "description": line,
            "severity": dg.AssetCheckSeverity.ERROR,
        }

    @dg.asset_check(
        asset=release,
        name="not_stale",
        description="The live release is no older than releases.max_age.",
    )
    def not_stale() -> dg.AssetCheckResult:
        return dg.AssetCheckResult(**verdict())

    @dg.sensor(
        name=named(prefix, "release_age"),
        description="Fails the release's check not_stale when the live release grows old.",
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        found = verdict()
        # A run that fails shows the check as skipped, so it is told again after each run.
        runs = [(run.run_id, run.is_finished) for run in context.instance.get_runs(limit=1)]
        state = str((Releases(project.workspace).live, found["passed"], runs))
        if state == context.cursor:
            return dg.SensorResult(skip_reason=found["description"])
        event = dg.AssetCheckEvaluation(release, "not_stale", metadata={}, **found)
        return dg.SensorResult(asset_events=[event], cursor=state)

    return dg.Definitions(asset_checks=[not_stale], sensors=[watch])
