"""The lists, and the release that holds them with their models and features."""

import shutil
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import dagster as dg
import pyarrow as pa

import data_checks
import feature_repo
from dagster_project.assets.inputs import dataset_of, planned
from dagster_project.assets.rankers import SHIPPED
from dagster_project.assets.snapshots import past_at
from dagster_project.assets.training import (
    ASSEMBLY_CODE,
    ASSEMBLY_SETTINGS,
    chosen_config,
    snapshot_at,
    staged,
)
from dagster_project.steps import Build, Step, scalars
from data_checks import CheckResult
from recsys.base.files import load_array, load_json, load_table, save_arrays, save_json, save_table
from recsys.base.ids import contiguous
from recsys.base.needs import Need
from recsys.config import MACHINE_SETTINGS, OPERATING_SETTINGS
from recsys.features.source import snapshot_path
from recsys.lists.availability import AvailabilityUpdates, unavailable_in_catalogue
from recsys.lists.eligibility import Eligibility
from recsys.lists.output import save_lists, saved_batches
from recsys.lists.recommender import Recommender, listed_users
from recsys.log.calendar import to_datetime
from recsys.ranking.ranker import Blend
from recsys.retrievers.registry import configured_retrievers
from recsys.serving.loaded import LoadedRelease
from recsys.serving.parity import verify_parity
from recsys.workspace.fingerprints import fingerprint
from recsys.workspace.release import (
    BUDGET_FILE,
    LISTS_FILE,
    STEPS_FILE,
    UNAVAILABLE_FILE,
    Release,
    feature_services,
    is_served,
    verdict,
)
from recsys.workspace.releases import Releases
from recsys.workspace.sealed import Summary, link
from recsys.workspace.track_record import TrackRecord

_REALISED = "realised.json"


def steps() -> list[Step]:
    return [
        Step(
            "lists",
            "output",
            "Each user's top k at the live cutoff, filled up with popular items.",
            _make_lists,
            deps=("blend", "feature_store"),
            settings=ASSEMBLY_SETTINGS,
            code=(*ASSEMBLY_CODE, "recsys.ranking", "recsys.lists"),
            suite=_check_lists,
            need=lambda size, config: Need(
                300 * size.items, 14 * config.task.k * size.users, "lower task.k"
            ),
            preview=lambda build: [
                row for batch in _lists(build, 1) for row in batch[:10].to_pylist()
            ],
            kinds=frozenset({"parquet"}),
        ),
        Step(
            "release",
            "output",
            "Lists, models and features that belong together. It goes live once it has passed.",
            _assemble,
            deps=("lists", "evaluation"),
            code=("recsys.workspace", "feature_repo"),
            suite=_check_release,
            once_passed=_publish,
        ),
        Step(
            "realised_recall",
            "output",
            "The recall that each published release turned out to have, once its horizon passed.",
            _track,
            deps=("release",),
            code=("recsys.workspace", "recsys.training"),
            preview=lambda build: load_json(build.made[None].folder / _REALISED)[::-1][:30],
        ),
        Step(
            "report",
            "output",
            "One HTML page on the release: its recall, where that is lost, and what it cost.",
            _render,
            deps=("release", "realised_recall"),
            code=("recsys.report",),
            once_passed=_prune,
            kinds=frozenset({"matplotlib"}),
        ),
    ]


def _make_lists(build: Build) -> None:
    cutoff, chosen = max(planned(build)), build.project.users
    past = past_at(build, cutoff)
    unavailable = unavailable_in_catalogue(past)
    allowed = AvailabilityUpdates(build.project.workspace).allowed(
        past.items, unavailable, time.time()
    )

    def fill(folder: Path) -> Summary:
        repo, source = staged(build)
        known = contiguous(load_table(snapshot_path(repo, "user_features", cutoff))["user_id"])
        users = listed_users(known, chosen)
        recommender = Recommender(
            snapshot_at(build, cutoff),
            Blend.load(build.one("blend").folder / SHIPPED),
        )
        rows = save_lists(
            folder / LISTS_FILE,
            recommender.batches(users, source, Eligibility.of(build.config.task, allowed)),
        )
        save_table(folder / "users.arrow", pa.table({"user_id": users}))
        save_table(folder / UNAVAILABLE_FILE, pa.table({"item_id": unavailable}))
        save_arrays(folder, allowed=allowed)
        return {"rows": rows, "users": len(users)}

    build.obtain(fill, build.inputs, chosen, allowed, unavailable)


def _lists(build: Build, most: int | None = None) -> Iterator[pa.RecordBatch]:
    return saved_batches(build.made[None].folder / LISTS_FILE, most)


def _check_lists(build: Build) -> list[CheckResult]:
    return data_checks.check_lists(_lists(build), build.made[None].summary["users"], build.config)


