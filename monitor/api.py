"""`evaluate`, `report`, `replay`, `explain` and `compare`, for Python and for the commands."""

import contextlib
import logging
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from monitor.analysis import gate as gates
from monitor.analysis import onset
from monitor.analysis import thresholds as cuts
from monitor.analysis.explanation import Explanation
from monitor.analysis.readings import Difference, table
from monitor.base.errors import InputError
from monitor.base.settings import SECOND, duration
from monitor.base.values import iso, one_time
from monitor.base.written import Configuration, as_written
from monitor.config import load_config
from monitor.daemon import asking
from monitor.engine.segments import VERSION
from monitor.engine.windows import FOREVER
from monitor.offline import contest as contests
from monitor.offline import edges, periods, reporting
from monitor.offline import evaluate as evaluating
from monitor.offline import replay as stepping
from monitor.offline import spark as sparks
from monitor.offline import state as states
from monitor.offline.inputs import read_topics
from monitor.offline.options import Chosen, choose
from monitor.offline.parts import Progress, silently
from monitor.outputs import comparing, tables
from monitor.outputs.summary import Summary
from monitor.sources.files import paths_of
from monitor.stores import references
from monitor.tasks.binary import Binary

if TYPE_CHECKING:
    from monitor.outputs.report.notebook import Report

Time = str | date | int | float  # a `datetime` is a `date`

_log = logging.getLogger("monitor")


def evaluate(
    predictions: Any,
    labels: Any = None,
    *,
    config: Configuration | None = None,
    model: str | None = None,
    task: str | None = None,
    fields: Mapping[str, Any] | None = None,
    segments: Sequence[Any] = (),
    features: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    split: str | int | timedelta | date | Iterable[Time] | None = None,
    as_of: Time | None = None,
    save_reference: str | Path | None = None,
    max_rejected: float = 0.01,
    spark: Any = None,
    thresholds: str | Path | None = None,
) -> pl.DataFrame:
    """Judge predictions in hindsight, as `monitor evaluate` does, and return the table of readings.

    `predictions` and `labels` are each a path, a glob, a list of those, or a pandas, Polars or Arrow table.
    Give `task`, or a `config` and, if it has several, the `model`. `config` is a file, a dict of the same, or
    a dict of one model's settings. `fields`, `segments`, `features` and `settings` are laid over that.
    Bad input raises `InputError`. Warnings go to the logger "monitor".
    `spark`, a master or a SparkSession, has Spark do the work. So does a Spark DataFrame as a source.
    `thresholds` is a file for the table of what a binary model would do at each of them.

    >>> games = pl.DataFrame({"p": [0.9, 0.6, 0.4, 0.1], "won": [1, 0, 1, 0]})
    >>> readings = evaluate(games, task="binary", fields={"score": "p", "label": "won"})
    >>> readings.filter(metric="roc_auc")["value"].item()
    0.75
    """
    chosen = choose(config, model, task, fields, segments, settings, exact=True, features=features)
    spelt = _split(split, chosen)
    given = predictions, labels, spelt, as_of, save_reference, max_rejected, config, spark
    return _table(evaluation(chosen, *given, thresholds=thresholds))


