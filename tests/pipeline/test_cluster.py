import os
from collections import Counter

import numpy as np
import pandas as pd
import psutil
import pytest

from dagster_project.project import Report
from recsys.base.errors import InputError, RecsysError
from recsys.base.files import load_array, save_arrays
from recsys.cluster import workers
from recsys.cluster.parcels import Parcel
from recsys.cluster.workers import Cluster, connected
from recsys.config.operations import ClusterSettings
from tests.support.cluster import running_cluster
from tests.support.market import lists_of, run_market
from tests.support.redis import free_port

FAMILIES = ["qdu", "amazme", "trends", "locations", "attributes", "tests.support.plugins:Fatal"]


class Current(Report):
    def started(self, asset):
        self.asset = asset


def test_a_cluster_gives_the_local_lists_also_when_a_worker_is_killed(
    first_run, tmp_path, monkeypatch, request
):
    fuse, workspace = tmp_path / "fuse", tmp_path / "workspace"
    monkeypatch.setenv("RECSYS_TEST_FUSE", str(fuse))
    monkeypatch.setenv("RECSYS_TEST_PID", str(os.getpid()))
    report, sent, send = Current(), Counter(), Cluster.map

    def counted(self, function, blocks):
        sent[report.asset] += len(blocks)
        return send(self, function, blocks)

    monkeypatch.setattr(Cluster, "map", counted)
    with running_cluster(tmp_path, request.config.rootpath) as (address, processes):
        sockets = [own for p in processes for own in psutil.Process(p.pid).net_connections()]
        assert {own.laddr.ip for own in sockets} == {"127.0.0.1"}
        cluster = {"cluster": {"scheduler": address}}
        run_market(workspace, cluster, report=report)
        pd.testing.assert_frame_equal(lists_of(report), lists_of(first_run))
        assert {"item_cf", "item_features", "candidates", "training_table", "lists"} <= set(sent)
        for asset in ("item_cf", "item_features", "history_weight", "training_table"):
            assert report.records[asset].digest == first_run.records[asset].digest

        fuse.touch()
        again = run_market(workspace, cluster, {"features": {"families": FAMILIES}})
        assert sorted(process.poll() or 0 for process in processes) == [-9, 0, 0]
        pd.testing.assert_frame_equal(lists_of(again), lists_of(first_run))
        monkeypatch.setattr(workers, "code_fingerprint", lambda *_: "edited")
        with pytest.raises(InputError, match="restart the workers"):
            run_market(workspace, cluster, users=[1])
    assert not (workspace / "cluster").exists()


def test_a_missing_scheduler_or_worker_is_named(tmp_path, request):
    def run(address):
        run_market(tmp_path, {"cluster": {"scheduler": address, "patience": "2s"}})

    with pytest.raises(InputError, match=r"cluster\.scheduler: .* does not answer"):
        run(f"tcp://127.0.0.1:{free_port()}")
    with running_cluster(tmp_path, request.config.rootpath, workers=0) as (address, [scheduler]):
        settings = ClusterSettings(scheduler=address, patience="2s")
        with connected(tmp_path, settings, ["recsys"]) as cluster:
            with pytest.raises(RecsysError, match="has no workers"):
                list(cluster.map(repr, [slice(1)]))
            scheduler.kill()
            scheduler.wait()
            with pytest.raises(RecsysError, match="was lost"):
                list(cluster.map(repr, [slice(1)]))


def test_a_parcel_refers_to_mapped_arrays_and_spills_the_others(tmp_path):
    save_arrays(tmp_path, numbers=np.arange(100_000))
    mapped, own = load_array(tmp_path, "numbers")[777:], np.arange(5000.0)
    parcel = Parcel.of(lambda: (mapped, own), tmp_path, tmp_path / "spill")
    assert len(parcel.stream) < 2000
    assert (tmp_path / "spill").stat().st_size == own.nbytes
    for sent, received in zip((mapped, own), parcel.unpack()(), strict=True):
        assert np.array_equal(sent, received) and received.flags.writeable
