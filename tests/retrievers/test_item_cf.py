import math
from collections import Counter, defaultdict

import numpy as np
import pytest
import scipy.sparse

from recsys.base.blocks import use_threads
from recsys.base.errors import InputError
from recsys.base.ragged import ItemLists, offsets_of
from recsys.base.tables import declared
from recsys.config.section import validated
from recsys.retrievers.item_cf import ItemCF, ItemCFSettings, index
from recsys.retrievers.item_cf.index import _nth_smallest, build_index
from tests.support.contract import RetrieverContract, as_lists
from tests.support.logs import past_of, queries_of, random_events

UNLIMITED = 10**12


class TestStrongestMatch(RetrieverContract):
    kind = ItemCF


class TestSummedMatches(RetrieverContract):
    kind = ItemCF
    settings = {"combine": "sum", "similarity": "notebook", "neighbours": 20}


def random_counts(seed, users=150, items=70, events=1500):
    rng = np.random.default_rng(seed)
    cells = [(size * rng.random(events) ** 2).astype(np.int32) for size in (users, items)]
    return scipy.sparse.csr_array((np.ones(events, np.float32), cells), (users + 1, items + 1))


def literal_pairs(counts, similarity):
    """Each pair's weight and each item's divisor, as the formulas have them."""
    pairs, divisors = defaultdict(Counter), Counter()
    for row in counts.toarray().astype(float):
        own = np.flatnonzero(row).tolist()
        for item in own:
            weight = {
                "confidence": 1,
                "weighted": 1 / (1 + math.log(len(own))),
                "notebook": 1 / math.log(1 + row.sum()),
            }[similarity]
            divisors[item] += row[item] if similarity == "notebook" else weight
            pairs[item].update({other: weight for other in own if other != item})
    return pairs, divisors


def assert_same(left, right):
    for part in ("offsets", "items", "scores"):
        np.testing.assert_array_equal(getattr(left, part), getattr(right, part))


@pytest.mark.parametrize("similarity", ["confidence", "weighted", "notebook"])
@pytest.mark.parametrize(("neighbours", "threshold"), [(500, 0.0), (6, 0.0), (20, 1.5), (20, 2.0)])
def test_the_index_equals_the_formula(similarity, neighbours, threshold):
    counts = random_counts(neighbours)
    found, used = build_index(counts, similarity, neighbours, threshold, UNLIMITED)
    pairs, divisors = literal_pairs(counts, similarity)
    assert used == threshold
    assert 0 < found.scores.min() <= found.scores.max() <= 1
    for item, own in enumerate(as_lists(found)):
        best = sorted((w for w in pairs[item].values() if w > threshold), reverse=True)[:neighbours]
        scores = found.scores[found.owners == item]
        assert len(set(own)) == len(own)
        np.testing.assert_allclose(scores * divisors[item], best, 1e-5)
        np.testing.assert_allclose([pairs[item][other] for other in own], best, 1e-5)


def test_ties_at_the_cut_go_to_the_lower_item():
    counts = random_counts(0, users=40, items=1500, events=6000)
    together = ((counts.T > 0).astype(int) @ (counts > 0).astype(int)).toarray()
    np.fill_diagonal(together, 0)
    found, _ = build_index(counts, "confidence", 30, 0.0, UNLIMITED)
    for row, own in zip(together, as_lists(found), strict=True):
        assert own == [other for other in np.argsort(-row, kind="stable")[:30] if row[other]]


@pytest.mark.parametrize("similarity", ["confidence", "weighted"])
@pytest.mark.parametrize("limit", [1, 300, 4000, 15000])
def test_the_threshold_is_the_lowest_that_fits_for_any_threads_and_blocks(
    similarity, limit, monkeypatch
):
    counts = random_counts(1, users=400, items=1200, events=9000)
    found, used = build_index(counts, similarity, 25, 0.0, limit)
    assert len(found.items) <= limit
    assert_same(found, build_index(counts, similarity, 25, used, UNLIMITED)[0])
    lower = float(np.nextafter(np.float32(used), np.float32(0)))
    assert len(build_index(counts, similarity, 25, lower, UNLIMITED)[0].items) > limit
    for threads, size in [(1, 7), (3, 7), (4, 100)]:
        monkeypatch.setattr(index, "_MIN_BLOCK", size)
        with use_threads(threads):
            again, same = build_index(counts, similarity, 25, 0.0, limit)
        assert same == used
        assert_same(again, found)


def test_a_bot_adds_pairs_only_among_its_capped_items():
    events = random_events(events=100_000, items=100_000).assign(user_id=1)
    model = ItemCF.fit(past_of(events, history={"max_items_fitted": 40}), ItemCFSettings())
    assert model.summary() == {"indexed_items": 40, "pairs": 40 * 39, "min_pair_weight": 0.0}


