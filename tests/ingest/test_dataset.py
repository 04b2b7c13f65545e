import pandas as pd
import pyarrow as pa
import pytest

from recsys.base.errors import InputError
from recsys.config.data import DataSettings
from recsys.ingest import input_files, read_user_ids, write_submission
from recsys.log.calendar import to_datetime, to_micros
from recsys.log.catalogue import rows_before

INVOICES = """Invoice,StockCode,Quantity,Day,Clock,Customer ID
536365,85123,6,2010-12-01,08:26,17850.0
536366,22752,-1,2010-12-01,08:28,17850.0
536367,22753,10,2010-12-02,09:00,
"""
MAPPING = {
    "columns": {"user_id": "Customer ID", "item_id": "StockCode"},
    "derived": {"timestamp": "Day || ' ' || Clock"},
}
LABELLED = """user_id,item_id,timestamp,category_id,colour
1,5,2024-03-01,,red
1,6,2024-03-02,toys,red
2,5,2024-03-03,home,red
2,6,2024-03-04,games,red
"""


def march(day):
    return to_micros(pd.Timestamp(2024, 3, day, tz="UTC").to_pydatetime())


def test_dirt_is_handled_and_counted(read):
    events = """user_id,item_id,event_type,timestamp
1,5, View ,2024-03-01
1,5,view,2024-03-01
,6,BUY,2024-03-02
2,,view,2024-03-02
2,5,,2024-03-02
Total,4,,
"""
    dataset = read(events, "item_id,price\n5,1\n5,1\n5,2\n,3\n", "user_id,age\n1,30\n1,30\n")
    log = dataset.events.to_table().to_pydict()
    assert (log["user_id"], log["event_type"]) == ([1, 1, None], ["view", "view", "buy"])
    assert dataset.events["item_id"].vocabulary.ids.to_pylist() == [5, 6]
    assert dataset.items["price"].to_pylist() == [1, 2]
    assert dataset.dirt == {
        "events dropped: no item_id": 1,
        "events dropped: no timestamp": 1,
        "events dropped: no event_type": 1,
        "catalogue rows dropped: no item_id": 1,
        "catalogue rows dropped: exact duplicates": 1,
        "profile rows dropped: exact duplicates": 1,
        "events kept though their item is not in the catalogue": 1,
        "events of guests, with no user_id, kept for popularity": 1,
    }


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("quantity > 0", [85123, 22753]),
        ("Quantity > 7 AND Invoice NOT LIKE 'C%' AND StockCode <> 'POST'", [22753]),
        ('"Customer ID" IS NOT NULL', [85123, 22752]),
        ("Day >= '2010-12-02'", [22753]),
    ],
)
def test_a_filter_sees_numbers_or_text_as_it_needs(where, items, read):
    dataset = read(INVOICES, where=where, **MAPPING)
    assert dataset.events["item_id"].decode().to_pylist() == items
    assert dataset.dirt["events dropped by data.where"] == 3 - len(items)


def test_derived_columns(read):
    derived = MAPPING["derived"] | {"event_type": "if(Quantity < 0, 'Return', 'buy')"}
    log = read(INVOICES, columns=MAPPING["columns"], derived=derived).events
    assert log["event_type"].decode().to_pylist() == ["buy", "return", "buy"]
    assert f"{to_datetime(log.times[1]):%F %R}" == "2010-12-01 08:28"


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("Qty > 0", "Qty"),
        ("Quantity >", "syntax"),
        ("Quantity", "condition"),
        ("Clock::INT > 0", "08:26"),
        ("Quantity > 99", "keeps no rows"),
        ("unnest([true, true])", "each row"),
        ("Invoice IN (FROM 'other.csv')", "other.csv"),
    ],
)
def test_a_bad_filter_is_named(where, cause, read):
    with pytest.raises(InputError, match=rf"data\.where.*{cause}"):
        read(INVOICES, where=where, **MAPPING)


def test_a_mapping_that_fits_no_table_is_refused(read):
    with pytest.raises(InputError, match=r"no column 'kind'.*data\.columns\.event_type"):
        read(LABELLED, columns={"event_type": "kind"})


def test_each_table_may_have_its_own_names(read):
    items = "id,group,item_id,text\n5,a,x,long\n"
    own = {"item_columns": {"item_id": "id"}, "skip_columns": ["text"]}
    dataset = read(LABELLED, items, columns={"category_id": "group"}, **own)
    assert dataset.items.to_pylist() == [{"item_id": 5, "category_id": "a"}]


