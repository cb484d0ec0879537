"""Readings as tables for a person."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from monitor.analysis.catalog import OF_FEATURES, is_compared
from monitor.analysis.episodes import Episode
from monitor.analysis.explanation import Explanation
from monitor.analysis.readings import ALL, CHECK_FAILING, Contrast
from monitor.analysis.settings import AnalysisSettings
from monitor.base.figures import moment, number, percent
from monitor.base.terminal import printable
from monitor.outputs import comparing
from monitor.outputs.wording import interval, segment
from monitor.tasks.task import qualities

_MOST_ROWS = 40
_NOWCAST = "nowcast (estimate)"
_WHOLE = pl.col("dimension") == ALL
_PLAIN = pl.col("class").is_null()
_FEATURES = pl.col("metric").is_in(OF_FEATURES)


def show(
    title: str, heads: Sequence[str], rows: Iterable[Sequence[Any]], texts: Sequence[int] = (0,)
) -> None:
    """A table. The columns at `texts` hold words, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, head in enumerate(heads):
        table.add_column(_text(head), justify="left" if place in texts else "right", overflow="fold")
    for row in rows:
        table.add_row(*(_text(cell if isinstance(cell, str) else number(cell)) for cell in row))
    console = Console()
    console = console if console.is_terminal else Console(width=10_000)
    console.print(_text(title, "bold"))
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((each.text, each.style or "") for each in line))
        text.rstrip()
        console.print(text)
    console.print()


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line).replace("\n", "\\n"))


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words).replace("\n", "\\n"), style)


def key_metrics(readings: pl.LazyFrame, settings: AnalysisSettings) -> list[str]:
    """The few metrics that fit beside a time or a segment."""
    defined = set(
        readings.filter(_WHOLE).drop_nulls("value").select(pl.col("metric").unique()).collect()["metric"]
    )
    drifts = [f"{each.name}_psi" for each in settings.task.distributions]
    chosen = [name for name in qualities(settings.task) if name in defined]
    return ["predictions", "labelled", *chosen[:5], *[name for name in drifts if name in defined][:1]]


def _lead(model: str, contrasts: Sequence[Contrast]) -> tuple[str, pl.Expr]:
    """The title and the rows of the first table. Where shadows are pooled, it is the baseline's."""
    for each in contrasts:
        if each.pooled:
            own = (pl.col("dimension") == each.dimension) & (pl.col("segment") == each.baseline)
            return f"{model}, {each.dimension} = {each.baseline} (the baseline)", own
    return model, _WHOLE


def show_contrast(contrast: Contrast, when: str = "") -> None:
    rows = map(comparing.cells, contrast.differences[: comparing.MOST_LINES])
    show(comparing.title(contrast) + when, comparing.heads(contrast), rows, texts=(0, 1, 5, 8))
    if lines := [*comparing.remarks(contrast), *comparing.places(contrast)]:
        say(*lines, "")


