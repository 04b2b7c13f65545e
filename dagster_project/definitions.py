"""The code location that `recsys ui` loads. Each run reads the config afresh."""

import json
import os
from pathlib import Path

import dagster as dg

from dagster_project.cli.options import UI_VARIABLE
from dagster_project.graph import build_definitions
from dagster_project.project import Project
from recsys.config.loading import load_config

_options = json.loads(os.environ.get(UI_VARIABLE, "{}"))
_workspace = Path(_options.get("workspace", "workspace")).absolute()
_config = load_config(_options.get("config", "recsys.toml"), _options.get("flags", {}), _workspace)

_project = Project(_config, _workspace, reports_url=_options.get("reports"))
defs = dg.Definitions.merge(
    build_definitions(_project), dg.Definitions(executor=dg.in_process_executor)
)
