"""What a Dagster run holds throughout: the workspace, and a cluster if it has one."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import dagster as dg

from dagster_project.project import Project, Report
from dagster_project.steps import Session, Step
from recsys.base.errors import RecsysError


def session_resource(
    project: Project, steps: dict[str, Step], report: Report | None
) -> dg.ResourceDefinition:
    past = dg.Field(str, is_required=False, description="Rebuild this cutoff, and publish nothing.")

    @dg.resource({"past_cutoff": past}, description="Holds the workspace for one run at a time.")
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        def waiting() -> None:
            if context.log:
                context.log.warning(f"Waiting for another run on {project.workspace}")

        own, cutoff = (
            Session(project, steps, report or Report()),
            context.resource_config.get("past_cutoff"),
        )
        with project.locked(waiting), ExitStack() as stack:
            try:
                own.project = project if cutoff is None else project.at_past(cutoff)
                if project.config.cluster.scheduler:
                    from recsys.cluster.workers import connected

                    code = {"recsys", *(name for step in steps.values() for name in step.code)}

                    own.workers = stack.enter_context(
                        connected(project.workspace, project.config.cluster, sorted(code))
                    ).map
            except RecsysError as error:
                own.report.errors.append(error)
                raise dg.Failure(str(error), allow_retries=False) from None
            try:
                yield own
            finally:
                own.project.artifacts.sweep()
                if context.instance:
                    _forget_old_runs(context.instance, project)

    return session


def _forget_old_runs(instance: dg.DagsterInstance, project: Project) -> None:
    """Only in the workspace's own history, never in that of a platform that the assets joined."""
    if not instance.is_ephemeral and Path(instance.root_directory) == project.workspace / "dagster":
        for run in instance.get_runs()[project.config.releases.keep_runs :]:
            if run.is_finished:
                instance.delete_run(run.run_id)
