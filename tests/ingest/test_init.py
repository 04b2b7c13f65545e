import tomllib

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from dagster_project.cli.init import init
from recsys.base.errors import InputError
from recsys.config import Config
from recsys.config.data import DataSettings
from recsys.ingest import read_dataset
from recsys.ingest.survey import survey
from tests.support.logs import random_events


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(init)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).output


def written(path):
    return Config.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))


def test_a_shop_s_export(run, write, tmp_path, monkeypatch):
    events = random_events(events=40_000, users=3000, items=900, days=40)
    export = {
        "StockCode": events.item_id,
        "Quantity": [-1] * 7 + [2] * (len(events) - 7),
        "InvoiceDate": events.timestamp.dt.strftime("%d/%m/%Y %H:%M"),
        'Customer "ID"': events.user_id.astype(float),
        "Action": events.event_type,
    }
    write("data/[bold] sales.csv", pd.DataFrame(export).to_csv(sep=";"))
    write("data/products.csv", "id,Category,Price\n5,toys,2.5\n")
    output = run("data/[bold] sales.csv", "--items", "data/products.csv", "-c", "site/a.toml")
    assert "7 rows have a negative 'Quantity'" in output
    assert "recsys run -c site/a.toml" in output

    config = written(tmp_path / "site/a.toml")
    assert config.data.time_format == "day_first"
    assert config.task.target_events == ("buy", "cart")
    monkeypatch.chdir(tmp_path / "site")
    dataset = read_dataset(config.data)
    assert dataset.events["user_id"].decode().to_pylist() == list(events.user_id)
    assert dataset.items.to_pylist() == [{"item_id": 5, "category_id": "toys", "Price": 2.5}]
    text = (tmp_path / "site/a.toml").read_text().replace("# where", "where")
    assert len(read_dataset(DataSettings(**tomllib.loads(text)["data"])).events) == len(events) - 7


@pytest.mark.parametrize("seed", range(3))
def test_the_survey_matches_a_literal_count(seed):
    events = random_events(seed, events=4000, users=200, days=30)
    facts = survey(read_dataset(DataSettings(), {"events": events}), "UTC")
    start = pd.Timestamp(facts.cutoff, unit="us", tz="UTC") - facts.horizon
    past, window = events[events.timestamp < start], events[events.timestamp >= start]
    seen = set(zip(past.user_id, past.item_id, strict=True))
    users = {row.user_id for row in window.itertuples() if (row.user_id, row.item_id) not in seen}
    assert (facts.targets, facts.users) == (None, len(users & set(past.user_id)))
    assert facts.repeats == pytest.approx(events.duplicated(["user_id", "item_id"]).mean())
    assert 5 * facts.horizon <= facts.span


@pytest.mark.parametrize(
    ("text", "setting", "value"),
    [
        ("user,item,date\n1,2,01/02/2024\n", "data.time_format", "day_first"),
        ("1,2,20240102\n", "data.header", "['user_id', 'item_id', 'timestamp']"),
        ("who,item,date\n1,2,2024-01-02\n", "data.columns.user_id", "who"),
        ("client_id,member_id,sku,ts\n1,1,2,2024-01-02\n", "data.columns.user_id", "member_id"),
        (
            "user,item,month,day\n1,2,08,29\n",
            "data.derived.timestamp",
            "make_date(2014, month::INT, day::INT)",
        ),
    ],
)
def test_it_names_the_setting_that_it_needs(text, setting, value, run, write, tmp_path):
    write("log.csv", text)
    with pytest.raises(InputError, match=f"{setting}.*--set"):
        run("log.csv")
    assert not (tmp_path / "recsys.toml").exists()
    assert "The log spans only 1 d" in run("log.csv", "--set", f"{setting}={value}")
    assert len(read_dataset(written(tmp_path / "recsys.toml").data).events) == 1


def test_a_date_and_a_time_are_joined(run, write, tmp_path):
    write("log.csv", "user,item,Order Date,Order Time\n1,2,20240102,08:30\n")
    assert "2024-01-02 08:30" in run("log.csv")


def test_a_layout_is_recognised_and_a_config_is_not_overwritten(run, write, tmp_path):
    for name in ("user_behavior", "item", "user"):
        write(f"cikm/{name}.csv", "1,2,3,4\n")
    config = write("recsys.toml", "mine")
    with pytest.raises(InputError, match="--force"):
        run("cikm")
    assert config.read_text() == "mine"
    run("cikm", "--force")
    assert written(config).data.layout == "cikm"
