from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from recsys.candidates.merge import merge
from recsys.lists.eligibility import Eligibility
from tests.support.lists import as_lists, item_lists


def random_lists(rng, users=8, items=40):
    return [rng.permutation(items)[: rng.integers(20)].tolist() for _ in range(users)]


@pytest.mark.parametrize("seed", range(25))
def test_lists_equal_a_literal_walk_down_the_ranking_and_then_the_popular(seed):
    rng = np.random.default_rng(seed)
    found, seen = random_lists(rng), list(map(sorted, random_lists(rng)))
    scored = item_lists(found, rng.integers(1, 5, sum(map(len, found))))
    allowed, popular = rng.random(40) < 0.8, rng.permutation(40).astype(np.int32)
    groups = {name: rng.integers(-1, 6, 40, np.int32) for name in ("category", "shop")}
    k, caps = int(rng.integers(1, 30)), [int(rng.integers(4)) or None for _ in groups]
    side = SimpleNamespace(
        popular_order=popular, groups={n: SimpleNamespace(codes=own) for n, own in groups.items()}
    )
    queries = SimpleNamespace(allowed=allowed, excluded=item_lists(seen))
    lists = Eligibility(k, allowed, None, *caps).lists(scored, queries, side)
    for user, own in enumerate(as_lists(lists)):
        ranked = sorted(zip(-scored.scores[scored.owners == user], found[user], strict=True))
        expected, counts = [], Counter()
        for item in [item for _, item in ranked] + popular.tolist():
            keys = [(name, codes[item]) for name, codes in groups.items()]
            is_full = any(
                key[1] >= 0 and counts[key] == (cap or 99)
                for key, cap in zip(keys, caps, strict=True)
            )
            if allowed[item] and item not in seen[user] + expected and not is_full:
                expected.append(item)
                counts.update(keys)
        assert own == expected[:k]


@pytest.mark.parametrize("seed", range(10))
def test_retrievers_take_turns_by_share_over_place(seed):
    rng = np.random.default_rng(seed)
    proposals, shares = [random_lists(rng) for _ in range(3)], rng.integers(1, 5, 3).tolist()
    for user, own in enumerate(as_lists(merge(list(map(item_lists, proposals)), shares, 15))):
        turns = sorted(
            (-shares[source] / place, source, item)
            for source, lists in enumerate(proposals)
            for place, item in enumerate(lists[user], 1)
        )
        assert own == list(dict.fromkeys(item for *_, item in turns))[:15]
