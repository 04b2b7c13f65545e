import runpy
import tomllib
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Int64

from dagster_project import Project, build_definitions, check
from dagster_project.runs import GateError
from feature_repo import open_service
from tests.support.docs import examples
from tests.support.market import LIVE, frames, run_market, settings, write_market

PAGE = "docs/platform.md"


@pytest.fixture
def platform(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("warehouse").mkdir()
    frames()["events"].to_parquet("warehouse/clicks.parquet")


def run_example(number):
    Path("example.py").write_text(examples(PAGE, "python")[number])
    return runpy.run_path("example.py")


def write_config(events):
    config = write_market(Path())
    text = config.read_text().replace('events = "demo-data/events.parquet"', events)
    config.write_text('preset = "qdu"\n' + text)


def test_the_assets_join_a_code_location_whose_asset_returns_the_log(platform):
    write_config("")
    defs = run_example(0)["defs"]
    dg.Definitions.validate_loadable(defs)
    result = defs.resolve_job_def("nightly").execute_in_process()
    assert dg.AssetKey(["recsys", "release"]) in {
        own.asset_key for own in result.get_asset_materialization_events()
    }
    assert open_service("workspace").explain(7)["history_events"] > 0


def test_their_asset_may_write_the_files_instead(platform):
    write_config('events = "made.parquet"')

    @dg.asset
    def export():
        frames()["events"].to_parquet("made.parquet")

    ours = build_definitions(Project.load(), log_asset=export.key)
    job = dg.define_asset_job("inputs", dg.AssetSelection.assets("event_log").upstream())
    defs = dg.Definitions.merge(dg.Definitions([export], jobs=[job]), ours)
    [event] = (
        defs.resolve_job_def("inputs")
        .execute_in_process()
        .asset_materializations_for_node("event_log")
    )
    assert event.metadata["dagster/row_count"].value == len(frames()["events"])


def test_the_views_join_a_registry_that_has_views_of_its_own(platform, workspace):
    run_market(workspace, tomllib.loads(examples(PAGE, "toml")[0]))
    Path("feature_store.yaml").write_text(examples(PAGE, "yaml")[0])
    pd.DataFrame({"sku": [1], "stock": [5], "at": [LIVE]}).to_parquet("stock.parquet")
    sku = Entity(name="sku", value_type=ValueType.INT64)
    source = FileSource(path=str(Path("stock.parquet").absolute()), timestamp_field="at")
    theirs = FeatureView(
        name="stock", entities=[sku], schema=[Field(name="stock", dtype=Int64)], source=source
    )
    FeatureStore(".").apply([sku, theirs])
    store = run_example(1)["store"]
    rows = pd.DataFrame({"sku": [1], "item_id": [10_001], "event_timestamp": [LIVE]})
    found = store.get_historical_features(
        rows, ["stock:stock", "item_features:event_count"]
    ).to_df()
    count = (frames()["events"]["item_id"] == 10_001).sum()
    assert found[["stock", "event_count"]].values.tolist() == [[5, count]]


def test_their_own_model_learns_from_feast(platform, workspace):
    names = run_example(2)
    assert 0 < names["chance"] < 1
    assert names["model"].feature_importance().all()


def test_an_expectation_from_their_own_module(tmp_path, monkeypatch):
    (tmp_path / "shop_checks.py").write_text(examples("docs/gates.md", "python")[-1])
    monkeypatch.syspath_prepend(tmp_path)
    [example] = [own for own in examples("docs/gates.md", "toml") if "shop_checks" in own]
    own = tomllib.loads(example)["checks"]["expectations"][-1] | {"severity": "error"}

    def run(**arguments):
        changes = {"preset": "qdu", "checks": {"expectations": [own | {"arguments": arguments}]}}
        return check(settings(changes), tmp_path, frames=frames())

    assert "ExpectNoRunawayItem" in {result["name"] for result in run().checks}
    with pytest.raises(GateError, match="ExpectNoRunawayItem"):
        run(max_value=3)
