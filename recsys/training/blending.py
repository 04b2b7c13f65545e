"""Choose the blend's weights on the validation users' whole candidate lists."""

from dataclasses import replace

import numpy as np

from recsys.base.blocks import map_blocks
from recsys.base.top import best_first
from recsys.candidates.snapshot import USERS_PER_BLOCK, Snapshot
from recsys.ranking.ranker import BlendWeights, Ranker
from recsys.training.window import Window

_EXPONENTS = (0.0, 1.0)
_ANCHOR_WEIGHTS = (0.0, 0.25, 0.5)


def measured_weights(
    window: Window, snapshot: Snapshot, probes: dict[str, Ranker], plain: BlendWeights
) -> BlendWeights:
    """Leave `plain` only for a gain beyond noise, and the anchor only for a clear one."""
    choices = [
        BlendWeights(exponent, plain.anchor, weight)
        for exponent in (plain.lightgbm_exponent, *_EXPONENTS)
        for weight in (_ANCHOR_WEIGHTS if plain.anchor else (0.0,))
    ]
    halfway, anchored = (replace(plain, anchor_weight=weight) for weight in (0.5, 1.0))
    recalls = _recalls(window, snapshot, probes, choices + [anchored] * bool(plain.anchor))
    best = max(choices, key=lambda weights: recalls[weights].sum())
    best = best if standard_errors(recalls[best] - recalls[plain]) > 1.5 else plain
    lead = standard_errors(recalls[best] - recalls[anchored]) if plain.anchor else np.inf
    return best if lead > 3 else halfway if lead > 2 else anchored


def standard_errors(gains: np.ndarray) -> float:
    """How many of its standard errors the mean of paired gains is above 0."""
    spread = gains.std() if len(gains) > 1 else 0.0
    return float(gains.mean() * np.sqrt(len(gains) - 1) / spread) if spread else 0.0


def _recalls(
    window: Window, snapshot: Snapshot, probes: dict[str, Ranker], choices: list[BlendWeights]
) -> dict[BlendWeights, np.ndarray]:
    # No order can help a user whose candidates hold no target.
    reachable, k = np.flatnonzero(window.recalls(window.candidates)), snapshot.config.task.k

    def one_block(block: slice) -> list[np.ndarray]:
        own = window.take(reachable[block])
        matrix = snapshot.features(own.users, snapshot.queries(own.users), own.candidates)
        scores = {name: probe.scores(matrix) for name, probe in probes.items()}
        blends = (weights.apply(scores, matrix).astype(np.float32) for weights in choices)
        return [own.recalls(best_first(replace(own.candidates, scores=s), k)) for s in blends]

    recalls = np.zeros((len(choices), len(window)))
    blocks = map_blocks(one_block, len(reachable), USERS_PER_BLOCK, anywhere=True)
    recalls[:, reachable] = np.hstack(list(blocks))
    return dict(zip(choices, recalls, strict=True))
