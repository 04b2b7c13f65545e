import numpy as np
import pytest

from recsys.ranking.mean_variance import MeanVariance, limit_tail, mean_variance


def literal_statistic(values, labels):
    missing = np.isnan(values)
    at_most = (values <= values[:, None]) | missing  # Row i marks the rows with a value up to i's.
    return sum(
        (labels == label).mean()
        * ((at_most[:, labels == label].mean(axis=1) - at_most.mean(axis=1)) ** 2).sum()
        for label in np.unique(labels)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [2, 3, 40])
@pytest.mark.parametrize("seed", range(4))
def test_it_equals_the_formula_with_ties_and_missing_values(dtype, classes, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, classes, 300) * 5 - 7
    values = np.round(rng.normal(size=300) + (labels > 0), seed).astype(dtype)
    values[:60] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], 60)
    result = mean_variance(values, labels)
    assert result.statistic == pytest.approx(literal_statistic(values, labels), rel=1e-10)
    assert result.index == result.statistic / 300
    assert result.p_value == limit_tail(result.statistic, len(set(labels)))


def test_only_the_order_of_values_and_the_grouping_of_labels_matter():
    rng = np.random.default_rng(0)
    values, labels = rng.integers(0, 50, 500), rng.random(500) < 0.2
    expected = mean_variance(values.astype(np.float32), labels).statistic
    for same in (values + 2**60, 1 + values * 1e-12, np.exp(values)):
        found = mean_variance(same, np.where(labels, "yes", "no")).statistic
        assert found == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("values", "labels"),
    [([], []), ([1, 2], [1, 1]), ([3, 3, 3], [0, 1, 0]), ([np.nan] * 3, [0, 1, 2])],
)
def test_nothing_to_compare_is_no_evidence(values, labels):
    found = mean_variance(np.array(values, np.float32), np.array(labels, int))
    assert found == MeanVariance(0, 0, 1)


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="do not match"):
        mean_variance(np.zeros(3), np.zeros(2))


@pytest.mark.parametrize(
    ("classes", "quantiles"),
    [
        (2, [0.1189, 0.3473, 0.4614, 0.7435]),
        (4, [0.4414, 0.8412, 1.0002, 1.3586]),
        (10, [1.4379, 2.0964, 2.3258, 2.8111]),
    ],
)
def test_the_tail_meets_known_quantiles(classes, quantiles):
    tails = [limit_tail(quantile, classes) for quantile in quantiles]
    np.testing.assert_allclose(tails, [0.5, 0.1, 0.05, 0.01], 1e-3)


@pytest.mark.parametrize("statistic", [0.002, 0.02, 0.3, 1 / 3, 0.34, 2, 30, 120])
def test_the_tail_of_three_classes_equals_its_series(statistic):
    terms = np.arange(1, 500)
    series = 2 * ((-1.0) ** (terms + 1) * np.exp(-((np.pi * terms) ** 2) * statistic / 2)).sum()
    assert limit_tail(statistic, 3) == pytest.approx(series, rel=1e-8, abs=0)


@pytest.mark.parametrize("classes", [2, 7, 100, 100_000])
def test_the_tail_falls_and_has_the_laws_mean(classes):
    mean, deviation = (classes - 1) / 6, np.sqrt((classes - 1) / 45)
    grid = np.linspace(max(mean - 8 * deviation, 0), mean + 16 * deviation, 300)
    tails = np.array([limit_tail(statistic, classes) for statistic in grid])
    assert (np.diff(tails) <= 1e-12).all()
    assert grid[0] + np.trapezoid(tails, grid) == pytest.approx(mean, abs=deviation / 100)
    assert (limit_tail(0.0011, classes), limit_tail(1e7, classes)) == (1, 0)


def test_p_values_of_unrelated_columns_are_uniform():
    rng = np.random.default_rng(0)
    found = [mean_variance(rng.random(400), rng.integers(0, 3, 400)).p_value for _ in range(400)]
    np.testing.assert_allclose(np.quantile(found, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.06)
