"""Steps as Dagster assets, each with a blocking check. This graph alone orders the steps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import dagster as dg
import pyarrow as pa

from dagster_project.assets import project_steps
from dagster_project.automation import automation
from dagster_project.metadata import asset_metadata, check_result
from dagster_project.names import SESSION, asset_key, named
from dagster_project.project import Project, Report
from dagster_project.resource import session_resource
from dagster_project.steps import Build, Step
from recsys.base.blocks import use_threads, use_workers
from recsys.base.errors import RecsysError
from recsys.base.usage import Usage


def build_definitions(
    project: Project,
    report: Report | None = None,
    *,
    prefix: str = "",
    log_asset: dg.AssetKey | str | None = None,
    log_columns: Sequence[str] = ("user_id", "item_id", "timestamp"),
) -> dg.Definitions:
    """Definitions are a function of the config and the inputs' columns.

    In a code location of your own, `prefix` keeps the names apart, and `log_asset` is your asset
    that writes the files of `data.events` or, without that setting, returns the log as a frame.
    It need not exist yet, so `log_columns` says which columns it will have.
    """
    shape = {"events": pa.table({name: pa.nulls(0) for name in log_columns})} if log_asset else {}
    steps = project_steps(replace(project, frames={**project.frames, **shape}))
    assets = [
        _asset(step, project, prefix, None if step.deps else log_asset) for step in steps.values()
    ]
    resources = {named(prefix, SESSION): session_resource(project, steps, report)}
    return dg.Definitions.merge(
        dg.Definitions(assets, resources=resources), automation(project, assets, prefix)
    )


def _asset(
    step: Step, project: Project, prefix: str, upstream: dg.AssetKey | str | None
) -> dg.AssetsDefinition:
    key, *deps = (asset_key(prefix, name) for name in (step.name, *step.deps))
    is_loaded = upstream and not project.config.data.events
    suite = dg.AssetCheckSpec(
        "expectations", asset=key, blocking=True, description="Its Great Expectations suite."
    )

    @dg.asset(  # type: ignore[call-overload]
        key=key,
        group_name=named(prefix, step.group),
        description=step.description,
        deps=[upstream] if upstream and not is_loaded else deps,
        ins={"events": dg.AssetIn(upstream)} if is_loaded else None,
        metadata={"open": dg.MetadataValue.url(project.reports_url)}
        if step.name == "report" and project.reports_url
        else None,
        kinds=set(step.kinds),
        dagster_type=dg.Nothing,
        check_specs=[suite],
        required_resource_keys={named(prefix, SESSION)},
    )
    def materialize(context: dg.AssetExecutionContext, **frames: Any) -> Iterator[Any]:
        session = getattr(context.resources, named(prefix, SESSION))
        try:
            with use_threads(project.config.threads), use_workers(session.workers):
                session.report.started(step.name)
                result = _materialize(Build(step, session, frames), context)
        except Exception as error:
            session.report.errors.append(error)
            if isinstance(error, RecsysError):
                raise dg.Failure(str(error), allow_retries=False) from None
            raise
        yield result

    return materialize


def _materialize(build: Build, context: dg.AssetExecutionContext) -> dg.MaterializeResult[Any]:
    step, session = build.step, build.session
    artifacts, report = session.project.artifacts, session.report
    notes_before, earlier = len(report.notes), artifacts.record(step.name)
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
