import numpy as np

from recsys.retrievers.word2vec import Word2Vec
from tests.retrievers.groups import every_item
from tests.support.contract import RetrieverContract
from tests.support.logs import past_of, queries_of, random_events


class TestWord2Vec(RetrieverContract):
    kind = Word2Vec
    settings = {"width": 16, "epochs": 40}


def test_a_score_is_the_cosine_with_the_weighted_history_and_rare_items_have_none():
    past = past_of(random_events())
    model = Word2Vec.fit(past, Word2Vec.Settings(min_events=20))
    scores = model.score(queries_of(past), every_item(past)).reshape(-1, len(past.items))

    common = np.bincount(past.log.events.items) >= 20
    tastes = past.matrix("weight").toarray()[:, common] @ model.vectors
    expected = tastes @ model.vectors.T / np.linalg.norm(tastes, axis=1, keepdims=True)
    np.testing.assert_allclose(scores[:, common], expected, atol=1e-5)
    assert 0 < common.sum() < len(common)
    assert np.isnan(scores[:, ~common]).all()


def test_more_probes_find_more_of_the_best_and_all_probes_find_all():
    past = past_of(random_events(events=30_000, users=1500, items=1500))
    model = Word2Vec.fit(past, Word2Vec.Settings(width=8, epochs=3))
    queries, every = queries_of(past, range(20)), every_item(past).take(np.arange(20))
    scores = np.where(every.within(queries.excluded), np.nan, model.score(queries, every)[0])
    best = -np.sort(-scores.reshape(20, -1))[:, :100]

    assert model.summary()["cells"] == 5
    np.testing.assert_array_equal(model.propose(queries, 100).scores, best.ravel())
    narrow = Word2Vec(
        Word2Vec.Settings(width=8, probes=1), model.items, model.vectors, model.centres, model.cells
    )
    assert 0.3 < np.isin(best, narrow.propose(queries, 100).scores).mean() < 1
