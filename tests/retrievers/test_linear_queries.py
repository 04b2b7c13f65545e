"""What the three linear models share: the cap, the query, the views and the lists."""

import numpy as np
import pandas as pd
import pytest

from recsys.base.ragged import ItemLists
from recsys.history.contacts import count_users, smoothed_ratio
from recsys.retrievers.linear import Elsa, LinearAutoencoder, Sansa
from tests.support.contract import as_lists
from tests.support.logs import START, past_of, queries_of, random_events

KINDS = {LinearAutoencoder: {}, Sansa: {"entries_per_item": 15}, Elsa: {"factors": 8, "epochs": 2}}


@pytest.fixture(scope="module")
def past():
    return past_of(random_events(events=900), task={"target_events": ["buy"], "exclude_seen": []})


def fitted(past, kind=LinearAutoencoder, **settings):
    return kind.fit(past, kind.Settings(**KINDS[kind], **settings))


def literal_weights(model):
    arrays, count = model.arrays, len(model.items)
    if isinstance(model, Elsa):
        return arrays["vectors"] @ arrays["vectors"].T - np.eye(count)
    if isinstance(model, Sansa):
        encoder = np.zeros((count, count))
        rows = np.arange(count).repeat(np.diff(arrays["encoder_offsets"]))
        encoder[rows, arrays["encoder_columns"]] = arrays["encoder_values"]
        inverse = encoder @ encoder.T
        return np.eye(count) - inverse / np.diag(inverse)
    return arrays["weights"]


def shuffled_candidates(past):
    users, count = len(past.log.users), len(past.items)
    items = np.random.default_rng(0).permuted(np.tile(np.arange(count), (users, 1)), axis=1)
    return ItemLists.unscored(np.arange(users + 1) * count, items.ravel().astype(np.int32))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weighting", ["none", "input", "output"])
def test_each_column_is_its_view_times_the_one_matrix(past, kind, weighting):
    views = ("count", "contact", "position_decay", "contact_days")
    settings = {"query": "time_decay", "contact_boost": 2, "contact_weighting": weighting}
    model = fitted(past, kind, max_items=50, views=views, **settings)
    x = {name: past.matrix(name).toarray()[:, model.items] for name in ("time_decay", *views)}
    counts = (side[model.items] for side in count_users(past, np.arange(90), 90))
    ratio = np.log(1 + smoothed_ratio(*counts, past.config.history))
    x["score"] = x["time_decay"] * (1 + 2 * x["contact"]) * (ratio if weighting == "input" else 1)
    candidates = shuffled_candidates(past)
    assert model.columns == ("score", *views)
    for name, found in zip(model.columns, model.score(queries_of(past), candidates), strict=True):
        expected = np.full((len(past.log.users), 90), np.nan)
        expected[:, model.items] = x[name] @ literal_weights(model)
        expected[~x[name].any(axis=1)] = np.nan
        if (name, weighting) == ("score", "output"):
            expected[:, model.items] *= ratio
        np.testing.assert_allclose(found, expected[candidates.owners, candidates.items], 1e-4, 1e-5)


@pytest.mark.parametrize("kind", [LinearAutoencoder, Sansa])
@pytest.mark.parametrize("k", [1, 10, 70, 5000])
def test_lists_are_exactly_the_best_scores_in_any_blocks(kind, k, monkeypatch):
    events = random_events(events=1500, items=600)
    past = past_of(events, task={"target_events": ["buy"], "exclude_seen": ["pv"]})
    model = fitted(past, kind, max_items=400, query="contact", contact_weighting="output")
    allowed = np.random.default_rng(k).random(len(past.items)) < 0.8
    queries, every = queries_of(past, allowed=allowed), shuffled_candidates(past)
    scores = model.score(queries, every)[0]
    eligible = allowed[every.items] & ~every.within(queries.excluded) & ~np.isnan(scores)
    order = np.lexsort((every.items, -scores, every.owners))
    ranked = ItemLists(every.offsets, every.items[order], scores[order]).where(eligible[order])
    best = ranked.where(np.arange(len(ranked.items)) - ranked.offsets[ranked.owners] < k)
    for held in (1, 3000, 10**6):
        monkeypatch.setattr(kind, "scores_held", held)
        proposed = model.propose(queries, k)
        assert as_lists(proposed) == as_lists(best)
        assert np.array_equal(proposed.scores, best.scores)


def log_of(*rows):
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "event_type"])
    events["timestamp"] = START + pd.to_timedelta(np.arange(len(rows)), "h")
    return events


SMALL = log_of(
    *[(1, 10, "pv"), (2, 10, "pv"), (3, 10, "pv"), (1, 40, "pv"), (1, 40, "pv"), (1, 40, "pv")],
    *[(1, 20, "buy"), (4, 30, "pv"), (2, 50, "buy"), (3, 30, "pv"), (2, 20, "buy")],
)


@pytest.mark.parametrize(
    ("settings", "items", "events"),
    [
        ({"max_items": 1}, {10}, 3),
        ({"max_items": 2}, {10, 20}, 5),
        ({"max_items": 4}, {10, 20, 30, 50}, 8),
        ({"max_items": 2, "items_by": "contacts"}, {20, 50}, 3),
        ({"max_items": 3, "items_by": "contacts"}, {20, 50, 30}, 5),
        ({"fit_view": "contact"}, {20, 50}, 3),
        ({}, {10, 20, 30, 40, 50}, 11),
    ],
)
def test_the_cap_keeps_items_by_distinct_users_and_then_by_recency(settings, items, events):
    catalogue = pd.DataFrame({"item_id": [5, 10]})
    past = past_of(SMALL, items=catalogue, task={"target_events": ["buy"]})
    model = fitted(past, **settings)
    assert set(past.items.decode(model.items).to_pylist()) == items
    assert model.summary()["modelled_items"] == len(items)
    assert model.summary()["events_covered"] == pytest.approx(events / 11)


def test_a_user_with_no_modelled_item_gets_no_list():
    past = past_of(SMALL)
    assert fitted(past, max_items=2).propose(queries_of(past), 5).lengths.tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_with_nothing_to_fit_on_has_no_opinion(kind, tmp_path):
    past = past_of(SMALL, task={"target_events": ["call"]})
    model = fitted(past, kind, fit_view="contact", contact_weighting="input")
    model.save(tmp_path)
    model = kind.load(tmp_path, model.settings)
    assert as_lists(model.propose(queries_of(past), 5)) == [[]] * 4
    assert np.isnan(model.score(queries_of(past), shuffled_candidates(past))).all()


@pytest.mark.parametrize("kind", KINDS)
def test_weights_near_the_smallest_float32_give_a_finite_model(kind):
    past = past_of(random_events(events=300), history={"time_decay": 20})
    model = fitted(past, kind, fit_view="time_decay")
    assert past.matrix("time_decay").toarray()[:, model.items].max(axis=0).min() < 1e-30
    assert all(np.isfinite(array).all() for array in model.arrays.values())


def test_every_view_that_is_read_is_declared_once():
    settings = Sansa.Settings(query="weight", contact_boost=2, views=["count", "weight", "count"])
    assert settings.history_views() == ("seen", "weight", "contact", "count")
    assert settings.views == ("count", "weight")
    assert Sansa.Settings().history_views() == ("seen",)
