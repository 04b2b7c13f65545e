"""A release: lists, models and features that belong together, in a folder that never changes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from recsys.base.files import load_json, load_table
from recsys.base.tables import declared
from recsys.config import Config
from recsys.config.data import DataSettings
from recsys.config.section import validated
from recsys.features.source import snapshot_path, stamp
from recsys.ranking.ranker import RANKERS
from recsys.workspace.sealed import MANIFEST, Sealed

LISTS_FILE = "lists.parquet"
BUDGET_FILE = "budget.json"
STEPS_FILE = "steps.json"
UNAVAILABLE_FILE = "unavailable.arrow"
# A request for a feature service brings these itself.
_KEYS = ("category_id", "shop_id", "brand_id")
# These say how a release was made, and play no part in using it.
_PROVENANCE = ("data", "checks", "stores")


@dataclass(frozen=True)
class Release:
    folder: Path
    summary: dict[str, Any]
    """`id`, `created`, `cutoff`, `preset`, `recall`, `popularity_recall` and `verdict`."""

    @classmethod
    def open(cls, folder: Path, whole: bool = False) -> Self:
        """Refuse a release with damage in what serving reads or, if `whole`, anywhere."""
        sealed = Sealed.open(folder)
        cutoff = sealed.summary["cutoff"]
        sealed.verified(lambda name: whole or is_served(name, cutoff))
        return cls(folder, sealed.summary)

    @property
    def id(self) -> str:
        return self.summary["id"]

    @property
    def cutoff(self) -> int:
        return self.summary["cutoff"]

    @cached_property
    def config(self) -> Config:
        stored = load_json(self.folder / "config.json")
        return validated(
            Config, {name: own for name, own in stored.items() if name not in _PROVENANCE}
        )

    @property
    def data(self) -> DataSettings:
        """How its inputs were read, and so how a table of its users is."""
        return validated(DataSettings, load_json(self.folder / "config.json")["data"])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return load_json(self.folder / "metrics.json")

    @property
    def unavailable(self) -> Any:
        """The ids that the catalogue marked as not available."""
        return load_table(self.folder / UNAVAILABLE_FILE)["item_id"]


def is_release(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def is_served(name: str, cutoff: int) -> bool:
    """Whether a release's file is needed online; the others belong to training cutoffs."""
    return stamp(cutoff) in name or not name.startswith(("features/", "snapshots/"))


def verdict(metrics: dict[str, Any], config: Config) -> str:
    """How the blend compares with recent popularity: "passed", "inconclusive" or "worse"."""
    if metrics["users"] < config.releases.min_users:
        return "inconclusive"
    margin = config.releases.max_standard_errors * metrics["lift_se"]
    return "worse" if metrics["lift_over_popularity"] < -margin else "passed"


def feature_services(folder: Path, cutoff: int) -> dict[str, dict[str, list[str]]]:
    """For each ranker, the stored features that it reads, directly or through pair features."""
    views = [path.name for path in sorted((folder / "features").iterdir())]
    services: dict[str, dict[str, list[str]]] = {}
    for ranker in RANKERS:
        used = load_json(folder / "rankers" / ranker / "ranker.json")["inputs"]["names"]
        services[f"{ranker}_inputs"] = service = {}
        for view in (
            view for view in views if view.endswith("_features") or view == "user_history"
        ):
            service[view] = [
                feature.name
                for feature in declared(load_table(snapshot_path(folder, view, cutoff)).schema)
                if feature.role in ("stored", "label")
                or f"{view.removesuffix('_features')}_{feature.name}" in used
                if (view, feature.name) != ("user_features", "event_count")
                and feature.name not in _KEYS
            ]
    return services
