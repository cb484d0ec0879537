"""The `river_metrics` setting: river's metrics, read from the confusion matrix that a task tallies.

river answers 0 or 1 where a metric is undefined, so each is listed here with what it needs.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import PlainValidator

from monitor import stats, values
from monitor.errors import suggest
from monitor.metric import Metric, Values
from monitor.settings import listed
from monitor.stats import Estimate, undefined
from monitor.tally import Floats, Tally
from monitor.tasks import confusion
from monitor.tasks.confusion import NO_LABELS, Matrix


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


def measure(borrowed: Sequence[Borrowed], tally: Tally, positive: str | None = None) -> Values:
    if not borrowed:
        return {}
    cells = confusion.matrix(tally)
    sides = (cells.by_class(side, cells.weight).tolist() for side in (cells.actual, cells.predicted))
    labelled, predicted = (
        {name: n for name, n in zip(cells.classes, side, strict=True) if n} for side in sides
    )
    margins = Margins(labelled, predicted, positive)

    @cache
    def matrices(whole_rows: bool) -> list[Any]:
        weights = np.vstack([cells.weight, _replicates(cells)])
        return [_for_river(cells, each) for each in (np.rint(weights) if whole_rows else weights)]

    def estimate(name: str, arguments: Mapping[str, Any]) -> Estimate:
        if not labelled:
            return undefined(NO_LABELS)
        if name in OF_GROUPS and "confusion^2" in tally:
            return undefined("river cannot weigh it")
        if unmet := [reason for met, reason in NEEDS[name] if not met(margins)]:
            return undefined(unmet[0])
        own = {"pos_val": positive} if name in OF_POSITIVES else {}
        try:
            value, *shaken = (
                float(_make(name, cm=each, **arguments, **own).get()) for each in matrices(name in OF_GROUPS)
            )
        except KeyError as error:
            return undefined(f"its arguments lack the class {error}")
        return _with_interval(name, value, 4 * float(np.mean((np.array(shaken) - value) ** 2)), cells)

    return {each.metric.name: estimate(*each) for each in borrowed}


def _replicates(cells: Matrix) -> Floats:
    """The weights, each moved by half its standard error, in balanced patterns (Fay's replication)."""
    signs = np.ones((1, 1))
    while len(signs) < min(len(cells.weight), _REPLICATES):
        signs = np.block([[signs, signs], [signs, -signs]])
    place = np.arange(len(cells.weight))
    # Cells that share a pattern get signs that are as good as random, so that they do not add up.
    flips = np.array(
        [(each // len(signs) * (each + 1) * 2654435761 % 2**32).bit_count() % 2 for each in place.tolist()]
    )
    shaken: Floats = cells.weight + signs[:, place % len(signs)] * (0.5 - flips) * np.sqrt(cells.squares)
    return shaken


def _with_interval(name: str, value: float, variance: float, cells: Matrix) -> Estimate:
    if not math.isfinite(value + variance):
        return stats.finite(value)
    low = -1 if name in _SIGNED else 0
    width = (math.log(len(cells.classes) + 1) if name == "MutualInfo" else 1) - low
    # A perfect score shows no spread. The rarest class then says how much it can be trusted.
    weights, squares = (cells.by_class(cells.actual, each) for each in (cells.weight, cells.squares))
    rows = min(
        stats.effective(*each) for each in zip(weights.tolist(), squares.tolist(), strict=True) if each[0]
    )
    share = stats.fraction((value - low) / width, variance / width**2, rows or 1)
    return share.through(lambda each: low + width * each)._replace(value=value)


def _for_river(cells: Matrix, weight: Floats) -> Any:
    matrix = _ordered_matrix()()
    matrix.classes = list(cells.classes)
    for actual, predicted, each in zip(cells.actual, cells.predicted, weight.tolist(), strict=True):
        matrix.update(cells.classes[actual], cells.classes[predicted], each)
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
