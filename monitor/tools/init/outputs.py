"""The columns with a task's outputs, and the settings that say how to read them."""

import numpy as np

from monitor.base import values
from monitor.base.errors import InputError
from monitor.tools.init import scales, words
from monitor.tools.init.draft import Draft, Guess
from monitor.tools.init.profile import Column, overlap

_TELLING = 20  # rows


def guess_outputs(draft: Draft, label: Column | None) -> None:
    by_task = {"binary": _binary, "multiclass": _classes, "multilabel": _classes, "feedback": _ratings}
    by_task.get(draft.value("task"), _plain_prediction)(draft, label)


def predicts(column: Column) -> float:
    return (
        0
        if column.kind == "time" or is_record(column)
        else column.says(*words.PREDICTION, *words.MAYBE_PREDICTION)
    )


def is_record(column: Column) -> bool:
    """Whether it only holds other fields."""
    return column.kind == "map" and not (
        column.says(*words.SCORE, *words.LABEL, "grades") and _numeric_map(column)
    )


def _numeric_map(column: Column) -> bool:
    cells = [each for cell in column.nested for each in cell.values() if each is not None]
    return len({key for cell in column.nested for key in cell}) > 1 and all(
        isinstance(each, int | float) for each in cells
    )


def _ratings(draft: Draft, label: Column | None) -> None:
    if label and (label.is_thumbs or len(label.numbers)):
        draft.put("scale", *scales.rating_scale(label))


def _binary(draft: Draft, label: Column | None) -> None:
    def is_score(column: Column) -> float:
        named = column.says(*words.SCORE, *words.PREDICTION, "risk")
        paired = label is not None and set(column.words) < set(label.words)
        if column.kind != "number" or column.is_truth or column.says(*words.ID):
            return 0
        if label and len(label.classes) == 2 and set(column.classes) == set(label.classes):
            return 0  # predicted classes, such as -1 and 1
        chance = 0.5 + 20 * (named > 0) + column.says("1", "true", "positive") / 10
        return (named + 50 * paired + column.is_probability * chance) / (10 if _is_high(column) else 1)

    def is_decision(column: Column) -> float:
        spelt_alike = label is not None and set() < set(column.classes) <= set(label.classes)
        is_read = spelt_alike or (column.is_truth and (score is None or label is None or label.is_truth))
        is_sought = score is None or (_is_high(score) and column.says("label", "class") > 0)
        return is_read * (predicts(column) + is_sought / 2)

    items = [
        each.inside(each.width - 1)
        for each in draft.free(draft.predictions)
        if each.kind == "vector"
        and each.width in (1, 2)
        and (each.says(*words.SCORE) or each.sums_to_one or (each.width == 1 and predicts(each)))
    ]
    decides = any(each.is_truth and predicts(each) for each in draft.free(draft.predictions))
    score = draft.choose("score", draft.predictions + items, is_score, "higher means positive", not decides)
    needed = score is None or _is_high(score)
    decision = draft.choose("prediction", draft.predictions, is_decision, "the predicted class", needed)
    if score and decision and _is_high(score):
        _confidence(draft, score, decision)
    elif score and decision and score.numbers.is_between(50, 100).all() and _is_mixed(score, decision):
        draft.put("probabilities", False, "the scores run from 50 to 100")
        _turn_off(draft, score, "a confidence in percent. As a fraction it needs `confidence: true`")
    elif score and not score.is_probability:
        low, high = np.quantile(score.numbers.to_numpy(), [0, 1]) if len(score.numbers) else (0, 0)
        draft.put("probabilities", False, f"the scores run from {low:.4g} to {high:.4g}")
    if score and not (decision and score.is_probability) and (threshold := scales.threshold(score)):
        draft.put("threshold", *threshold)
    if label and label.classes and not label.is_truth:
        draft.put("positive", label.classes[-1], "CHECK: the rarer class")
    elif draft.apart and (label is None or values.truth(label.given).all()):
        draft.put("default_label", 0, "only positives are reported, so silence is a negative")


def _is_high(score: Column) -> bool:
    """As the confidence in whichever of two classes was predicted must be."""
    return score.is_probability and bool((score.numbers >= 0.5).all())


def _is_mixed(score: Column, decision: Column) -> bool:
    """Whether no threshold parts the predicted classes, as one would for the positive class's score."""
    numbers, classes = values.number(score.raw), values.text(decision.raw)
    sides = [numbers.filter(classes == name).drop_nulls().to_numpy() for name in decision.classes[:2]]
    ranges = [(each.min(), each.max()) for each in sides if len(each)]
    return len(ranges) == 2 and max(low for low, _ in ranges) < min(high for _, high in ranges)


