"""What every section of the config shares."""

import difflib
import re
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError

from recsys.base.errors import InputError

_UNITS = {"w": timedelta(weeks=1), "d": timedelta(days=1), "h": timedelta(hours=1)}
_UNITS |= {"m": timedelta(minutes=1), "s": timedelta(seconds=1)}


class Section(BaseModel):
    """Frozen settings that refuse unknown keys. A field's docstring is its line in the docs."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False
    )


Settings = TypeVar("Settings", bound=Section)


def validated(kind: type[Settings], values: dict[str, Any], section: str = "") -> Settings:
    """Settings from plain values, or one line that names the first bad setting and its mend."""
    try:
        return kind.model_validate(values)
    except ValidationError as errors:
        error = errors.errors()[0]
    path = [str(part) for part in error["loc"]]
    problem = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        owner: Any = kind
        for part in path[:-1]:
            field = getattr(owner, "model_fields", {}).get(part)
            owner = field.annotation if field else None
        known = list(getattr(owner, "model_fields", ()))
        close = difflib.get_close_matches(path[-1], known, 1)
        mend = f"did you mean {close[0]}?" if close else "see docs/settings.md"
        problem = f"there is no such setting; {mend}"
    elif error["type"] == "tuple_type":
        problem = f"write a list, such as [{error['input']!r}]"
    elif error["type"] not in ("value_error", "missing"):
        problem += f", not {error['input']!r}"
    raise InputError(f"{'.'.join(filter(None, [section, *path]))}: {problem}".removeprefix(": "))


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta) and value > timedelta(0):
        return value
    match = re.fullmatch(r"\s*([1-9]\d{0,4})\s*([wdhms])\s*", str(value).lower())
    if not match:
        raise ValueError(f'{value!r} is not a duration; write one as "6h", "1d" or "2w"')
    return int(match[1]) * _UNITS[match[2]]


def spell_duration(duration: timedelta) -> str:
    unit = next((unit for unit in "dhm" if not duration % _UNITS[unit]), "s")
    return f"{duration // _UNITS[unit]}{unit}"


Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(spell_duration)]

# Event types match whatever their letter case, and a numeric code may be written as a number.
EventType = Annotated[str, BeforeValidator(lambda value: str(value).strip().lower())]
