"""Disturb runs in forked children, which spares each one the imports. Prints what came of it.

It is a script, because forking a test process that has threads of its own is not safe.
"""

import json
import os
import resource
import signal
import sys
from pathlib import Path

from dagster_project.project import Report
from feature_repo import open_service
from recsys.base.errors import RecsysError
from recsys.workspace import releases, sealed
from tests.support.market import EVE, lists_of, run_market

SERIAL = {"preset": "qdu", "threads": 1}


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


class Disturbed(Report):
    def __init__(self, fault, stage):
        super().__init__()
        self.fault, self.stage = fault, stage

    def started(self, asset):
        if (self.fault, asset) == ("full", self.stage):
            resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))
        elif asset == self.stage:
            sealed._describe = die  # Its files are written, and their manifest is not.
        elif (asset, self.stage) == ("release", "publish"):
            releases.Releases._point_at = die

    def finished(self, asset, remark):
        if (self.fault, asset) == ("kill", self.stage):
            die()  # It had nothing to write.


def disturbed_run(workspace, fault, stage):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 0
    try:
        run_market(workspace, SERIAL, report=Disturbed(fault, stage))
    except BaseException as error:
        print(stage, repr(error), file=sys.stderr, flush=True)
        status = 28 if isinstance(error, RecsysError) and "is full" in str(error) else 1
    os._exit(status)


if __name__ == "__main__":
    folder, outcomes = Path(sys.argv[1]), {}
    calm = run_market(folder / "calm", SERIAL)
    workspace = run_market(folder / "disturbed", SERIAL, EVE).release.parent.parent
    service = open_service(workspace)
    answer = service.recommend(1)
    for stage in (*list(calm.records)[:-2], "publish", "realised_recall", "report"):
        for fault in ("full", "kill") if stage in sys.argv[2:] else ("kill",):
            status, now = disturbed_run(workspace, fault, stage), service.recommend(1)
            is_kept = releases.Releases(workspace).live == answer["release"]
            outcomes[f"{fault} {stage}"] = [status, is_kept and now["items"] == answer["items"]]
    same = lists_of(run_market(workspace, SERIAL)).equals(lists_of(calm))
    drafts = [str(path) for path in workspace.rglob(f"{sealed.DRAFT_PREFIX}*")]
    print(json.dumps({"outcomes": outcomes, "same_lists": same, "drafts": drafts}))
