"""The `river_metrics` setting: river's metrics, read from the confusion matrix that a task tallies.

river answers 0 or 1 where a metric is undefined, so each is listed here with what it needs.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import PlainValidator

from monitor.base import values
from monitor.base.errors import suggest
from monitor.base.settings import listed
from monitor.tally import Floats, Groups
from monitor.tasks import confusion, stats
from monitor.tasks.confusion import NO_LABELS, Matrix
from monitor.tasks.metric import Metric, Values
from monitor.tasks.stats import Estimates


class Margins(NamedTuple):
    """The weight of each class that has any."""

    labelled: Mapping[str, float]
    predicted: Mapping[str, float]
    positive: str | None

    @property
    def seen(self) -> set[str]:
        return {*self.labelled, *self.predicted}


Need = tuple[Callable[[Margins], bool], str]  # and the reason when it is not met

_PREDICTED: Need = (lambda of: of.positive in of.predicted, "no predicted positives")
_LABELLED: Need = (lambda of: of.positive in of.labelled, "no positive labels")
_SEEN: Need = (lambda of: of.positive in of.seen, "no positives, predicted or labelled")
_TWO_LABELLED: Need = (lambda of: len(of.labelled) > 1, "only one class is labelled")
_TWO_PREDICTED: Need = (lambda of: len(of.predicted) > 1, "only one class is predicted")
_TWO_SEEN: Need = (lambda of: len(of.seen) > 1, "there is only one class")
_ALL_LABELLED: Need = (lambda of: of.seen == set(of.labelled), "a predicted class has no labels")
_TWO_ROWS: Need = (lambda of: sum(of.labelled.values()) > 1, "it needs two rows")
_APART: Need = (lambda of: max(len(of.labelled), len(of.predicted)) > 1, "the rows are all together")
_TOGETHER: Need = (
    lambda of: max(*of.labelled.values(), *of.predicted.values()) > 1,
    "the rows are all apart",
)
_PAIRS: Need = (
    lambda of: min(max(of.labelled.values()), max(of.predicted.values())) > 1,
    "no two rows share a label, or none share a prediction",
)

OF_POSITIVES: dict[str, list[Need]] = {
    "Precision": [_PREDICTED],
    "Recall": [_LABELLED],
    "F1": [_SEEN],
    "FBeta": [_SEEN],
    "Jaccard": [_SEEN],
    "MCC": [_TWO_LABELLED, _TWO_PREDICTED],
}
OF_CLASSES: dict[str, list[Need]] = {
    "Accuracy": [],
    "BalancedAccuracy": [],
    "CohenKappa": [_TWO_SEEN],
    "GeometricMean": [_TWO_LABELLED, _ALL_LABELLED],
    "MultiFBeta": [],
    **{
        average + score: []
        for average in ("Macro", "Micro", "Weighted")
        for score in ("Precision", "Recall", "F1", "FBeta", "Jaccard")
    },
}
# These count rows, or pairs of them, and so cannot be weighted.
OF_GROUPS: dict[str, list[Need]] = {
    "AdjustedMutualInfo": [_APART, _TOGETHER],
    "AdjustedRand": [_APART, _TOGETHER],
    "Completeness": [_TWO_PREDICTED],
    "FowlkesMallows": [_PAIRS],
    "Homogeneity": [_TWO_LABELLED],
    "MutualInfo": [],
    "NormalizedMutualInfo": [_APART],
    "Rand": [_TWO_ROWS],
    "VBeta": [_TWO_LABELLED, _TWO_PREDICTED],
}
NEEDS = OF_POSITIVES | OF_CLASSES | OF_GROUPS

_SIGNED = {"MCC", "CohenKappa", "AdjustedMutualInfo", "AdjustedRand"}  # they start at -1
_REPLICATES = 32
_AVERAGED = ["average_method"]
_AVERAGES = "arithmetic", "geometric", "min", "max"


class Borrowed(NamedTuple):
    """One of river's metrics, with its arguments."""

    name: str
    arguments: Mapping[str, Any]

    @property
    def metric(self) -> Metric:
        """
        >>> Borrowed("MacroFBeta", {"beta": 0.5}).metric.name
        'river_macro_fbeta_0_5'
        """
        plain = [f"{each:g}" if isinstance(each, float) else each for each in self.arguments.values()]
        words = [
            re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.name),
            *(each for each in plain if type(each) is str),
        ]
        name = re.sub(r"\W", "_", "_".join(["river", *words]).lower())
        unit = self.name not in {*_SIGNED, "MutualInfo"}
        return Metric(name, f"{self.name}, as river defines it.", "fraction" if unit else "number", "higher")


