"""The suites of what a run makes from the snapshots: training rows, models and lists."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_checks.custom import check_own
from data_checks.results import CheckResult
from data_checks.tables import (
    Block,
    Breach,
    against_previous,
    measure_key,
    measure_rows,
    nulls_of,
    number_rules,
    repeated,
    tally,
    totals,
)
from data_checks.verdicts import Measure, eve_of, judge
from recsys.base.blocks import map_blocks
from recsys.base.tables import declared
from recsys.config import Config
from recsys.log.cutoffs import spell_time

_TRAINING_COLUMNS = ["user_id", "item_id", "label", "targets"]
_LIST_COLUMNS = ["user_id", "item_id", "rank", "score"]
_FLOATS_PER_BLOCK = 1 << 20


def check_training_table(tables: Mapping[int, pa.Table], config: Config) -> list[CheckResult]:
    filled = {cutoff: tables[cutoff] for cutoff in sorted(tables) if len(tables[cutoff])}
    cause = "has no rows at any cutoff: no candidate was a target"
    measures = [Measure("rows", not filled, "the training table", cause)]
    sound = []
    for cutoff, table in filled.items():
        where = f" at {spell_time(cutoff, config.data.timezone)}"
        is_wrong = not _is_training_schema(table.schema)
        cause = "is not user_id, item_id, label, targets and declared float32 features"
        own = [Measure("schema", is_wrong, "the training table" + where, cause)]
        if not is_wrong:
            own += measure_rows(table, _training_rules, where)
            sound.append(table)
        measures += [replace(measure, day=eve_of(cutoff, config)) for measure in own]
    if sound:
        rows = sum(len(table) for table in sound)
        positives = sum(pc.sum(table["label"]).as_py() or 0 for table in sound)
        cause = f"is 1 in {positives:,} of {rows:,} rows"
        measures.append(Measure("label_rate", abs(positives / rows - 0.5) + 0.5, "label", cause))
        columns = (column for table in sound for column in table.columns[len(_TRAINING_COLUMNS) :])
        is_empty = all(pc.all(pc.is_null(column, nan_is_null=True)).as_py() for column in columns)
        measures.append(Measure("nulls", is_empty, "every feature", "is missing in every row"))
    results = judge("training_table", measures, config)
    return results + check_own("training_table", filled, filled.__getitem__, config)


def _is_training_schema(schema: pa.Schema) -> bool:
    features = [feature.name for feature in declared(schema)]
    return (
        schema.names == _TRAINING_COLUMNS + features
        and schema.field("label").type == pa.int8()
        and {schema.field(name).type for name in features} == {pa.float32()}
    )


def _training_rules(block: Block) -> Iterator[Breach]:
    for name in _TRAINING_COLUMNS:
        yield Breach("nulls", name, "has {} nulls", nulls_of(block.values(name)))
    labels = block.values("label").fill_null(0).to_numpy()
    yield Breach("range", "label", "has {} values other than 0 and 1", (labels < 0) | (labels > 1))
    for feature in declared(block.table.schema):
        yield from number_rules(block, feature.name, feature, allow_nan=True)


def check_lists(
    batches: Iterable[pa.RecordBatch], user_count: int, config: Config
) -> list[CheckResult]:
    """Reads the batches once, and holds only one id for each list."""
    tallies, users, misshapen = [], [], 0
    for batch in batches:
        if not set(_LIST_COLUMNS) <= set(batch.schema.names):
            misshapen += 1
        elif len(batch):
            block = Block(pa.table(batch).select(_LIST_COLUMNS))
            ids = block.values("user_id")
            changes = against_previous(np.array([0]), ids, pc.not_equal)
            offsets = np.concatenate([[0], np.flatnonzero(changes), [len(ids)]])
            users.append(ids.take(offsets[:-1]))
            tallies.append(tally(block, partial(_list_rules, offsets, config.task.k)))
    served, where = sum(map(len, users)), " in the lists"
    cause = f"are {served:,}, for {user_count:,} users"
    measures = [
        Measure("schema", misshapen, "the lists", f"lack one of {', '.join(_LIST_COLUMNS)}"),
        Measure("rows", not served, "the lists", "have no rows"),
        Measure("users_served", max(1 - served / max(user_count, 1), 0), "the lists", cause),
        Measure("keys", max(served - user_count, 0), "the lists", cause),
        *totals(tallies, where),
    ]
    if users:
        measures += measure_key(pa.table({"user_id": pa.concat_arrays(users)}), "user_id", where)
    return judge("lists", measures, config)


def _list_rules(offsets: np.ndarray, k: int, block: Block) -> Iterator[Breach]:
    for name in _LIST_COLUMNS:
        yield Breach("nulls", name, "has {} nulls", nulls_of(block.values(name)))
    yield from number_rules(block, "score", None)
    places = np.arange(1, offsets[-1] + 1) - offsets[:-1].repeat(np.diff(offsets))
    ranks = block.values("rank").to_numpy(zero_copy_only=False)
    yield Breach("ranks", "rank", "is not the row's place in {} rows", ranks != places)
    yield Breach("list_lengths", "rank", f"is beyond k = {k} in {{}} rows", places > k)
    repeats = repeated(offsets, block.values("item_id"))
    yield Breach("duplicates", "item_id", "is repeated for its user in {} rows", repeats)
    rises = against_previous(offsets, block.values("score"), pc.greater)
    yield Breach("sorted", "score", "rises in {} rows", rises)


def check_model(
    name: str,
    folders: Sequence[Path],
    figures: Sequence[Mapping[str, float | int | str]],
    config: Config,
) -> list[CheckResult]:
    """The suite of any other asset: its files and the figures that it reports."""
    measures = [Measure("files", not folders, name, "has no folder")]
    for folder in folders:
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        measures.append(Measure("files", not paths, str(folder), "has no files"))
        for path in paths:
            is_empty = not path.stat().st_size
            measures.append(Measure("files", is_empty, str(path), "is empty"))
            # The thresholds of a tree may be infinite.
            is_forest = "forest" in (folder.name, *path.relative_to(folder).parent.parts)
            if path.suffix == ".npy" and not (is_empty or is_forest):
                measures.append(_measure_array(path))
    for row in figures:
        for key, value in row.items():
            if not isinstance(value, str):
                is_wrong, samples = not math.isfinite(value), [dict(row)]
                measures.append(Measure("finite", is_wrong, key, f"is {value}", samples.copy))
    return judge(name, measures, config)


def _measure_array(path: Path) -> Measure:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False).ravel("K")
    except ValueError as error:
        return Measure("files", True, str(path), f"cannot be read ({error})")
    size = len(values) if values.dtype.kind == "f" else 0
    finite = sum(
        map_blocks(lambda at: np.count_nonzero(np.isfinite(values[at])), size, _FLOATS_PER_BLOCK)
    )
    return Measure(
        "finite", int(size - finite), str(path), f"has {size - finite:,} NaN or infinities"
    )