def _confidence(draft: Draft, score: Column, decision: Column) -> None:
    if (is_mixed := _is_mixed(score, decision)) or score.says("confidence"):
        why = "no score is below 0.5, whichever class was predicted"
        draft.put("confidence", True, why if is_mixed else f"CHECK: {why}")
    is_parted = len(decision.classes) == 2 and len(score.numbers) >= _TELLING
    is_alike = decision.is_truth and values.truth(decision.given).all()  # for positives the two are one
    if draft.value("confidence"):
        _revise(draft, Guess(score.name, "the confidence in the predicted class"))
    elif not (is_parted or is_alike or draft.is_given("confidence")):
        _turn_off(draft, score, "a probability, or a `confidence` in the prediction")


def _turn_off(draft: Draft, score: Column, doubt: str) -> None:
    _revise(draft, Guess(None, f"CHECK: off, as {values.shown(score.name)} may be {doubt}"))


def _revise(draft: Draft, score: Guess) -> None:
    if not draft.is_given("fields.score"):
        draft.guesses["fields.score"] = score


def _classes(draft: Draft, label: Column | None) -> None:
    def is_scores(column: Column) -> float:
        if column.kind not in ("map", "vector", "scored") or is_record(column):
            return 0
        if column.width and column.kind == "vector" and ((column.places < 0) | (column.places > 1)).any():
            return 0
        fits = column.sums_to_one or (label is not None and label.is_hot and column.width == label.width)
        return 2 * column.says(*words.SCORE) + (column.kind == "scored" or predicts(column) > 0) + fits / 2

    def is_class(column: Column) -> float:
        if column.kind == "list" and label and label.is_hot:
            return predicts(column) + (column.is_hot and column.width == label.width) / 2
        if column.kind == "list" or (column.is_discrete and (label is None or label.is_hot)):
            return predicts(column)
        alike = label and column.is_discrete and overlap(label.texts, column.texts) > 0.5
        return bool(alike) * (0.5 + predicts(column))

    if label and (by_class := scores_by_class(draft, label)):
        draft.put("fields.scores", by_class, "a column for each class")
    scores = draft.choose("scores", draft.predictions, is_scores, "a probability for each class")
    needed = not draft.value("fields.scores")
    prediction = draft.choose("prediction", draft.predictions, is_class, "what the model answered", needed)
    listed = [each for each in (label, prediction) if each and each.nested]
    hot = next((each for each in listed if each.is_hot), None)
    if draft.value("task") == "multilabel" and hot and all(each.is_hot for each in listed):
        draft.put("multi_hot", True, f"each list has a 1 or 0 for each of {hot.width} classes")
    elif by_place := scores if scores and scores.kind == "vector" else hot:
        _name_places(draft, by_place, prediction if label and label.is_hot else label)


def _name_places(draft: Draft, listed: Column, naming: Column | None) -> None:
    if "classes" in draft.guesses:
        return
    places, names = [str(place) for place in range(len(listed.nested[0]))], set[str]()
    if naming and not naming.is_hot:
        items = values.series([item for cell in naming.nested for item in cell])
        names = set(values.text(items).drop_nulls() if naming.nested else naming.classes)
    if names <= set(places):
        draft.put("classes", places, f"the places in {values.shown(listed.name)}")
    elif len(names) == len(places):
        draft.put("classes", sorted(names, key=_natural), "CHECK THE ORDER: it must be that of the scores")
    else:
        raise InputError(f"name the classes in the order of {listed.name!r}: --set 'classes=[a, b, c]'.")


def scores_by_class(draft: Draft, label: Column) -> dict[str, str]:
    if not 0 < len(label.classes) <= 200:
        return {}
    found = {}
    for name in label.classes:
        ending = Column(name, label.raw).words
        for each in draft.free(draft.predictions):
            if ending and each.words[-len(ending) :] == ending and each.is_probability:
                found[name] = each.name
    return dict(sorted(found.items())) if len(found) == len(label.classes) else {}


def _plain_prediction(draft: Draft, label: Column | None) -> None:
    task = draft.value("task")
    kinds = {
        "regression": ("number",),
        "ranking": ("list",),
        "detection": ("boxes",),
        "transcription": ("sentence", "class"),
    }.get(task, ("class", "number"))

    def rank(column: Column) -> float:
        if column.kind not in kinds or column.is_unnamed:
            return 0
        alike = len(set(column.words) & set(label.words)) if label else 0
        named = 2 * predicts(column) + column.says(*words.SCORE) / 10 + alike
        return (named + (column.kind == kinds[0]) / 20) / (10 if column.says(*words.BOUND) else 1)

    vectors = [each for each in draft.free(draft.predictions) if each.kind == "vector" and predicts(each)]
    items = [
        each.inside(place) for each in vectors for place in range(min(each.width, 2)) if task == "regression"
    ]
    among = draft.predictions + items
    prediction = draft.choose("prediction", among, rank, "what the model answered", needed=True)
    if task == "detection":
        draft.put("box_format", *scales.box_format([each for each in (prediction, label) if each]))
    if task == "clustering":
        draft.choose("features", draft.predictions, lambda each: each.kind == "vector", "for the silhouette")
    if task == "ranking" and label and label.kind != "map":
        draft.put("default_label", [], "a list with no click is a miss")


def _natural(name: str) -> tuple[int, str]:
    return int(name) if name.isdecimal() else 0, name
