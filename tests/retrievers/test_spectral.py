import numpy as np
import pandas as pd

from recsys.retrievers.spectral import Spectral
from tests.support.contract import RetrieverContract
from tests.support.lists import item_lists
from tests.support.logs import START, past_of, queries_of, random_events


class TestSpectral(RetrieverContract):
    kind = Spectral
    settings = {"width": 12}


class TestCappedSpectral(RetrieverContract):
    kind = Spectral
    settings = {"width": 12, "max_items": 70, "max_entries": 1500}


def test_every_column_equals_a_dense_eigendecomposition():
    events = random_events()
    past = past_of(events)
    model = Spectral.fit(past, Spectral.Settings(width=9, iterations=200, visit_weight=0))
    seen = past.matrix("seen").toarray().astype(float)
    graph = seen / np.sqrt(np.outer(seen.sum(1) + 1, seen.sum(0) + 2.5))
    values, vectors = np.linalg.eigh(graph.T @ graph)
    vectors = vectors[:, -9:] * values[-9:] ** 0.75
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    weights = past.matrix("weight").toarray()[5]
    taste = weights @ vectors / np.linalg.norm(weights @ vectors)
    ages = (events["timestamp"].max() - events["timestamp"]) / pd.Timedelta(hours=6)
    recent = (0.5**ages).groupby(events["item_id"]).sum().to_numpy() + 0.5
    cosines = vectors @ vectors[np.argsort(-weights)[: min(16, np.count_nonzero(weights))]].T
    expected = [vectors @ taste * (recent / recent.max()) ** 0.4, vectors @ taste]
    found = model.score(queries_of(past, [5]), item_lists([range(len(vectors))]))
    np.testing.assert_allclose(found, [*expected, cosines.max(1), cosines[:, 0]], atol=1e-3)


def test_it_relates_items_that_no_user_shares():
    chains = [
        (10 * chain + n, 10 * chain + n + step)
        for chain in (0, 1)
        for n in range(4)
        for step in (0, 1)
    ]
    past = past_of(pd.DataFrame(chains, columns=["user_id", "item_id"]).assign(timestamp=START))
    model = Spectral.fit(past, Spectral.Settings(width=2, iterations=100))
    assert set(model.propose(queries_of(past, [0]), 3).items) == {2, 3, 4}
