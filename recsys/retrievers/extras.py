"""Retrievers whose libraries are optional say so while their settings are validated."""

import importlib.util


def require_extra(extra: str, *modules: str) -> None:
    """For a settings validator. The modules are looked for, not imported."""
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    if missing:
        raise ValueError(
            f'it needs {" and ".join(missing)}; run `pip install ".[{extra}]"` in your clone of '
            "the project, or set enabled = false"
        )
