"""The suite of a view: its table at each cutoff, judged by the features that it declares."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_checks.custom import check_own
from data_checks.results import CheckResult
from data_checks.tables import (
    Block,
    Breach,
    against_previous,
    is_list,
    is_number,
    measure_key,
    measure_rows,
    nulls_of,
    number_rules,
    repeated,
)
from data_checks.verdicts import Measure, eve_of, judge
from recsys.base.ids import contiguous
from recsys.base.ragged import owners_of
from recsys.base.tables import Feature, declared, decoded_schema
from recsys.config import Config
from recsys.log.cutoffs import spell_time

_LIST_COLUMNS = {
    "neighbours": ("neighbour_ids", "similarities"),
    "events": ("item_ids", "event_types", "age_seconds"),
    "matrix": ("item_ids", "values"),
    "features": (),
}
_NO_ROWS, _ALL_NULL = "has no rows", "is null in every row"
_MAY_BE_EMPTY = ("history_contact", "history_return_days")
# Below this many rows, chance alone moves a distribution far.
_MIN_DRIFT_ROWS = 100


def check_snapshots(view: str, tables: Mapping[int, pa.Table], config: Config) -> list[CheckResult]:
    cutoffs = sorted(tables)
    measures = [Measure("rows", not tables, view, "has no snapshot")]
    for cutoff in cutoffs:
        where = f" at {spell_time(cutoff, config.data.timezone)}"
        own = _measure_table(
            view, tables[cutoff], decoded_schema(tables[cutoffs[-1]].schema), where
        )
        for measure in own:
            is_emptiness = measure.cause in (_NO_ROWS, _ALL_NULL)
            excuse = _excuse(view, cutoff == cutoffs[-1], config) if is_emptiness else ""
            measures.append(replace(measure, day=eve_of(cutoff, config), excuse=excuse))
    measures += _drift(tables, config)
    return judge(view, measures, config) + check_own(view, cutoffs, tables.__getitem__, config)


def _excuse(view: str, is_live: bool, config: Config) -> str:
    if not is_live:
        return "a training cutoff may come before such data began"
    if _kind(view) == "neighbours" and config.retrieval.shares == "measured":
        return "other retrievers take its share"
    return ""


def _kind(view: str) -> str:
    if view.endswith("_neighbours"):
        return "neighbours"
    if view.startswith("history_"):
        return "matrix"
    return "events" if view == "user_history" else "features"


def _measure_table(view: str, table: pa.Table, latest: pa.Schema, where: str) -> Iterator[Measure]:
    yield Measure("rows", not len(table), view + where, _NO_ROWS)
    schema = list(_measure_schema(view, decoded_schema(table.schema), latest, where))
    yield from schema
    if not len(table) or any(measure.value for measure in schema):
        return
    yield from measure_key(table, table.schema.names[0], where)
    for feature in declared(table.schema):
        column, subject = table[feature.name], feature.name + where
        is_empty = feature.nulls != "any" and column.null_count == len(table)
        yield Measure("nulls", is_empty, subject, _ALL_NULL)
        if feature.name in _LIST_COLUMNS[_kind(view)] and not view.startswith(_MAY_BE_EMPTY):
            longest = pc.max(pc.list_value_length(column)).as_py()
            yield Measure("rows", not longest, subject, "is an empty list in every row")
    yield from measure_rows(table, partial(_rules, _kind(view)), where)


def _measure_schema(
    view: str, schema: pa.Schema, latest: pa.Schema, where: str
) -> Iterator[Measure]:
    features = [feature.name for feature in declared(schema)]
    is_wrong = not features or schema.names[1:] != features
    yield Measure("schema", is_wrong, view + where, "is not a key followed by declared features")
    for name in _LIST_COLUMNS[_kind(view)]:
        is_wrong = name not in features or not is_list(schema.field(name).type)
        yield Measure("schema", is_wrong, name + where, "is missing or is not a list")
    for name in sorted(set(schema.names) & set(latest.names)):
        kind, newest = schema.field(name).type, latest.field(name).type
        yield Measure("schema", kind != newest, name + where, f"is {kind}, but later {newest}")
    for name in sorted(set(schema.names) ^ set(latest.names)):
        cause = "is in only one of this snapshot and the latest"
        yield Measure("schema", True, name + where, cause)


def _rules(kind: str, block: Block) -> Iterator[Breach]:
    for feature in declared(block.table.schema):
        name = feature.name
        if feature.nulls == "never":
            yield Breach("nulls", name, "has {} nulls", nulls_of(contiguous(block.table[name])))
        if name in block.lists:
            yield Breach("nulls", name, "has {} null members", nulls_of(block.values(name)), True)
        yield from number_rules(block, name, feature)
    if kind == "features":
        return
    first = _LIST_COLUMNS[kind][0]
    offsets, ids = block.lists[first]
    for name, (own, _) in block.lists.items():
        cause = f"has {{}} lists of another length than {first}"
        yield Breach("list_lengths", name, cause, np.diff(own) != np.diff(offsets))
    if kind == "matrix":
        mask = against_previous(offsets, ids, pc.less_equal)
        yield Breach("sorted", first, "has {} items repeated or not ascending", mask, True)
    elif kind == "events":
        yield Breach("list_lengths", first, "has {} empty histories", np.diff(offsets) == 0)
        mask = against_previous(*block.lists["age_seconds"], pc.greater)
        yield Breach("sorted", "age_seconds", "has {} events not oldest first", mask, True)
        mask = block.values("age_seconds").to_numpy(zero_copy_only=False) <= 0
        yield Breach("leaks", "age_seconds", "has {} events at or after the cutoff", mask, True)
    else:
        mask = against_previous(*block.lists["similarities"], pc.greater)
        yield Breach("sorted", "similarities", "has {} values above the one before", mask, True)
        yield Breach(
            "duplicates",
            first,
            "has {} repeated neighbours",
            repeated(offsets, contiguous(block.table[first]).flatten()),
            True,
        )
        owners = block.values(block.table.schema.names[0]).take(owners_of(offsets))
        mask = pc.equal(ids, owners).fill_null(False).to_numpy(zero_copy_only=False)
        yield Breach("self_links", first, "has {} links from an item to itself", mask, True)


def _drift(tables: Mapping[int, pa.Table], config: Config) -> Iterator[Measure]:
    """The Kolmogorov-Smirnov distance between consecutive cutoffs, beyond a factor of two.

    Counts and ages grow from one cutoff to the next, and that is no drift.
    """
    cutoffs = sorted(cutoff for cutoff in tables if len(tables[cutoff]) >= _MIN_DRIFT_ROWS)
    if len(cutoffs) < 2:
        return
    shapes = {cutoff: dict(_shapes(tables[cutoff])) for cutoff in cutoffs}
    for before, cutoff in pairwise(cutoffs):
        for name in (name for name in shapes[cutoff] if name in shapes[before]):
            old, new = shapes[before][name], shapes[cutoff][name]
            moved = max(
                abs(old[0] - new[0]), (old[:-1] - new[1:]).max(), (new[:-1] - old[1:]).max()
            )
            subject = f"{name} at {spell_time(cutoff, config.data.timezone)}"
            since = spell_time(before, config.data.timezone)
            cause = f"has drifted: {moved:.0%} of it has moved since {since}"
            yield Measure("drift", moved, subject, cause, day=eve_of(cutoff, config))


def _shapes(table: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
    """The cumulative share of each number's rows: null first, then by powers of two."""
    for field in table.schema:
        is_feature = b"feature" in (field.metadata or {}) and is_number(field.type)
        if is_feature and Feature.of(field).role == "number":
            bits = table[field.name].drop_null().to_numpy().astype(np.float32).view(np.uint32)
            counts = np.bincount(bits >> 23, minlength=512)  # The sign and the exponent.
            ordered = np.concatenate(
                [[table[field.name].null_count], counts[:255:-1], counts[:256]]
            )
            yield field.name, ordered.cumsum() / len(table)
