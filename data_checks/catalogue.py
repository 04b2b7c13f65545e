"""The suites of the catalogue and of the user profiles."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from data_checks.custom import check_own
from data_checks.results import SAMPLES, CheckResult, Rows
from data_checks.tables import Block, Breach, is_number, measure_key, measure_rows, number_rules
from data_checks.verdicts import Measure, eve_of, judge
from recsys.base.errors import InputError
from recsys.config import Config
from recsys.features.facts import is_serial
from recsys.log.catalogue import rows_before
from recsys.log.events import TIME_TYPE, Dataset

_ID_TYPES = (pa.int64(), pa.large_string())
_LABELS = ("category_id", "shop_id", "brand_id", "node_id", "location_id")
_MAX_TYPES, _MIN_ROWS, _MAX_ROWS = 20, 100, 100_000
_TYPES = dict.fromkeys(("user_id", "item_id", "listing_id", *_LABELS), _ID_TYPES)


def check_catalogue(dataset: Dataset, cutoff: int, config: Config) -> list[CheckResult]:
    """The suites `catalogue` and `profiles`, each if there is such a table."""
    items = _check_table(
        "catalogue", "item_id", dataset.items, cutoff, config, _hindsight(dataset, cutoff)
    )
    return items + _check_table("profiles", "user_id", dataset.users, cutoff, config)


def _check_table(
    suite: str,
    key: str,
    whole: pa.Table | None,
    cutoff: int,
    config: Config,
    more: Iterable[Measure] = (),
) -> list[CheckResult]:
    table = rows_before(whole, cutoff)
    if table is None:
        if any(own.asset == suite for own in config.checks.expectations):
            setting = f"data.{key.removesuffix('_id')}s"
            raise InputError(f"checks.expectations: there is no {suite} to check; set {setting}")
        return []
    cause = "has no rows" + (" with a created_at before the cutoff" if whole else "")
    measures = [Measure("rows", not len(table), f"the {suite}", cause)]
    if len(table):
        measures += _measure_table(table, key, f" in the {suite}")
        measures += more
    measures = [replace(measure, day=eve_of(cutoff, config)) for measure in measures]
    return judge(suite, measures, config) + check_own(suite, [cutoff], lambda _: table, config)


def _hindsight(dataset: Dataset, cutoff: int) -> Iterator[Measure]:
    """Today's catalogue is read at past cutoffs too, so a running total in it is a leak."""
    table, log = dataset.items, dataset.events
    key = "listing_id" if "listing_id" in log.columns else "item_id"
    if table is None or key not in table.schema.names:
        return
    names = [
        f.name for f in table.schema if is_number(f.type) and not f.name.lower().endswith("_id")
    ]
    if not (names := [name for name in names if not is_serial(table[name])]):
        return
    end, count = log.times.searchsorted(cutoff), len(log[key].vocabulary) + 1
    items, kinds = log[key].codes[:end] + 1, log["event_type"].codes[:end]
    latest = np.zeros(count)
    latest[items] = np.arange(end)
    totals = {"events": np.bincount(items, minlength=count), "latest event": latest}
    for kind, name in enumerate(log["event_type"].vocabulary.ids.to_pylist()[:_MAX_TYPES]):
        totals[f"{name!r} events"] = np.bincount(items[kinds == kind], minlength=count)
    rows = log[key].vocabulary.codes(table[key]) + 1
    active = np.flatnonzero((rows > 0) & (totals["events"][rows] > 0))
    active = active[:: len(active) // _MAX_ROWS + 1]
    behaviour = pd.DataFrame({name: own[rows[active]] for name, own in totals.items()}).rank()
    for name in names if len(active) >= _MIN_ROWS else ():
        both = behaviour.assign(attribute=table[name].take(active).to_pandas().rank())
        likeness = both.corr(min_periods=_MIN_ROWS)["attribute"].iloc[:-1].abs().fillna(0)
        cause = (
            f"follows each item's {likeness.idxmax()}, with a correlation of {likeness.max():.2f}"
        )
        yield Measure("hindsight", likeness.max(), f"{name} in the catalogue", cause)


def _measure_table(table: pa.Table, key: str, where: str) -> Iterator[Measure]:
    names = table.schema.names
    yield Measure("schema", key not in names, key + where, "is missing")
    types = _TYPES | {"created_at": (TIME_TYPE,), "available": (pa.bool_(),)}
    for field in table.schema:
        subject = field.name + where
        is_wrong = field.type not in types.get(field.name, (field.type,))
        yield Measure("schema", is_wrong, subject, f"cannot be of the type {field.type}")
        is_empty = pc.all(pc.is_null(table[field.name], nan_is_null=True)).as_py()
        excuse = "" if field.name in _TYPES else "the column is optional"
        yield Measure("nulls", is_empty, subject, "is empty in every row", excuse=excuse)
    if key in names:
        yield from measure_key(table, "listing_id" if "listing_id" in names else key, where)

    def rules(block: Block) -> Iterator[Breach]:
        for name in names:
            yield from number_rules(block, name, None, allow_nan=True)

    yield from measure_rows(table, rules, where)
    if key == "item_id" and "category_id" in names:
        share = table["category_id"].null_count / len(table)

        def samples() -> Rows:
            return table.filter(table["category_id"].is_null())[:SAMPLES].to_pylist()

        cause = f"is empty in {share:.0%} of the rows"
        yield Measure("categories", share, "category_id" + where, cause, samples)
    if key == "item_id" and "available" in names and table["available"].type == pa.bool_():
        has_any = pc.any(table["available"].fill_null(True)).as_py()
        yield Measure("available", not has_any, "available" + where, "is false in every row")
