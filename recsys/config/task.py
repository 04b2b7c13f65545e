"""What to predict, and what a user's past events mean."""

from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from recsys.config.section import Duration, EventType, Section

MAX_K = 1000

View = Literal[
    "weight",
    "seen",
    "count",
    "contact",
    "contact_count",
    "time_decay",
    "position_decay",
    "click_days",
    "return_days",
    "contact_days",
]


def _parse_cutoff(value: Any) -> datetime:
    if not isinstance(value, date | str):
        raise ValueError("write a date or a time, such as 2024-05-01 or 2024-05-01T00:00:00+02:00")
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not an ISO date or time, such as 2024-05-01") from None


class TaskSettings(Section):
    cutoff: Annotated[datetime, BeforeValidator(_parse_cutoff)] | None = None
    """Lists are made from the events before this time: by default, the end of the last complete
    day. Without a zone, it is in `data.timezone`."""
    horizon: Duration = timedelta(days=1)
    """How far past the cutoff the lists look."""
    k: int = Field(50, ge=1, le=MAX_K)
    """Items in each list."""
    target_events: tuple[EventType, ...] | None = Field(None, min_length=1)
    """The event types to predict: by default, all."""
    exclude_seen: tuple[EventType, ...] | None = None
    """Event types that keep an item off its user's list and out of the labels: by default, all."""
    max_per_category: PositiveInt | None = None
    """The most items of one category in a list."""
    max_per_shop: PositiveInt | None = None
    """The most items of one shop in a list."""


class HistorySettings(Section):
    weights: dict[EventType, NonNegativeFloat] = {"pv": 1.0, "fav": 2.0, "cart": 3.0, "buy": 1.0}
    """The weight of each event type; any other weighs 1."""
    recency: Literal["script", "report", "exponential", "none"] = "exponential"
    """How an event's weight falls with age: QDU's two linear forms, by half-life, or not at all."""
    half_life: PositiveFloat = 3.0
    """For exponential recency, in horizons."""
    window: Duration | None = None
    """Retrieval ignores older events, though their items still count as seen."""
    max_items: PositiveInt | None = None
    """Retrieval reads only this many of a user's items, those of most weight, in training, batch
    lists and requests alike."""
    max_items_fitted: PositiveInt = 2000
    """Retrievers are fitted on at most this many of a user's items, so that a bot costs little."""
    visit_gap: Duration = timedelta(minutes=30)
    """A longer pause between a user's events ends a visit."""
    view_events: tuple[EventType, ...] = ("pv", "view", "click")
    """The event types that mean a view."""
    purchase_events: tuple[EventType, ...] = ("buy", "purchase", "order", "transaction")
    """The event types that mean a purchase."""
    contact_events: tuple[EventType, ...] | None = None
    """The event types that mean a contact: by default, the target events."""
    time_decay: NonNegativeFloat = 0.05
    """The time decay view is exp(-time_decay * whole days since the last visit)."""
    position_decay: NonNegativeFloat = 0.01
    """The position decay view is exp(-position_decay * items visited more recently)."""
    contact_prior: Literal["adaptive", "fixed", "additive"] = "adaptive"
    """How an item's contact ratio is smoothed."""
    contact_prior_strength: PositiveFloat = 100.0
    """The weight of the fixed prior, in users."""
    stored_views: tuple[View, ...] = ("weight",)
    """History views that become assets and Feast views, beside those that retrievers score."""
