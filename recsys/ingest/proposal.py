"""A first config for the user's files, and what was found and assumed on the way."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.base.errors import InputError
from recsys.config.data import DataSettings
from recsys.config.section import spell_duration, validated
from recsys.config.task import TaskSettings
from recsys.ingest import values
from recsys.ingest.dataset import read_dataset
from recsys.ingest.files import TABLES
from recsys.ingest.guess import guessed, quantity_column, quoted
from recsys.ingest.inputs import Inputs
from recsys.ingest.layouts import layout_of
from recsys.ingest.survey import ENOUGH_HORIZONS, ENOUGH_USERS, FEWEST_HORIZONS, Survey, survey
from recsys.ingest.times import TimeReader
from recsys.log.calendar import to_datetime
from recsys.log.events import Dataset

_MANY_REPEATS = 0.3
_SHOWN_TYPES = 12


@dataclass(frozen=True)
class Proposal:
    config: str
    found: list[str]
    assumed: list[str]
    warnings: list[str]


def propose(given: dict[str, Any], folder: Path) -> Proposal:
    """From the data settings that the user gave, for a config that will lie in `folder`."""
    if layout := given.get("layout") or layout_of(given["events"]):
        data, assumed = given | {"layout": layout}, [f"The files are in the {layout} layout."]
    else:
        data, assumed = guessed(given, validated(DataSettings, given, "data"))
    settings = validated(DataSettings, data, "data")
    dataset = read_dataset(settings)
    if not len(dataset.events["user_id"].vocabulary):
        raise InputError(f"{given['events']}: no event has a user; check data.columns.user_id")
    inputs, facts = Inputs.open(settings, {}), survey(dataset, settings.timezone)

    if spelling := _time_spelling(inputs):
        assumed.append(f"Times are read as {spelling}.")
        # Tomorrow's file may not show whether the day or the month comes first.
        data |= {"time_format": spelling} if spelling.endswith("_first") else {}
    if "timezone" not in given:
        assumed.append("Days begin at midnight UTC, also the zone of times without one.")
    targets = "every event type" if facts.targets is None else ", ".join(map(repr, facts.targets))
    assumed.append(
        f"Lists predict {targets} over {spell_duration(facts.horizon)}: in the last such window, "
        f"{facts.users:,} returning users had one on an item new to them."
    )
    warnings, data_hints, task_hints = _warnings(dataset, facts), {}, {}
    if negative := _negative_quantities(inputs):
        warnings.append(
            f"{negative[1]:,} rows have a negative {negative[0]!r}, as returns do. They count as "
            "events unless data.where drops them; the config has the line."
        )
        data_hints["where"] = f"{quoted(negative[0])} > 0"
    if facts.repeats >= _MANY_REPEATS:
        warnings.append("Repeats are common. To recommend seen items, set task.exclude_seen = [].")
        task_hints["exclude_seen"] = ()
    types = tuple(dataset.events["event_type"].vocabulary.ids[:_SHOWN_TYPES].to_pylist())
    task: dict[str, Any] = {
        "horizon": spell_duration(facts.horizon),
        "k": TaskSettings.model_fields["k"].default,
    }
    if facts.targets:
        task["target_events"] = facts.targets
    elif len(types) > 1:
        task_hints["target_events"] = types
    data |= {table: _relative(Path(data[table]), folder) for table in TABLES if table in data}
    data.setdefault("timezone", settings.timezone)
    lines = ["# Written by `recsys init`, which assumed:", *(f"# - {note}" for note in assumed)]
    lines += _section("data", DataSettings, data, data_hints)
    lines += _section("task", TaskSettings, task, task_hints)
    found = _findings(dataset, facts, settings.timezone)
    return Proposal("\n".join(lines) + "\n", found, assumed, warnings)


def _findings(dataset: Dataset, facts: Survey, timezone: str) -> list[str]:
    log = dataset.events
    first, last, cutoff = (
        f"{to_datetime(time, timezone):%Y-%m-%d %H:%M}"
        for time in (log.times[0], log.times[-1], facts.cutoff)
    )
    users, items, types = (log[name].vocabulary for name in ("user_id", "item_id", "event_type"))
    counts = np.bincount(log["event_type"].codes)
    mix = [f"{types.ids[code].as_py()!r} {counts[code]:,}" for code in np.argsort(-counts)]
    late = len(log) - log.times.searchsorted(facts.cutoff)
    return [
        f"{len(log):,} events of {len(users):,} users on {len(items):,} items, {first} to {last}.",
        f"Event types: {', '.join(mix[:_SHOWN_TYPES])}{', ...' * (len(mix) > _SHOWN_TYPES)}.",
        f"Repeats: {facts.repeats:.0%} of events are on an item that their user had met before.",
        f"The default cutoff is {cutoff}."
        + f" It leaves out {late:,} events of a partial day or with stray times." * bool(late),
        *(f"{count:,} {rule}." for rule, count in dataset.dirt.items()),
    ]


def _warnings(dataset: Dataset, facts: Survey) -> list[str]:
    warnings = []
    if facts.span.days < ENOUGH_HORIZONS * max(facts.horizon.days, 1):
        warnings.append(
            f"The log spans only {facts.span.days} d. A run needs about {FEWEST_HORIZONS} horizons "
            f"of log, and is best with {ENOUGH_HORIZONS} or more."
        )
    if facts.users < ENOUGH_USERS:
        warnings.append(
            f"No horizon has {ENOUGH_USERS} returning users with a target, so the rankers have "
            "little to learn from and the evaluation is noisy."
        )
    for key, table in (("item", dataset.items), ("user", dataset.users)):
        ids = dataset.events[f"{key}_id"].vocabulary.ids
        if table is not None and not pc.is_in(ids, table[f"{key}_id"]).true_count:
            warnings.append(
                f"No {key} of the log is in data.{key}s; check data.{key}_columns.{key}_id."
            )
    return warnings


def _time_spelling(inputs: Inputs) -> str | None:
    settings = inputs.settings
    if settings.time_format or "timestamp" in settings.derived:
        return None
    clock = TimeReader(None, settings.timezone, "data.time_format")
    for part in inputs.events:
        for batch in part.source.batches([part.columns["timestamp"]]):
            clock.add(batch[0])
            if clock.spelling:
                return clock.spelling
    return None


def _negative_quantities(inputs: Inputs) -> tuple[str, int] | None:
    name, count = None, 0
    for part in inputs.events if not inputs.settings.where else ():
        if column := quantity_column(part.source):
            for batch in part.source.batches([column]):
                if not pa.types.is_nested(batch[0].type):
                    text = batch[0].cast(values.TEXT)
                    count += values.plain(pc.match_substring_regex(text, r"^\s*-")).true_count
            name = column
    return (name, count) if name and count else None


def _relative(path: Path, folder: Path) -> str:
    # The folder's links are resolved, because ".." in the config starts from where it really is.
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()


def _section(name: str, kind: Any, chosen: dict[str, Any], hints: dict[str, Any]) -> list[str]:
    """Each setting under its description. Hints are commented out, and tables come last."""
    lines = ["", f"[{name}]"]
    settings = hints | chosen
    keys = [key for key in kind.model_fields if key in settings]
    for key in sorted(keys, key=lambda key: isinstance(settings[key], dict)):
        comment = [f"# {line}" for line in kind.model_fields[key].description.splitlines()]
        if isinstance(table := settings[key], dict):
            lines += ["", *comment, f"[{name}.{key}]"]
            lines += [f"{ours} = {_toml(theirs)}" for ours, theirs in table.items()]
        else:
            lines += [*comment, f"{'# ' * (key not in chosen)}{key} = {_toml(settings[key])}"]
    return lines


def _toml(value: Any) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for the one letter."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
