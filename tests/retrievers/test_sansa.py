import numpy as np
import pytest
from scipy.sparse import csr_array

from recsys.base import memory
from recsys.base.blocks import use_threads
from recsys.base.errors import InputError
from recsys.retrievers.linear import Sansa, sansa
from recsys.retrievers.linear.cholesky import incomplete_cholesky
from recsys.retrievers.linear.products import parts
from tests.support.contract import RetrieverContract
from tests.support.logs import past_of, random_events


class TestSansa(RetrieverContract):
    kind = Sansa
    settings = {"entries_per_item": 20, "views": ["count"], "contact_weighting": "input"}


def weights_of(model):
    count = len(model.items)
    units = np.arange(count + 1), np.arange(count, dtype=np.int32), np.ones(count, np.float32)
    return model.multiply(*units)


def scaled_ease(x, regularization):
    x = x / np.sqrt(np.linalg.norm(x.T @ x, axis=0))
    inverse = np.linalg.inv(x.T @ x + regularization * np.eye(x.shape[1]))
    return np.eye(len(inverse)) - inverse / np.diag(inverse)


def error_of(past, **settings):
    model = Sansa.fit(past, Sansa.Settings(regularization=0.5, **settings))
    exact = scaled_ease(past.matrix(model.settings.fit_view).toarray()[:, model.items], 0.5)
    return np.linalg.norm(weights_of(model) - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("fit_view", ["seen", "time_decay"])
def test_with_room_for_every_entry_it_is_ease_on_the_scaled_matrix(fit_view):
    past = past_of(random_events())
    assert error_of(past, entries_per_item=1000, scans=30, fit_view=fit_view) < 1e-5


def test_more_entries_and_more_scans_come_closer():
    past = past_of(random_events())
    by_entries = [error_of(past, entries_per_item=entries) for entries in (5, 20, 60)]
    by_scans = [error_of(past, entries_per_item=90, scans=scans) for scans in (0, 1, 3)]
    assert by_entries[0] > by_entries[1] > by_entries[2]
    assert by_scans[0] > by_scans[1] > by_scans[2]


@pytest.mark.parametrize("seed", range(4))
def test_the_incomplete_factor_is_cholesky_with_small_entries_dropped(seed):
    rng, count, limit = np.random.default_rng(seed), 25, 4
    x = (rng.random((40, count)) * (rng.random((40, count)) < 0.2)).astype(np.float32)
    gram, lower, diagonal = x.T @ x + 3 * np.eye(count), np.eye(count), np.zeros(count)
    for j in range(count):
        column = gram[j:, j] - lower[j:, :j] @ (diagonal[:j] * lower[j, :j])
        diagonal[j] = column[0]
        kept = 1 + np.argsort(-np.abs(column[1:]))[:limit]
        lower[j + kept, j] = column[kept] / column[0]
    lengths, pivots = np.zeros(count, np.int64), np.zeros(count)
    rows, values = np.zeros((count, limit), np.int32), np.zeros((count, limit), np.float32)
    sides = parts(csr_array(x)), parts(csr_array(x.T))
    assert incomplete_cholesky(*sides, 3.0, (lengths, rows, values), pivots)
    found = np.eye(count)
    for j in range(count):
        found[rows[j, : lengths[j]], j] = values[j, : lengths[j]]
    np.testing.assert_allclose(found, lower, atol=1e-5)
    np.testing.assert_allclose(pivots, diagonal, 1e-5)


def test_a_breakdown_is_mended_by_a_larger_diagonal(monkeypatch):
    shifts = []

    def watched(by_user, by_item, shift, *results):
        shifts.append(shift)
        return incomplete_cholesky(by_user, by_item, shift, *results)

    monkeypatch.setattr(sansa, "incomplete_cholesky", watched)
    settings = Sansa.Settings(regularization=1e-6, entries_per_item=30)
    model = Sansa.fit(past_of(random_events(users=20)), settings)
    assert len(shifts) > 1
    assert np.isfinite(weights_of(model)).all()


def test_threads_and_blocks_change_no_bit(monkeypatch):
    past, settings = past_of(random_events()), Sansa.Settings(entries_per_item=12)
    with use_threads(1):
        serial = Sansa.fit(past, settings)
    monkeypatch.setattr(sansa, "_ITEMS_PER_BLOCK", 7)
    with use_threads(3):
        np.testing.assert_equal(Sansa.fit(past, settings).arrays, serial.arrays)
    assert np.diff(serial.arrays["encoder_offsets"]).max() == 12 + 1


def test_it_refuses_what_memory_cannot_hold(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 1000)
    with pytest.raises(InputError, match="entries_per_item"):
        Sansa.fit(past_of(random_events()), Sansa.Settings())
