"""Readings as Prometheus series."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from monitor.analysis.catalog import OF_FEATURES
from monitor.analysis.readings import ALL, CHECK_FAILING, Block, Row, Rows, Snapshot
from monitor.base.settings import SECOND
from monitor.engine.segments import WHOLE
from monitor.outputs.export import Export
from monitor.tally import Bools
from monitor.tasks.metric import Metric

WINDOW_END = "model_window_end_timestamp_seconds"
WINDOW_INCOMPLETE, CHECK_UNDEFINED = "model_window_incomplete", "model_check_undefined"
FROM_SCORES = "model_nowcast_from_scores"
_HELP = {
    FROM_SCORES: "1 while the nowcast rests mostly on scores, and so cannot see the world change under them.",
    WINDOW_INCOMPLETE: "1 while the window may have lost over 1% of its predictions or labels.",
    CHECK_UNDEFINED: "1 while the check cannot be judged for any segment.",
    WINDOW_END: "Where the view's window ends.",
    f"model_{CHECK_FAILING}": "1 while the check fails, and 0 while it passes.",
}
_BOUNDS = {"_lower": "Lower", "_upper": "Upper"}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Segments = frozenset[str]  # as a tally's words


class Series(NamedTuple):
    name: str
    labels: str  # as they stand between the braces
    value: float


class Exporter:
    """One model's series. The text of a block is made once, and kept while its rows stay the same."""

    def __init__(self, metrics: Mapping[str, Metric], severities: Mapping[str, str], export: Export) -> None:
        self._severities = severities
        self._compared = [name for name, each in metrics.items() if each.compares]
        self._export = export
        self._shown: Segments = frozenset()
        self._texts: dict[tuple[str, str, int], tuple[Block, dict[str, bytes]]] = {}
        self._sizes: dict[int, tuple[Block, list[Row]]] = {}
        self.help = dict(_HELP)
        for metric in metrics.values():
            self.help.setdefault(name := gauge(metric.name), metric.help)
            for suffix, bound in _BOUNDS.items():
                self.help[name + suffix] = f"{bound} end of the 95% interval of {name}."

    def series(self, snapshot: Snapshot) -> Iterator[Series]:
        shown = self._largest(snapshot)
        for block in snapshot.blocks:
            yield from self._of_block(snapshot.model, block, shown)
        yield from self._of_snapshot(snapshot, shown)

    def lines(self, snapshot: Snapshot) -> dict[str, bytes]:
        """The text of the series, by gauge."""
        if (shown := self._largest(snapshot)) != self._shown:
            self._shown, self._texts = shown, {}
        # Keeping the block keeps its rows alive, so no other rows can take their id.
        kept, self._texts = self._texts, {}
        gauges = defaultdict(list)
        for block in snapshot.blocks:
            key = block.view, block.window, id(block.rows)
            self._texts[key] = kept.get(key) or (block, _text(self._of_block(snapshot.model, block, shown)))
            for name, text in self._texts[key][1].items():
                gauges[name].append(text)
        return {name: b"".join(texts) for name, texts in gauges.items()} | _text(
            self._of_snapshot(snapshot, shown)
        )

    def _of_snapshot(self, snapshot: Snapshot, shown: Segments) -> Iterator[Series]:
        for (view, window), end in snapshot.ends.items():
            place = labels(model=snapshot.model, view=view, window=window)
            yield Series(WINDOW_END, place, end / SECOND)
            yield Series(WINDOW_INCOMPLETE, place, (view, window) in snapshot.damaged)
        for window, thin in snapshot.from_scores.items():
            head = labels(model=snapshot.model, view="nowcast", window=window)
            for each in (WHOLE, *(each for each in thin if "\0".join(each) in shown)):
                place = f"{head},{labels(dimension=each.dimension, segment=each.value)}"
                yield Series(FROM_SCORES, place, each != WHOLE or WHOLE in thin)
        for *_, rows in snapshot.blocks:
            if name := rows.check:
                place = labels(model=snapshot.model, check=name, severity=self._severities[name])
                yield Series(CHECK_UNDEFINED, place, bool(np.isnan(rows.value).all()))

    def _largest(self, snapshot: Snapshot) -> Segments:
        """One choice for all views, so that a segment can be compared across them."""
        kept, self._sizes = self._sizes, {}
        sizes: dict[str, Counter[str]] = defaultdict(Counter)
        for block in snapshot.blocks:
            self._sizes[id(block.rows)] = kept.get(id(block.rows)) or (block, _counts(block.rows))
            for row in self._sizes[id(block.rows)][1]:
                # The reference is seven windows long: it would keep a retired segment ahead of a new one.
                sizes[row.dimension][row.segment] += 0 if block.window == ALL else int(row.value or 0)
        return frozenset(
            f"{dimension}\0{segment}"
            for dimension, size in sizes.items()
            for segment, _ in sorted(size.items(), key=lambda item: (-item[1], item[0]))[
                : self._export.segments
            ]
        )

    def _exported(self, rows: Rows, shown: Segments) -> Bools:
        segment, _, class_, predicted = rows.codes
        kept = np.array([*(word in shown for word in rows.segments), True])[segment]
        if rows.check:  # a failing one is exported however small its segment: it is there to raise an alert
            kept |= rows.value > 0
        else:
            classes, confusion = (each in self._export.per_segment for each in ("classes", "confusion"))
            # A comparison's classes are exported where there are two, as for a share of positive predictions.
            is_plain = (class_ < 0) | (rows.of_metric(*self._compared) & (len(np.unique(class_)) <= 3))
            kept &= rows.of_whole | is_plain | np.where(predicted < 0, classes, confusion)
        exported: Bools = kept & ~np.isnan(rows.value)
        return exported

    def _of_block(self, model: str, block: Block, shown: Segments) -> Iterator[Series]:
        extras = self._export.per_segment
        head = labels(model=model, view=block.view, window=block.window)
        places: dict[tuple[str, str], str] = {}
        for row in block.rows[self._exported(block.rows, shown)]:
            assert row.value is not None
            place, whole, check = row[:2], row.dimension == ALL, row.metric == CHECK_FAILING
            if place not in places:
                places[place] = f"{head},{labels(dimension=row.dimension, segment=row.segment)}"
            text, name = places[place], gauge(row.metric)
            if check:
                text += "," + labels(check=row.class_ or "", severity=self._severities[row.class_ or ""])
            elif row.class_ is not None:
                text += "," + labels(**{"feature" if row.metric in OF_FEATURES else "class": row.class_})
                if row.predicted_class is not None:
                    text += "," + labels(predicted_class=row.predicted_class)
            yield Series(name, text, row.value)
            if not check and (whole or "intervals" in extras or row.metric in self._compared):
                for suffix, bound in zip(_BOUNDS, (row.lower, row.upper), strict=True):
                    if bound is not None:
                        yield Series(name + suffix, text, bound)


