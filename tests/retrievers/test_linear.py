import numpy as np
import pandas as pd
import pytest
from scipy.sparse import eye_array

from recsys.base import memory
from recsys.base.errors import InputError
from recsys.retrievers.linear import LinearAutoencoder
from tests.support.contract import RetrieverContract
from tests.support.logs import past_of, random_events


class TestEase(RetrieverContract):
    kind = LinearAutoencoder


class TestEverySettingAtOnce(RetrieverContract):
    kind = LinearAutoencoder
    settings = {
        "max_items": 80,
        "dropout": 0.3,
        "diagonal": 0.1,
        "item_exponent": 0.2,
        "user_exponent": 0.3,
        "fit_view": "time_decay",
        "query": "position_decay",
        "contact_boost": 2,
        "contact_weighting": "output",
        "views": ["count", "contact_days"],
    }


def fitted(past, **settings):
    return LinearAutoencoder.fit(past, LinearAutoencoder.Settings(**settings))


def literal_weights(x, regularization, dropout, diagonal, item_exponent, user_exponent):
    x = x[x.any(axis=1)]
    gram = x.T @ np.diag(np.count_nonzero(x, axis=1) ** -float(user_exponent)) @ x
    penalties = regularization + dropout / (1 - dropout) * np.diag(x.T @ x)
    inverse = np.linalg.inv(gram + np.diag(penalties))
    factors = np.maximum(penalties, (1 - diagonal) / np.diag(inverse))
    degrees = np.count_nonzero(x, axis=0) ** float(item_exponent)
    return np.diag(degrees) @ (np.eye(len(gram)) - inverse * factors) @ np.diag(1 / degrees)


@pytest.mark.parametrize("fit_view", ["seen", "count"])
@pytest.mark.parametrize("exponents", [(0, 0), (0.2, 0.7)])
@pytest.mark.parametrize("dropout", [0, 0.4])
@pytest.mark.parametrize("diagonal", [0, 0.25, 1])
def test_weights_follow_the_closed_form(diagonal, dropout, exponents, fit_view):
    past = past_of(random_events())
    settings = {"regularization": 15, "dropout": dropout, "diagonal": diagonal}
    settings |= {"item_exponent": exponents[0], "user_exponent": exponents[1]}
    model = fitted(past, max_items=70, fit_view=fit_view, **settings)
    x = past.matrix(fit_view).toarray()[:, model.items].astype(float)
    weights = model.arrays["weights"]
    assert weights.dtype == np.float32
    np.testing.assert_allclose(weights, literal_weights(x, **settings), atol=3e-6)


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    past = past_of(random_events(items=30))
    model = fitted(past, regularization=7)
    x = past.matrix("seen").toarray()[:, model.items].astype(float)
    for slot, column in enumerate(model.arrays["weights"].T):
        others = np.delete(x, slot, axis=1)
        ridge = np.linalg.solve(others.T @ others + 7 * np.eye(29), others.T @ x[:, slot])
        np.testing.assert_allclose(column, np.insert(ridge, slot, 0), atol=3e-6)


def test_a_fit_too_large_for_memory_is_refused_before_it_starts():
    count = 2_000_000
    matrix = eye_array(count, dtype=np.float32, format="csr")
    with pytest.raises(InputError, match=r"2,000,000 items needs 16\d{3}\.\d GB.*max_items.*sansa"):
        LinearAutoencoder.learn(matrix, LinearAutoencoder.Settings(), 0)


def test_a_containers_limit_bounds_the_free_memory(tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", limit)
    limit.write_text("max\n")
    fitted(past_of(random_events()))
    limit.write_text("1000000\n")
    with pytest.raises(InputError, match=r"and 0\.0 GB is free"):
        fitted(past_of(random_events()))


def test_a_penalty_too_small_for_float32_is_named():
    events = random_events()
    twins = pd.concat([events, events.assign(item_id=events.item_id + 1)])
    with pytest.raises(InputError, match="regularization of 1e-09"):
        fitted(past_of(twins), regularization=1e-9)


def test_the_weights_are_mapped_at_load(tmp_path):
    model = fitted(past_of(random_events()))
    model.save(tmp_path)
    loaded = LinearAutoencoder.load(tmp_path, model.settings)
    assert isinstance(loaded.arrays["weights"].base, np.memmap)
    assert loaded.summary() == model.summary()
