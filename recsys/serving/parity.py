"""Before a release is sealed, its online answers must be its batch ones."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.base.errors import RecsysError
from recsys.candidates.snapshot import USER_VIEWS, fetch_users
from recsys.serving.loaded import LoadedRelease
from recsys.serving.messages import RecommendRequest
from recsys.workspace.release import LISTS_FILE

MIN_OVERLAP = 0.99


def verify_parity(
    loaded: LoadedRelease, user_ids: pa.Array, available: np.ndarray
) -> dict[str, float]:
    """Compare a seeded sample of the users whose lists the release holds."""
    release, source, config = loaded.release, loaded.source, loaded.release.config
    count = min(config.releases.parity_users, len(user_ids))
    sample = user_ids.take(
        np.random.default_rng(config.seed).choice(len(user_ids), count, replace=False)
    )
    stored = fetch_users(source, sample, release.cutoff)
    batch: dict[int | str, set] = {user: set() for user in sample.to_pylist()}
    if count:
        lists = pq.read_table(release.folder / LISTS_FILE, filters=[("user_id", "in", list(batch))])
        for user, item in zip(
            lists["user_id"].to_pylist(), lists["item_id"].to_pylist(), strict=True
        ):
            batch[user].add(item)

    shared = total = 0
    for row, (user, expected) in enumerate(batch.items()):
        for view, online in source.online(USER_VIEWS, user).items():
            if not online.equals(stored[view].slice(row, 1)):
                raise RecsysError(
                    f"the online {view} of user {user!r} is not the batch one, so the release was "
                    "not kept; check the online store in [stores], and run again"
                )
        served = loaded.recommend(RecommendRequest(user_id=user), available)
        shared += len(expected.intersection(loaded.items.decode(served.items).to_pylist()))
        total += max(len(expected), len(served.items))
    overlap = shared / total if total else 1.0
    if overlap < MIN_OVERLAP:
        raise RecsysError(
            f"online and batch lists share only {overlap:.1%} of their items, so the release "
            "was not "
            "kept; look for a retriever or feature that is random, or depends on the block of users"
        )
    return {"parity_users": count, "parity_overlap": overlap}
