"""The packed network, the fused loss and the batches, against literal versions."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.nn import functional

from recsys.base.ragged import ItemLists, offsets_of
from recsys.retrievers.sequence.batches import Packed, Windows, augmented
from recsys.retrievers.sequence.inference import Predictions
from recsys.retrievers.sequence.layers import Dropout
from recsys.retrievers.sequence.losses import SoftmaxLoss, barlow_twins
from recsys.retrievers.sequence.settings import SasRecSettings
from recsys.retrievers.sequence.training import Learner, hardware
from tests.support.contract import as_lists

CPU, TOKENS = torch.device("cpu"), 30


def lists_of(*lists):
    items = np.array([item for own in lists for item in own], np.int32)
    return ItemLists.unscored(offsets_of(np.array([len(own) for own in lists])), items)


def random_lists(random, count, shortest, longest):
    lengths = random.integers(shortest, longest + 1, count)
    return lists_of(*(random.integers(TOKENS, size=length) for length in lengths))


def learner_of(random, **given):
    """With weights large enough for attention to be far from uniform."""
    plain = {"width": 8, "max_length": 9, "dropout": 0, "precision": "float32", "device": "cpu"}
    learner = Learner(TOKENS, SasRecSettings(**plain | given), random)
    for weight in learner.weights.values():
        weight.data += torch.from_numpy(random.normal(0, 0.3, weight.shape)).float()
    return learner


def literal_states(weights, sequence, settings):
    def linear(name, rows):
        return rows @ weights[name] + weights[f"{name}.bias"]

    def norm(name, rows):
        return functional.layer_norm(rows, (8,), weights[name], weights[f"{name}.bias"], 1e-8)

    rows = weights["tokens"][sequence] * 8**0.5 + weights["positions"][: len(sequence)]
    for n in range(settings.blocks):
        asked = norm(f"{n}.attention_norm", rows)
        parts = linear(f"{n}.query", asked), linear(f"{n}.key", rows), linear(f"{n}.value", rows)
        heads = zip(*(part.chunk(settings.heads, 1) for part in parts), strict=True)
        attended = [functional.scaled_dot_product_attention(*own, is_causal=True) for own in heads]
        rows = norm(f"{n}.forward_norm", asked + linear(f"{n}.merge", torch.cat(attended, 1)))
        rows = rows + linear(f"{n}.outer", linear(f"{n}.inner", rows).relu())
    return norm("final_norm", rows)


@pytest.mark.parametrize(("heads", "blocks"), [(1, 2), (2, 1), (4, 3)])
def test_numpy_predicts_as_the_literal_network_does(heads, blocks):
    random = np.random.default_rng(heads)
    learner = learner_of(random, heads=heads, blocks=blocks)
    sequences = random_lists(random, 25, 0, 14)
    table = Predictions(learner.arrays(), sequences, learner.settings).table(slice(0, 25))
    for row, sequence in zip(table, as_lists(sequences), strict=True):
        expected = torch.zeros(TOKENS)
        if sequence:
            state = literal_states(learner.weights, sequence[-9:], learner.settings)[-1]
            expected = (learner.vectors @ state).softmax(0).detach()
        np.testing.assert_allclose(row, expected, 1e-4)


@pytest.mark.parametrize("weight", [0, 0.7])
def test_a_packed_step_has_the_gradients_of_the_literal_loss(weight):
    random = np.random.default_rng(0)
    learner = learner_of(random, heads=2, loss="full", barlow_twins=weight)
    inputs, partners = random_lists(random, 12, 1, 9), random_lists(random, 12, 1, 9)
    targets = random.integers(TOKENS, size=len(inputs.items))
    weights = {
        name: torch.tensor(own, requires_grad=True) for name, own in learner.arrays().items()
    }
    first, second = (
        [literal_states(weights, own, learner.settings) for own in as_lists(view)]
        for view in (inputs, partners)
    )
    loss = functional.cross_entropy(torch.cat(first) @ weights["tokens"].T, torch.tensor(targets))
    lasts = (torch.stack([states[-1] for states in view]) for view in (first, second))
    (loss + weight * barlow_twins(*lasts, 0.05)).backward()

    learner.step(inputs, targets, partners)
    for name, expected in weights.items():
        np.testing.assert_allclose(learner.weights[name].grad, expected.grad, 1e-3, 1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_the_sampled_loss_leaves_a_target_out_of_its_own_rivals(dtype, tolerance):
    random = np.random.default_rng(0)
    given = [
        torch.tensor(random.normal(0, 0.5, (n, 8)), dtype=torch.float32) for n in (2100, 2100, 7)
    ]
    states, targets, rivals = (own.requires_grad_() for own in given)
    own_columns = torch.tensor(random.integers(8, size=2100))
    logits = (states @ rivals.T).masked_fill(own_columns[:, None] == torch.arange(7), -torch.inf)
    logits = torch.cat([(states * targets).sum(1, keepdim=True), logits], 1)
    expected = torch.autograd.grad(-logits.log_softmax(1)[:, 0].mean(), given)

    found = SoftmaxLoss(7, dtype, CPU).gradients(states, targets, rivals, own_columns)
    for own, wanted in zip(found, expected, strict=True):
        assert (own - wanted).norm() < tolerance * wanted.norm()


def test_barlow_twins_is_its_formula_and_survives_a_constant_batch():
    first, second = np.random.default_rng(0).normal(size=(2, 20, 5))
    units = [view / np.linalg.norm(view, axis=1, keepdims=True) for view in (first, second)]
    one, other = ((view - view.mean(0)) / view.std(0, ddof=1) for view in units)
    errors = (one.T @ other / 20 - np.eye(5)) ** 2
    expected = np.where(np.eye(5), errors, 0.3 * errors).sum() / 5
    assert barlow_twins(torch.tensor(first), torch.tensor(second), 0.3) == pytest.approx(expected)
    assert barlow_twins(torch.ones(4, 5), torch.ones(4, 5), 0.3) == 1


@pytest.mark.parametrize("sequence", ["item", "category"])
def test_validation_is_ndcg_at_10(sequence):
    random = np.random.default_rng(0)
    learner, sequences = learner_of(random, sequence=sequence), random_lists(random, 150, 2, 14)
    gains = []
    for *shown, target in as_lists(sequences):
        state = literal_states(learner.weights, shown[-9:], learner.settings)[-1]
        order = (learner.vectors @ state).argsort(descending=True).tolist()
        barred = set(shown) - {target} if sequence == "item" else set()
        rank = [token for token in order if token not in barred].index(target)
        gains.append((rank < 10) / np.log2(rank + 2))
    assert learner.ndcg(sequences) == pytest.approx(np.mean(gains), 1e-5)


def test_windows_run_back_from_the_end_and_leave_out_held_out_tokens():
    sequences = lists_of(range(10), [], [10], [20, 21, 22], [30, 31])
    windows = Windows.of(sequences, np.array([3]), length=3, most=2)
    every = np.arange(len(windows))
    assert as_lists(windows.inputs(every)) == [[6, 7, 8], [3, 4, 5], [20], [30]]
    assert windows.targets(every).tolist() == [7, 8, 9, 4, 5, 6, 21, 31]


def test_a_partner_is_another_window_that_ends_alike_if_there_is_one():
    random = np.random.default_rng(0)
    windows = Windows.of(random_lists(random, 50, 2, 6), np.empty(0, int), 9, 1)
    lasts, partners = windows.tokens[windows.ends], windows.partners(random)
    alone = np.bincount(lasts)[lasts] == 1
    assert 0 < alone.mean() < 1
    assert (lasts[partners] == lasts).all()
    assert ((partners == np.arange(50)) == alone).all()


def test_a_view_is_a_crop_a_thinning_or_a_local_shuffle():
    sequences = lists_of([0], *[range(40)] * 300)
    single, *views = as_lists(augmented(sequences, 0.25, np.random.default_rng(0)))
    kinds = Counter()
    for view in views:
        if len(view) == 40:
            assert sorted(view) == list(range(40))
            assert np.ptp(np.flatnonzero(view != np.arange(40))) < 10
            kinds["shuffle"] += 1
        else:
            assert (len(view), view) == (30, sorted(set(view)))
            kinds["crop" if np.ptp(view) == 29 else "thin"] += 1
    assert single == [0]
    assert len(kinds) == 3
    assert min(kinds.values()) > 70


@pytest.mark.parametrize("seed", range(3))
def test_packing_keeps_sequences_whole_and_wastes_few_cells(seed):
    sequences = random_lists(np.random.default_rng(seed), 300, 1, 20)
    packed = Packed.of(sequences, 20)
    assert len(set(packed.cells)) == len(sequences.items) > 0.95 * len(packed.tokens)
    np.testing.assert_array_equal(packed.tokens[packed.cells], sequences.items)
    np.testing.assert_array_equal(packed.places.ravel()[packed.cells], sequences.places)
    np.testing.assert_array_equal(packed.cells // 20, (packed.last_cells // 20)[sequences.owners])


def test_dropout_keeps_the_mean_and_draws_another_mask_each_time():
    drop = Dropout(0.25, np.random.default_rng(0), CPU)
    first, second = drop(torch.ones(500, 200)), drop(torch.ones(500, 200))
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.25**2, abs=0.01)


def test_a_gpu_is_chosen_if_there_is_one_unless_the_settings_say_no(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    assert hardware(SasRecSettings()) == (torch.device("cuda"), torch.float32)
    assert hardware(SasRecSettings(device="cpu", precision="float32")) == (CPU, torch.float32)
