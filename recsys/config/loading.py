"""Read a config: flags beat the file, which beats tuned settings, which beat the preset."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recsys.base.errors import InputError
from recsys.base.files import load_json
from recsys.config import Config
from recsys.config.presets import PRESETS
from recsys.config.section import validated

Values = Mapping[str, Any]


def load_config(
    path: Path | str, flags: Mapping[str, Any] = {}, workspace: Path | None = None
) -> Config:
    """`flags` is nested as the file is. With `workspace`, what `recsys tune` found applies."""
    values = overlaid(read_values(Path(path)), flags)
    tuned = tuned_settings(workspace, values)
    try:
        return make_config(values, Path(path).absolute().parent, tuned)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_values(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        mend = "no such config; name yours with -c, or write one with `recsys init EVENTS`"
    except OSError as error:
        mend = f"{error.strerror}; name a readable config file with -c"
    except UnicodeDecodeError:
        mend = "not UTF-8 text; save it as UTF-8"
    except tomllib.TOMLDecodeError as error:
        mend = f"not valid TOML: {error}; put text in straight quotes, and write paths with /"
    raise InputError(f"{path}: {mend}")


def make_config(
    values: Values, folder: Path | None = None, tuned: Mapping[str, Any] = {}
) -> Config:
    """From values nested as in the file, with paths relative to `folder`."""
    preset = PRESETS[_preset_of(values)]
    config = validated(Config, overlaid(preset, values))
    if tuned:
        config = validated(
            Config, overlaid(overlaid(preset, _below(tuned, values, config)), values)
        )
    folder = folder or Path.cwd()
    paths = {name: folder / own.expanduser() for name, own in config.data if isinstance(own, Path)}
    return config.model_copy(update={"data": config.data.model_copy(update=paths)})


def tuned_path(workspace: Path, preset: str) -> Path:
    return workspace / "tuning" / f"{preset}.json"


def tuned_settings(workspace: Path | None, values: Values) -> dict[str, Any]:
    path = workspace and tuned_path(workspace, _preset_of(values))
    try:
        return load_json(path) if path and path.exists() else {}
    except ValueError:
        raise InputError(f"{path} is damaged; delete it, or run `recsys tune` afresh") from None


def overlaid(base: Values, changes: Values) -> dict[str, Any]:
    """Tables merge key by key; anything else is replaced."""
    merged = dict(base)
    for name, value in changes.items():
        below = merged.get(name)
        if isinstance(value, Mapping) and isinstance(below, Mapping):
            value = overlaid(below, value)
        merged[name] = value
    return merged


def _preset_of(values: Values) -> str:
    preset = str(values.get("preset", "default"))
    if preset not in PRESETS:
        raise InputError(f"preset: {preset!r} is unknown; use one of {', '.join(PRESETS)}")
    return preset


def _below(tuned: Values, values: Values, config: Config) -> dict[str, Any]:
    """Without what would outrank the user's own settings, or bring back a retriever."""
    kept = dict(tuned)
    for ranker in tuned.keys() & {"lightgbm", "catboost"}:
        folds = [_without(fold, values.get(ranker, {})) for fold in tuned[ranker]["by_fold"]]
        kept[ranker] = {"by_fold": folds}
    retrievers = tuned.get("retrievers", {})
    return kept | {
        "retrievers": {n: own for n, own in retrievers.items() if n in config.retrievers}
    }


def _without(values: Values, others: Values) -> dict[str, Any]:
    return {
        name: _without(value, others[name]) if name in others else value
        for name, value in values.items()
        if name not in others or isinstance(value, Mapping)
    }
