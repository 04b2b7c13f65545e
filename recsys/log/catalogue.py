"""The catalogue and the profiles as they were at a cutoff."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.ids import ABSENT, Vocabulary, as_indices
from recsys.log.events import TIME_TYPE, Coded

GROUPS = ("category", "shop", "brand")


def rows_before(table: pa.Table | None, cutoff: int) -> pa.Table | None:
    """The rows created before `cutoff`, and those that do not say when they were."""
    if table is None or "created_at" not in table.schema.names:
        return table
    return table.filter(pc.less(table["created_at"], pa.scalar(cutoff, TIME_TYPE)).fill_null(True))


def aligned(table: pa.Table | None, key: str, vocabulary: Vocabulary) -> pa.Table:
    """One row for each id of `vocabulary`, in its order; null where `table` lacks the id."""
    keys = pa.table({key: vocabulary.ids})
    if table is None:
        return keys
    rows = np.full(len(vocabulary) + 1, ABSENT)
    rows[vocabulary.codes(table[key])] = np.arange(len(table))
    for name, column in zip(table.schema.names, table.take(as_indices(rows[:-1])), strict=True):
        keys = keys if name == key else keys.append_column(name, column)
    return keys


def aligned_items(listings: pa.Table | None, items: Vocabulary) -> pa.Table:
    """The catalogue in the order of `items`. A node takes the commonest labels of its listings."""
    if listings is None or "listing_id" not in listings.schema.names:
        return aligned(listings, "item_id", items)
    node = items.codes(listings["item_id"])
    summaries = {"created_at": "min", "available": "any"}
    columns = {"item_id": items.ids}
    for field in listings.schema:
        values = listings[field.name]
        if field.name in ("item_id", "listing_id"):
            continue
        if field.name == "available":
            values = values.fill_null(True)
        is_label = field.name.endswith("_id") or pa.types.is_large_string(field.type)
        if is_label:
            columns[field.name] = commonest(node, Coded.of(values), len(items))
        elif (
            field.name in summaries
            or pa.types.is_floating(field.type)
            or pa.types.is_integer(field.type)
        ):
            grouped = pa.table({"item_id": listings["item_id"], "value": values})
            grouped = grouped.group_by("item_id", use_threads=False)
            summary = grouped.aggregate([("value", summaries.get(field.name, "mean"))])
            columns[field.name] = aligned(summary, "item_id", items)[1]
    return pa.table(columns)


def line_codes(catalogue: pa.Table) -> np.ndarray:
    """Each item's product line: the items that share its category, shop, brand and every other
    word in the catalogue. ABSENT where it has none of them."""
    lines = np.zeros(len(catalogue), np.int64)
    is_labelled = np.zeros(len(catalogue), bool)
    for field in catalogue.schema:
        is_group = field.name.removesuffix("_id") in GROUPS
        if is_group or (pa.types.is_large_string(field.type) and not field.name.endswith("_id")):
            labels = Coded.of(catalogue[field.name])
            # A title or a description would give every item a line of its own.
            if is_group or len(labels.vocabulary) <= len(catalogue) / 10:
                keys = lines * (len(labels.vocabulary) + 1) + labels.codes + 1
                lines = np.unique(keys, return_inverse=True)[1]
                is_labelled |= labels.codes >= 0
    return np.where(is_labelled, lines, ABSENT).astype(np.int32)


def count_labels(
    owners: np.ndarray, labels: np.ndarray, label_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct (owner, label) codes in ascending order, and the rows that each has."""
    known = (owners >= 0) & (labels >= 0)
    width = max(label_count, 1)
    pairs, counts = np.unique(owners[known] * np.int64(width) + labels[known], return_counts=True)
    return pairs // width, pairs % width, counts


def commonest(owners: np.ndarray, labels: Coded, owner_count: int) -> pa.Array:
    """Each owner's most frequent label; the lowest one on a tie, and null where it has none."""
    owner, label, counts = count_labels(owners, labels.codes, len(labels.vocabulary))
    order = np.lexsort((-counts, owner))
    first = order[np.diff(owner[order], prepend=ABSENT) != 0]
    codes = np.full(owner_count, ABSENT)
    codes[owner[first]] = label[first]
    return labels.vocabulary.decode(codes)
