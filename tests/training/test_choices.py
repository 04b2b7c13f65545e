import numpy as np
import pytest

from recsys.base.tables import Feature
from recsys.candidates.matrix import FeatureMatrix
from recsys.config.ranking import TrainingSettings
from recsys.ranking.ranker import BlendWeights, blended
from recsys.training.budget import Places, measured_shares
from recsys.training.evaluation import ndcgs
from recsys.training.rows import sample_rows
from tests.support.lists import item_lists


@pytest.mark.parametrize("exponent", [0.5, 0.48])
def test_the_blend_averages_the_harmonic_and_geometric_means(exponent):
    a, b = np.random.default_rng(0).random((2, 50))
    expected = (2 / (1 / a + 1 / b) + a**exponent * b ** (1 - exponent)) / 2
    np.testing.assert_allclose(blended(a, b, exponent), expected)


def test_a_full_anchor_keeps_its_order_against_any_scores():
    ranks = np.append(np.arange(1, 301), [np.nan, np.nan]).astype(np.float32)
    scores = dict.fromkeys(("lightgbm", "catboost"), np.geomspace(1e-9, 1, len(ranks)))
    matrix = FeatureMatrix((Feature("rank", ""),), ranks[np.newaxis])
    blend = BlendWeights(0.5, "rank", 1.0).apply(scores, matrix).astype(np.float32)
    assert np.argsort(-blend, kind="stable").tolist() == [*range(300), 301, 300]


def test_ndcg_is_over_the_best_that_k_allows():
    found = ndcgs(item_lists([[1, 2], [3, 4]]), np.array([0, 1, 1, 1]), np.array([1, 5]), 2)
    np.testing.assert_allclose(found, [1 / np.log2(3), 1])


def test_rows_are_sampled_by_user_or_by_positive():
    found, rng = item_lists([range(100)] * 3), np.random.default_rng(0)
    labels = found.places < np.array([20, 2, 0])[found.owners]
    by_user = TrainingSettings(positives_per_user=10, negatives_per_user=30)
    keep = sample_rows(found, labels, by_user, rng)
    assert np.bincount(found.owners, keep & labels).tolist() == [10, 2, 0]
    assert np.bincount(found.owners, keep & ~labels).tolist() == [30, 30, 0]
    keep = sample_rows(found, labels, TrainingSettings(negatives_per_positive=5), rng)
    assert ((keep & labels).sum(), (keep & ~labels).sum()) == (22, 110)


def test_the_budget_goes_to_extra_hits_and_not_to_a_twin_or_an_idler():
    budget, rng, absent = 60, np.random.default_rng(0), np.full(60, 60)
    own, nothing = np.arange(budget), np.full(180, budget)
    proposed = [np.r_[own, absent, absent], np.r_[own, absent, absent], np.r_[absent, own, absent]]
    proposed = np.array([*proposed, np.r_[absent, absent, own], nothing])
    targets = np.r_[rng.integers(40, size=900), 60 + rng.integers(20, size=300)]
    places = Places(proposed[:, targets], np.ones(len(targets)), 5000, proposed, 1)
    records = measured_shares(places, ["best", "twin", "other", "useless", "idle"], 10, budget)
    shares = {record["retriever"]: record["share"] for record in records}
    assert (max(shares["best"], shares["twin"]), shares["other"]) == (40, 20)
    assert [record["kept"] for record in records] == [True, True, True, False, False]
    assert [record["unique_recall"] for record in records] == [0, 0, 300 / 5000, 0, 0]
