"""Run a peer's script in an environment of its own, since its pins clash with the project's."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

# One pip call for each entry. Without its own pin first, LensKit would pull a GPU build of PyTorch.
INSTALLS = {
    "rectools": [["rectools==0.19.0", "pyarrow<21"]],
    "rectools-catboost": [["rectools[catboost]==0.19.0", "pyarrow<21"]],
    "rectools-torch": [["torch==2.13.0"], ["rectools[torch]==0.19.0", "pyarrow<21"]],
    "lenskit": [["torch==2.13.0"], ["lenskit==2025.8.1"]],
}


def python_of(peer: str) -> Path:
    """The peer's interpreter, in an environment that is built on first use."""
    folder = user_cache_path("recsys-benchmarks") / peer
    python, stamp = folder / "bin/python", folder / "installed.json"
    if not (stamp.exists() and json.loads(stamp.read_text()) == INSTALLS[peer]):
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        for requirements in INSTALLS[peer]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        stamp.write_text(json.dumps(INSTALLS[peer]))
    return python


def run_peer(peer: str, script: str, *arguments: Any) -> Any:
    """The JSON on the last line that a script of this folder prints."""
    command = list(map(str, [python_of(peer), Path(__file__).with_name(script), *arguments]))
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(printed.splitlines()[-1])
