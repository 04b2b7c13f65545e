"""Between ragged lists and plain Python ones."""

import numpy as np

from recsys.base.ragged import ItemLists, offsets_of


def item_lists(lists, scores=None):
    items = np.array([item for own in lists for item in own], np.int32)
    values = np.zeros(len(items)) if scores is None else np.array(scores)
    return ItemLists(offsets_of(np.array(list(map(len, lists)))), items, values.astype(np.float32))


def as_lists(lists):
    return [part.tolist() for part in np.split(lists.items, lists.offsets[1:-1])]
