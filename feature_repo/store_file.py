"""A repo's feature_store.yaml."""

from pathlib import Path
from typing import Any

import yaml

CONFIG_FILE = "feature_store.yaml"


def online_settings(repo: Path) -> dict[str, Any]:
    """As they are written, and without Feast, which takes seconds to import."""
    return yaml.safe_load((Path(repo) / CONFIG_FILE).read_bytes())["online_store"]
