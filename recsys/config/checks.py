"""The data gates: every check with its default limit, and the settings that change them."""

import difflib
from collections.abc import Collection
from datetime import date
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from recsys.config.section import Duration, Section

Severity = Literal["error", "warning", "off"]


class Check(NamedTuple):
    """A check fails where its measure is over its limit."""

    measure: str
    mend: str
    limit: float = 0.0
    severity: Severity = "error"


_EXPORT = "export that day again"
_LOOK = "see whether the change is real"
_BUILD = "mend the data or the code that makes it"

CHECKS = {
    "rows": Check("Tables with no rows", "check the input files, data.where and the cutoff"),
    "schema": Check("Missing or mistyped columns", _BUILD),
    "keys": Check("Rows with a missing or repeated key", "keep one row for each id"),
    "nulls": Check(
        "Nulls where none may be, or in every row",
        "fill the column, or name it in data.skip_columns",
    ),
    "finite": Check("Infinite values, and NaN where null is meant", _BUILD),
    "range": Check("Values outside their declared bounds", _BUILD),
    "stray_times": Check(
        "Share of events cut off from the rest by five empty years",
        "write every time in one unit",
        0.01,
    ),
    "freshness": Check(
        "Hours of silence before the cutoff, beyond the log's longest recent one",
        "deliver the newer events or set an earlier cutoff",
        48,
    ),
    "max_age": Check(
        "Hours by which the newest event is older than checks.max_age", "deliver the newer events"
    ),
    "catalogue_references": Check(
        "Share of recently active items that the catalogue lacks",
        "export the whole catalogue, with the log's item ids",
        0.3,
    ),
    "profile_references": Check(
        "Share of recently active users that the profiles lack",
        "export the profiles with the log's user ids",
        0.99,
    ),
    "missing_day": Check("Share of a day's expected events that are missing", _EXPORT, 0.95),
    "cut_short": Check("Share of the expected visits missing at a day's end", _EXPORT, 0.9),
    "missing_hours": Check("Share of the expected visits missing within a day", _EXPORT, 0.9),
    "missing_event_type": Check(
        "Share of an event type's expected users that are missing", _EXPORT, 0.9
    ),
    "event_mix": Check("Share of a day's events that would have to change type", _EXPORT, 0.35),
    "guests": Check("Share of the expected signed-in events that are guests'", _EXPORT, 0.4),
    "unknown_items": Check(
        "Share of the expected events on catalogue items that are on others",
        "bring the catalogue up to date, or export that day again",
        0.4,
    ),
    "duplicate_events": Check(
        "Share of a day's events that are copies, beyond the usual", "deliver that day once", 0.3
    ),
    "renumbered_users": Check(
        "Share lost of the usual likeness to earlier days' users", "keep user ids stable", 0.8
    ),
    "renumbered_items": Check(
        "Share lost of the usual likeness to earlier days' items", "keep item ids stable", 0.8
    ),
    "volume": Check("Factor between a day's events and the usual number", _LOOK, 3, "warning"),
    "drift": Check("Share of a distribution that has moved", _LOOK, 0.3, "warning"),
    "categories": Check(
        "Share of catalogue rows with no category", "export the catalogue again", 0.4
    ),
    "hindsight": Check(
        "Rank correlation of an attribute with the items' events",
        "it would tell the rankers the future, so name it in data.skip_columns",
        0.8,
    ),
    "available": Check(
        "Catalogues with no available item", "mend the available column or leave it out"
    ),
    "list_lengths": Check("Rows whose lists have a wrong length", _BUILD),
    "sorted": Check("List members out of order", _BUILD),
    "self_links": Check("Items that are their own neighbour", _BUILD),
    "duplicates": Check("Members that a list has twice", _BUILD),
    "leaks": Check("History events at or after the cutoff", _BUILD),
    "label_rate": Check(
        "Share of training rows with the commoner label",
        "check task.target_events and the negatives in [training]",
        0.9999,
    ),
    "ranks": Check("List rows whose ranks do not run 1, 2, 3 and so on", _BUILD),
    "users_served": Check(
        "Share of users with no list", "check the catalogue's available column", 0.5
    ),
    "files": Check("Missing, empty or unreadable files", "materialize the asset again"),
}


def unknown(name: str, known: Collection[str], kind: str) -> str:
    close = difflib.get_close_matches(name, known, 1)
    mend = f"did you mean {close[0]}?" if close else "see docs/gates.md"
    return f"there is no {kind} {name!r}; {mend}"


class Waiver(Section):
    check: str
    """The check, or the name of one of your expectations."""
    day: date
    """The day that it may fail on. A check of a whole table counts as of its cutoff's eve."""
    reason: str = Field(min_length=1)
    """Why; it is shown with the result."""


class Expectation(Section):
    asset: str
    """event_log, catalogue, profiles, training_table or the name of a view."""
    type: str
    """A Great Expectations class, such as ExpectColumnValuesToBeInSet, or `module:Class`."""
    arguments: dict[str, Any] = {}
    """Its arguments, under Great Expectations' own names."""
    name: str | None = None
    """Its name in reports, waivers and `checks.severity`: by default, its type and column."""
    severity: Severity = "error"
    """Whether a failure blocks or only warns."""

    @property
    def label(self) -> str:
        column = self.arguments.get("column")
        return self.name or self.type.rpartition(":")[2] + (f"({column})" if column else "")


class CheckSettings(Section):
    max_age: Duration | None = None
    """The newest event before the cutoff may be this old by the clock: by default, any age."""
    blocking_days: PositiveInt = 3
    """A fault on one of this many latest days blocks; on an earlier training day it warns."""
    min_earlier_days: PositiveInt = 7
    """A day with fewer days before it only warns."""
    min_silent_hours: int = Field(3, ge=1, le=24)
    """Fewer missing hours in a row only warn, since shops close early on holidays."""
    standard_errors: PositiveFloat = 4.5
    """A day's shortfall counts only if it is this far beyond chance, so small logs stay quiet."""
    thresholds: dict[str, NonNegativeFloat] = {}
    """Limits by check name, in place of those in docs/gates.md."""
    severity: dict[str, Severity] = {}
    """By check name: "error" blocks, "warning" only reports, and "off" skips."""
    waivers: tuple[Waiver, ...] = ()
    """Failures that are accepted, each for one check on one day."""
    expectations: tuple[Expectation, ...] = ()
    """Your own Great Expectations expectations."""

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        own = [expectation.label for expectation in self.expectations]
        taken = [(expectation.asset, expectation.label) for expectation in self.expectations]
        for asset, label in taken:
            if label in CHECKS or taken.count((asset, label)) > 1:
                raise ValueError(f"expectations: two checks are called {label!r}; set a new name")
        uses = {
            "thresholds": (list(self.thresholds), [*CHECKS]),
            "severity": (list(self.severity), [*CHECKS, *own]),
            "waivers": ([waiver.check for waiver in self.waivers], [*CHECKS, *own]),
        }
        for setting, (names, known) in uses.items():
            for name in names:
                if name not in known:
                    raise ValueError(f"{setting}: {unknown(name, known, 'check')}")
        return self

    def waiver(self, check: str, day: date | None) -> Waiver | None:
        return next((w for w in self.waivers if (w.check, w.day) == (check, day)), None)
