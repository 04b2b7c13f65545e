"""The user's files, and the cutoffs to build snapshots at."""

from pathlib import Path
from typing import Any

import pyarrow as pa

import data_checks
from dagster_project.preflight import preflight
from dagster_project.project import Project
from dagster_project.steps import Build, Step
from recsys.base.errors import InputError
from recsys.base.files import load_json, load_table, save_json, save_table
from recsys.base.needs import Need
from recsys.ingest import input_files, read_dataset
from recsys.log.catalogue import GROUPS, rows_before
from recsys.log.cutoffs import (
    Plan,
    live_cutoff,
    plan_cutoffs,
    refuse_unknown_event_types,
    spell_time,
    window_end,
)
from recsys.log.events import Dataset, EventLog
from recsys.workspace.erasures import Erasures
from recsys.workspace.fingerprints import file_fingerprint, fingerprint
from recsys.workspace.sealed import Sealed, Summary

_TABLES = ("items", "users")


def steps(project: Project, columns: dict[str, tuple[str, ...]]) -> list[Step]:
    log = Step(
        "event_log",
        "inputs",
        "Your events, under our column names and in time order.",
        _read_files,
        settings=("data",),
        code=("recsys.ingest",),
        suite=lambda build: data_checks.check_event_log(
            *_dataset_and_cutoff(build, build.made[None])
        ),
        preview=lambda build: _last_events(build.made[None]),
        kinds=frozenset({"duckdb"}),
        need=lambda size, _: Need(
            60 * size.events + 100 * size.items, 20 * size.events + 48 * size.items
        ),
    )
    catalogue = Step(
        "catalogue",
        "inputs",
        "Your items and user profiles, with ids in the log's types.",
        _describe_catalogue,
        deps=("event_log",),
        suite=lambda build: data_checks.check_catalogue(
            *_dataset_and_cutoff(build, build.one("event_log"))
        ),
        preview=lambda build: (
            next(iter(_side_tables(build.one("event_log")).values())).slice(0, 5).to_pylist()
        ),
    )
    sources = [log, catalogue] if columns["items"] or columns["users"] else [log]
    cutoffs = Step(
        "cutoffs",
        "inputs",
        "The live cutoff, and past ones on a fixed grid of horizons to learn and evaluate on.",
        _plan,
        deps=tuple(step.name for step in sources),
        settings=(
            "task",
            "history.contact_events",
            "training.cutoffs",
            "training.every",
            "training.max_events",
            "data.timezone",
        ),
        preview=lambda build: list(load_json(build.made[None].folder / "plan.json").values()),
        variant=project.gates_only,
    )
    return [*sources, cutoffs]


def dataset_of(log: Sealed) -> Dataset:
    tables, contacts = _side_tables(log), log.summary["contact_events"]
    return Dataset(
        EventLog.load(log.folder),
        tables.get("items"),
        tables.get("users"),
        log.summary["dirt"],
        contacts and tuple(contacts),
    )


def planned(build: Build) -> dict[int, dict[str, str]]:
    """Each cutoff, the live one last, with fingerprints of what was known at it."""
    plan = load_json(build.one("cutoffs").folder / "plan.json")
    return {int(cutoff): known for cutoff, known in plan.items()}


def _read_files(build: Build) -> None:
    settings, frames = build.project.config.data, build.frames
    erased = Erasures(build.project.workspace).ids()

    def fill(folder: Path, dataset: Dataset) -> Summary:
        dataset = dataset.without_users(erased)
        log = dataset.events
        log.save(folder)
        for name in _TABLES:
            if (table := getattr(dataset, name)) is not None:
                save_table(folder / f"{name}.arrow", table)
        return {
            "rows": len(log),
            "users": len(log["user_id"].vocabulary),
            "items": len(log["item_id"].vocabulary),
            "first_event": spell_time(log.times[0], settings.timezone),
            "last_event": spell_time(log.times[-1], settings.timezone),
            "contact_events": dataset.contact_events,
            "dirt": dataset.dirt,
            "notes": [f"{count:,} {rule}." for rule, count in dataset.dirt.items()]
            + _absent(dataset),
        }

    if frames:
        read = read_dataset(settings, frames)
        target = build.folder(read.events, read.items, read.users, erased)
    else:
        # With its folders, since one such as event_type=buy gives a column.
        files = [(str(path), file_fingerprint(path)) for path in input_files(settings)]
        read, target = None, build.folder(files, erased)
    preflight(build, is_log_new=not target.exists())
    build.obtain_at(target, lambda folder: fill(folder, read or read_dataset(settings)))
    _refuse_other_labels(build, dataset_of(build.made[None]))


