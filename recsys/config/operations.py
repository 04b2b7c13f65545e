"""Settings of releases, and of where the work is done."""

from datetime import timedelta

from pydantic import Field, PositiveFloat, PositiveInt

from recsys.config.section import Duration, Section


class ReleaseSettings(Section):
    schedule: str = Field("0 4 * * *", pattern=r"^\S+( \S+){4}$")
    """When Dagster's schedule makes a release, as a cron line in `data.timezone`."""
    max_age: Duration = timedelta(days=2)
    """The live release is stale once it was made this long ago."""
    keep: int = Field(5, ge=2)
    """Releases kept. The live one and the one before it always stay."""
    keep_snapshots: PositiveInt = 2
    """Snapshots and models are kept while one of this many latest runs used them."""
    keep_runs: PositiveInt = 60
    """Runs kept in the workspace's Dagster history."""
    parity_users: PositiveInt = 200
    """Users whose online features and lists are compared with the batch ones before publishing."""
    max_standard_errors: PositiveFloat = 3.0
    """A release stays back if its recall is further below recent popularity's than this."""
    min_users: int = Field(100, ge=2)
    """With fewer evaluation users, the comparison with popularity is inconclusive."""


class ClusterSettings(Section):
    scheduler: str | None = None
    """A Dask scheduler's address, such as "tcp://10.0.0.5:8786": by default, work stays here."""
    patience: Duration = timedelta(seconds=30)
    """A run fails after this long with no scheduler, or with no worker."""
