"""Requests and responses, with their limits."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, model_validator

from recsys.base.errors import InputError
from recsys.config.task import MAX_K

MAX_BODY_BYTES = 2**20
MAX_EVENTS = 1000
MAX_IDS = 10_000
_MAX_ID_LENGTH = 1000


class RequestError(InputError):
    """A request that is well formed, but does not fit the release."""

    def __init__(self, field: str, problem: str, status: int = 422) -> None:
        super().__init__(f"{field}: {problem}")
        self.field, self.problem, self.status = field, problem, status


def _checked_id(value: Any) -> int | str:
    if type(value) is str and len(value) <= _MAX_ID_LENGTH:
        return value.encode().decode()  # Refuses half a surrogate pair.
    if hasattr(value, "__index__") and not isinstance(value, bool) and -(2**63) <= value < 2**63:
        return int(value)
    raise ValueError(f"an id is a 64-bit integer, or a string of up to {_MAX_ID_LENGTH} characters")


Id = Annotated[int | str, PlainValidator(_checked_id, json_schema_input_type=int | str)]
Ids = Annotated[list[Id], Field(max_length=MAX_IDS)]
Count = Annotated[int, Field(ge=1, le=MAX_K, strict=True)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Event(_Request):
    item_id: Id
    """With nodes on, the node. An item that the release does not know is ignored."""
    event_type: Id | None = None
    """One of the log's event types: by default, a view, or else the one of least weight."""


class RecommendRequest(_Request):
    model_config = ConfigDict(json_schema_extra={"examples": [{"user_id": 7, "k": 10}]})

    user_id: Id | None = None
    """An unknown or absent user gets popular items, unless `events` say more."""
    k: Count | None = None
    """By default, the release's `task.k`."""
    events: list[Event] = Field([], max_length=MAX_EVENTS)
    """What the user has done since the release's cutoff, oldest first."""
    exclude: Ids = []
    """Items to keep off the list."""
    categories: Ids | None = None
    """The only categories that the list may hold."""
    max_per_category: Count | None = None
    max_per_shop: Count | None = None


class ExplainRequest(RecommendRequest):
    item_id: Id | None = None
    """The item to explain, listed or not: by default, the list's first three."""


class SimilarRequest(_Request):
    item_id: Id
    k: Count | None = None


class AvailabilityRequest(_Request):
    unavailable: Ids = []
    """Items to keep off every list from now on."""
    available: Ids = []
    """Items to allow again."""

    @model_validator(mode="after")
    def _do_not_overlap(self) -> Self:
        if both := set(map(str, self.available)) & set(map(str, self.unavailable)):
            raise ValueError(f"{min(both)!r} is in both available and unavailable")
        return self


class ScoredItem(BaseModel):
    item_id: int | str
    score: float


class ListResponse(BaseModel):
    release: str
    request_id: str
    items: list[ScoredItem]
