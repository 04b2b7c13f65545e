"""Names in Dagster, under the prefix that keeps them apart from a platform's own."""

import dagster as dg

JOB = "make_release"
PAST_JOB = "rebuild_past_cutoff"
SESSION = "recsys_session"


def named(prefix: str, name: str) -> str:
    return f"{prefix}_{name}" if prefix else name


def asset_key(prefix: str, name: str) -> dg.AssetKey:
    return dg.AssetKey([prefix, name] if prefix else name)
