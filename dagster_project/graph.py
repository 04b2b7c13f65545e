"""Steps as Dagster assets, each with a blocking check. This graph alone orders the steps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import dagster as dg

from dagster_project.assets import project_steps
from dagster_project.metadata import asset_metadata, check_result
from dagster_project.project import Project, Report
from dagster_project.steps import Build, Session, Step
from recsys.base.blocks import use_threads
from recsys.base.errors import RecsysError
from recsys.base.usage import Usage

JOB = "make_release"
_SESSION = "recsys_session"


def build_definitions(project: Project, report: Report | None = None) -> dg.Definitions:
    """Definitions are a function of the config and the inputs' columns."""
    steps = project_steps(project)

    @dg.resource(description="Holds the workspace for one run at a time.")
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        def waiting() -> None:
            if context.log:
                context.log.info(f"Waiting for another run on {project.workspace}")

        with project.locked(waiting):
            yield Session(project, steps, report or Report())

    assets = [_asset(step, project) for step in steps.values()]
    job = dg.define_asset_job(
        JOB,
        assets,
        description="From the event log to a published release.",
        executor_def=dg.in_process_executor,
    )
    daily = dg.ScheduleDefinition(
        name="daily_release",
        job=job,
        cron_schedule="0 4 * * *",
        execution_timezone=project.config.data.timezone,
    )
    return dg.Definitions(
        assets, [daily], jobs=[job], resources={_SESSION: session}, executor=dg.in_process_executor
    )


def _asset(step: Step, project: Project) -> dg.AssetsDefinition:
    suite = dg.AssetCheckSpec(
        "expectations", asset=step.name, blocking=True, description="Its Great Expectations suite."
    )

    @dg.asset(  # type: ignore[call-overload]
        name=step.name,
        group_name=step.group,
        description=step.description,
        deps=list(step.deps),
        metadata={"open": dg.MetadataValue.url(project.reports_url)}
        if step.name == "report" and project.reports_url
        else None,
        kinds=set(step.kinds),
        dagster_type=dg.Nothing,
        check_specs=[suite],
        required_resource_keys={_SESSION},
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        session: Session = getattr(context.resources, _SESSION)
        try:
            with use_threads(session.project.config.threads):
                result = _materialize(step, session, context)
        except Exception as error:
            session.report.errors.append(error)
            if isinstance(error, RecsysError):
                raise dg.Failure(str(error), allow_retries=False) from None
            raise
        yield result

    return materialize


def _materialize(
    step: Step, session: Session, context: dg.AssetExecutionContext
) -> dg.MaterializeResult[Any]:
    artifacts, report = session.project.artifacts, session.report
    report.started(step.name)
    notes_before = len(report.notes)
    build, earlier = Build(step, session), artifacts.record(step.name)
    # Until the new record is written, nothing may take the old one for this asset's state.
    artifacts.forget(step.name)
    session.passed.pop(step.name, None)
    with Usage() as usage:
        step.build(build)
        record = replace(build.checked(earlier), seconds=usage.seconds, peak_gb=usage.peak_gb)
    report.records[step.name] = record
    artifacts.remember(step.name, record)
    if step.once_passed and not record.failures:
        step.once_passed(build)
    for note in report.notes[notes_before:]:
        context.log.warning(note)
    report.seconds[step.name] = usage.seconds
    report.finished(step.name, "failed its checks" if record.failures else _remark(build))
    return dg.MaterializeResult(
        metadata=asset_metadata(build, report.notes[notes_before:]) | build.links,
        check_results=[check_result(record)],
        data_version=dg.DataVersion(record.digest),
    )


def _remark(build: Build) -> str:
    rows = list(build.made.values())[-1].summary.get("rows")
    remarks = [] if rows is None else [f"{rows:,} rows"]
    if len(build.made) > 1:
        remarks.append(f"{len(build.made)} cutoffs")
    if build.reused:
        remarks.append(
            "reused" if len(build.reused) == len(build.made) else f"{len(build.reused)} reused"
        )
    return ", ".join(remarks)
