"""What a suite returns: plain values that survive strict JSON."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

SAMPLES = 3

Status = Literal["passed", "warned", "waived", "failed"]
Rows = list[dict[str, Any]]

WORST_FIRST: tuple[Status, ...] = ("failed", "waived", "warned", "passed")


@dataclass(frozen=True)
class CheckResult:
    suite: str
    name: str
    status: Status
    message: str
    """One line: the cause and the mend, or what was measured if the check passed."""
    samples: Rows = field(default_factory=list)
    """A few offending rows, in the user's ids."""
    validation: dict[str, Any] = field(default_factory=dict)
    """Great Expectations' result that decided the status."""


def plain(value: Any) -> Any:
    """The value as strict JSON holds it: times, NaN and infinity become text."""
    return json.loads(json.dumps(value, default=str), parse_constant=str)


def spell_row(row: dict[str, Any]) -> str:
    return printable(", ".join(f"{name}={value}"[:120] for name, value in row.items()))


def printable(text: str) -> str:
    """One line without control characters, which a terminal would obey and XML forbids."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
