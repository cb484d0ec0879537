"""Signs that the set-up is wrong, rather than the model."""

from monitor.analysis.sheets import Sheet
from monitor.engine import segments
from monitor.engine.segments import MISSING, WHOLE
from monitor.engine.settings import EngineSettings


def of_sheet(sheet: Sheet, settings: EngineSettings) -> list[str]:
    found = [] if sheet.empty else settings.task.warnings(sheet.values[WHOLE])
    for dimension in settings.segments:
        name, nothing = segments.name(dimension), ",".join([MISSING] * len(dimension))
        if [each.value for each in sheet.values if each.dimension == name] == [nothing]:
            found.append(f"No prediction has a value for {name!r}: is the field misspelt, or nested?")
    return found


def of_repeats(differing: int, predictions: int) -> list[str]:
    if differing < max(5, predictions / 20):
        return []
    return [
        "Many predictions repeat an id but differ in content, and do not count. Is `id` the right field? "
        "For the ids of customers or sensors, set `ids: recurring`."
    ]
