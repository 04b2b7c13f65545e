"""The lists of a `qdu` release in the usual way: pandas merges, and the boosters' own predict."""

import json
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.files import load_table
from recsys.features.source import snapshot_path
from recsys.workspace.release import Release

GROUPS, DAY = ("category", "shop", "brand"), 86_400
PAIR = ["user_id", "item_id"]


class PandasLists:
    """For a log in UTC that has no user profiles, with its cutoff at midnight."""

    def __init__(self, folder: Path) -> None:
        release = Release.open(folder)
        self.config, rankers = release.config, folder / "rankers"

        def view(name: str) -> pa.Table:
            return load_table(snapshot_path(folder, name, release.cutoff))

        self.events = _exploded(view("user_history"), "item_id", "event_type", "age")
        self.weights = _exploded(view("history_weight"), "item_id", "weight")
        self.neighbours = _exploded(view("item_neighbours"), "neighbour", "similarity")
        self.days = np.ceil(self.events["age"].max() / DAY)
        self.features = {
            entity: view(f"{entity}_features").to_pandas().set_index(f"{entity}_id")
            for entity in ("item", *GROUPS)
        }
        self.labels = self.features["item"][[f"{group}_id" for group in GROUPS]]
        self.columns = {
            name: json.loads((rankers / name / "ranker.json").read_text())["inputs"]["names"]
            for name in ("lightgbm", "catboost")
        }
        self.lightgbm = lightgbm.Booster(model_file=rankers / "lightgbm/fold_0.txt")
        self.catboost = catboost.CatBoostClassifier().load_model(rankers / "catboost/fold_0.cbm")

    def lists(self, users: np.ndarray) -> pd.DataFrame:
        events = self.events[self.events["user_id"].isin(users)]
        rows = self._candidates(users, events).join(self.labels, on="item_id")
        events = events.join(self.labels, on="item_id")
        for entity, table in self.features.items():
            rows = rows.join(table.add_prefix(f"{entity}_"), on=f"{entity}_id")
        for group in GROUPS:
            rows = rows.join(self._activity(events, group), on=["user_id", f"{group}_id"])
        first, second = (rows[own].to_numpy(np.float32) for own in self.columns.values())
        a, b = np.asarray(self.lightgbm.predict(first)), self.catboost.predict_proba(second)[:, 1]
        exponent = self.config.blend.lightgbm_exponent
        rows["score"] = (2 * a * b / (a + b) + a**exponent * b ** (1 - exponent)) / 2
        return _best(rows[[*PAIR, "score"]], "score", self.config.task.k)

    def _candidates(self, users: np.ndarray, events: pd.DataFrame) -> pd.DataFrame:
        paths = self.weights[self.weights["user_id"].isin(users)].merge(
            self.neighbours, on="item_id"
        )
        paths["item_cf_score"] = paths["weight"] * paths["similarity"]
        found = paths.groupby(["user_id", "neighbour"], sort=False)["item_cf_score"].max()
        found = found.rename_axis(PAIR).reset_index()
        found = found.merge(events[PAIR].drop_duplicates().assign(seen=True), "left", PAIR)
        found = found[found.pop("seen").isna()]
        return _best(found, "item_cf_score", self.config.retrieval.candidates)

    def _activity(self, events: pd.DataFrame, group: str) -> pd.DataFrame:
        kinds, keys = events["event_type"].astype(str), ["user_id", f"{group}_id"]
        hour = (self.days * DAY - events["age"]) // 3600
        events = events.assign(
            events=1,
            views=kinds == "pv",
            purchases=kinds == "buy",
            weight=kinds.map(self.config.history.weights) * hour / 24 / (self.days + 1),
            days_since=np.ceil(events["age"] / DAY),
        )
        grouped = events.groupby(keys)
        parts = [grouped[["weight"]].sum(), grouped[["age", "days_since"]].min()]
        periods = {"": np.inf, "_yesterday": 1, "_recent": self.config.features.recent_days}
        for suffix, days in periods.items():
            own = events[events["days_since"] <= days].groupby(keys)
            parts.append(own[["events", "views", "purchases"]].sum().add_suffix(suffix))
        table = pd.concat(parts, axis=1).rename(columns={"age": "seconds_since"})
        return table.add_prefix(f"user_{group}_")


def _exploded(table: pa.Table, *names: str) -> pd.DataFrame:
    lists = [column.chunk(0) for column in table.columns[1:]]
    members = {name: own.flatten() for name, own in zip(names, lists, strict=True)}
    for name in {"item_id", "neighbour"}.intersection(names):
        members[name] = members[name].dictionary_decode()
    keys = {table.column_names[0]: table[0].take(pc.list_parent_indices(lists[0]))}
    return pa.table(keys | members).to_pandas()


def _best(rows: pd.DataFrame, score: str, k: int) -> pd.DataFrame:
    ordered = rows.sort_values(["user_id", score, "item_id"], ascending=[True, False, True])
    return ordered.groupby("user_id").head(k)