def report(
    predictions: Any,
    labels: Any = None,
    *,
    config: Configuration | None = None,
    model: str | None = None,
    task: str | None = None,
    fields: Mapping[str, Any] | None = None,
    segments: Sequence[Any] = (),
    features: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    split: str | int | timedelta | date | Iterable[Time] | None = None,
    as_of: Time | None = None,
    save_reference: str | Path | None = None,
    max_rejected: float = 0.01,
    spark: Any = None,
    thresholds: str | Path | None = None,
) -> "Report":
    """The report of `monitor evaluate -o report.html`. The arguments are those of `evaluate`.

    It shows itself in Jupyter. `save(path)` writes it, `findings` and `readings` are tables, and `charts`
    holds Plotly figures by title.

    >>> games = pl.DataFrame({"p": [0.9, 0.6, 0.4, 0.1], "won": [1, 0, 1, 0]})
    >>> found = report(games, task="binary", fields={"score": "p", "label": "won"})
    >>> found.charts["ROC curve"].layout.yaxis.title.text
    'recall'
    """
    from monitor.outputs.report.notebook import Report

    chosen = choose(config, model, task, fields, segments, settings, exact=True, features=features)
    given = predictions, labels, _split(split, chosen), as_of, save_reference, max_rejected, config, spark
    result = evaluation(chosen, *given, in_periods=True, thresholds=thresholds)
    readings = _table(result)
    failures = reporting.failures(result, readings.lazy())
    return Report(reporting.contents(result, readings.lazy(), failures), readings)


def replay(
    predictions: Any = None,
    labels: Any = None,
    *,
    config: Configuration | None = None,
    model: str | None = None,
    task: str | None = None,
    fields: Mapping[str, Any] | None = None,
    segments: Sequence[Any] = (),
    features: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    step: str | timedelta = "1h",
    start: Time | None = None,
    end: Time | None = None,
    state: str | Path | None = None,
    discard_history: bool = False,
    max_rejected: float = 0.01,
    spark: Any = None,
) -> pl.DataFrame:
    """What the daemon would have shown at each step, as `monitor replay` gives it.

    The arguments are those of `evaluate`; `start` and `end` are the first and last step. The model needs a
    `label_wait`. With no `predictions`, the topics in `config` are read. `state` is a folder or a
    PostgreSQL URL at which to leave state for `monitor run`; only with `discard_history` does that replace
    what the model has there.

    >>> events = pl.DataFrame({"id": [1, 2], "ts": [10, 70], "prediction": [3, 5], "label": [4, 8]})
    >>> readings = replay(events, task="regression", settings={"label_wait": "1m"}, step="1m")
    >>> readings.filter(view="arrived", window="1h", metric="mae")["value"].to_list()
    [1.0, 2.0]
    """
    chosen = choose(config, model, task, fields, segments, settings, features=features)
    return _table(
        replaying(
            chosen, predictions, labels, step, start, end, state, discard_history, max_rejected, config, spark
        )
    )


