import numpy as np
import pytest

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
