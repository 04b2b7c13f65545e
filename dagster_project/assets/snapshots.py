"""Assets with one snapshot for each cutoff: histories, retrievers and stored features."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

import data_checks
from dagster_project.assets.inputs import dataset_of, planned
from dagster_project.steps import Build, Step, check_figures
from data_checks import CheckResult
from recsys.base.files import load_table, save_json, save_table
from recsys.base.needs import Need, Size
from recsys.base.tables import TABLE_FILE
from recsys.config import Config
from recsys.config.task import HistorySettings
from recsys.features.families import configured_families
from recsys.features.stored import feature_table
from recsys.history.past import Past, UserLog
from recsys.history.views import VIEWS, view_table
from recsys.log.catalogue import GROUPS, rows_before
from recsys.retrievers.contract import Retriever
from recsys.retrievers.registry import RetrieverSpec, configured_retrievers
from recsys.workspace.sealed import Summary

MODEL_FOLDER = "model"
# What gives events their meanings and weights.
_RULES = (
    *(
        f"history.{name}"
        for name in HistorySettings.model_fields
        if name not in ("max_items", "stored_views")
    ),
    "task.horizon",
    "task.target_events",
    "task.exclude_seen",
)

Snapshotter = Callable[[Past, Path], Summary]


def steps(
    config: Config, columns: dict[str, tuple[str, ...]], indexes_only: bool = False
) -> list[Step]:
    """With `indexes_only`, retrievers that have no neighbour index to check are left out."""
    specs = configured_retrievers(config)
    views = [
        *config.history.stored_views,
        *(view for spec in specs for view in spec.settings.history_views()),
    ]
    if indexes_only:
        specs = [spec for spec in specs if spec.kind.neighbours is not Retriever.neighbours]
    entities = ["user", "item", *(group for group in GROUPS if f"{group}_id" in columns["items"])]
    families = tuple(type(family).__module__ for family in configured_families(config))
    history = Step(
        "user_history",
        "histories",
        "Each user's events before each cutoff. All other snapshots are built from this.",
        _group_by_user,
        deps=("cutoffs",),
        settings=("data.timezone",),
        need=lambda size, _: Need(
            80 * size.events, 29 * size.events + 56 * size.users + 16 * size.items
        ),
        suite=_check_tables,
        kinds=frozenset({"feast"}),
    )
    return [
        history,
        *map(_view_step, dict.fromkeys(views)),
        *map(_retriever_step, specs),
        *(_feature_step(entity, families) for entity in entities),
    ]


def view_name(step: Step) -> str:
    """The Feast view of a snapshot asset's table."""
    if step.group != "retrievers":
        return step.name
    return "item_neighbours" if step.name == "item_cf" else f"{step.name}_neighbours"


def past_at(build: Build, cutoff: int) -> Past:
    dataset = dataset_of(build.one("event_log"))
    log = UserLog.load(build.parts("user_history")[cutoff].folder)
    return Past(
        log, build.config, rows_before(dataset.items, cutoff), rows_before(dataset.users, cutoff)
    )


def _group_by_user(build: Build) -> None:
    dataset = dataset_of(build.one("event_log"))
    for cutoff, known in planned(build).items():

        def fill(folder: Path, cutoff: int = cutoff) -> Summary:
            log = Past.at(cutoff, dataset, build.config).log
            log.save(folder)
            table = log.histories.to_table(log.users.ids, log.codebook)
            return _saved(folder, table) | {"events": len(log.events.items)}

        build.obtain(fill, known["events"], known["item_ids"], cutoff=cutoff)


def _at_each_cutoff(make: Snapshotter, *tables: str) -> Callable[[Build], None]:
    """`tables` names the inputs, "items" or "users", that `make` reads beside the events."""

    def build_all(build: Build) -> None:
        histories = build.parts("user_history")
        for cutoff, known in planned(build).items():
            reads = [histories[cutoff].digest, *(known[table] for table in tables)]

            def fill(folder: Path, cutoff: int = cutoff) -> Summary:
                return make(past_at(build, cutoff), folder)

            build.obtain(fill, *reads, cutoff=cutoff)

    return build_all


def _view_step(name: str) -> Step:
    def make(past: Past, folder: Path) -> Summary:
        return _saved(
            folder, view_table(name, past.view(name), past.log.users.ids, past.log.codebook)
        )

    return Step(
        f"history_{name}",
        "histories",
        f"A sparse users-by-items matrix. {VIEWS[name][0]}.",
        _at_each_cutoff(make),
        deps=("user_history",),
        settings=_RULES,
        need=lambda size, _: Need(
            40 * size.events, 6.5 * size.events + 24 * size.users + 8 * size.items
        ),
        suite=_check_tables,
        kinds=frozenset({"feast"}),
    )


def _retriever_step(spec: RetrieverSpec) -> Step:
    fitted_with = spec.settings.model_dump(mode="json", exclude={"share", "ranked"})

    def make(past: Past, folder: Path) -> Summary:
        model = spec.kind.fit(past, spec.settings)
        save_json(folder / "settings.json", fitted_with)
        (folder / MODEL_FOLDER).mkdir()
        model.save(folder / MODEL_FOLDER)
        index, summary = model.neighbours(past.items), dict[str, object](model.summary())
        return summary | ({} if index is None else _saved(folder, index))

    def fit(build: Build) -> None:
        _at_each_cutoff(make, *spec.reads)(build)
        note = list(build.made.values())[-1].summary.get("note")
        if note and build.config.retrieval.shares == "fixed":  # Otherwise the budget drops it.
            build.note(f"{spec.name}: {note}.")

    def suite(build: Build) -> list[CheckResult]:
        has_index = all(TABLE_FILE in sealed.files for sealed in build.made.values())
        return _check_tables(build) if has_index else check_figures(build)

    return Step(
        spec.name,
        "retrievers",
        (spec.kind.__doc__ or "A retriever.").strip().split("\n\n")[0],
        fit,
        deps=("user_history",),
        settings=(*_RULES, "seed"),
        code=("recsys.retrievers", spec.kind.__module__),
        suite=suite,
        need=lambda size, _: spec.settings.need(size),
        variant=[spec.kind.__qualname__, fitted_with],
    )


def _feature_step(entity: str, families: tuple[str, ...]) -> Step:
    def need(size: Size, _: Config) -> Need:
        rows = {"user": size.users, "item": size.items}.get(entity, 0)
        table = rows * (40 + 40 * len(families))
        return Need(45 * size.events + 3 * table, table, "name fewer features.families")

    return Step(
        f"{entity}_features",
        "features",
        f"Features of each {entity}, from the events before each cutoff.",
        _at_each_cutoff(
            lambda past, folder: _saved(folder, feature_table(past, entity)), "items", "users"
        ),
        deps=("user_history",),
        settings=(*_RULES, "features"),
        code=("recsys.features", *families),
        need=need,
        suite=_check_tables,
        kinds=frozenset({"feast"}),
    )


def _saved(folder: Path, table: pa.Table) -> Summary:
    save_table(folder / TABLE_FILE, table)
    return {"rows": len(table), "features": table.num_columns - 1}


def _check_tables(build: Build) -> list[CheckResult]:
    tables = {
        cutoff or 0: load_table(sealed.folder / TABLE_FILE) for cutoff, sealed in build.made.items()
    }
    return data_checks.check_snapshots(view_name(build.step), tables, build.config)
