"""Each published release's realised recall. It outlasts the release, which may be pruned first."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.base.errors import DamagedError
from recsys.base.files import load_json, save_json
from recsys.config import Config
from recsys.config.section import validated
from recsys.lists.output import saved_batches
from recsys.log.calendar import DAY, shifted
from recsys.log.cutoffs import spell_time
from recsys.log.events import EventLog
from recsys.training.breakdown import mean_and_error
from recsys.training.realised import realised_recalls
from recsys.workspace.release import LISTS_FILE, Release
from recsys.workspace.releases import Releases

_SAMPLE_ROWS = 5_000_000
# Late events still count for this long after a horizon. Then its sample of lists is deleted.
_GRACE = 7 * DAY


class TrackRecord:
    def __init__(self, workspace: Path) -> None:
        self._workspace, self._folder = workspace, workspace / "track-record"

    def entries(self) -> list[dict[str, Any]]:
        """Oldest first. One has a `recall` once its horizon has passed and a user had a target."""
        entries = []
        for path in self._folder.glob("*.json"):
            try:
                entries.append(load_json(path))
            except ValueError:
                raise DamagedError(f"{path} is damaged; restore it, or delete it") from None
        return sorted(entries, key=lambda entry: (entry["start"], entry["created"]))

    def realised(self) -> list[dict[str, Any]]:
        shown = ("release", "cutoff", "users", "recall", "recall_se", "held_out_recall")
        return [{n: entry[n] for n in shown} for entry in self.entries() if entry.get("users")]

    def update(self, log: EventLog, log_digest: str, complete: int, timezone: str) -> None:
        """Follow the releases that have gone live, and score those that ended by `complete`."""
        releases = Releases(self._workspace)
        for name in releases.published():
            if not (self._folder / f"{name}.json").exists():
                with suppress(DamagedError):
                    self._follow(releases.open(name), timezone)
        for entry in self.entries():
            sample = self._folder / f"{entry['release']}.parquet"
            if entry["end"] > complete or not sample.exists():
                continue
            if entry.get("log") != log_digest:
                config = validated(Config, {"task": entry["task"]})
                recalls = realised_recalls(
                    pq.read_table(sample), log, entry["start"], entry["end"], config
                )
                recall, error = mean_and_error(recalls)
                figures = {"users": len(recalls), "recall": recall, "recall_se": error}
                save_json(sample.with_suffix(".json"), entry | figures | {"log": log_digest})
            if complete >= entry["end"] + _GRACE:
                sample.unlink()

    def _follow(self, release: Release, timezone: str) -> None:
        self._folder.mkdir(exist_ok=True)
        path, config = release.folder / LISTS_FILE, release.config
        share = _SAMPLE_ROWS / max(pq.read_metadata(path).num_rows, 1)
        rng, parts = np.random.default_rng(config.seed), [pq.read_schema(path).empty_table()]
        for batch in saved_batches(path):
            lists = np.cumsum(pc.equal(batch["rank"], 1).to_numpy(zero_copy_only=False))
            parts.append(pa.table(batch).filter((rng.random(len(lists) + 1) < share)[lists]))
        sample = pa.concat_tables(parts).select(["user_id", "item_id"])
        pq.write_table(sample, self._folder / f"{release.id}.parquet")
        entry = {
            "release": release.id,
            "created": release.summary["created"],
            "cutoff": spell_time(release.cutoff, timezone),
            "start": release.cutoff,
            "end": shifted(release.cutoff, config.task.horizon, timezone),
            "task": config.task.model_dump(mode="json"),
            "held_out_recall": release.summary["recall"],
        }
        save_json(self._folder / f"{release.id}.json", entry)
