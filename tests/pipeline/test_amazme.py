import json

import pandas as pd

from dagster_project import tune
from feature_repo import feature_table, open_service, open_store
from recsys.config.loading import load_config
from tests.support.market import LIVE, QUICK_TOML, command, frames, items_of, write_market

BRIEF_SASREC = """
[retrievers.sasrec]
max_events = 5000
width = 8
[retrievers.category_sasrec]
max_events = 5000
width = 8
"""
KINDS = {"pv": 17, "fav": 11, "cart": 10, "buy": 15}


def write_avito(folder):
    events, items, _ = frames().values()
    clicks = events.merge(items[["item_id", "node_id"]]).set_axis(
        ["cookie", "item", "event", "event_date", "location", "node"], axis=1
    )
    clicks["event"] = clicks["event"].map(KINDS)
    clicks["event_date"] = clicks["event_date"].dt.tz_localize(None)
    clicks.drop(columns="location").to_parquet(folder / "clickstream.pq")
    listings = items[["item_id", "location_id", "category_id", "node_id"]]
    listings = listings.rename(columns=lambda name: name.removesuffix("_id"))
    listings.assign(clean_params="[]").to_parquet(folder / "cat_features.pq")
    kinds = pd.DataFrame({"event": KINDS.values(), "is_contact": [0, 0, 1, 1]})
    kinds.to_parquet(folder / "events.pq")
    return clicks, listings


def test_avitos_files_give_its_submission_of_nodes(tmp_path, capsys):
    clicks, listings = write_avito(tmp_path)
    config, result, workspace = tmp_path / "recsys.toml", tmp_path / "result.csv", tmp_path / "w"
    settings = '[data]\nlayout = "avito"\nevents = "."\n[task]\nk = 40\n'
    config.write_text(settings + QUICK_TOML + BRIEF_SASREC)
    flags = ["-c", config, "-w", workspace, "--preset", "amazme", "--submission", result]
    status, printed = command(capsys, "run", *flags)
    assert status == 0, printed
    lists = pd.read_csv(result)
    assert list(lists) == ["cookie", "node"]
    assert lists.groupby("cookie").size().eq(40).all()
    assert set(lists["node"]) <= set(listings["node"])
    assert lists.merge(clicks).empty

    user, node = lists.iloc[0]
    assert items_of(open_service(workspace).recommend(user))[0] == node
    row = pd.DataFrame({"user_id": [user], "item_id": [node], "event_timestamp": [LIVE]})
    columns = set(feature_table(workspace, row))
    assert {"rdlae_contact_days_rank", "ease_dan_score", "sasrec_contact"} < columns
    assert {"category_sasrec_category", "last_contacted_category"} < columns
    assert (
        len(json.loads((workspace / "live/rankers/catboost/ranker.json").read_text())["scales"])
        == 5
    )

    wanted = ["history_count:item_ids", "history_count:values"]
    online = open_store(workspace).get_online_features(wanted, [{"user_id": int(user)}]).to_dict()
    counts = clicks[clicks["cookie"] == user].groupby("node").size().to_dict()
    assert dict(zip(online["item_ids"][0], online["values"][0], strict=True)) == counts


def test_tuning_resumes_and_later_runs_use_it_below_the_config(tmp_path):
    config = write_market(tmp_path)
    text = config.read_text().replace("cutoffs = 3", "cutoffs = 3\nfolds = 2")
    config.write_text('preset = "qdu"\n' + text)
    first, second = (tune(config, tmp_path, "3s") for _ in range(2))
    assert [row["study"] for row in first] == [
        f"{ranker} fold {fold}" for ranker in ("lightgbm", "catboost") for fold in (0, 1)
    ]
    assert sum(row["trials"] for row in second) > sum(row["trials"] for row in first) > 0
    assert all(row["best"] >= row["recall before"] for row in second if row["trials"])
    stored = json.loads((tmp_path / "tuning/qdu.json").read_text())
    used = load_config(config, workspace=tmp_path).lightgbm.by_fold
    assert [fold.get("leaves") for fold in used] == [
        fold.get("leaves") for fold in stored["lightgbm"]["by_fold"]
    ]
    assert len(used) == 2 and not any("trees" in fold for fold in used)


def test_weights_and_linear_settings_can_be_tuned_and_then_run(tmp_path, capsys):
    config = write_market(tmp_path)
    rows = tune(config, tmp_path, "4s", ["weights", "linear"])
    assert [row["study"] for row in rows] == ["behaviour weights", "linear"]
    assert all(row["best"] >= row["recall before"] > 0 for row in rows)
    assert command(capsys, "run", "-w", tmp_path)[0] == 0
    kept = json.loads((tmp_path / "live/config.json").read_text())
    assert kept["history"]["weights"] == load_config(config, workspace=tmp_path).history.weights
