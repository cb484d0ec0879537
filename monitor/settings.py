"""What every layer's settings class is made of."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

# Stamps and durations are whole microseconds everywhere.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1000}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|[wdhms])\s*"
_LONGEST = 36_500 * DAY


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )


def duration(text: object) -> int:
    """The microseconds in a duration.

    >>> duration("1h30m")
    5400000000
    """
    if text in (0, "0"):
        return 0
    if not isinstance(text, str) or not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(
            f"{text!r} is not a duration. Write a number and a unit, as in 30s, 5m, 1h, 7d or 2w"
        )
    length = int(sum(Decimal(number) * _UNITS[unit] for number, unit in re.findall(_PART, text)))
    if length > _LONGEST:
        raise ValueError(f"{text!r} is more than 100 years")
    return length


def spell(length: float) -> str:
    """A duration for a person, in at most two units.

    >>> spell(26 * HOUR + 5 * MINUTE), spell(0)
    ('1d2h', '0s')
    """
    parts: list[str] = []
    for unit in "dhms":
        whole, length = divmod(length, _UNITS[unit])
        if whole or parts:
            parts.append(f"{whole:.0f}{unit}" if whole else "")
    return "".join(parts[:2]) or "0s"


Duration = Annotated[int, BeforeValidator(duration)]
