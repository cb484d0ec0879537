"""What every layer's settings class is made of."""

import re
from collections.abc import Collection, Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from monitor.base.errors import suggest

# Stamps and durations are whole microseconds everywhere.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1000}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|[wdhms])\s*"
_LONGEST = 36_500 * DAY


class SettingError(ValueError):
    """What is wrong with one of the settings that a validator sees together."""

    def __init__(self, *path: str | int, problem: str) -> None:
        super().__init__(problem)
        self.path = path


def refuse_unknown(given: Iterable[Any], valid: Collection[str]) -> None:
    for name in given:
        if name not in valid:
            raise SettingError(str(name), problem=f"there is no such setting. {suggest(str(name), valid)}")


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        if isinstance(given, dict):
            refuse_unknown(given, [field.alias or name for name, field in cls.model_fields.items()])
        return given

    def but(self, **changes: Any) -> Self:
        """A copy with other values, which are not validated. Unlike `model_copy`, it keeps nothing cached."""
        copy = self.model_copy(update=changes)
        for name in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[name]
        return copy


def listed(given: Any) -> Any:
    """One item may stand for a list of one."""
    return given if isinstance(given, list | tuple) else () if given is None else (given,)


def duration(text: object) -> int:
    """The microseconds in a duration.

    >>> duration("1h30m")
    5400000000
    """
    if text in (0, "0"):
        return 0
    if isinstance(text, timedelta) and text >= timedelta(0):
        return text // timedelta(microseconds=1)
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
