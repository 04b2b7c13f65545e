"""QDU's 64 columns, each against a literal pandas version, from files in the CIKM layout."""

import numpy as np
import pandas as pd
import pytest

from recsys.base.files import load_table
from recsys.base.tables import declared
from tests.support.market import QUICK_TOML, command, frames

DAY = 86_400
WEIGHTS = {"pv": 1, "fav": 2, "cart": 3, "buy": 1}
UNPUBLISHED = {"item_cf_score": "apriori"} | {
    f"user_profile_{name}": name for name in ("sex", "age", "ability")
}


@pytest.fixture
def tables():
    events, items, users = frames().values()
    start = events["timestamp"].min().floor("D")
    events = events.assign(second=(events["timestamp"] - start).dt.total_seconds().astype(int))
    items = items.assign(category_id=pd.factorize(items["category_id"])[0])
    return (
        events[["user_id", "item_id", "event_type", "second"]],
        items[["item_id", "category_id", "shop_id", "brand_id"]],
        users,
    )


def literal_columns(rows, events, items, users, days):
    items = items.rename(columns=lambda name: name.removesuffix("_id")).rename(
        columns={"item": "itemID"}
    )
    users = users.assign(age=users["age"] // 10)
    log = events[events["second"] < days * DAY].rename(columns={"item_id": "itemID"})
    log = log.merge(items).merge(users)
    log["day"], log["gap"] = log["second"] // DAY, days * DAY - log["second"]
    log["r"] = log["event_type"].map(WEIGHTS) * (log["second"] // 3600 / 24) / (days + 1)
    rows = rows.rename(columns={"item_id": "itemID"}).merge(items).merge(users)
    found = {name: rows[name] for name in ("sex", "age", "ability")}

    def put(name, by_key):
        keys = list(by_key.index.names)
        found[name] = rows[keys].merge(by_key.rename("value").reset_index(), how="left")["value"]

    for key in ("itemID", "category", "shop", "brand"):
        grouped = log.groupby(key)
        put(f"{key}_count", grouped.size().reindex(items[key].unique(), fill_value=0))
        for name in ("sum", "median", "std", "skew") if key in ("itemID", "category") else ("sum",):
            put(f"{key}_{name}", grouped["r"].agg(name))
        if key != "category":
            put(f"{key}last_time", grouped["gap"].min())
            put(f"{key}last_time_hour_ed", grouped["gap"].min() // 3600 % 24)
    for member, key in {"item": "itemID", "brand": "brand", "shop": "shop"}.items():
        put(f"{member}num_undercat", items.groupby("category")[key].nunique())
    counts = items.set_index("itemID").assign(n=log.groupby("itemID").size()).fillna(0)
    put("rank", counts.groupby("category")["n"].rank(method="min", ascending=False))
    found["rank_percent"] = found["rank"] / found["itemnum_undercat"]
    for name in ("sex", "age", "ability"):
        put(f"user_to_{name}_count", log.groupby(["itemID", name]).size())
    log["pv"], log["buy"] = log["event_type"] == "pv", log["event_type"] == "buy"
    for key in ("category", "shop", "brand"):
        whole = log.groupby(["user_id", key])
        put(f"user_to_{key}_sum", whole["r"].sum())
        put(f"user_to_{key}_lasttime", whole["gap"].min())
        put(f"user_to_{key}_lastday", days - whole["day"].max())
        for suffix, span in {"": days, "_yestday": 1, "_5days": 4}.items():
            grouped = log[log["day"] >= days - span].groupby(["user_id", key])
            if key == "category" or not suffix:
                put(f"user_to_{key}_count{suffix}", grouped.size())
            for kind in ("pv", "buy"):
                put(f"user_to_{key}_count_{kind}{suffix}", grouped[kind].sum())
    return found | {"apriori": literal_apriori(rows, log)}


def literal_apriori(rows, log):
    history = log.groupby(["user_id", "itemID"])["r"].max().unstack(fill_value=np.nan)
    has = history.notna().astype(float)
    weighted = has.mul(1 / (np.log(has.sum(axis=1)) + 1), axis=0)
    similarity = (weighted.T @ has).div(weighted.sum(), axis=0)
    history = history.div(history.sum(axis=1), axis=0).fillna(0)
    return [
        (history.loc[user] * similarity[item]).max()
        for user, item in zip(rows["user_id"], rows["itemID"], strict=True)
    ]


def test_the_64_columns_and_the_result_file(tables, tmp_path, capsys):
    for name, table in zip(("user_behavior", "item", "user"), tables, strict=True):
        table.to_csv(tmp_path / f"{name}.csv", header=False, index=False)
    config, result = tmp_path / "recsys.toml", tmp_path / "result.csv"
    config.write_text('[data]\nlayout = "cikm"\nevents = "."\n' + QUICK_TOML)
    flags = ["-c", config, "-w", tmp_path / "w", "--preset", "qdu", "--submission", result]
    status, printed = command(capsys, "run", *flags)
    assert status == 0, printed

    record = pd.read_json(tmp_path / "w/records/run/training_table.json", typ="series")
    table = load_table(tmp_path / "w" / record["parts"][-1]["folder"] / "table.arrow")
    names = {f.name: f.published or UNPUBLISHED[f.name] for f in declared(table.schema)}
    ours = table.to_pandas().rename(columns=names)
    expected = literal_columns(ours[["user_id", "item_id"]], *tables, days=11)
    assert len(names) == len(expected) == 64
    for name, column in expected.items():
        assert ours[name].notna().any(), name
        np.testing.assert_allclose(ours[name], column, 1e-4, 1e-6, err_msg=name)

    assert pd.read_json(tmp_path / "w/live/selection.json")["selected"].sum() == 36
    lines = pd.read_csv(result, header=None)
    assert lines.shape == (len(tables[2]), 51)
    assert set(lines.iloc[:, 1:].stack()) <= set(tables[1]["item_id"])
