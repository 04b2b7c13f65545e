"""A catalogue for `random_events`, and checks for retrievers that read one."""

import dataclasses

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.base.ragged import ItemLists
from tests.support.logs import queries_of


def catalogue():
    """A category is a topic, and has two shops."""
    item = np.arange(90)
    return pd.DataFrame({"item_id": item * 11 + 5, "category_id": item // 10, "shop_id": item // 5})


def with_catalogue(past):
    return dataclasses.replace(past, listings=pa.table(catalogue()))


def every_item(past):
    users, count = len(past.log.users), len(past.items)
    items = np.tile(np.arange(count, dtype=np.int32), users)
    return ItemLists.unscored(np.arange(users + 1) * count, items)


def assert_silent(kind, settings, past, column, folder):
    kind.fit(past, settings).save(folder)
    model, queries = kind.load(folder, settings), queries_of(past)
    assert model.propose(queries, 5).lengths.tolist() == [0] * len(queries)
    scores = model.score(queries, every_item(past))
    assert len(scores) == len(model.columns)
    assert np.isnan(scores).all()
    assert column in model.summary()["note"]