@pytest.mark.parametrize("items", [None, "item_id,price\n4,1\n5,2\n"])
@pytest.mark.parametrize("kept", [1, 2, 3])
def test_labels_in_the_log_do_not_leak_across_a_cutoff(items, kept, read):
    past = "".join(LABELLED.splitlines(keepends=True)[: kept + 1])
    whole, alone = (
        rows_before(read(log, items).items, march(kept + 1)) for log in (LABELLED, past)
    )
    assert whole.to_pylist() == alone.to_pylist()
    assert "colour" not in whole.schema.names


def test_an_item_takes_the_labels_of_its_first_labelled_event(read):
    items = read(LABELLED).items
    assert items["category_id"].to_pylist() == ["home", "toys"]
    assert items["created_at"].cast(pa.int64()).to_pylist() == [march(3), march(2)]


def test_nodes(read):
    events = "user_id,item_id,timestamp,location_id\n"
    events += "1,5,2024-03-01,\n1,6,2024-03-02,3\n1,7,2024-03-03,4\n"
    items = "item_id,node_id,location_id\n5,n1,north\n6,n1,south\n7,,south\n"
    dataset = read(events, items, nodes="auto")
    assert dataset.events.to_table().drop(["timestamp", "user_id", "event_type"]).to_pydict() == {
        "item_id": ["n1", "n1"],
        "listing_id": [5, 6],
        "location_id": ["north", "3"],
    }
    assert dataset.items.select(["listing_id", "item_id"]).to_pydict() == {
        "listing_id": [5, 6],
        "item_id": ["n1", "n1"],
    }
    assert dataset.dirt["events dropped: their listing has no node_id"] == 1
    assert read(events, items).items["node_id"].to_pylist() == ["n1", "n1", None]
    assert "listing_id" not in read(events, nodes="auto").events.columns
    with pytest.raises(InputError, match="node_id"):
        read(events, nodes=True)


def test_nodes_from_the_log_alone(read):
    dataset = read("user_id,item_id,timestamp,node_id\n1,5,2024-03-01,9\n", nodes=True)
    assert dataset.events["item_id"].decode().to_pylist() == [9]
    assert dataset.items.drop(["created_at"]).to_pylist() == [{"listing_id": 5, "item_id": 9}]


def test_cikm_layout(write, read, tmp_path):
    log = write("user_behavior.csv", "7,5,pv,0\n8,6,buy,90000\n")
    write("item.csv", "5,1,2,-1\n6,1,2,3\n")
    write("user.csv", "7,0,31,4\n")
    dataset = read(tmp_path, layout="cikm", timezone="Asia/Shanghai")
    days = [f"{to_datetime(time, 'Asia/Shanghai'):%w %R}" for time in dataset.events.times]
    assert days == ["5 00:00", "6 01:00"]
    assert dataset.items["brand_id"].to_pylist() == [None, 3]
    assert dataset.users.to_pylist() == [{"user_id": 7, "sex": 0, "age": 31, "ability": 4}]
    assert read_user_ids(log, DataSettings(layout="cikm")).to_pylist() == [7, 8]


def test_avito_layout(read, tmp_path):
    tables = {
        "clickstream": {"cookie": 1, "item": [5, 6], "event": [17, 10], "node": [70, 71]},
        "cat_features": {
            "item": [5],
            "location": 3,
            "category": 4,
            "clean_params": "[]",
            "node": 70,
        },
        "events": {"event": [17, 10], "is_contact": [0, 1]},
        "test_users": {"cookie": [1]},
    }
    tables["clickstream"]["event_date"] = pd.Timestamp("2025-01-10")
    for name, columns in tables.items():
        pd.DataFrame(columns).to_parquet(tmp_path / f"{name}.pq")
    dataset = read(tmp_path, layout="avito")
    log = dataset.events.to_table().to_pydict()
    assert (log["item_id"], log["listing_id"], log["location_id"]) == ([70, 71], [5, 6], [3, None])
    assert dataset.contact_events == ("10",)
    assert "clean_params" not in dataset.items.schema.names
    settings = DataSettings(events=tmp_path, layout="avito")
    assert [file.stem for file in input_files(settings)] == list(tables)[:3]
    assert read_user_ids(tmp_path / "test_users.pq", settings).to_pylist() == [1]


@pytest.mark.parametrize(
    ("layout", "text"), [("cikm", "9,4,2\n3,4\n"), ("avito", "cookie,node\n9,4\n9,2\n3,4\n")]
)
def test_submissions(layout, text, tmp_path):
    lists = {"user_id": [9, 9, 3], "item_id": [4, 2, 4], "rank": [1, 2, 1], "score": [3.0, 2, 1]}
    write_submission(pa.table(lists), layout, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text