def show_evaluation(
    readings: pl.LazyFrame, settings: AnalysisSettings, model: str, contrasts: Sequence[Contrast] = ()
) -> None:
    others = [CHECK_FAILING, *(name for name, each in settings.metrics.items() if is_compared(each))]
    own = readings.filter(pl.col("view") != "reference", ~pl.col("metric").is_in(others))
    model, lead = _lead(model, contrasts)
    # Every piece begins with the whole population's predictions.
    own = own.with_columns(piece=(_WHOLE & (pl.col("metric") == "predictions")).cum_sum())
    settled, nowcast = own.filter(view="settled"), own.filter(view="nowcast").collect()
    metrics, zone = key_metrics(settled, settings), settings.timezone
    keyed = settled.filter(_PLAIN, pl.col("metric").is_in(metrics)).collect()
    pieces = keyed["piece"].max()
    if pieces != 1:
        rows = _pivoted(keyed.filter(lead), ["piece", "start"], metrics)
        head = f"from ({zone})" if rows[0][1] else "piece"
        names = {piece: moment(start, zone) if start else str(piece) for piece, start, *_ in rows}
        show(model, [head, *metrics], ([names[piece], *rest] for piece, _, *rest in rows))
        _show_nowcast(
            f"{model}, {_NOWCAST}", head, nowcast.filter(lead), "piece", names.__getitem__, settings
        )
    else:
        whole = settled.filter(lead, ~_FEATURES).collect()
        is_blind = len(nowcast) and not keyed.filter(lead, metric="labelled")["value"].sum()
        of_labels = [name for name, each in settings.metrics.items() if each.labels and is_blind]
        _show_in_full(whole.filter(~pl.col("metric").is_in(of_labels)), model)
        if len(nowcast):
            _show_in_full(nowcast.filter(lead), f"{model}, {_NOWCAST}", ", estimated")
    when, last = "" if pieces == 1 else ", in the last piece", pl.col("piece") == pieces
    _show_segments(keyed.filter(~_WHOLE, last), metrics, when)
    for (dimension,), part in nowcast.filter(~_WHOLE, last).partition_by("dimension", as_dict=True).items():
        _show_nowcast(f"{_NOWCAST} by {dimension}{when}", str(dimension), part, "segment", str, settings)
    _show_features(settled.filter(_FEATURES, last).collect(), when)
    for each in contrasts:
        show_contrast(each)


def show_replay(
    readings: pl.LazyFrame, settings: AnalysisSettings, model: str, contrasts: Sequence[Contrast] = ()
) -> None:
    model, lead = _lead(model, contrasts)
    window, zone = settings.longest.name, settings.timezone
    present = set(
        readings.filter(pl.col("metric") == "predictions").select(pl.col("view").unique()).collect()["view"]
    )
    views = [each for each in ("arrived", "settled", "recent") if each in present]
    estimated = pl.col("metric").is_in(settings.task.featured) & settings.goes_by_scores
    nowcast = readings.filter(lead, estimated, view="nowcast", window=window).collect()
    steps = nowcast["at"].unique(maintain_order=True)
    nowcast = nowcast.filter(pl.col("at").is_in(steps.reverse().gather_every(_every(len(steps))).implode()))
    title = f"{model}: {_NOWCAST}, window {window}"
    _show_nowcast(title, f"at ({zone})", nowcast, "at", partial(moment, zone=zone), settings)
    if not views:
        if not len(nowcast):
            print("No window holds a prediction at these steps.\n")
        return
    view = "settled" if settings.default is not None and "settled" in views else views[0]
    chosen = readings.filter(pl.col("view") == view, pl.col("window") == window, _PLAIN)
    metrics = key_metrics(chosen, settings)
    keyed = chosen.filter(pl.col("metric").is_in(metrics)).collect()
    rows = _pivoted(keyed.filter(lead), ["at"], metrics)
    every = _every(len(rows))
    title = f"{model}: view {view}, window {window}" + (
        f", one step in {every} (-o writes them all)" if every > 1 else ""
    )
    show(title, [f"at ({zone})", *metrics], ([moment(at, zone), *rest] for at, *rest in rows[::-every][::-1]))
    _show_segments(keyed.filter(~_WHOLE, pl.col("at") == pl.col("at").max()), metrics, ", at the last step")
    inputs = readings.filter(
        _FEATURES, view=next(each for each in ("recent", *views) if each in views), window=window
    )
    _show_features(inputs.filter(pl.col("at") == pl.col("at").max()).collect(), ", at the last step")
    for each in contrasts:
        show_contrast(each, ", at the last step")


def show_explanation(found: Explanation) -> None:
    say(found.summary)
    if found.rows:
        heads = (
            "rank",
            "dimension",
            "segment",
            "kind",
            "share",
            "was",
            found.rows[0].metric,
            "was",
            "explained",
        )
        cells = (
            (str(rank), *row[1:4], *map(percent, row[4:6]), row.value, row.reference, f"{row.explained:.0%}")
            for rank, row in enumerate(found.rows, 1)
        )
        show("", heads, cells, texts=(1, 2, 3))
    for rank, row in enumerate(found.rows, 1):
        say(f"{rank}. {row.sentence}")
    for note in found.notes:
        say(note)


