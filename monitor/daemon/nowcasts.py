"""What the nowcast said as each window closed. Later labels make it impossible to work out again."""

from typing import Any

from monitor.analysis import history
from monitor.analysis.readings import Snapshot
from monitor.model import Model
from monitor.outputs.overview import featured, whole


def keep_nowcast(model: Model, before: Snapshot, now: Snapshot) -> None:
    for window in model.settings.windows:
        end = before.ends.get(("nowcast", window.name))
        if end is None or now.at is None or end == now.ends["nowcast", window.name]:
            continue
        rows = whole(before, window.name)
        said = {
            metric.name: [row.value, row.lower, row.upper]
            for metric in featured(before, model.settings)
            if (row := rows.get(("nowcast", metric.name)))
        }
        kept = model.checkpoint.nowcasts
        first = next(iter(history.ends(model.timelines, model.settings, window, now.at)), end)
        step = history.step(window, end - first)
        notes: list[Any] = [*kept.get(window.name, ()), [end, said]]
        kept[window.name] = list({-(-note[0] // step): note for note in notes if note[0] >= first}.values())
