"""Do the gates stop faulty files for the right cause, and let every clean day through?"""

import re
import shutil
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.support.faults import FAULTS, Delivery, Fault, shop_events
from benchmarks.support.measure import print_table
from data_checks import CheckResult, check_catalogue, check_event_log
from recsys.base.errors import InputError
from recsys.config import Config
from recsys.config.loading import load_config, make_config
from recsys.ingest import read_dataset
from recsys.log.calendar import day_starts, shifted
from recsys.log.cutoffs import live_cutoff
from recsys.log.events import Dataset

TASKS = ("taobao", "news", "grocery", "retailrocket")
_HARMLESS = "same data"


def run(shared: Path, scratch: Path) -> dict:
    configs = {task: load_config(shared / "data/tasks" / task / "recsys.toml") for task in TASKS}
    outcomes = {task: inject_faults(config, scratch) for task, config in configs.items()}
    rows = [{"fault": f.name} | {task: outcomes[task][f.name] for task in TASKS} for f in FAULTS]
    print_table("What stopped each fault", rows)

    shop_events(days=70, visits_a_day=300).to_parquet(scratch / "shop.parquet")
    shop = {"data": {"events": "shop.parquet", "timezone": "Europe/Berlin"}}
    configs["shop"] = make_config(shop, scratch)
    clean = [{"log": name} | check_every_day(config) for name, config in configs.items()]
    print_table("Clean logs, with a cutoff after each day", clean)

    tried = [outcome for task in TASKS for outcome in outcomes[task].values()]
    return {
        "caught": sum(not outcome.startswith("MISSED") for outcome in tried),
        "tried": len(tried),
        "harmless": tried.count(_HARMLESS),
        "false_alarms": sum(row["false alarms"] for row in clean),
        "clean_days": sum(row["days"] for row in clean),
    }


def inject_faults(config: Config, scratch: Path) -> dict[str, str]:
    """For each fault, the check that stopped it. A task with no catalogue is given one."""
    events = pd.read_parquet(config.data.events)
    if config.data.items:
        items = pd.read_parquet(config.data.items)
    else:
        ids = np.sort(events["item_id"].unique())
        items = pd.DataFrame({"item_id": ids, "category_id": np.arange(len(ids)) // 200})
    files = Delivery(events, items, pd.Timestamp(config.task.cutoff).tz_convert("UTC"))
    clean = _read(files, config, scratch)
    cutoff = live_cutoff(clean.events, config)
    if failures := _failures(_check(clean, cutoff, config)):
        raise RuntimeError(f"the clean files must pass, but {failures[0].message}")

    def outcome(fault: Fault) -> str:
        try:
            dataset = _read(fault.inject(files), config, scratch)
        except InputError as error:
            is_named = fault.refusal and re.search(fault.refusal, str(error))
            return "refused" if is_named else f"MISSED: {error}"
        names = [result.name for result in _failures(_check(dataset, cutoff, config))]
        if causes := [name for name in names if name in fault.checks]:
            return causes[0]
        if not names and _is_same(dataset, clean, cutoff):
            return _HARMLESS
        return f"MISSED: {', '.join(names) or 'passed'}"

    return {fault.name: outcome(fault) for fault in FAULTS}


def check_every_day(config: Config) -> dict[str, Any]:
    """Run the suites as a daily job would have, on each morning after the log's first day."""
    dataset, timezone = read_dataset(config.data), config.data.timezone
    last = live_cutoff(dataset.events, config)
    starts = day_starts(int(dataset.events.times[0]), last - 1, timezone)
    alarms = warnings = 0
    for start in starts.tolist():
        results = _check(dataset, shifted(start, timedelta(days=1), timezone), config)
        for failure in _failures(results):
            print(f"false alarm: {failure.name}: {failure.message}")
        alarms += bool(_failures(results))
        warnings += any(result.status == "warned" for result in results)
    return {"days": len(starts), "false alarms": alarms, "runs with a warning": warnings}


def _read(files: Delivery, config: Config, scratch: Path) -> Dataset:
    folder = scratch / "events"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    content = files.events.to_parquet(index=False)
    for copy in range(files.copies):
        path = folder / f"events-{copy}.parquet"
        path.write_bytes(content[: int(files.kept_bytes * len(content))])
    files.items.to_parquet(scratch / "items.parquet", index=False)
    paths = {"events": folder, "items": scratch / "items.parquet"}
    return read_dataset(config.data.model_copy(update=paths))


def _check(dataset: Dataset, cutoff: int, config: Config) -> list[CheckResult]:
    return check_event_log(dataset, cutoff, config) + check_catalogue(dataset, cutoff, config)


def _failures(results: list[CheckResult]) -> list[CheckResult]:
    return [result for result in results if result.status == "failed"]


def _is_same(dataset: Dataset, clean: Dataset, cutoff: int) -> bool:
    """Lists are a function of these tables, so equal tables give equal lists."""
    logs = [own.events.between(None, cutoff).to_table() for own in (dataset, clean)]
    return logs[0] == logs[1] and (dataset.items, dataset.users) == (clean.items, clean.users)
