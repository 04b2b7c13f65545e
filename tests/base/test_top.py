import numpy as np
import pytest

from recsys.base.ragged import ItemLists, offsets_of
from recsys.base.top import (
    KEY_PADDING,
    best_first,
    pack,
    radix_order,
    ranks_among,
    sort_smallest,
    top_of_lists,
    top_positions,
    unpack,
)

SIZES = [0, 1, 2, 7, 8, 9, 47, 48, 49, 64, 65, 100, 255, 256, 257, 513, 1000, 5000]
SCORES = {
    "distinct": lambda rng, size: rng.normal(size=size),
    "tied": lambda rng, size: rng.integers(-2, 3, size),
    "equal": lambda rng, size: np.ones(size),
    "rising": lambda rng, size: np.arange(size),
    "falling": lambda rng, size: -np.arange(size),
    "periodic": lambda rng, size: np.arange(size) % max(size // 64, 1),
    "extreme": lambda rng, size: rng.choice([np.inf, -np.inf, 0, -0.0, 1e-44, -1e-44, 3e38], size),
}


@pytest.mark.parametrize("kind", SCORES)
def test_top_positions_equal_a_full_sort(kind):
    rng = np.random.default_rng(0)
    for size in SIZES:
        scores = SCORES[kind](rng, size).astype(np.float32)
        distinct = rng.choice(2**31 - 1, size, replace=False).astype(np.int32)
        for items in (distinct, distinct % 5):  # Where both tie, the earlier position wins.
            order = np.lexsort((items, -scores))
            for k in (0, 1, 10, 300, size, size + 1):
                assert top_positions(scores, items, k).tolist() == order[:k].tolist()


@pytest.mark.parametrize("mask", [0, 0xFF, 0xFF00FF0000, 2**64 - 1])
def test_radix_order_is_the_stable_order(mask):
    rng = np.random.default_rng(1)
    for size in SIZES:
        keys = rng.integers(0, 2**64, size, np.uint64) & np.uint64(mask)
        assert radix_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()


@pytest.mark.parametrize("mask", [0, 3, 0xFFF, 2**64 - 1])
def test_sort_smallest_equals_a_full_sort_and_stays_within_its_padding(mask):
    rng = np.random.default_rng(2)
    for size in [*range(300), *SIZES, 70_000]:
        keys = ~(rng.integers(0, 2**64, size, np.uint64) & np.uint64(mask))
        for k in (0, 1, 20, 500, size):
            buffer = np.concatenate([keys, np.full(KEY_PADDING + 16, 7, np.uint64)])
            kept = sort_smallest(buffer, size, k)
            np.testing.assert_array_equal(buffer[:kept], np.sort(keys)[:k])
            assert (buffer[-16:] == 7).all()


def test_packed_keys_sort_best_first_and_unpack_exactly():
    rng = np.random.default_rng(3)
    scores = rng.choice([0, 1e-44, 0.25, 0.3, 1, 3e38, np.inf], 200).astype(np.float32)
    items = rng.choice(2**31 - 1, 200, replace=False).astype(np.int32)
    keys = np.sort(np.array(list(map(pack, scores, items)), np.uint64))
    found_items, found_scores = np.empty_like(items), np.empty_like(scores)
    unpack(keys, 200, found_items, found_scores)
    order = np.lexsort((items, -scores))
    assert found_items.tolist() == items[order].tolist()
    assert found_scores.tolist() == scores[order].tolist()


def random_lists(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.permutation(SIZES[:-1])
    items = np.concatenate([rng.permutation(length) for length in lengths]).astype(np.int32)
    return ItemLists(offsets_of(lengths), items, rng.integers(-9, 9, len(items)).astype(np.float32))


@pytest.mark.parametrize("k", [0, 3, 60, 10**9])
def test_each_list_is_cut_to_its_best(k):
    lists = random_lists(4)
    order = np.lexsort((lists.items, -lists.scores, lists.owners))
    expected = order[np.arange(len(order)) - lists.offsets[lists.owners] < k]
    offsets, positions = top_of_lists(lists.offsets, lists.items, lists.scores, k)
    assert positions.tolist() == expected.tolist()
    best = best_first(lists, k)
    assert best.offsets.tolist() == offsets.tolist()
    assert best.lengths.tolist() == np.minimum(lists.lengths, k).tolist()
    assert best.items.tolist() == lists.items[expected].tolist()
    assert best.scores.tolist() == lists.scores[expected].tolist()


def test_a_rank_counts_the_same_users_higher_rivals():
    lists, rivals = random_lists(5), random_lists(6)
    lists.scores[::7] = rivals.scores[::5] = np.nan
    expected = [
        np.nan if np.isnan(score) else 1 + (rivals.scores[rivals.owners == owner] > score).sum()
        for owner, score in zip(lists.owners, lists.scores, strict=True)
    ]
    found = ranks_among(lists.offsets, lists.scores, rivals.offsets, rivals.scores)
    np.testing.assert_array_equal(found, expected)
