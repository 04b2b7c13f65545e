"""A family declares features and computes them side by side. Subclass `Family` to add your own."""

from collections.abc import Iterable

from recsys.base.plugins import find_class
from recsys.base.tables import Column
from recsys.config import Config
from recsys.features.facts import Facts
from recsys.features.pairs import Pairs

BUILT_IN = {
    "qdu": "recsys.features.families.qdu:Qdu",
    "amazme": "recsys.features.families.amazme:AmazMe",
    "trends": "recsys.features.families.trends:Trends",
    "locations": "recsys.features.families.locations:Locations",
    "attributes": "recsys.features.families.attributes:Attributes",
}


class Family:
    """Which columns a method yields may depend on settings and schemas, but not on the rows."""

    def user_columns(self, facts: Facts) -> Iterable[Column]:
        """Stored columns with one value for each of `facts.users`."""
        return ()

    def entity_columns(self, facts: Facts, entity: str) -> Iterable[Column]:
        """Stored columns of items or a group, with one value for each of `facts.ids(entity)`."""
        return ()

    def pair_columns(self, pairs: Pairs) -> Iterable[Column]:
        """Ranker columns with one number for each candidate, computed when they are needed."""
        return ()


def configured_families(config: Config) -> list[Family]:
    names = dict.fromkeys(config.features.families)
    return [find_class(name, BUILT_IN, Family, "features.families")() for name in names]