class _Cells(NamedTuple):
    """One group's confusion matrix."""

    pairs: list[tuple[str, ...]]
    weight: Floats
    squares: Floats


def measure(borrowed: Sequence[Borrowed], tally: Groups, positive: str | None = None) -> Values:
    """river takes one matrix at a time."""
    if not borrowed:
        return {}
    table, matrix = tally.table("confusion"), confusion.matrix(tally)
    found = np.full((len(borrowed), 2, tally.size), np.nan)
    reasons = np.full((len(borrowed), tally.size), NO_LABELS, object)
    for group in np.flatnonzero(table.runs.lengths).tolist():
        own = slice(*table.runs.edges[group : group + 2])
        cells = _Cells(list(tally.counts("confusion", group)), table.amount[own], table.squares[own])
        matrices = cache(partial(_matrices, cells))
        for place, (name, arguments) in enumerate(borrowed):
            if reason := _unfit(name, cells, positive, weighted=bool(tally.has("confusion^2")[group])):
                reasons[place, group] = reason
                continue
            given = {**arguments, **({"pos_val": positive} if name in OF_POSITIVES else {})}
            try:
                value, *shaken = (
                    float(_make(name, cm=each, **given).get()) for each in matrices(name in OF_GROUPS)
                )
            except KeyError as error:
                reasons[place, group] = f"its arguments lack the class {error}"
            else:
                found[place, :, group] = value, 4 * np.mean((np.array(shaken) - value) ** 2)
                reasons[place, group] = None
    return {
        each.metric.name: _with_interval(each.name, value, variance, matrix).unless(why.astype(bool), why)
        for each, (value, variance), why in zip(borrowed, found, reasons, strict=True)
    }


def _unfit(name: str, cells: _Cells, positive: str | None, weighted: bool) -> str | None:
    if name in OF_GROUPS and weighted:
        return "river cannot weigh it"
    labelled, predicted = (defaultdict[str, float](float) for _ in range(2))
    for (actual, said), weight in zip(cells.pairs, cells.weight.tolist(), strict=True):
        labelled[actual] += weight
        predicted[said] += weight
    margins = Margins(dict(labelled), dict(predicted), positive)
    return next((reason for met, reason in NEEDS[name] if not met(margins)), None)


