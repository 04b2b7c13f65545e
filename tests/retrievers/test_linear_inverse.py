import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from recsys.base.blocks import use_threads
from recsys.retrievers.linear import sweep
from recsys.retrievers.linear.conjugate import by_conjugate_gradients
from recsys.retrievers.linear.inverse import by_items, by_users, bytes_needed, cheapest_route
from recsys.retrievers.linear.products import parts, sparse_times_dense, sparse_times_dense_at

ROUTES = [by_items, by_users, by_conjugate_gradients]


def skewed(users, items, pairs, seed=0, scale=0.3):
    rng = np.random.default_rng(seed)
    places = rng.integers(0, users, pairs), (items * rng.random(pairs) ** 2).astype(int)
    return csr_array((scale * rng.random(pairs, np.float32), places), (users, items))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("users", "items", "pairs"), [(1, 1, 1), (5, 33, 20), (40, 300, 2000), (600, 257, 2500)]
)
@pytest.mark.parametrize("seed", range(2))
def test_every_route_gives_the_inverse(route, users, items, pairs, seed):
    matrix = skewed(users, items, pairs, seed)
    z = matrix.toarray().astype(float)
    np.testing.assert_allclose(route(matrix), np.linalg.inv(np.eye(items) + z.T @ z), atol=3e-6)
    assert np.array_equal(matrix.toarray(), z)


@pytest.mark.parametrize(("size", "pivot"), [(1, 4), (40, 8), (53, 16), (53, 64)])
def test_the_sweep_reads_only_the_lower_triangle(size, pivot, monkeypatch):
    monkeypatch.setattr(sweep, "PIVOT", pivot)
    monkeypatch.setattr(sweep, "_TILE_ROWS", 5)
    monkeypatch.setattr(sweep, "_TILE_COLUMNS", 11)
    root = np.random.default_rng(size).normal(size=(size, size))
    whole = root @ root.T + np.eye(size)
    matrix = np.where(np.tri(size), whole, np.nan)
    sweep.invert_in_place(matrix)
    np.testing.assert_allclose(matrix, np.linalg.inv(whole), atol=1e-10)


def test_conjugate_gradients_give_the_same_bits_on_any_threads():
    matrix = skewed(900, 500, 4000)
    with use_threads(1):
        serial = by_conjugate_gradients(matrix)
    with use_threads(3):
        assert np.array_equal(by_conjugate_gradients(matrix), serial)


def test_conjugate_gradients_never_return_an_unfinished_inverse():
    with pytest.raises(np.linalg.LinAlgError):
        by_conjugate_gradients(skewed(200, 300, 3000, scale=1e5))


def test_the_route_suits_the_shape_of_the_log():
    assert cheapest_route(skewed(5000, 500, 50_000)) is by_items
    assert cheapest_route(skewed(300, 5000, 100_000)) is by_users
    assert cheapest_route(skewed(10_000, 10_000, 50_000)) is by_conjugate_gradients


@pytest.mark.parametrize(
    ("route", "users"), [(by_items, 3000), (by_users, 300), (by_conjugate_gradients, 3000)]
)
def test_no_route_holds_a_second_matrix(route, users, monkeypatch):
    monkeypatch.setattr(sweep, "PIVOT", 64)
    monkeypatch.setattr(sweep, "_TILE_ROWS", 64)
    matrix = skewed(users, 1500, 6000)
    route(matrix[:50, :70])
    tracemalloc.start()
    with use_threads(1):
        size = route(matrix).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size < peak < min(1.3 * size, bytes_needed(matrix))


@pytest.mark.parametrize("seed", range(3))
def test_both_products_give_the_bits_of_a_plain_sum(seed):
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(30, 2500)).astype(np.float32)
    offsets, rows, values = parts(random_array((9, 30), density=0.2, rng=rng).tocsr())
    expected = np.zeros((9, 2500), np.float32)
    for user, row, value in zip(np.arange(9).repeat(np.diff(offsets)), rows, values, strict=True):
        expected[user] += value * dense[row]
    assert np.array_equal(sparse_times_dense(offsets, rows, values, dense), expected)
    columns = rng.integers(0, 2500, (9, 6), np.int32)
    found = sparse_times_dense_at(
        offsets, rows, np.stack([values, 2 * values]), dense, np.arange(10) * 6, columns.ravel()
    )
    wanted = np.take_along_axis(expected, columns, axis=1).ravel()
    assert np.array_equal(found, [wanted, 2 * wanted])