def literal_scores(model, queries):
    """Users by items; NaN where no path leads."""
    table = np.full((len(queries), len(model.index)), np.nan, np.float32)
    views, starts = queries.views, model.index.offsets
    for user, item, weight in zip(views.owners, views.items, views["weight"], strict=True):
        own = slice(starts[item], starts[item + 1])
        reached, scores = model.index.items[own], weight * model.index.scores[own]
        before = np.nan_to_num(table[user, reached])
        adds = model.settings.combine == "sum"
        table[user, reached] = before + scores if adds else np.maximum(before, scores)
    return table


@pytest.mark.parametrize("combine", ["max", "sum"])
@pytest.mark.parametrize(
    ("items", "unused", "neighbours"), [(90, 0, 500), (3000, 0, 700), (3000, 90_000, 30)]
)
@pytest.mark.parametrize("seed", range(2))
def test_retrieval_equals_the_formula_with_direct_and_hashed_tables(
    combine, items, unused, neighbours, seed
):
    rng = np.random.default_rng(seed)
    events = random_events(seed, events=12_000, users=200, items=items)
    catalogue = {"item_id": np.arange(unused)}  # A large one leaves no room for direct tables.
    past = past_of(
        events, items=catalogue, history={"recency": "report"}, task={"exclude_seen": ["pv"]}
    )
    similarity = ["weighted", "confidence"][seed]
    settings = ItemCFSettings(combine=combine, neighbours=neighbours, similarity=similarity)
    model = ItemCF.fit(past, settings)
    allowed = rng.random(len(past.items)) < [0.9, 0.2][seed]
    queries = queries_of(past, [*range(0, 200, 9), -1], allowed)
    table = literal_scores(model, queries)

    lengths = rng.integers(0, 60, len(queries))
    drawn = [rng.choice(np.flatnonzero(model.index.lengths), n, replace=False) for n in lengths]
    candidates = ItemLists.unscored(offsets_of(lengths), np.concatenate(drawn).astype(np.int32))
    expected = table[candidates.owners, candidates.items]
    np.testing.assert_array_equal(model.score(queries, candidates)[0], expected)

    table[:, ~allowed] = table[queries.excluded.owners, queries.excluded.items] = np.nan
    reached = [np.flatnonzero(~np.isnan(row)) for row in table]
    best = [own[np.argsort(-table[n, own], kind="stable")] for n, own in enumerate(reached)]
    for k in (0, 1, 10, 300, 10**6):
        proposed = model.propose(queries, k)
        assert as_lists(proposed) == [own[:k].tolist() for own in best]
        np.testing.assert_array_equal(proposed.scores, table[proposed.owners, proposed.items])


def test_an_item_of_no_weight_still_gives_candidates():
    events = random_events()
    events.loc[0, "user_id"] = 0  # A new user, whose one event is on the first day.
    past = past_of(events, history={"recency": "report"})
    queries = queries_of(past, [0])
    proposed = ItemCF.fit(past, ItemCFSettings()).propose(queries, 5)
    assert queries.views["weight"].tolist() == [0]
    assert proposed.scores.tolist() == [0] * 5


def test_the_neighbour_table_lists_indexed_items_by_id(tmp_path):
    past = past_of(random_events().astype({"item_id": str}))
    settings = ItemCFSettings(max_pairs=200)
    ItemCF.fit(past, settings).save(tmp_path)
    model = ItemCF.load(tmp_path, settings)
    table, ids = model.neighbours(past.items), past.items.ids.to_pylist()
    table.validate(full=True)
    expected = {ids[n]: [ids[m] for m in own] for n, own in enumerate(as_lists(model.index)) if own}
    assert {row["item_id"]: row["neighbour_ids"] for row in table.to_pylist()} == expected
    assert all(own == sorted(own, reverse=True) for own in table["similarities"].to_pylist())
    assert [feature.role for feature in declared(table.schema)] == ["label", "stored"]
    summary = model.summary()
    assert summary["indexed_items"] == len(table) < len(ids)
    assert summary["pairs"] == sum(map(len, expected.values())) <= 200
    assert summary["min_pair_weight"] > 0


def test_a_threshold_that_no_pair_passes_gives_an_empty_index():
    past = past_of(random_events())
    model = ItemCF.fit(past, ItemCFSettings(min_pair_weight=1e300))
    assert len(model.neighbours(past.items)) == 0
    assert len(model.propose(queries_of(past), 5).items) == 0


@pytest.mark.parametrize("bad", [{"neighbours": 0}, {"similarity": "cosine"}, {"max_pairs": -1}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=f"item_cf.{next(iter(bad))}"):
        validated(ItemCFSettings, bad, "item_cf")


def test_the_nth_smallest_weight_is_that_of_a_sort():
    rng = np.random.default_rng(0)
    weights = rng.choice(np.append(rng.lognormal(0, 3, 50), 1 + rng.random(50) / 999), 500).astype(
        "f4"
    )
    assert [_nth_smallest(weights, n) for n in range(500)] == sorted(weights)
