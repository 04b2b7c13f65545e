import numpy as np
import pyarrow as pa
import pytest

from data_checks import check_lists, check_model, check_training_table
from recsys.base.tables import Feature
from tests.checks.helpers import config_of, failed, only_failure
from tests.support.logs import day

SCHEMA = pa.schema(
    [
        ("user_id", pa.int64()),
        ("item_id", pa.int64()),
        ("label", pa.int8()),
        ("targets", pa.int32()),
        Feature("share", "", high=1).field(pa.float32()),
    ]
)
LISTS = {"user_id": ["b", "b", "a"], "item_id": [1, 2, 1], "rank": [1, 2, 1], "score": [2.0, 2, 5]}


def training(labels, shares):
    rows = range(len(labels))
    return pa.table([list(rows), list(rows), labels, [1] * len(labels), shares], SCHEMA)


def test_training_rows_may_miss_values_and_a_cutoff():
    tables = {day(8): training([], []), day(9): training([0, 1], [np.nan, 1])}
    assert not failed(check_training_table(tables, config_of()))


@pytest.mark.parametrize(
    ("table", "name"),
    [
        (training([], []), "rows"),
        (training([0, 0], [0, 1]), "label_rate"),
        (training([1, 1], [0, 1]), "label_rate"),
        (training([0, 2, 0], [0, 1, 1]), "range"),
        (training([0, 1], [np.nan, 2]), "range"),
        (training([0, 1], [np.nan, np.inf]), "finite"),
        (training([0, 1], [np.nan, np.nan]), "nulls"),
        (training([0, 1], [0, 1]).drop_columns("label"), "schema"),
    ],
)
def test_bad_training_rows_fail(table, name):
    only_failure(check_training_table({day(9): table}, config_of()), name)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({}, None),
        ({"rank": [0, 1, 0]}, "ranks"),
        ({"item_id": [1, 1, 1]}, "duplicates"),
        ({"item_id": [1, None, 1]}, "nulls"),
        ({"score": [1.0, 2, 5]}, "sorted"),
        ({"score": [2.0, np.nan, 5]}, "finite"),
        ({"user_id": ["b", "a", "b"], "rank": [1, 1, 1]}, "keys"),
    ],
)
def test_lists(change, name):
    results = check_lists(iter([pa.record_batch(LISTS | change)]), 3, config_of(k=2))
    assert list(failed(results)) == ([name] if name else [])


def test_lists_are_judged_across_batches_and_against_k_and_the_users():
    batch = pa.record_batch(LISTS)
    only_failure(check_lists([batch, batch[:0], batch], 4, config_of()), "keys")
    only_failure(check_lists([batch], 2, config_of(k=1)), "list_lengths")
    only_failure(check_lists([batch], 100, config_of()), "users_served")
    assert "rows" in failed(check_lists([], 2, config_of()))
    assert "schema" in failed(check_lists([batch.drop_columns("rank")], 2, config_of()))


def test_models(tmp_path):
    def check(figure=0.5):
        return check_model("ease", [tmp_path], [{"recall": figure, "kind": "nan"}], config_of())

    only_failure(check(), "files")
    (tmp_path / "forest").mkdir()
    np.save(tmp_path / "forest/thresholds.npy", [np.inf])
    np.save(tmp_path / "codes.npy", np.arange(3))
    weights = np.zeros((1100, 1000), np.float32, order="F")
    np.save(tmp_path / "weights.npy", weights)
    assert not failed(check())
    assert "recall is nan" in only_failure(check(np.nan), "finite").message

    weights[-1, -1] = np.nan
    np.save(tmp_path / "weights.npy", weights)
    assert "weights.npy has 1 NaN" in only_failure(check(), "finite").message
    for kept in (1000, 0):
        (tmp_path / "weights.npy").write_bytes((tmp_path / "weights.npy").read_bytes()[:kept])
        assert "weights.npy" in only_failure(check(), "files").message
