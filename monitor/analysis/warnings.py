"""Signs that the set-up is wrong, rather than the model."""

import unicodedata
from collections.abc import Iterable

from monitor.analysis.sheets import Sheet
from monitor.engine import segments
from monitor.engine.segments import MISSING, WHOLE
from monitor.engine.settings import EngineSettings
from monitor.values import shown


def of_sheet(sheet: Sheet, settings: EngineSettings) -> list[str]:
    found = [] if sheet.empty else settings.task.warnings(sheet.values[WHOLE])
    for dimension in settings.segments:
        name, nothing = segments.name(dimension), ",".join([MISSING] * len(dimension))
        named = [each.value for each in sheet.values if each.dimension == name]
        if named == [nothing]:
            found.append(f"No prediction has a value for {name!r}: is the field misspelt, or nested?")
        found += _look_alikes(named, f"segments of {name!r}")
    if settings.task.class_names is None and not sheet.empty:
        found += _look_alikes({key[1] for key in sheet.values[WHOLE] if isinstance(key, tuple)}, "classes")
    return found


def _look_alikes(names: Iterable[str], what: str) -> list[str]:
    """Names that differ only in case, width or a full stop were most likely typed by hand."""
    seen: dict[str, str] = {}
    for name in sorted(names):
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            return [
                f"{shown(first)} and {shown(name)} count as two {what}. If they are one, spell them alike."
            ]
    return []


def of_repeats(differing: int, predictions: int) -> list[str]:
    if differing < max(5, predictions / 20):
        return []
    return [
        "Many predictions repeat an id but differ in content, and do not count. Is `id` the right field? "
        "For the ids of customers or sensors, set `ids: recurring`."
    ]
