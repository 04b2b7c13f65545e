"""SASRec as a retriever. Its parts are tested in test_sasrec_parts.py."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from recsys.base.errors import InputError
from recsys.config.section import validated
from recsys.history.contacts import count_users, smoothed_ratio
from recsys.retrievers.sequence import SasRec, inference
from tests.retrievers.groups import assert_silent, catalogue, every_item, with_catalogue
from tests.support.contract import RetrieverContract
from tests.support.logs import START, past_of, queries_of, random_events

# In bfloat16, rounding differs enough between thread counts to send training another way.
SMALL = {"width": 16, "max_length": 12, "learning_rate": 0.02, "epochs": 6, "precision": "float32"}
CONTACTS = {"task": {"target_events": ["cart", "buy"]}}


def fit(past, **settings):
    return SasRec.fit(past, SasRec.Settings(**SMALL | settings))


def table_of(model, past):
    """For each column, users by items."""
    scores = model.score(queries_of(past), every_item(past))
    return dict(zip(model.columns, scores.reshape(len(scores), -1, len(past.items)), strict=True))


class TestItems(RetrieverContract):
    kind = SasRec
    settings = SMALL | {"loss": "full"}


class TestRecipeWithBarlowTwins(RetrieverContract):
    kind = SasRec
    settings = SMALL | {"negatives": 30, "heads": 2, "barlow_twins": 0.1, "contact_weight": 0.5}


class TestCategories(RetrieverContract):
    kind = SasRec
    settings = SMALL | {"sequence": "category", "blocks": 1}

    def fitted(self, past):
        return super().fitted(with_catalogue(past))


@pytest.mark.parametrize(
    "settings", [{"precision": "auto"}, {"barlow_twins": 0.1, "pairing": "same_last_item"}]
)
def test_it_learns_an_order_that_no_set_of_items_shows(settings):
    """Every user walks five steps round a ring. Only their order tells forwards from backwards."""
    user, step = np.divmod(np.arange(1500), 5)
    events = {"user_id": user, "item_id": (user + step) % 20, "timestamp": [START] * 1500}
    past = past_of(events)
    model = fit(past, epochs=15, **settings)
    best = model.propose(queries_of(past), 1).items
    assert (best == (np.arange(300) + 5) % 20).mean() > 0.9
    assert model.summary()["click_validation_ndcg"] > 0.9


def test_the_recipe_blends_two_networks_probabilities():
    past = past_of(random_events(events=1200), **CONTACTS)
    scores = table_of(fit(past, contact_weight=0.5, epochs=1), past)
    count = len(past.items)
    ratio = smoothed_ratio(*count_users(past, np.arange(count), count), past.config.history)

    has_contact = past.matrix("contact").sum(1) > 0
    assert 0 < has_contact.mean() < 1
    assert np.isnan(scores["contact"][~has_contact]).all()
    np.testing.assert_allclose(scores["contact"][has_contact].sum(1), 1, 1e-5)
    np.testing.assert_allclose(scores["click"].sum(1), 1, 1e-5)
    expected = (scores["click"] + 0.5 * np.nan_to_num(scores["contact"])) * np.sqrt(ratio)
    np.testing.assert_allclose(scores["score"], expected, 1e-5)


def test_where_every_event_is_a_contact_the_recipe_is_one_network():
    past = past_of(random_events())
    model = fit(past, contact_weight=0.5, epochs=1)
    scores = table_of(model, past)
    np.testing.assert_array_equal(scores["score"], scores["click"])
    assert np.isnan(scores["contact"]).all()
    assert "one network" in model.summary()["note"]


def test_a_categorys_probability_is_shared_out_among_its_items():
    past = past_of(random_events(), items=catalogue())
    scores = table_of(fit(past, sequence="category", epochs=1), past)
    by_category = scores["score"].reshape(-1, 9, 10).sum(2)
    np.testing.assert_allclose(by_category.repeat(10, 1), scores["category"], 1e-5)
    np.testing.assert_allclose(by_category.sum(1), 1, 1e-5)


def test_without_categories_it_is_silent_and_says_why(tmp_path):
    settings = SasRec.Settings(sequence="category", contact_weight=0.5)
    assert_silent(SasRec, settings, past_of(random_events(), **CONTACTS), "category_id", tmp_path)


def test_items_past_the_cap_have_no_score():
    past = past_of(random_events())
    known = ~np.isnan(table_of(fit(past, max_items=20, epochs=1), past)["score"]).all(0)
    events = np.bincount(past.log.events.items)
    assert known.sum() == 20
    assert events[known].min() >= events[~known].max()


def test_training_stops_early_and_keeps_its_best_epoch():
    past = past_of(random_events(users=300))
    model = fit(past, epochs=100, patience=2)
    best = model.summary()["click_best_epoch"]
    assert len(model.facts["curves"]["click"]) == best + 2 < 100
    stopped = fit(past, epochs=best, patience=2)
    np.testing.assert_array_equal(table_of(model, past)["score"], table_of(stopped, past)["score"])


def test_max_events_ends_training_within_an_epoch():
    past = past_of(random_events(users=300))
    assert len(fit(past, max_events=3000, patience=9).facts["curves"]["click"]) == 2


def test_a_block_is_encoded_once_and_chunks_change_nothing(monkeypatch):
    past = past_of(random_events(), **CONTACTS)
    model, calls, encode = fit(past, contact_weight=0.5, epochs=1), [], inference.encode
    expected = model.propose(queries_of(past), 5)
    monkeypatch.setattr(inference, "encode", lambda *given: calls.append(1) or encode(*given))
    monkeypatch.setattr(inference, "_SCORES_HELD", 7 * len(past.items))
    queries = queries_of(past)
    proposed = model.propose(queries, 5)
    scores = model.score(queries, proposed)[0]
    assert len(calls) == len(model.networks) == 2
    np.testing.assert_array_equal(proposed.items, expected.items)
    np.testing.assert_allclose(scores, expected.scores, 1e-5)


def test_weights_are_safetensors(tmp_path):
    fit(past_of(random_events()), epochs=1).save(tmp_path)
    assert load_file(tmp_path / "click.safetensors")["tokens"].shape == (90, 16)


def test_bad_settings_name_their_mend():
    with pytest.raises(InputError, match=r"retrievers.x: heads \(3\) must divide width \(64\)"):
        validated(SasRec.Settings, {"heads": 3}, "retrievers.x")
    with pytest.raises(InputError, match="lower its learning_rate"):
        fit(past_of(random_events()), learning_rate=1e30)