def describe(episode: Episode, zone: str, steps: bool) -> str:
    """`steps` says whether the readings are a replay's, rather than an evaluation's pieces."""
    where = segment(episode.dimension, episode.segment, " for ")
    first, last = moment(episode.first if steps else episode.start, zone), moment(episode.last, zone)
    when = (
        f" from {first} to {last}{'' if episode.ended or not steps else ', and still does'}"
        if episode.last
        else ""
    )
    return printable(f"check {episode.check} fails{where}{when}: {episode.reason}").replace("\n", "\\n")


def describe_unjudged(check: str, dimension: str, value: str, reason: str) -> str:
    where = segment(dimension, value, " for ")
    return printable(f"check {check} fails{where}, since it cannot be judged: {reason}").replace("\n", "\\n")


def _every(steps: int) -> int:
    return max(1, -(-steps // _MOST_ROWS))


def _show_nowcast(
    title: str,
    head: str,
    rows: pl.DataFrame,
    index: str,
    name: Callable[[Any], str],
    settings: AnalysisSettings,
) -> None:
    """A line for each value of `index`, with the interval and the reason of the first metric."""
    if not len(rows := rows.filter(_PLAIN)):
        return
    defined = set(rows.drop_nulls("value")["metric"])
    first, *others = [each for each in settings.task.featured if each in defined] or settings.task.headlines
    leads = rows.filter(metric=first).select(index, "value", "lower", "upper", "reason").iter_rows()
    rest = {key: values for key, *values in _pivoted(rows, [index], others)}
    cells = (
        [name(key), value, interval(lower, upper), *rest[key], reason or ""]
        for key, value, lower, upper, reason in leads
    )
    show(title, [head, first, "95% interval", *others, ""], cells, texts=(0, 2, 3 + len(others)))


def _show_in_full(rows: pl.DataFrame, title: str, how: str = "") -> None:
    plain = rows.filter(_PLAIN).select("metric", "value", "lower", "upper", "reason").iter_rows()
    cells = (
        (name, value, interval(lower, upper), reason or "") for name, value, lower, upper, reason in plain
    )
    show(title, ["metric", "value", "95% interval", ""], cells, texts=(0, 2, 3))
    by_class = rows.filter(~_PLAIN, pl.col("predicted_class").is_null())
    if len(by_class):
        metrics = by_class["metric"].unique(maintain_order=True).to_list()
        heads = ["class", *(name.removeprefix("class_") for name in metrics)]
        show(f"by class{how}", heads, _pivoted(by_class, ["class"], metrics))
    matrix = rows.drop_nulls("predicted_class").with_columns(metric="predicted_class")
    if 0 < len(predicted := sorted(set(matrix["metric"]))) <= 12:
        counts = (
            [name, *(each or 0.0 for each in rest)] for name, *rest in _pivoted(matrix, ["class"], predicted)
        )
        show(f"confusion{how}", ["label \\ predicted", *predicted], counts)


def _show_segments(rows: pl.DataFrame, metrics: list[str], when: str) -> None:
    for (dimension,), own in rows.partition_by("dimension", as_dict=True).items():
        show(f"by {dimension}{when}", [str(dimension), *metrics], _pivoted(own, ["segment"], metrics))


def _show_features(rows: pl.DataFrame, when: str) -> None:
    if len(rows):
        metrics = rows["metric"].unique(maintain_order=True).to_list()
        heads = ["feature", *(name.removeprefix("feature_") for name in metrics)]
        show(f"by feature{when}", heads, _pivoted(rows, ["class"], metrics))


def _pivoted(rows: pl.DataFrame, index: list[str], metrics: list[str]) -> list[list[Any]]:
    found: dict[tuple[Any, ...], dict[str, float]] = {}
    for *key, metric, value in rows.select(*index, "metric", "value").iter_rows():
        found.setdefault(tuple(key), {})[metric] = value
    return [[*key, *map(values.get, metrics)] for key, values in found.items()]
