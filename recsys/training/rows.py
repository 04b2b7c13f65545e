"""Labelled rows, only ever from retrieved candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.errors import InputError
from recsys.base.ids import contiguous
from recsys.base.ragged import ItemLists
from recsys.base.top import top_of_lists
from recsys.candidates.any_pairs import features_in_blocks
from recsys.candidates.matrix import FeatureMatrix
from recsys.candidates.snapshot import Snapshot
from recsys.config import Config
from recsys.config.ranking import TrainingSettings
from recsys.features.stored import refuse_twins
from recsys.training.window import Window, folds_of, seeded


def training_table(window: Window, snapshot: Snapshot, cutoff_count: int) -> pa.Table:
    """`user_id`, `item_id`, `label`, the user's number of `targets`, and the ranker columns.

    Negatives are sampled first.
    """
    config, found = snapshot.config, window.candidates
    rng = seeded(config.seed, window.codebook.calendar.cutoff, stream=1)
    chosen = found.where(sample_rows(found, window.hits(found), config.training, rng))
    # Users are in random order, so the first ones are a sample.
    most = config.training.max_rows / cutoff_count
    chosen = chosen.where(chosen.offsets[chosen.owners] < most)
    matrix = features_in_blocks(snapshot, window.users, chosen, found)
    refuse_twins(list(matrix.features))
    return matrix.to_table(
        user_id=window.user_ids.take(chosen.owners),
        item_id=window.codebook.items.decode(chosen.items),
        label=pa.array(window.hits(chosen).astype(np.int8)),
        targets=pa.array(window.target_lists.lengths[chosen.owners].astype(np.int32)),
    )


def sample_rows(
    found: ItemLists, labels: np.ndarray, settings: TrainingSettings, rng: np.random.Generator
) -> np.ndarray:
    """A mask of the candidates to train on, drawn without replacement."""

    def per_user(mask: np.ndarray, most: int) -> np.ndarray:
        own = found.where(mask)
        _, drawn = top_of_lists(
            own.offsets, own.items, rng.random(len(own.items), np.float32), most
        )
        return np.flatnonzero(mask)[drawn]

    keep = np.zeros(len(labels), bool)
    keep[per_user(labels, settings.positives_per_user or len(labels) + 1)] = True
    if settings.negatives_per_user:
        has_positive = np.bincount(found.owners, labels, len(found)) > 0
        keep[per_user(~labels & has_positive[found.owners], settings.negatives_per_user)] = True
    else:
        negatives = np.flatnonzero(~labels)
        wanted = min(round(settings.negatives_per_positive * keep.sum()), len(negatives))
        keep[rng.choice(negatives, wanted, replace=False, shuffle=False)] = True
    return keep


def held_out(user_ids: pa.Array, cutoff_count: int, config: Config) -> np.ndarray:
    """Which users of the latest window are for evaluation: all, or half if it is the only one."""
    if cutoff_count > 1:
        return np.ones(len(user_ids), bool)
    return folds_of(user_ids, 2, config.seed + 1) == 0


def validating(user_ids: pa.Array, cutoff_count: int, config: Config) -> np.ndarray:
    """Which users of the last window before the evaluation one, or of the only one, validate
    early stopping and the blend: all, or a third if no earlier window is left to learn from."""
    if cutoff_count > 2:
        return np.ones(len(user_ids), bool)
    chosen = folds_of(user_ids, 3, config.seed + 2) == 0
    return chosen if cutoff_count == 2 else chosen & ~held_out(user_ids, 1, config)


@dataclass(frozen=True)
class TrainingRows:
    """The rows of several cutoffs. A group is one user at one cutoff."""

    matrix: FeatureMatrix
    labels: np.ndarray
    group_sizes: np.ndarray
    group_users: pa.Array
    group_weights: np.ndarray
    is_validation: np.ndarray
    is_held_out: np.ndarray
    """For each group, whether it is kept from every choice, for evaluation."""

    @classmethod
    def of(cls, tables: Sequence[pa.Table], config: Config) -> Self:
        """From the training tables, oldest first."""
        runs = [pc.run_end_encode(contiguous(table["user_id"])) for table in tables]
        latest = held_out(runs[-1].values, len(tables), config)
        users = pa.concat_arrays([run.values for run in runs])
        is_validation = [np.zeros(len(run.values), bool) for run in runs]
        is_validation[-2:][0][:] = validating(runs[-2:][0].values, len(tables), config)
        sizes = np.concatenate([np.diff(run.run_ends.to_numpy(), prepend=0) for run in runs])
        targets = np.concatenate([table["targets"].to_numpy() for table in tables])
        weights = targets[sizes.cumsum() - 1] ** -config.training.target_weighting
        return cls(
            FeatureMatrix.from_tables(list(tables)),
            np.concatenate([table["label"].to_numpy() for table in tables]),
            sizes,
            users,
            weights * sizes.sum() / (weights @ sizes or 1),
            np.concatenate(is_validation),
            np.append(np.zeros(len(users) - len(latest), bool), latest),
        )

    def groups(self, keep: np.ndarray) -> Self:
        if keep.all():
            return self
        rows = keep.repeat(self.group_sizes)
        return type(self)(
            FeatureMatrix(self.matrix.features, self.matrix.values.compress(rows, axis=1)),
            self.labels[rows],
            self.group_sizes[keep],
            self.group_users.filter(keep),
            self.group_weights[keep],
            self.is_validation[keep],
            self.is_held_out[keep],
        )

    @cached_property
    def for_choices(self) -> Self:
        rows = self.groups(~self.is_held_out)
        if not rows.has_both_labels:
            raise InputError(
                "the log is too small to learn from: before the evaluation window, retrieval found "
                "no target among other candidates; bring more events, lengthen task.horizon, or "
                "widen task.target_events"
            )
        return rows

    @property
    def has_both_labels(self) -> bool:
        return bool(0 < self.labels.sum() < len(self.labels))
