"""Retrievers and features that misbehave, or that watch a run from inside."""

import os
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_info

from recsys.base.blocks import thread_count
from recsys.base.ragged import ItemLists
from recsys.features.families import Family
from recsys.ingest.sql import connect
from recsys.retrievers.popular import Popular


class Unpopular(Popular):
    @classmethod
    def fit(cls, past, settings):
        popular = Popular.fit(past, settings)
        return cls(1 - popular.shares, popular.order[::-1].copy())


class Fickle(Popular):
    """It proposes nothing to a block of one."""

    def propose(self, queries, k):
        lists: ItemLists = super().propose(queries, k)
        return lists.where(np.full(len(lists.items), len(queries) > 1))


class Fatal(Family):
    """It has no feature. The first worker to assemble a block after the fuse is laid is killed."""

    def pair_columns(self, pairs):
        if os.getpid() != int(os.environ["RECSYS_TEST_PID"]):
            try:
                Path(os.environ["RECSYS_TEST_FUSE"]).unlink()
            except FileNotFoundError:
                return ()
            os.kill(os.getpid(), signal.SIGKILL)
        return ()


class Threads(Popular):
    def summary(self):
        with connect() as connection:
            [duckdb] = connection.execute("SELECT current_setting('threads')").fetchone()
        pools = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return {"blocks": thread_count(), "blas": pools, "arrow": pa.cpu_count(), "duckdb": duckdb}
