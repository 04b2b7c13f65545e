import numpy as np
import pyarrow as pa
import pytest

from recsys.base.ids import Vocabulary, as_id_type


@pytest.mark.parametrize("spell", [int, lambda n: f"é{n}" * (n % 3)])
@pytest.mark.parametrize(("known", "asked"), [(0, 5), (1, 5), (2000, 20), (2000, 5000)])
def test_codes_are_positions_in_ascending_order(spell, known, asked):
    rng = np.random.default_rng(known + asked)
    kind = pa.int64() if spell is int else pa.large_string()
    ids, wanted = (
        [spell(n) for n in rng.integers(-999, 3000, size).tolist()] for size in (known, asked)
    )
    positions = {own: position for position, own in enumerate(sorted(set(ids)))}
    codes = Vocabulary.of(pa.array(ids, kind)).codes(pa.array([*wanted, None], kind))
    assert codes.tolist() == [positions.get(own, -1) for own in [*wanted, None]]


def test_only_a_numbers_own_spelling_is_that_number():
    texts = ["7", "007", "-3", "7.0", "x", str(2**63 - 1), str(2**63)]
    assert as_id_type(texts, pa.int64()).to_pylist() == [7, None, -3, None, None, 2**63 - 1, None]
