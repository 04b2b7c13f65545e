"""The suite that every retriever passes. Subclass it, and set `kind` and `settings`."""

from typing import ClassVar

import numpy as np
import pytest

from recsys.base.blocks import use_threads
from recsys.base.ragged import ItemLists
from tests.support.lists import as_lists
from tests.support.logs import past_of, queries_of, random_events


class RetrieverContract:
    kind: ClassVar[type]
    settings: ClassVar[dict] = {}
    task: ClassVar[dict] = {}
    personal = True

    def fitted(self, past):
        return self.kind.fit(past, self.kind.Settings(**self.settings))

    @pytest.fixture
    def past(self):
        return past_of(random_events(), task={"target_events": ["cart", "buy"]} | self.task)

    @pytest.fixture
    def model(self, past):
        return self.fitted(past)

    def test_proposes_the_best_eligible_items_by_its_own_score(self, past, model):
        allowed = np.arange(len(past.items)) % 5 != 0
        queries = queries_of(past, allowed=allowed)
        count = len(past.items)
        every = ItemLists.unscored(
            np.arange(len(queries) + 1) * count,
            np.tile(np.arange(count, dtype=np.int32), len(queries)),
        )
        scores = model.score(queries, every)
        assert scores.shape == (len(model.columns), len(every.items))
        assert scores.dtype == np.float32
        assert not np.isinf(scores).any()
        eligible = allowed[every.items] & ~every.within(queries.excluded)
        table = np.where(eligible, scores[0], np.nan).reshape(-1, count)
        proposed = model.propose(queries, 7)
        assert len(proposed.items) > 3 * len(queries)
        np.testing.assert_allclose(
            proposed.scores, table[proposed.owners, proposed.items], 1e-4, 1e-6
        )
        for user, own in enumerate(np.split(proposed.scores, proposed.offsets[1:-1])):
            best = np.sort(table[user][~np.isnan(table[user])])[::-1][:7]
            np.testing.assert_allclose(own, best, 1e-4, 1e-6)

    def test_lists_are_distinct_and_ties_go_to_the_lower_item(self, past, model):
        proposed = model.propose(queries_of(past), 1000)
        order = np.lexsort((proposed.items, -proposed.scores, proposed.owners))
        assert (order == np.arange(len(order))).all()
        assert all(len(own) == len(set(own)) for own in as_lists(proposed))

    def test_a_user_alone_gets_what_they_get_in_a_block(self, past, model):
        block, alone = queries_of(past, [4, 9, -1, 2]), queries_of(past, [9])
        proposed = model.propose(block, 10)
        assert as_lists(model.propose(alone, 10)) == as_lists(proposed)[1:2]
        own = proposed.take(np.array([1]))
        expected = model.score(block, proposed)[:, proposed.owners == 1]
        np.testing.assert_allclose(model.score(alone, own), expected, 1e-5, 1e-7)

    def test_an_empty_history_and_an_empty_block_are_answered(self, past, model):
        nobody = queries_of(past, np.empty(0, int))
        assert model.score(nobody, model.propose(nobody, 5)).shape == (len(model.columns), 0)
        assert len(model.propose(queries_of(past, [-1]), 5).items) == (0 if self.personal else 5)

    def test_it_is_the_same_after_saving_and_loading(self, past, model, tmp_path):
        model.save(tmp_path)
        loaded = self.kind.load(tmp_path, self.kind.Settings(**self.settings))
        queries = queries_of(past)
        proposed = model.propose(queries, 10)
        assert as_lists(loaded.propose(queries, 10)) == as_lists(proposed)
        np.testing.assert_array_equal(
            loaded.score(queries, proposed), model.score(queries, proposed)
        )

    def test_the_thread_count_changes_no_score(self, past, model):
        with use_threads(1):
            serial = self.fitted(past)
        queries = queries_of(past)
        proposed = model.propose(queries, 10)
        np.testing.assert_allclose(
            serial.score(queries, proposed), model.score(queries, proposed), 1e-3, 1e-4
        )

    def test_a_log_of_one_event_can_be_fitted(self):
        past = past_of(random_events().head(1))
        assert as_lists(self.fitted(past).propose(queries_of(past), 5)) == [[]]

    def test_a_personal_model_finds_the_users_topic(self):
        past = past_of(random_events(events=2000, users=300), task=self.task)
        proposed = self.fitted(past).propose(queries_of(past), 3)
        topics = (past.items.ids.to_numpy()[proposed.items] - 5) // 110
        liked = ((past.log.users.ids.to_numpy()[proposed.owners] - 3) // 7) % 9
        assert ((topics == liked).mean() > 0.4) == self.personal
