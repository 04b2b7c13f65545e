"""What every section of the config shares."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

_UNITS = {"w": timedelta(weeks=1), "d": timedelta(days=1), "h": timedelta(hours=1)}
_UNITS |= {"m": timedelta(minutes=1), "s": timedelta(seconds=1)}


class Section(BaseModel):
    """Frozen settings that refuse unknown keys. A docstring under a field is its line in the docs."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False
    )


def _parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta) and value > timedelta(0):
        return value
    match = re.fullmatch(r"\s*([1-9]\d{0,4})\s*([wdhms])\s*", str(value).lower())
    if not match:
        raise ValueError(f'{value!r} is not a duration; write one as "6h", "1d" or "2w"')
    return int(match[1]) * _UNITS[match[2]]


def spell_duration(duration: timedelta) -> str:
    unit = next((unit for unit in "dhm" if not duration % _UNITS[unit]), "s")
    return f"{duration // _UNITS[unit]}{unit}"


Duration = Annotated[timedelta, BeforeValidator(_parse_duration), PlainSerializer(spell_duration)]

# Event types match whatever their letter case, and a numeric code may be written as a number.
EventType = Annotated[str, BeforeValidator(lambda value: str(value).strip().lower())]
