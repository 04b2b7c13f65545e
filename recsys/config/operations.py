"""Settings of releases and of the server."""

from pydantic import Field, PositiveFloat, PositiveInt

from recsys.config.section import Section


class ReleaseSettings(Section):
    keep: int = Field(5, ge=2)
    """Releases kept. The live one and the one before it always stay."""
    keep_snapshots: PositiveInt = 2
    """Snapshots and models are kept while one of this many latest runs used them."""
    parity_users: PositiveInt = 200
    """Users whose online features and lists are compared with the batch ones before publishing."""
    max_standard_errors: PositiveFloat = 3.0
    """A release stays back if its recall is further below recent popularity's than this."""
    min_users: int = Field(100, ge=2)
    """With fewer evaluation users, the comparison with popularity is inconclusive."""