def _matrices(cells: _Cells, whole_rows: bool) -> list[Any]:
    """The matrix, and copies whose weights are each moved by half a standard error, in balanced patterns
    (Fay's replication)."""
    signs = np.ones((1, 1))
    while len(signs) < min(len(cells.weight), _REPLICATES):
        signs = np.block([[signs, signs], [signs, -signs]])
    place = np.arange(len(cells.weight))
    # Cells that share a pattern get signs that are as good as random, so that they do not add up.
    flips = np.array(
        [(each // len(signs) * (each + 1) * 2654435761 % 2**32).bit_count() % 2 for each in place.tolist()]
    )
    shaken = cells.weight + signs[:, place % len(signs)] * (0.5 - flips) * np.sqrt(cells.squares)
    weights = np.vstack([cells.weight, shaken])
    return [_for_river(cells.pairs, each) for each in (np.rint(weights) if whole_rows else weights)]


def _with_interval(name: str, value: Floats, variance: Floats, of: Matrix) -> Estimates:
    low = -1 if name in _SIGNED else 0
    width = (np.log(of.classes.lengths + 1) if name == "MutualInfo" else np.ones(len(value))) - low
    # A perfect score shows no spread. The rarest class then says how much it can be trusted.
    weights, squares = (of.by_class(of.actual, each) for each in (of.weight, of.squares))
    rows = of.classes.reduce(np.minimum, np.where(weights > 0, stats.effective(weights, squares), np.inf))
    share = np.where(np.isfinite(variance), (value - low) / width, np.nan)
    found = stats.fraction(share, variance / width**2, np.where(rows > 0, rows, 1))
    found = found.through(lambda each, width: low + width * each, width)._replace(value=value)
    return found.unless(~np.isfinite(value), stats.TOO_LARGE)


def _for_river(pairs: list[tuple[str, ...]], weight: Floats) -> Any:
    matrix = _ordered_matrix()()
    matrix.classes = sorted({name for pair in pairs for name in pair})
    for (actual, predicted), each in zip(pairs, weight.tolist(), strict=True):
        matrix.update(actual, predicted, each)
    matrix.n_samples = round(matrix.total_weight)
    return matrix


@cache
def _ordered_matrix() -> Any:
    """river sums over a set of classes, whose order, and so the sum's last bit, varies with the process."""
    from river.metrics import ConfusionMatrix

    return type("OrderedMatrix", (ConfusionMatrix,), {"classes": ()})


def _make(name: str, **arguments: Any) -> Any:
    from river import metrics

    return getattr(metrics, name)(**arguments)


def _borrowed(suited: Collection[str], given: Any) -> tuple[Borrowed, ...]:
    entries = [{name: each} for name, each in given.items()] if isinstance(given, dict) else listed(given)
    found = tuple(_one(suited, each) for each in entries)
    if len({each.metric.name for each in found}) < len(found):
        raise ValueError("list each metric once")
    return found


def _one(suited: Collection[str], entry: Any) -> Borrowed:
    """A name, or a name and its arguments."""
    [(spelt, arguments), *more] = entry.items() if isinstance(entry, dict) and entry else [(entry, None)]
    if more or not isinstance(spelt, str) or not isinstance(arguments, dict | None):
        raise ValueError("write names, as in [CohenKappa, {MacroFBeta: {beta: 2}}]")
    name = {each.lower(): each for each in NEEDS}.get(spelt.replace("_", "").lower().removeprefix("river"))
    if name is None:
        raise ValueError(f"river has no confusion-matrix metric {spelt!r}. {suggest(spelt, suited)}")
    if name not in suited:
        raise ValueError(f"river's {name} does not suit this task. {suggest('', suited)}")
    return Borrowed(name, _arguments(name, arguments or {}))


def _arguments(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    required = ["betas", "weights"] if name == "MultiFBeta" else ["beta"] if "FBeta" in name else []
    optional = {"VBeta": ["beta"], "AdjustedMutualInfo": _AVERAGED, "NormalizedMutualInfo": _AVERAGED}
    if not set(required) <= set(given) <= {*required, *optional.get(name, ())}:
        takes = " and ".join(required) or " ".join(f"only {each}" for each in optional.get(name, ()))
        raise ValueError(f"{name} takes {takes or 'no arguments'}")
    return {key: _argument(key, each) for key, each in given.items()}


def _argument(key: str, given: Any) -> Any:
    if key in _AVERAGED:
        if given not in _AVERAGES:
            raise ValueError(f"there is no {key} {given!r}. {suggest(str(given), _AVERAGES)}")
        return given
    if key != "beta":
        if not isinstance(given, dict):
            raise ValueError(f"{key} is a map from each class to a number")
        return {values.one_text(name): _argument("beta", each) for name, each in given.items()}
    if not 0 < (number := values.one_number(given)) <= 1e6:
        raise ValueError(f"{given!r} is not a number above 0 and at most 1e6")
    return float(number)


OfBinary = Annotated[tuple[Borrowed, ...], PlainValidator(partial(_borrowed, NEEDS))]
OfMulticlass = Annotated[tuple[Borrowed, ...], PlainValidator(partial(_borrowed, OF_CLASSES | OF_GROUPS))]
OfClustering = Annotated[tuple[Borrowed, ...], PlainValidator(partial(_borrowed, OF_GROUPS))]
