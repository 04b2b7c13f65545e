"""A step says what an asset is made from, how, and what checks it. `Build` is its view of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

import data_checks
from dagster_project.project import Project, Report
from data_checks import CheckResult
from recsys.base.blocks import Workers
from recsys.base.errors import DamagedError, RecsysError
from recsys.base.needs import Need, Size
from recsys.config import Config
from recsys.workspace.artifacts import Part, Record
from recsys.workspace.fingerprints import code_fingerprint, fingerprint
from recsys.workspace.sealed import Sealed, Summary

# Every step runs these.
_SHARED_CODE = ("recsys.base", "recsys.log", "recsys.history")


def check_figures(build: "Build") -> list[CheckResult]:
    """The suite of an asset that is not a table."""
    figures = [scalars(sealed.summary) for sealed in build.made.values()]
    folders = [sealed.folder for sealed in build.made.values()]
    return data_checks.check_model(build.step.name, folders, figures, build.config)


@dataclass(frozen=True)
class Step:
    name: str
    group: str
    description: str
    build: Callable[["Build"], None]
    deps: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """The sections or settings that `build` reads, such as "task.k". A change rebuilds it."""
    code: tuple[str, ...] = ()
    """The modules or packages that it runs."""
    suite: Callable[["Build"], list[CheckResult]] = check_figures
    preview: Callable[["Build"], list[dict[str, Any]]] | None = None
    once_passed: Callable[["Build"], None] | None = None
    kinds: frozenset[str] = frozenset()
    variant: Any = None
    """Anything else that `build` depends on."""
    need: Callable[[Size, Config], Need] = lambda size, config: Need()

    @property
    def is_snapshot(self) -> bool:
        return self.group in ("histories", "retrievers", "features")

    def recipe(self, config: Config) -> str:
        settings = [to_jsonable_python(attrgetter(name)(config)) for name in self.settings]
        code = code_fingerprint(*_SHARED_CODE, self.build.__module__, *self.code)
        return fingerprint(settings, code, self.variant)


@dataclass
class Session:
    """One run, which holds the workspace, so that what it has verified stays so."""

    project: Project
    steps: dict[str, Step]
    report: Report
    workers: Workers | None = None
    passed: dict[str, Record] = field(default_factory=dict)

    def require(self, asset: str) -> Record:
        """Dagster's blocking checks hold only within a run, so consumers demand this record."""
        if asset in self.passed:
            return self.passed[asset]
        step, artifacts = self.steps[asset], self.project.artifacts
        inputs = {name: self.require(name).digest for name in step.deps}
        record, mend = artifacts.record(asset), "materialize it and all that follows it"
        if record is None:
            raise RecsysError(f"{asset} has not been materialized to its end; {mend}")
        if record.failures:
            raise RecsysError(f"{asset} failed its checks: {record.failures[0]['message']}")
        if record.inputs != inputs or record.recipe != step.recipe(self.project.config):
            raise RecsysError(f"{asset} is older than its inputs or settings; {mend}")
        for part in record.parts:
            if artifacts.open(part).verified().digest != part.digest:
                raise RecsysError(f"{asset} is not the data that passed its checks; {mend}")
        self.passed[asset] = record
        return record


class Build:
    def __init__(self, step: Step, session: Session, frames: Mapping[str, Any] = {}) -> None:
        self.frames = {**session.project.frames, **frames}
        self.step, self.session, self.project = step, session, session.project
        self.recipe = step.recipe(self.project.config)
        self.inputs = {name: session.require(name).digest for name in step.deps}
        self.made: dict[int | None, Sealed] = {}
        self.links: dict[str, Any] = {}
        self.reused: set[int | None] = set()

    @cached_property
    def config(self) -> Config:
        """The project's, with the contact events that the files name as the default targets."""
        config, contacts = self.project.config, self._contact_events()
        if not contacts:
            return config
        task = config.task.model_copy(
            update={"target_events": config.task.target_events or contacts}
        )
        history = config.history.model_copy(
            update={"contact_events": config.history.contact_events or contacts}
        )
        return config.model_copy(update={"task": task, "history": history})

    def parts(self, asset: str) -> dict[Any, Sealed]:
        """An upstream asset's artifacts by cutoff, oldest first."""
        return {
            part.cutoff: self.project.artifacts.open(part)
            for part in self.session.require(asset).parts
        }

    def one(self, asset: str) -> Sealed:
        return self.parts(asset)[None]

    def obtain(
        self, fill: Callable[[Path], Summary], *reads: Any, cutoff: int | None = None
    ) -> Sealed:
        return self.obtain_at(self.folder(*reads, cutoff=cutoff), fill, cutoff)

    def folder(self, *reads: Any, cutoff: int | None = None) -> Path:
        """Of the artifact for this recipe and `reads`: by default, the whole of every input."""
        key = fingerprint(self.recipe, self._contact_events(), cutoff, *(reads or [self.inputs]))
        return self.project.artifacts.folder(self.step.name, key)

    def obtain_at(
        self, folder: Path, fill: Callable[[Path], Summary], cutoff: int | None = None
    ) -> Sealed:
        sealed = None
        try:
            if folder.exists():
                sealed = Sealed.open(folder).verified()
                self.reused.add(cutoff)
        except DamagedError as error:
            self.note(f"{error}; it was built again.")
        self.made[cutoff] = sealed = sealed or Sealed.write(folder, fill)
        for note in sealed.summary.get("notes", ()):
            self.note(note)
        return sealed

    def note(self, text: str) -> None:
        if text not in self.session.report.notes:
            self.session.report.notes.append(text)

    def checked(self, earlier: Record | None) -> Record:
        """Run the suite, unless the same data has passed the same one."""
        parts: Sequence[Part] = [self.project.artifacts.part(*pair) for pair in self.made.items()]
        config, record = self.config, Record(list(parts), self.recipe, self.inputs)
        rules = to_jsonable_python(
            [
                config.checks,
                config.task,
                config.data.timezone,
                config.training.cutoffs,
                config.retrieval.shares,
            ]
        )
        key = fingerprint(record.digest, self.inputs, rules, code_fingerprint("data_checks"))
        # The clock, and the code of the user's own expectations, can change unseen.
        is_repeatable = not (config.checks.max_age or config.checks.expectations)
        if earlier and earlier.check_key == key and not earlier.failures and is_repeatable:
            checks = earlier.checks
        else:
            checks = [asdict(result) for result in self.step.suite(self)]
        return Record(record.parts, self.recipe, self.inputs, checks, key)

    def _contact_events(self) -> tuple[str, ...]:
        log = self.one("event_log") if self.step.deps else self.made.get(None)
        return tuple(log.summary.get("contact_events") or ()) if log else ()


def scalars(summary: Summary) -> dict[str, Any]:
    return {name: value for name, value in summary.items() if isinstance(value, int | float | str)}
