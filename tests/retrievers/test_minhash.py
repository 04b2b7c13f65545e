import numpy as np
import pytest

from recsys.retrievers.minhash import MinHash
from tests.support.contract import RetrieverContract
from tests.support.logs import past_of, random_events


class TestMinHash(RetrieverContract):
    kind = MinHash


@pytest.mark.parametrize("rows", [1, 2])
def test_similarities_estimate_jaccard(rows):
    past = past_of(random_events())
    index = MinHash.fit(past, MinHash.Settings(bands=1024, rows=rows)).index
    estimated = np.eye(len(past.items))
    estimated[index.owners, index.items] = index.scores

    seen = past.matrix("seen").toarray()
    both = seen.T @ seen
    chance = (both / (seen.sum(0) + seen.sum(0)[:, np.newaxis] - both)) ** rows
    deviation = np.sqrt(chance * (1 - chance) / 1024)
    assert (abs(estimated**rows - chance) <= 5 * deviation + 3 / 1024).all()
    assert chance[chance < 1].max() > 0.2
