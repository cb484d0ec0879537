"""How a number or a time is written for a person."""

from datetime import datetime
from zoneinfo import ZoneInfo

from monitor.base.times import EPOCH, MICROSECOND


def number(value: float | None) -> str:
    """A number for a table.

    >>> [number(each) for each in (None, 8886.0, 0.71130, 1234.56, 1.2e-07)]
    ['-', '8,886', '0.7113', '1,235', '1.2e-07']
    """
    if value is None:
        return "-"
    if abs(value) < 1e15 and (value.is_integer() or abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.4f}" if 0.001 <= abs(value) < 10 else f"{value:.4g}"


def figure(value: float | None) -> str:
    """A number for a sentence.

    >>> [figure(each) for each in (0.71130, 12.345, 0.0012345, 1234.5, 3.0)]
    ['0.711', '12.3', '0.00123', '1,234', '3']
    """
    if value is None or float(value).is_integer() or abs(value) >= 100:
        return number(value if value is None else float(round(value)))
    return f"{value:.3f}" if 0.1 <= abs(value) < 10 else f"{value:#.3g}"


def percent(share: float | None) -> str:
    """
    >>> percent(0.6607), percent(0.00123)
    ('66.1%', '0.12%')
    """
    if share is None:
        return "-"
    return (
        f"{100 * share:.2g}%" if 0 < share < 0.01 else f"{share:.2%}" if 0.99 < share < 1 else f"{share:.1%}"
    )


def counted(count: float, thing: str) -> str:
    return f"{count:,.0f} {thing}{'' if count == 1 else 's'}"


def moment(at: datetime | int | None, zone: str) -> str:
    """A time, or its microseconds since the epoch, on a zone's wall clock."""
    if at is None:
        return "-"
    time = at if isinstance(at, datetime) else EPOCH + at * MICROSECOND
    return time.astimezone(ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00")
