"""The tables in docs/metrics.md, from the metrics' declarations. Run this module to write them again."""

import re
from pathlib import Path

from monitor.analysis import catalog
from monitor.tasks import TASKS
from monitor.tasks.forecast import Forecast

PAGE = Path(__file__).parents[2] / "docs" / "metrics.md"
FOR_EACH = ["", " A row for each class.", " A row for each pair."]


def declared():
    sections = {"every task": [*catalog.COMMON, catalog.ACTIVE_USERS, *catalog.FEEDS]}
    sections["features"] = [*catalog.FEATURES, *catalog.FEATURE_DISTANCES]
    for name, make in TASKS.items():
        task = make()
        sections[name] = [*task.metrics, *catalog.ratios(task), *catalog.distances(task)]
    own = Forecast(levels=(0.1, 0.9), naive=True).metrics
    return sections | {"forecast": [each for each in own if each not in sections["regression"]]}


def table(metrics):
    rows = [("Metric", "Meaning", "Better", "Interval"), ("---",) * 4]
    rows += [
        (f"`{each.name}`", each.help + FOR_EACH[each.classes], each.better or "", "95%" * each.interval)
        for each in metrics
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def filled(page):
    for name, metrics in declared().items():
        start, end = f"<!-- metrics: {name} -->", "<!-- end -->"
        found = re.search(f"{start}.*?{end}", page, re.DOTALL)
        assert found, f"{PAGE.name} needs a section with {start} and {end}"
        page = page.replace(found[0], f"{start}\n\n{table(metrics)}\n\n{end}")
    return page


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text("utf-8")), "utf-8")
