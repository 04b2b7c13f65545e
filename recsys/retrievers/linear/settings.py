"""The settings that every linear model has."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt, field_validator

from recsys.config.task import View
from recsys.retrievers.contract import RetrieverSettings


class LinearSettings(RetrieverSettings):
    max_items: PositiveInt | None = None
    """The most items, or nodes, in the model: by default, all that have a user."""
    items_by: Literal["users", "contacts"] = "users"
    """Whether `max_items` keeps the items with most users, or with most contacting users."""
    fit_view: View = "seen"
    """The history view that the model is fitted on."""
    query: View = "seen"
    """The history view behind the column "score", by which candidates are proposed."""
    contact_boost: NonNegativeFloat = 0.0
    """A contacted item counts 1 + contact_boost times in the query."""
    contact_weighting: Literal["none", "input", "output"] = "none"
    """Whether log(1 + smoothed contact ratio) scales the query's items, or their scores."""
    trend: NonNegativeFloat = 0.0
    """The score is scaled by the item's recent events over its usual ones, to this power."""
    views: tuple[View, ...] = ()
    """Further history views to score, each giving the rankers a column of its name."""

    @field_validator("views")
    @classmethod
    def _distinct(cls, views: tuple[View, ...]) -> tuple[View, ...]:
        return tuple(dict.fromkeys(views))

    def history_views(self) -> tuple[str, ...]:
        boosted = ("contact",) if self.contact_boost else ()
        return tuple(dict.fromkeys((self.fit_view, self.query, *boosted, *self.views)))
