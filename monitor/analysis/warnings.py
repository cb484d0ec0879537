"""Signs that the set-up is wrong, rather than the model.

Warnings are told apart by their text, so it holds no figure that moves with the window.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import compress

import numpy as np

from monitor.analysis import features
from monitor.analysis.measure import Measures
from monitor.analysis.segments import Segments
from monitor.base.errors import Notice, suggest
from monitor.base.figures import counted
from monitor.base.values import shown
from monitor.engine import segments, shadows
from monitor.engine.segments import MISSING
from monitor.engine.settings import EngineSettings
from monitor.tally import Groups
from monitor.tasks import Task, fingerprints, stats
from monitor.tasks.binary import Binary
from monitor.tasks.classifier import Classifier
from monitor.tasks.task import LABEL_RATIO, PREDICTED_RATIO

Spelt = Mapping[str, list[str]]  # a binary model's classes, as each feed spells them

_FEW = 10  # rows, of which chance can make almost anything
_COMMON = 0.1  # a class's share, from which it is no accident that the other feed never names it
_UNEVEN = 1.25  # times as many labels for one predicted class as for the rest
_SHOWN = 4


def of_whole(measures: Measures, settings: EngineSettings, spelt: Spelt, span: int = 0) -> list[str]:
    """The signs in the whole population of one span."""
    if measures.empty:
        return []
    task, tally = settings.task, measures.tally.only(span)
    if classes := list(
        _of_spellings(tally, task, spelt) if isinstance(task, Binary) else _of_classes(tally, task)
    ):
        return classes  # the other signs would follow from it
    own = slice(span, span + 1)
    values = {name: each.part(own) for name, each in measures.values.items() if each.keys is None}
    return [*_of_constant(tally, task), *task.warnings(tally, values)]


def of_segments(shown: Segments, settings: EngineSettings) -> list[str]:
    found = []
    for dimension in settings.segments:
        name, nothing = segments.name(dimension), ",".join([MISSING] * len(dimension))
        named = shown.values(name)
        if named == [nothing]:
            found.append(f"No prediction has a value for {name!r}: is the field misspelt, or nested?")
        found += _look_alikes(named, f"segments of {name!r}")
    return found


def of_baselines(seen: Mapping[str, Collection[str]], settings: EngineSettings) -> list[str]:
    """`seen` has each dimension's segments."""
    found: list[str] = []
    for name, baseline in settings.baselines.items():
        if name in seen and baseline not in seen[name]:
            named = sorted(set(seen[name]) - {MISSING})
            advice = suggest(baseline, named) if named else f"None has a {name}: is the field misspelt?"
            found.append(Notice(f"No prediction has the baseline {name} = {baseline}. {advice}").about(name))
    return found


def of_features(measures: Measures, settings: EngineSettings) -> list[str]:
    if not measures.features:
        return []
    own, found = features.cells(measures.tally.whole, measures.segments, measures.features), []
    is_number, of_feature = ~np.isnan(own.low), own.runs.group % len(measures.features)
    present, numbers = (
        np.bincount(of_feature, own.rows * each, len(measures.features)) for each in (~own.missing, is_number)
    )
    if (lacking := (present == 0) & (np.bincount(of_feature, own.rows, len(present)) >= _FEW)).any():
        names = ", ".join(shown(name) for name in compress(measures.features, lacking))
        found.append(
            f"No prediction has a value for the feature {names}: is it misspelt, nested, a list, "
            "or text where a number is expected?"
        )
    fullest = np.zeros(len(present))
    _, first, word = np.unique(own.word, return_index=True, return_inverse=True)
    np.maximum.at(fullest, of_feature[first], np.bincount(word, own.rows * (is_number & (own.low != 0))))
    for feature, crowded in zip(
        settings.features, (fullest > 0.95 * numbers) & (numbers >= 10 * _FEW), strict=True
    ):
        if crowded and not feature.edges:
            found.append(
                f"Nearly all values of the feature {shown(feature.field)} share one bin, so its drift "
                "would not show. Give it `edges`, as `monitor init` does, or `kind: category`."
            )
    return found


def of_coverage(measures: Measures, settings: EngineSettings) -> list[str]:
    """For measures that have the unlabelled predictions too."""
    if (
        not isinstance(settings.task, Classifier)
        or settings.default is not None
        or "weight" in settings.fields
    ):
        return []
    tally, labelled = measures.tally, Counter[str]()
    made = _amounts(tally, PREDICTED_RATIO.name)
    for (_, predicted), rows in tally.counts("confusion").items():
        labelled[predicted] += round(rows)
    names = sorted(made, key=lambda each: (labelled[each] / made[each], each))
    own = np.array([[labelled[name] for name in names], [made[name] for name in names]], float)
    with_label, rows = np.stack([own, own.sum(axis=1, keepdims=True) - own], axis=1)
    with np.errstate(all="ignore"):
        lower, upper = stats.wilson(
            stats.deviate(1e-4 / max(1, len(made))), stats.unit(with_label / rows), rows
        )
    for name, is_uneven in zip(names, upper[0] * _UNEVEN < lower[1], strict=True):
        if is_uneven:
            return [
                f"Predictions of {shown(name)} get a label far less often than the others, so the metrics "
                "are biased. If the model's decision hides outcomes, let a sample through, and name in "
                "`fields.weight` a field with one over each row's chance of a label. If silence is itself "
                "a label, set `default_label`."
            ]
    return []


def of_pairs(measures: Measures, settings: EngineSettings) -> list[str]:
    if not measures.tally.under(shadows.series(settings)).has(shadows.DISPUTED).any():
        return []
    return [
        "Some rows of two versions share an id, or a place in their files, but not a label, so they are "
        "compared unpaired. To pair them, name the right `id`, and give the labels as a file of their own."
    ]