def explain(
    predictions: Any = None,
    labels: Any = None,
    *,
    since: Time | None = None,
    metric: str | None = None,
    config: Configuration | None = None,
    model: str | None = None,
    task: str | None = None,
    fields: Mapping[str, Any] | None = None,
    segments: Sequence[Any] = (),
    features: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    split: str | int | timedelta | date | Iterable[Time] | None = None,
    as_of: Time | None = None,
    save_reference: str | Path | None = None,
    max_rejected: float = 0.01,
    spark: Any = None,
) -> pl.DataFrame:
    """Why a metric has got worse, as `monitor explain` gives it: a table of causes, the likeliest first.

    It compares what came from `since` on with what came before, or with the model's reference. Without
    `since` it finds the change itself. The other arguments are those of `evaluate`. With no `predictions`,
    it asks the daemon that `config` describes. The table is empty when chance explains the change.

    >>> rows = pl.DataFrame({"ts": range(400), "shop": ["a", "b"] * 200, "label": [0, 0, 1, 1] * 100})
    >>> rows = rows.with_columns(prediction=9 * ((pl.col("ts") >= 200) & (pl.col("shop") == "b")))
    >>> explain(rows, task="regression", segments=["shop"], since=200).select("segment", "kind").rows()
    [('b', 'worse')]
    """
    if predictions is None:
        found = asking.explanation(asking.listening(config), model, since, metric)
    else:
        chosen = choose(config, model, task, fields, segments, settings, exact=True, features=features)
        given = _split(split, chosen), as_of, save_reference, max_rejected, config, spark
        found, summary = explanation(chosen, predictions, labels, since, metric, *given)
        _tell(summary)
    _log.info("%s", " ".join([found.summary, *found.notes]))
    return found.table


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. It is true if the candidate passed, and as text it says why."""

    verdict: str  # "pass", "worse", "undecided" or "checks"
    metric: str
    margin: float | None
    difference: float | None  # the candidate's value, minus the baseline's
    lower: float | None
    upper: float | None
    paired: bool
    more_labels: int | None  # that would likely decide it
    summary: str
    worse_segments: pl.DataFrame = field(repr=False)
    readings: pl.DataFrame = field(repr=False)

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.summary


def compare(
    predictions: Any = None,
    labels: Any = None,
    *,
    baseline: Any = None,
    candidate: Any = None,
    metric: str | None = None,
    margin: float | None = None,
    strict: bool = False,
    config: Configuration | None = None,
    model: str | None = None,
    task: str | None = None,
    fields: Mapping[str, Any] | None = None,
    segments: Sequence[Any] = (),
    features: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    split: str | int | timedelta | date | Iterable[Time] | None = None,
    as_of: Time | None = None,
    save_reference: str | Path | None = None,
    max_rejected: float = 0.01,
    spark: Any = None,
) -> Comparison:
    """May the candidate replace the baseline? It passes only if the data show it no worse than the margin.

    `baseline` and `candidate` are two versions among the predictions, two of their columns, or two files or
    tables. With `strict`, it must pass the configured checks too. The rest are as in `evaluate`.

    >>> rows = pl.DataFrame({"label": range(100), "old": range(1, 101), "new": range(-3, 97)})
    >>> found = compare(rows, task="regression", baseline="old", candidate="new", margin=0.5)
    >>> found.passed, found.verdict, found.difference
    (False, 'worse', 2.0)
    """

    def choosing(own: Mapping[str, Any]) -> Chosen:
        return choose(config, model, task, fields, segments, own, exact=True, features=features)

    with contextlib.ExitStack() as copies:
        given = [each for each in (predictions, labels) if each is not None]
        chosen, found = contest(given, baseline, candidate, settings or {}, choosing, copies)
        asked = _split(split, chosen), as_of, save_reference, max_rejected, config, spark
        result, gate = gating(chosen, found, metric, margin, *asked)
    readings = _table(result)
    gate = gates.with_checks(gate, result.model.settings, readings.lazy()) if strict else gate
    own, summary = gate.headline, " ".join([*comparing.verdict(gate), *comparing.places(gate.contrast)])
    texts = dict.fromkeys(("dimension", "segment"), pl.String)
    numbers = dict.fromkeys(("value", "baseline", "difference", "lower", "upper"), pl.Float64)
    worse = pl.DataFrame(list(map(Difference._asdict, gate.contrast.worse_in)), texts | numbers)
    told = own.difference, own.lower, own.upper, own.paired, gate.more_labels, summary
    return Comparison(gate.verdict, own.metric, gate.margin, *told, worse, readings)


def contest(
    given: Sequence[Any],
    baseline: Any,
    candidate: Any,
    settings: Mapping[str, Any],
    choosing: Callable[[Mapping[str, Any]], Chosen],
    copies: contextlib.ExitStack,
) -> tuple[Chosen, contests.Contest]:
    """`choosing` gives the model with some settings laid over it. Its checks may need a baseline."""
    plain = choosing({**settings, "checks": []})
    found = contests.contest(given, baseline, candidate, plain.settings, copies)
    others = plain.settings.baselines
    laid_over = {**settings, "baselines": {**others, VERSION: found.baseline}}
    if len(others) == 1 and VERSION not in others:  # checks that name no dimension go on meaning that one
        own = choosing(settings).settings
        laid_over["checks"] = [
            given.model_dump(by_alias=True, include=given.model_fields_set - {"window"})
            | {"name": check.name, "dimension": check.dimension, "window": check.window}
            for given, check in zip(own.checks, own.all_checks, strict=False)
        ]
    return choosing(laid_over), found


def gating(
    chosen: Chosen,
    contest: contests.Contest,
    metric: str | None,
    margin: float | None,
    *asked: Any,
    **more: Any,
) -> tuple[evaluating.Evaluation, gates.Gate]:
    """`asked` are the arguments of `evaluation`, from `split` on."""
    judged = None if metric is None else gates.judged_metric(chosen.settings, metric)
    if margin is not None and not 0 <= margin < math.inf:
        raise InputError(f"--margin: {margin:g} is not a number of 0 or more.")
    result = evaluation(chosen, contest.predictions, contest.labels, *asked, contest=contest, **more)
    assert result.candidate is not None
    own = judged or chosen.settings.metrics[chosen.settings.task.headlines[0]]
    if margin and margin >= 1 and own.unit == "fraction":
        result.summary.warn(
            [f"{own.name} is a fraction: a margin of {margin:g}% is written {margin / 100:g}."]
        )
    return result, gates.gate(
        result.compared, result.model.settings, result.candidate, judged, margin, result.doubt
    )


def explanation(
    chosen: Chosen,
    predictions: Any,
    labels: Any,
    since: Time | None,
    metric: str | None,
    split: str | None,
    as_of: Time | None,
    save_reference: str | Path | None,
    max_rejected: float,
    config: Configuration | None,
    spark: Any = None,
    progress: Progress = silently,
) -> tuple[Explanation, Summary]:
    wanted = None if metric is None else onset.metric_to_explain(chosen.settings, metric)
    if (start := _time(since, "--since", chosen)) is not None:
        split = iso(start)
    given = predictions, labels, split, as_of, save_reference, max_rejected, config, spark, progress
    result = evaluation(chosen, *given, in_periods=True, metric=metric)
    if not (result.span or result.reference or split):
        raise InputError(
            "there is nothing to compare. Name the predictions' time with --field ts=COLUMN, "
            "give a saved reference with --set reference=FILE, or cut the rows with --split ROWS."
        )
    history = periods.of_evaluation(result)
    result.review(history.periods.whole)
    return onset.why(history, wanted, start), result.summary


def evaluation(
    chosen: Chosen,
    predictions: Any,
    labels: Any,
    split: str | None,
    as_of: Time | None,
    save_reference: str | Path | None,
    max_rejected: float,
    config: Configuration | None,
    spark: Any = None,
    progress: Progress = silently,
    in_periods: bool = False,
    metric: str | None = None,
    *,
    contest: contests.Contest | None = None,
    thresholds: str | Path | None = None,
) -> evaluating.Evaluation:
    """`in_periods` is for finding changes and their causes: those of `metric`, or of the headline."""
    target, own = save_reference and Path(save_reference), chosen.settings.reference
    sources = [each for each in (predictions, labels, config) if each is not None]
    if thresholds:
        if not isinstance(chosen.settings.task, Binary):
            raise InputError("--thresholds: only a binary model has them.")
        tables.check_table(
            Path(thresholds), "--thresholds", [*paths_of(sources), *([target] if target else [])]
        )
    if target:
        tables.check_target(target, "--save-reference", paths_of(sources))
        if isinstance(own, Path) and own.resolve() == target.resolve():  # it is being made, or made again
            chosen = chosen._replace(settings=chosen.settings.model_copy(update={"reference": None}))
    elif contest or not chosen.settings.goes_by_scores:  # nothing needs what the nowcast tallies
        chosen = chosen._replace(settings=chosen.settings.model_copy(update={"views": ("settled",)}))
    chosen = chosen._replace(settings=references.with_saved_edges(chosen.settings))
    until = _time(as_of, "--as-of", chosen)
    causes: evaluating.Causes = None
    if in_periods or target or chosen.settings.checks:
        causes = "headline" if metric in (None, *chosen.settings.task.headlines) else "every metric"
    with sparks.reader(spark, predictions, labels) as reader:
        result = evaluating.evaluate(
            chosen,
            predictions,
            labels,
            split,
            until,
            max_rejected,
            progress,
            in_periods,
            reader,
            config is None,
            causes,
            contest,
        )
    if target:
        with tables.replacing(target) as file:
            file.write_bytes(references.encode(result.whole(), result.model.settings))
    if thresholds and isinstance(task := result.model.settings.task, Binary):
        if (found := cuts.table(result.measures, task)).is_empty():
            raise InputError("--thresholds: no labelled prediction has a score.")
        tables.write(found.lazy(), Path(thresholds))
    return result


def replaying(
    chosen: Chosen,
    predictions: Any,
    labels: Any,
    step: str | timedelta,
    start: Time | None,
    end: Time | None,
    state: str | Path | None,
    discard_history: bool,
    max_rejected: float,
    config: Configuration | None,
    spark: Any = None,
    progress: Progress = silently,
) -> stepping.Replay:
    try:
        if (size := duration(as_written(step))) < SECOND:
            raise ValueError("it must be at least 1s")
    except ValueError as error:
        raise InputError(f"--step: {error}.") from None
    first, last = _time(start, "--from", chosen), _time(end, "--to", chosen)
    if first is not None and last is not None and first > last:
        raise InputError("--from is later than --to.")
    stepping.require_wait(chosen)
    chosen = chosen._replace(settings=references.with_saved_edges(chosen.settings))
    if sparks.is_asked(spark, predictions, labels):
        if state is not None:
            raise InputError("--state is written by one process. Leave out --spark, or --state.")
        if predictions is None:
            raise InputError("--spark reads files, not topics. Name the predictions, or leave it out.")
    with contextlib.ExitStack() as opened:
        if state is not None:
            if config is None:
                raise InputError("--state: name the configuration that `run` will use, with --config.")
            configured = references.with_saved_edges(choose(config, chosen.name, None).settings)
            shaped_by = states.fingerprint(chosen.settings, configured)
            target = opened.enter_context(states.opened(state, chosen.name, discard_history))
        until = FOREVER if last is None else last
        if predictions is not None:
            reader = opened.enter_context(sparks.reader(spark, predictions, labels))
            inputs = stepping.read(chosen, predictions, labels, until, max_rejected, progress, reader)
        elif config is not None and labels is None:
            kafka = load_config(config).kafka
            inputs = read_topics(chosen.settings, kafka, until, max_rejected, progress)
        else:
            raise InputError("give the predictions, or a configuration whose topics hold them.")
        chosen = edges.chosen(chosen, inputs.parts) if config is None else chosen
        result = stepping.replay(chosen, inputs, size, first, last, progress)
        if state is not None:
            states.write(target, chosen, shaped_by, inputs, progress)
    return result


def _split(given: Any, chosen: Chosen) -> str | None:
    """As `--split` would spell it."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return ",".join(_cut(each, chosen) for each in given) or None
    return None if given is None else str(as_written(given))


def _cut(given: Time, chosen: Chosen) -> str:
    """A time in ISO 8601, which nothing can take for a number of rows."""
    try:
        stamp = one_time(given, chosen.settings.timezone)
    except ValueError as error:
        raise InputError(f"--split: {error}.") from None
    return str(given) if re.fullmatch(r"\d{4}-[^,]+", str(given)) else iso(stamp)


def _time(given: Time | None, flag: str, chosen: Chosen) -> int | None:
    try:
        return None if given is None else one_time(given, chosen.settings.timezone)
    except ValueError as error:
        raise InputError(f"{flag}: {error}.") from None


def _table(result: evaluating.Evaluation | stepping.Replay) -> pl.DataFrame:
    readings = table(result.snapshots())
    _tell(result.summary)
    return readings


def _tell(summary: Summary) -> None:
    level = logging.WARNING if summary.rejected or summary.warnings else logging.INFO
    _log.log(level, "%s", "\n".join(summary.lines()))
