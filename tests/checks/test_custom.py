from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from data_checks import check_catalogue, check_event_log, check_snapshots, validate_expectations
from recsys.base.errors import InputError
from recsys.base.tables import Feature, entity_table
from tests.checks.helpers import config_of, dataset_of, failed, having, only_failure
from tests.support.logs import day, random_events

DATASET = dataset_of(random_events(), {"item_id": np.arange(90) * 11 + 5, "price": np.arange(90)})
CHEAP = {
    "asset": "catalogue",
    "name": "cheap",
    "type": "ExpectColumnValuesToBeBetween",
    "arguments": {"column": "price", "max_value": 88},
}


def check(*expectations, **checks):
    return check_catalogue(DATASET, day(10), config_of(expectations=expectations, **checks))


def test_an_expectation_fails_with_its_rows_warns_or_is_waived():
    assert only_failure(check(CHEAP), "cheap").samples == [{"item_id": 984, "price": 89}]
    assert "cheap" in having("warned", check(CHEAP | {"severity": "warning"}))
    assert "cheap" in having("warned", check(CHEAP, severity={"cheap": "warning"}))
    waiver = {"check": "cheap", "day": date(2024, 3, 10), "reason": "A sale"}
    assert "cheap" in having("waived", check(CHEAP, waivers=[waiver]))
    loose = CHEAP | {"arguments": {"column": "price", "max_value": 89}}
    assert "cheap" in having("passed", check(loose))


def test_a_crash_blocks_whatever_the_severity():
    crashing = CHEAP | {"severity": "warning", "arguments": {"column": "cost", "max_value": 1}}
    message = only_failure(check(crashing), "cheap").message
    assert "crashed" in message and "cost" in message


def test_an_expectation_on_the_log_sees_only_events_before_the_cutoff():
    before = int((DATASET.events.times < day(9)).sum())
    own = {"asset": "event_log", "type": "expect_table_row_count_to_equal"}
    config = config_of(expectations=[own | {"arguments": {"value": before}}])
    assert not failed(check_event_log(DATASET, day(9), config))
    result = only_failure(check_event_log(DATASET, day(10), config), own["type"])
    assert "3000" in result.message


def test_an_expectation_from_the_users_module_runs_on_each_snapshot(tmp_path, monkeypatch):
    (tmp_path / "shop_checks.py").write_text(
        "import great_expectations as gx\n"
        "class ExpectFewEvents(gx.expectations.ExpectColumnMaxToBeBetween):\n"
        "    column: str = 'event_count'\n"
        "    max_value: int = 5\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    tables = {
        day(number): entity_table(
            "item_id", pa.array([1]), "", [(Feature("event_count", ""), np.array([count]))]
        )
        for number, count in ((9, 6), (10, 5))
    }
    own = {"asset": "item_features", "type": "shop_checks:ExpectFewEvents"}
    results = check_snapshots("item_features", tables, config_of(expectations=[own]))
    assert "at 2024-03-10" in only_failure(results, "ExpectFewEvents").message


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ({"thresholds": {"volum": 2}}, "did you mean volume"),
        ({"severity": {"drfit": "off"}}, "did you mean drift"),
        ({"waivers": [{"check": "cut", "day": "2024-03-01", "reason": "x"}]}, "no check 'cut'"),
        ({"expectations": [CHEAP, CHEAP]}, "two checks are called 'cheap'"),
        ({"expectations": [CHEAP | {"asset": "item_feature"}]}, "did you mean item_features"),
        ({"expectations": [CHEAP | {"type": "ExpectColumnValuesBetween"}]}, "ToBeBetween"),
        ({"expectations": [CHEAP | {"type": "nowhere:Expect"}]}, "cannot load"),
        ({"expectations": [CHEAP | {"arguments": {"max_value": 1}}]}, "cheap: column"),
        ({"expectations": [CHEAP | {"arguments": {"column": "a"}}]}, "cheap: "),
    ],
)
def test_a_misspelt_name_is_an_input_error(checks, words):
    with pytest.raises(InputError, match=words):
        validate_expectations(["item_features"], config_of(**checks))


def test_an_expectation_on_an_absent_table_is_an_input_error():
    with pytest.raises(InputError, match=r"set data\.users"):
        check(CHEAP | {"asset": "profiles"})