def of_repeats(differing: int, predictions: int) -> list[str]:
    if differing < max(5, predictions / 20):
        return []
    return [
        "Many predictions repeat an id but differ in content, and do not count. Is `id` the right field? "
        "For the ids of customers or sensors, set `ids: recurring`. For forecasts, set `ids: target`, and "
        "let `ts` be when each was made. If several models answer, name their column as `version`."
    ]


def of_restatements(tied: int, overtaken: int) -> Iterator[str]:
    if tied:
        yield (
            f"Actuals differ but have the same stamp for {counted(tied, 'target')}, so the greater "
            "one counts. To take the latest, let `label_ts` be when each was reported."
        )
    if overtaken:
        yield (
            f"For {counted(overtaken, 'forecast')} the last actual came after `label_wait`, and does not "
            "count. To take it, raise the wait."
        )


def _of_classes(tally: Groups, task: Task) -> Iterator[str]:
    predicted, labelled = (_amounts(tally, each.name) for each in (PREDICTED_RATIO, LABEL_RATIO))
    alike = _look_alikes({*predicted, *labelled}, "classes") if task.class_names is None else []
    if not (task.predicts_classes and predicted and labelled):
        yield from alike
        return
    rows, advice = tally.amount("labelled")[0], task.predicts_classes
    if not predicted.keys() & labelled.keys() and (
        alike or rows >= _FEW or min(len(predicted), len(labelled)) > 1
    ):
        yield f"Predictions and labels share no class: {_both(predicted, labelled)}. {advice}"
    elif alike:
        yield from alike
    elif (unlabelled := _only(predicted, labelled)) and (unpredicted := _only(labelled, predicted)):
        yield f"Some classes are in only one of the feeds: {_both(unlabelled, unpredicted)}. {advice}"
    elif (scored := _amounts(tally, "named")) and rows >= _FEW and not scored.keys() & labelled.keys():
        yield f"The scores and the labels share no class: {_both(scored, labelled)}. {advice}"


def _of_spellings(tally: Groups, task: Binary, spelt: Spelt) -> Iterator[str]:
    """Whatever is not the positive class is taken for the negative one, and so is any misspelling of it."""
    positive, predicted, labelled = task.class_names[1], spelt.get("prediction", []), spelt.get("label", [])

    def is_wrong(own: list[str], other: list[str], series: str) -> bool:
        negatives = [name for name in own if not task.is_positive(name)]
        if _folded(positive) in map(_folded, negatives):
            return True
        if negatives != own or positive in _amounts(tally, series):
            return False
        return bool(set(own) - set(other)) and (len(own) > 1 or any(map(task.is_positive, other)))

    if is_wrong(predicted, labelled, PREDICTED_RATIO.name) or is_wrong(labelled, predicted, LABEL_RATIO.name):
        yield (
            f"Classes are spelt in different ways: {_both(predicted, labelled)}. "
            f"Only {shown(positive)} is positive: spell both feeds alike, and see that `positive` is right."
        )


def _of_constant(tally: Groups, task: Task) -> Iterator[str]:
    def constant(what: str, advice: str = "") -> str:
        return f"The model's output is constant: {what}. Is the model broken, or `fields` wrong?{advice}"

    for name in (each.name for each in task.distributions if each.numeric and not each.labels):
        if len(tally.bins(name)[0]) == 1 and task.one_output and tally.amount("predictions")[0] >= _FEW:
            yield constant(
                f"every {name} is the same", " If they differ only in late digits, raise `score_bits`."
            )
            return
    predicted, labelled = (_amounts(tally, each.name) for each in (PREDICTED_RATIO, LABEL_RATIO))
    if task.one_output and len(predicted) == 1 and tally.amount("predictions")[0] >= _FEW:
        [name] = predicted
        others = sum(labelled.values()) - labelled.get(name, 0)
        if others >= _FEW / 2 or not task.needs_labels:
            scored = isinstance(task, Binary) and bool(tally.has("score")[0])
            yield constant(
                f"every prediction is {shown(name)}", " Or is `threshold` beyond the scores?" * scored
            )
    if fingerprints.all_alike(tally, least=2 * _FEW):
        yield constant("every prediction is the same", task.constant_advice)


def _amounts(tally: Groups, series: str) -> dict[str, float]:
    return {name: amount for (name,), amount in tally.counts(series).items() if amount > 0}


def _only(own: Mapping[str, float], other: Mapping[str, float]) -> list[str]:
    """The common classes of one feed that the other never names."""
    least = max(_FEW, _COMMON * sum(own.values()))
    return [
        name for name in own.keys() - other.keys() if own[name] >= least and sum(other.values()) >= 10 * _FEW
    ]


def _both(predicted: Collection[str], labelled: Collection[str]) -> str:
    def listed(names: Collection[str]) -> str:
        return ", ".join(map(shown, sorted(names)[:_SHOWN])) + (" and more" if len(names) > _SHOWN else "")

    sides = {"the model says": predicted, "the labels say": labelled}
    return ", and ".join(f"{who} {listed(names)}" for who, names in sides.items() if names)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _look_alikes(names: Iterable[str], what: str) -> list[str]:
    """Names that differ only in case, width or a full stop were most likely typed by hand."""
    seen: dict[str, str] = {}
    for name in sorted(names):
        if (first := seen.setdefault(_folded(name), name)) != name:
            return [
                f"{shown(first)} and {shown(name)} count as two {what}. If they are one, spell them alike."
            ]
    return []