def _assemble(build: Build) -> None:
    config, cutoff, store = chosen_config(build), max(planned(build)), build.one("feature_store")
    settings = config.model_dump(mode="json", exclude=MACHINE_SETTINGS)
    decisive = {name: own for name, own in settings.items() if name not in OPERATING_SETTINGS}
    models = fingerprint(store.digest, build.one("blend").digest, decisive)
    key = fingerprint(build.recipe, build.inputs, models, settings)
    name = f"{to_datetime(cutoff, config.data.timezone):%Y%m%d}-{key[:8]}"

    def fill(folder: Path) -> Summary:
        # What serving reads is the release's own copy, so no damage elsewhere can reach it.
        dropped = config.retrievers.keys() - {spec.name for spec in configured_retrievers(config)}
        unused = ["features/*.parquet", *(f"snapshots/*Z/{name}/*" for name in dropped)]
        for file in store.files:
            if "/" in file and not any(fnmatch(file, pattern) for pattern in unused):
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (shutil.copy2 if is_served(file, cutoff) else link)(
                    store.folder / file, folder / file
                )
        shutil.copytree(build.one("blend").folder / SHIPPED, folder / "rankers")
        lists = build.one("lists").folder
        for path in (
            lists / LISTS_FILE,
            lists / UNAVAILABLE_FILE,
            build.one("evaluation").folder / "metrics.json",
            build.one("selection").folder / "selection.json",
            build.one("budget").folder / BUDGET_FILE,
        ):
            shutil.copy2(path, folder)
        costs = {
            asset: {"seconds": own.seconds, "peak_gb": own.peak_gb}
            for asset, own in build.session.passed.items()
        }
        save_json(folder / STEPS_FILE, costs)
        save_json(folder / "config.json", settings)
        save_json(
            folder / "checks.json",
            {asset: own.checks for asset, own in build.session.passed.items()},
        )
        feature_repo.register(
            folder, config.stores, "r" + name.replace("-", "_"), feature_services(folder, cutoff)
        )

        metrics = load_json(folder / "metrics.json")
        summary = {
            "id": name,
            "created": time.time(),
            "cutoff": cutoff,
            "preset": config.preset,
            "is_past": build.project.is_past,
            "models": models,
            "recall": metrics["stages"]["blend"]["recall"],
            "popularity_recall": metrics["stages"]["popularity"]["recall"],
            "verdict": verdict(metrics, config),
        }
        feature_repo.load_online(folder)
        try:
            loaded = LoadedRelease(Release(folder, summary), feature_repo.FeastSource(folder))
            users = contiguous(load_table(lists / "users.arrow")["user_id"])
            return summary | verify_parity(loaded, users, load_array(lists, "allowed"))
        except Exception:
            feature_repo.drop_online(folder)
            raise

    build.obtain_at(Releases(build.project.workspace).root / name, fill)


def _check_release(build: Build) -> list[CheckResult]:
    sealed = build.made[None]
    return data_checks.check_model(
        "release", [sealed.folder / "rankers"], [scalars(sealed.summary)], build.config
    )


def _publish(build: Build) -> None:
    project, settings, report = build.project, build.config.releases, build.session.report
    releases, folder = Releases(project.workspace), build.made[None].folder

    def load(release: Path) -> None:
        if build.reused:  # A new release was loaded for its parity check.
            feature_repo.load_online(release)

    try:
        feature_repo.drop_erased(folder)  # Those erased since the run began.
        if project.publish is False:
            outcome = (
                f"Release {folder.name} is ready; `recsys publish {folder.name}` makes it live."
            )
        else:
            outcome = (releases.publish if project.publish else releases.offer)(folder.name, load)
        report.release, report.outcome = folder, outcome
        build.links["outcome"] = outcome
    finally:
        releases.prune(settings.keep, folder.name, feature_repo.drop_online)


def _track(build: Build) -> None:
    record, log = TrackRecord(build.project.workspace), build.one("event_log")
    record.update(
        dataset_of(log).events, log.digest, max(planned(build)), build.config.data.timezone
    )
    realised = record.realised()

    def fill(folder: Path) -> Summary:
        save_json(folder / _REALISED, realised)
        return {"releases": len(realised)} | (realised[-1] if realised else {})

    build.obtain(fill, realised)


def _prune(build: Build) -> None:
    build.project.artifacts.prune(list(build.session.steps), build.config.releases.keep_snapshots)


def _render(build: Build) -> None:
    project, release = build.project, Release.open(build.one("release").folder)

    def fill(folder: Path) -> Summary:
        from recsys.report.page import write_report

        realised = load_json(build.one("realised_recall").folder / _REALISED)
        write_report(release, folder / "report.html", realised)
        return {"release": release.id}

    page = build.session.report.page = Releases(project.workspace).report_path(release.id)
    page.parent.mkdir(exist_ok=True)
    shutil.copyfile(build.obtain(fill).folder / "report.html", page)
    url = project.reports_url + page.name if project.reports_url else page.as_uri()
    build.links["report"] = dg.MetadataValue.url(url)
