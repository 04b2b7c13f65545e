"""Visits: runs of one user's events without a long pause, such as a session or a basket."""

import numpy as np
from scipy.sparse import csr_array

from recsys.base.ragged import offsets_of
from recsys.history.past import Past
from recsys.history.views import distinct_items, in_window
from recsys.log.calendar import to_micros

# A bot never pauses, and the pairs of its one visit would be quadratic in its events.
_MAX_EVENTS = 200


def visit_matrix(past: Past) -> csr_array:
    """Ones in a row for each visit to two or more items."""
    histories = in_window(past.log.histories, past.rules)
    owners, times = histories.owners, histories.times
    begins = np.ones(len(times), bool)
    pauses = np.diff(times) > to_micros(past.config.history.visit_gap)
    begins[1:] = pauses | (owners[1:] != owners[:-1])
    starts = np.flatnonzero(begins)
    for visit in np.flatnonzero(np.diff(starts, append=len(times)) > _MAX_EVENTS):
        end = starts[visit + 1] if visit + 1 < len(starts) else len(times)
        begins[starts[visit] : end : _MAX_EVENTS] = True
    visits = distinct_items(begins.cumsum() - 1, histories.items, int(begins.sum()))
    lengths = visits.lengths
    items = visits.items[(lengths > 1).repeat(lengths)]
    offsets = offsets_of(lengths[lengths > 1])
    ones = np.ones(len(items), np.float32)
    return csr_array((ones, items, offsets), (len(offsets) - 1, len(past.items)))
