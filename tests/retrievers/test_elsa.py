import numpy as np
import pytest
from scipy.sparse import csr_array

from recsys.base import memory
from recsys.base.errors import InputError
from recsys.retrievers.linear import Elsa
from recsys.retrievers.linear.elsa import _Optimiser, loss_gradient
from tests.support.contract import RetrieverContract
from tests.support.logs import past_of, random_events


class TestElsa(RetrieverContract):
    kind = Elsa
    settings = {"factors": 16, "views": ["count"], "contact_boost": 2}


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def literal_loss(x, vectors):
    """Half the squared distance between each unit history and its unit reconstruction."""
    return ((unit(x @ vectors @ vectors.T - x) - unit(x)) ** 2).sum() / 2


def numerical_gradient(function, at):
    gradient = np.zeros(at.shape)
    for place in np.ndindex(at.shape):
        nudge = np.zeros(at.shape)
        nudge[place] = 1e-6
        gradient[place] = (function(at + nudge) - function(at - nudge)) / 2e-6
    return gradient


def histories(rng):
    return unit(rng.random((9, 12)) * (rng.random((9, 12)) < 0.3) + np.eye(9, 12))


@pytest.mark.parametrize("seed", range(4))
def test_the_gradient_is_that_of_the_literal_loss(seed):
    rng = np.random.default_rng(seed)
    x, vectors = histories(rng), unit(rng.normal(size=(12, 5)))
    expected = numerical_gradient(lambda a: literal_loss(x, a), vectors)
    found = loss_gradient(csr_array(x), vectors.astype(np.float32))
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_the_steps_are_nadam_on_the_free_vectors():
    rng = np.random.default_rng(0)
    x, optimiser = histories(rng), _Optimiser(12, 5, rng)
    free, mean, square = optimiser.vectors * optimiser.lengths[:, None].astype(float), 0, 0
    for step in (1, 2, 3):
        slope = numerical_gradient(lambda a: literal_loss(x, unit(a)), free)
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        ahead = 0.9 * mean / (1 - 0.9 ** (step + 1)) + 0.1 * slope / (1 - 0.9**step)
        free = free - 0.1 * ahead / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        optimiser.step(loss_gradient(csr_array(x), optimiser.vectors), 0.1)
        np.testing.assert_allclose(optimiser.vectors, unit(free), atol=1e-4)


def test_more_epochs_lower_the_loss():
    past, losses = past_of(random_events()), []
    for epochs in (1, 3, 10):
        model = Elsa.fit(past, Elsa.Settings(factors=8, epochs=epochs))
        x = past.matrix("seen").toarray()[:, model.items]
        losses.append(literal_loss(x, model.arrays["vectors"]))
    assert losses[0] > losses[1] > losses[2]


def test_the_seed_fixes_the_vectors():
    first, again, other = (
        Elsa.fit(past_of(random_events(), seed=seed), Elsa.Settings(factors=8)).arrays["vectors"]
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_it_refuses_what_memory_cannot_hold(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 1000)
    with pytest.raises(InputError, match="factors"):
        Elsa.fit(past_of(random_events()), Elsa.Settings())