def exposition(models: Iterable[tuple[Exporter, Mapping[str, bytes]]]) -> bytes:
    """The `lines` of several models as one page, on which each gauge's series stand together."""
    gauges: dict[str, list[bytes]] = {}
    for exporter, lines in models:
        for name, text in lines.items():
            if name not in gauges:
                gauges[name] = [f"# HELP {name} {exporter.help[name]}\n# TYPE {name} gauge\n".encode()]
            gauges[name].append(text)
    return b"".join(text for texts in gauges.values() for text in texts)


def gauge(metric: str) -> str:
    """Prometheus keeps the ending `_sum` for its summaries.

    >>> gauge("cost_mean"), gauge("cost_sum")
    ('model_cost_mean', 'model_cost_summed')
    """
    return f"model_{metric}med" if metric.endswith("_sum") else f"model_{metric}"


def labels(**values: str) -> str:
    r"""
    >>> print(labels(model="fraud", segment='5" \\ 7"'))
    model="fraud",segment="5\" \\ 7\""
    """
    return ",".join(f'{name}="{value.translate(_ESCAPES)}"' for name, value in values.items())


def _counts(rows: Rows) -> list[Row]:
    return list(rows[rows.of_metric("predictions", "labelled") & ~rows.of_whole])


def _text(series: Iterable[Series]) -> dict[str, bytes]:
    lines = defaultdict(list)
    for name, text, value in series:
        lines[name].append(f"{name}{{{text}}} {float(value)!r}\n")
    return {name: "".join(each).encode() for name, each in lines.items()}
