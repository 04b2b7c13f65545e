"""The further columns of the user's own catalogue."""

from collections.abc import Iterator

from recsys.base.tables import Column
from recsys.features.facts import Facts, attribute
from recsys.features.families import Family
from recsys.log.catalogue import GROUPS

_OURS = {"item_id", "node_id", "created_at", "available", *(f"{group}_id" for group in GROUPS)}


class Attributes(Family):
    def entity_columns(self, facts: Facts, entity: str) -> Iterator[Column]:
        catalogue = facts.past.catalogue
        for name in catalogue.schema.names if entity == "item" else ():
            if name not in _OURS:
                yield attribute("attribute", name, catalogue[name], f"The catalogue's {name}")
