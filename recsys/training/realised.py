"""The recall that published lists turned out to have, by the rules of the evaluation."""

import numpy as np
import pyarrow as pa

from recsys.base.ids import Vocabulary
from recsys.config import Config
from recsys.history.views import distinct_items
from recsys.log.cutoffs import is_target
from recsys.log.events import EventLog


def realised_recalls(
    lists: pa.Table, log: EventLog, cutoff: int, end: int, config: Config
) -> np.ndarray:
    """For each listed user with an event before `cutoff` and a target from then until `end`."""
    users = Vocabulary.of(lists["user_id"])
    owners = log["user_id"].codes_in(users)[: log.times.searchsorted(end)]
    rows = np.flatnonzero(owners >= 0)
    owners, own = owners[rows], log.rows(rows)
    items, is_past = own["item_id"], own.times < cutoff
    is_seen = is_past & own.is_of(config.task.exclude_seen)
    is_wanted = ~is_past & is_target(own, config) & np.isin(owners, owners[is_past])
    seen, targets = (
        distinct_items(owners[mask], items.codes[mask], len(users)) for mask in (is_seen, is_wanted)
    )
    targets = targets.where(~targets.within(seen))
    listed = items.vocabulary.codes(lists["item_id"])
    given = distinct_items(
        users.codes(lists["user_id"])[listed >= 0], listed[listed >= 0], len(users)
    )
    hits = np.bincount(targets.owners, targets.within(given), len(users))
    return hits[targets.lengths > 0] / targets.lengths[targets.lengths > 0]