def _refuse_other_labels(build: Build, dataset: Dataset) -> None:
    """A log that another asset gives was not there to be looked at when the graph was defined."""
    found = [] if dataset.items is None else dataset.items.schema.names
    for group in GROUPS:
        if (f"{group}_id" in found) != (f"{group}_features" in build.session.steps):
            raise InputError(
                f"the inputs and the asset graph differ in {group}_id; reload the definitions, and "
                "if the log is an asset of yours, name all its columns in log_columns"
            )


def _absent(dataset: Dataset) -> list[str]:
    have = [] if dataset.items is None else dataset.items.schema.names
    absent = [f"{group}_id" for group in GROUPS if f"{group}_id" not in have]
    absent += ["user profiles"] * (dataset.users is None)
    absent += ["event_type"] * (not dataset.events.has_event_types)
    return (
        [f"The inputs have no {', '.join(absent)}; features that need them are left out."]
        if absent
        else []
    )


def _side_tables(log: Sealed) -> dict[str, pa.Table]:
    return {
        name: load_table(log.folder / f"{name}.arrow")
        for name in _TABLES
        if f"{name}.arrow" in log.files
    }


def _dataset_and_cutoff(build: Build, log: Sealed) -> tuple[Dataset, int, Any]:
    dataset = dataset_of(log)
    return dataset, live_cutoff(dataset.events, build.config), build.config


def _last_events(log: Sealed) -> list[dict[str, Any]]:
    events = EventLog.load(log.folder)
    return (
        events.between(int(events.times[-5:][0]), int(events.times[-1]) + 1)
        .to_table()[-5:]
        .to_pylist()
    )


def _describe_catalogue(build: Build) -> None:
    def fill(folder: Path) -> Summary:
        tables = _side_tables(build.one("event_log"))
        save_json(
            folder / "contents.json", {name: fingerprint(table) for name, table in tables.items()}
        )
        return {name: len(table) for name, table in tables.items()}

    build.obtain(fill)


def _plan(build: Build) -> None:
    def fill(folder: Path) -> Summary:
        dataset, live, config = _dataset_and_cutoff(build, build.one("event_log"))
        log = dataset.events
        refuse_unknown_event_types(log, config)
        plan = Plan(live, ()) if build.project.gates_only else plan_cutoffs(log, live, config)
        roles = dict.fromkeys(plan.training, "training") | dict.fromkeys(
            plan.training[-1:], "evaluation"
        )
        entries = {}
        for cutoff, role in (roles | {live: "live"}).items():
            items = rows_before(dataset.items, cutoff)
            if items is not None and "available" in items.schema.names:
                # It tells of today, so no snapshot reads it.
                items = items.drop_columns("available")
            entries[cutoff] = {
                "cutoff": spell_time(cutoff, config.data.timezone),
                "role": role,
                "events": fingerprint(log.between(None, cutoff)),
                "item_ids": fingerprint(None if items is None else items["item_id"]),
                "items": fingerprint(items),
                "users": fingerprint(rows_before(dataset.users, cutoff)),
                "future": ""
                if cutoff == live
                else fingerprint(log.between(cutoff, window_end(cutoff, config))),
            }
        save_json(folder / "plan.json", entries)
        return {
            "live": entries[live]["cutoff"],
            "training_cutoffs": len(plan.training),
            "notes": plan.notes,
        }

    build.obtain(fill)
