from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from recsys.base.errors import InputError
from recsys.config.data import DataSettings
from recsys.ingest import read_dataset

LOG = "user_id,item_id,timestamp\n1,5,2024-03-01\n"


def log_of(*users):
    return "user_id,item_id,timestamp\n" + "".join(f"{user},5,2024-03-01\n" for user in users)


def read_frames(user_id=(1,), item_id=(5,), **frames):
    events = {"user_id": user_id, "item_id": item_id, "timestamp": date(2024, 3, 1)}
    return read_dataset(DataSettings(), {"events": pd.DataFrame(events), **frames})


@pytest.mark.parametrize(
    ("spelled", "ids"),
    [
        (["007", "7"], ["007", "7"]),
        (['="007"', ' "a"', '12"'], ["007", "a", '12"']),
        (["9223372036854775807", "-1", ""], [2**63 - 1, -1, None]),
        (["9223372036854775808", "1"], ["9223372036854775808", "1"]),
        (["17850.0", " 17850", "NA"], [17850, 17850, None]),
        (["17850.0", "85123A", "1e5", "0x10"], ["17850", "85123A", "1e5", "0x10"]),
    ],
)
def test_ids_in_text(spelled, ids, read):
    assert read(log_of(*spelled)).events["user_id"].decode().to_pylist() == ids


@pytest.mark.parametrize(
    ("stored", "ids"),
    [
        (["12", "3"], ["12", "3"]),
        ([17850.0, None], [17850, None]),
        ([85123, "85123A"], ["85123", "85123A"]),
        ([Decimal("4.00"), Decimal("5.00")], [4, 5]),
        ([2**64 - 1, 1], [str(2**64 - 1), "1"]),
        (pd.Categorical(["b", "a"], ["c", "b", "a"]), ["b", "a"]),
    ],
)
def test_ids_in_typed_columns(stored, ids):
    users = read_frames(stored, 5).events["user_id"]
    assert users.decode().to_pylist() == ids
    assert users.vocabulary.ids.to_pylist() == sorted(set(ids) - {None})


def test_json_keeps_long_ids_and_a_change_of_type(write, read):
    lines = ['{"user_id": 1234567890123456789, "item_id": 7, "timestamp": 1709251200}']
    lines += ['{"item_id": "007", "timestamp": "1709251201", "more": {"a": [1]}}']
    log = read(write("a.jsonl", "\n".join(lines))).events.to_table()
    assert log["user_id"].to_pylist() == [1234567890123456789, None]
    assert log["item_id"].to_pylist() == ["7", "007"]


def test_ids_that_have_lost_digits_are_refused(read):
    with pytest.raises(InputError, match=r"'user_id': '1.23457E\+18' has lost digits"):
        read(log_of("1.23457E+18"))
    with pytest.raises(InputError, match="lost digits"):
        read_frames([1.2e18])


@pytest.mark.parametrize(
    ("logged", "listed", "expected"),
    [([5], ["5"], 5), (["5"], [5], "5"), ([5], ["5", "x"], "5"), ([5], [5.0], 5)],
)
def test_ids_match_across_tables(logged, listed, expected):
    items, users = pa.table({"item_id": listed}), pd.DataFrame({"user_id": listed, "age": 30})
    dataset = read_frames(logged, logged, items=items, users=users.set_index("user_id"))
    for key, table in (("item_id", dataset.items), ("user_id", dataset.users)):
        assert table[key][0].as_py() == dataset.events[key].decode()[0].as_py() == expected
    assert not dataset.dirt


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["3", "n/a"], [3, None]),
        (["2.55", "$1,234.5", "#DIV/0!", "-1e3"], [2.55, 1234.5, None, -1000.0]),
        (["2,55", "1.234,5 €", "+1 000"], [2.55, 1234.5, 1000.0]),
        (["TRUE", "false", ""], [True, False, None]),
        (["01234", "98765"], ["01234", "98765"]),
    ],
)
def test_attributes_take_the_type_that_fits(cells, values, read):
    rows = "".join(f"{item};{cell}\n" for item, cell in enumerate(cells))
    column = read(LOG, "item_id;price\n;unit\n" + rows).items["price"].to_pylist()
    assert [(value, type(value)) for value in column] == [(value, type(value)) for value in values]


@pytest.mark.parametrize(("cell", "with_comma"), [("1,234", 1.234), ("1.234", 1234)])
def test_a_doubtful_decimal_mark_is_a_setting(cell, with_comma, read):
    with pytest.raises(InputError, match=r"'price'.*data\.decimal"):
        read(LOG, f"item_id;price\n5;{cell}\n")
    assert read(LOG, f"item_id;price\n5;{cell}\n", decimal=",").items[1][0].as_py() == with_comma


def test_a_word_among_numbers_is_reported(read):
    dataset = read(LOG, "item_id,price\n5,1.5\n6,2\n7,ask\n")
    assert dataset.dirt == {"catalogue values such as 'ask' make 'price' text, not numbers": 1}


def test_availability(read):
    for cells in (["Yes", "n", ""], ["12", "0", ""], ["True", "false", "NULL"]):
        items = "item_id,available\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells))
        assert read(LOG, items).items["available"].to_pylist() == [True, False, None]
    with pytest.raises(InputError, match="'soon' is neither true nor false"):
        read(LOG, "item_id,available\n5,soon\n")


def test_stored_attributes_are_widened_or_dropped():
    columns = {"item_id": [5], "tags": [["a"]], "size": pa.array([3], pa.uint8())}
    columns |= {"price": [Decimal("2.50")], "colour": pa.array(["red"]).dictionary_encode()}
    dataset = read_frames(items=pa.table(columns))
    assert dataset.items.schema.types == [pa.int64(), pa.int64(), pa.float64(), pa.large_string()]
    assert list(dataset.dirt) == [
        "catalogue values dropped: 'tags' holds no numbers, flags or text"
    ]
