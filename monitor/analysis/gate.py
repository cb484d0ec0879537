"""May a candidate replace the baseline? The burden of proof is on the candidate."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import polars as pl

from monitor.analysis import catalog, contrasts
from monitor.analysis.comparison import Compared
from monitor.analysis.episodes import episodes, unjudged
from monitor.analysis.readings import Contrast, Difference
from monitor.analysis.settings import MIN_LABELLED, AnalysisSettings, tolerance
from monitor.base.errors import InputError, suggest
from monitor.engine.segments import OTHER, VERSION
from monitor.tasks.classifier import Classifier
from monitor.tasks.metric import Metric

_POWER = 2.04  # times the rows at which an interval would just clear the margin, for four chances in five
_HOPELESS = 1e9  # labels
_NEARLY_ALL = 0.99  # of the baseline's ids


class Gate(NamedTuple):
    verdict: Literal["pass", "worse", "undecided", "checks"]
    margin: float | None  # in the metric's units. None if it is a share of a value that is undefined.
    headline: Difference
    contrast: Contrast  # of this candidate alone
    more_labels: int | None = None  # that would likely decide it
    answered: tuple[int, int] | None = None  # if a shadow skipped some: the pairs, and the baseline's labels
    unanswered: Sequence[str] = ()  # the segments that only the baseline served
    checks: Sequence[str] = ()  # those that hold the candidate back


def judged_metric(settings: AnalysisSettings, name: str) -> Metric:
    known = {
        each.name: each for each in catalog.comparable(settings.task) if each.better and not each.classes
    }
    if name not in known:
        raise InputError(
            f"--metric: a {settings.task.name} model cannot be gated by {name!r}. {suggest(name, known)}"
        )
    return known[name]


def gate(
    of: Compared,
    settings: AnalysisSettings,
    candidate: str,
    metric: Metric | None = None,
    margin: float | None = None,
    doubt: str | None = None,
) -> Gate:
    """It passes if the whole 95% interval of the difference is within the margin."""
    labelled = of.size(catalog.PAIRED)
    groups = {
        contrasts.who_and_where(*name, settings): group
        for group in labelled.nonzero()[0].tolist()
        if (name := of.segments.name(group)).dimension in settings.by_version and name.value != OTHER
    }
    is_by_headline = not metric and isinstance(settings.task, Classifier) and (candidate, "") in groups
    if is_by_headline and len(of.tally.counts("label_ratio", groups[candidate, ""])) == 1:
        doubt = doubt or "the labels are all of one class"
    found = _judged(of, settings, candidate, metric, margin, doubt)
    served = {
        where: int(labelled[group])
        for (who, where), group in groups.items()
        if who == found.contrast.baseline
    }
    pairs, labels = found.headline.rows, served.pop("", 0)
    return found._replace(
        answered=(pairs, labels) if found.headline.paired and pairs < _NEARLY_ALL * labels else None,
        unanswered=[
            each for each in served if served[each] >= MIN_LABELLED and (candidate, each) not in groups
        ],
    )


def with_checks(of: Gate, settings: AnalysisSettings, readings: pl.LazyFrame) -> Gate:
    """Each configured check must have been judged, and passed."""
    bad = {each.check for each in episodes(readings)} | {each[0] for each in unjudged(readings)}
    names = [each.name for each in settings.all_checks if each.configured and each.name in bad]
    return of._replace(verdict="checks", checks=names) if names and of.verdict == "pass" else of


def _judged(
    of: Compared,
    settings: AnalysisSettings,
    candidate: str,
    metric: Metric | None,
    margin: float | None,
    doubt: str | None,
) -> Gate:
    [every] = (each for each in contrasts.contrasts(of, settings, metric, doubt) if each.dimension == VERSION)
    own, worse_in = ([each for each in rows if each.who == candidate] for rows in every[2:4])
    contrast = every._replace(differences=own, worse_in=worse_in)
    if not own:
        name = metric.name if metric else settings.task.headlines[0]
        nothing = Difference(VERSION, candidate, candidate, "", name, reason="it has no predictions to judge")
        return Gate("undecided", margin, nothing, contrast)

    headline, metric = own[0], settings.metrics[own[0].metric]
    ends = headline.lower, headline.upper
    if margin is None:
        margin, is_share = tolerance(metric)
        if is_share:  # then chance moves the margin too
            margin = None if headline.baseline is None else margin * abs(headline.baseline)
            ends = _from_ratio(of, headline) or ends
    if margin is None or headline.difference is None or doubt:
        return Gate("undecided", margin, headline, contrast)
    if ends[0] is None or ends[1] is None:
        return Gate("undecided", margin, headline, contrast, max(MIN_LABELLED - headline.rows, 0) or None)

    sign = -1 if metric.better == "higher" else 1
    least, harm, most = sorted(sign * each for each in (ends[0], headline.difference, ends[1]))
    if least > margin:
        return Gate("worse", margin, headline, contrast)
    if most <= margin and headline.rows >= MIN_LABELLED:
        return Gate("pass", margin, headline, contrast)
    reach, room = (most - harm, margin - harm) if harm < margin else (harm - least, harm - margin)
    if headline.rows * reach * reach * _POWER >= _HOPELESS * room * room:
        return Gate("undecided", margin, headline, contrast)
    needed = max(MIN_LABELLED, headline.rows * _POWER * (reach / room) ** 2)
    return Gate("undecided", margin, headline, contrast, _rounded(needed - headline.rows))


def _from_ratio(of: Compared, headline: Difference) -> tuple[float | None, float | None] | None:
    """The interval of the ratio, in the metric's units."""
    rows = of.rows
    [ratio] = rows[rows.of_metric(f"{headline.metric}_relative") & rows.of_segment(*headline[:2])]
    if ratio.value is None or not headline.baseline:
        return None
    if ratio.lower is None or ratio.upper is None:
        return None, None
    return (ratio.lower - 1) * headline.baseline, (ratio.upper - 1) * headline.baseline


def _rounded(count: float) -> int:
    """Up, to two digits.

    >>> _rounded(4.2), _rounded(12_345)
    (5, 13000)
    """
    unit: int = 10 ** max(0, len(str(math.ceil(count))) - 2)
    return math.ceil(count / unit) * unit
