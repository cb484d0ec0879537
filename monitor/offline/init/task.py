"""The label, the task that it implies, and the columns with that task's outputs."""

import polars as pl

from monitor import values
from monitor.errors import InputError
from monitor.offline.init import words
from monitor.offline.init.draft import Draft
from monitor.offline.init.profile import Column, overlap


def guess_task(draft: Draft) -> None:
    label = _label(draft)
    if "task" not in draft.guesses:
        draft.put("task", *_task(draft, label))
    if (task := draft.value("task")) != "feedback":
        by_task = {"binary": _binary, "multiclass": _classes, "multilabel": _classes}
        by_task.get(task, _plain_prediction)(draft, label)


def _label(draft: Draft) -> Column | None:
    def rank(column: Column) -> float:
        if column.kind == "time" or _is_record(column):
            return 0
        named = 10 * column.says(*words.LABEL) + column.says(*words.MAYBE_LABEL)
        if draft.apart and not named and _describes_a_positive(draft, column):
            return 0
        if draft.apart:
            echo = any(each.name == column.name for each in draft.predictions)
            return named + (0.1 if echo else 0.5) + column.is_truth / 4
        if column.says(*words.PREDICTION) or (column.is_probability and not named):
            return 0
        return named + (column.is_truth and len(column.classes) > 1) / 2 + _resemblance(column, output)

    outputs = [
        each for each in draft.predictions if each.kind != "time" and each.name != draft.value("fields.id")
    ]
    output = max(outputs or draft.predictions, key=lambda each: each.says(*words.PREDICTION, *words.SCORE))

    if len(hot := _one_hot(draft)) > 2 and "fields.label" not in draft.guesses:
        draft.put("task", "multiclass", "each class has a probability and an outcome")
        draft.put("fields.scores", {each: each for each in hot}, "a column for each class")
        draft.put("fields.label", hot, "1 in the column of the true class")
    label = draft.choose("label", draft.labels, rank, "what really happened")
    if "fields.label" not in draft.guesses and draft.apart:
        draft.put("fields.label", {"value": 1}, "a label has no value: that it comes is the news")
    return label


def _describes_a_positive(draft: Draft, column: Column) -> bool:
    """Whether it is a detail, such as a chargeback's reason, in a short list of what one score foretold."""
    outputs = [each for each in draft.free(draft.predictions) if each.says(*words.SCORE) or _predicts(each)]
    is_chance = len(outputs) == 1 and (outputs[0].is_probability or outputs[0].says("risk") > 0)
    is_outcome = column.is_truth or column.is_probability or len(column.classes) == 2
    return is_chance and not is_outcome and len(column.raw) < len(outputs[0].raw) / 2


def _resemblance(column: Column, output: Column) -> float:
    """From 0 to 1: how closely a column follows the model's output in the same rows."""
    if not output.says(*words.PREDICTION, *words.SCORE) or column is output:
        return 0
    if output.kind == "number" and (column.kind == "number" or len(column.classes) == 2):
        own = (
            values.number(column.raw)
            if column.kind == "number"
            else values.text(column.raw) == column.classes[0]
        )
        pairs = pl.DataFrame({"own": own.cast(pl.Float64), "output": values.number(output.raw)}).drop_nulls()
        found = abs(pairs.select(pl.corr("own", "output").fill_nan(0)).item() or 0)
    else:
        found = (values.text(column.raw) == values.text(output.raw)).sum() / len(column.raw)
    return found if found > 0.3 else 0


def _one_hot(draft: Draft) -> dict[str, str]:
    """For each column of probabilities, the column of outcomes that is named after it."""
    return {
        score.name: outcome.name
        for score in draft.predictions
        if score.is_probability
        for outcome in draft.labels
        if set(score.words) < set(outcome.words) and outcome.is_truth
    }


def _task(draft: Draft, label: Column | None) -> tuple[str, str]:
    outputs = draft.free(draft.predictions)
    kinds = {each.kind for each in outputs if not _is_record(each)}
    output = max(outputs, key=_predicts, default=None)
    output = output if output and _predicts(output) else None
    if "boxes" in kinds:
        return "detection", "the predictions are boxes"
    if output and output.says("cluster"):
        return "clustering", f"{values.shown(output.name)} names a cluster"
    if listed := max((each for each in outputs if each.kind == "list"), key=_predicts, default=None):
        lengths = {len(each) for each in listed.nested}
        if label and label.kind == "list" and min(lengths) < 2 and (listed is output or output is None):
            return "multilabel", "predictions and labels are short lists"
        if listed is output or output is None:
            return "ranking", "each prediction is a list of items"
    if label is None:
        if draft.apart or any(each.is_probability and each.says(*words.SCORE) for each in outputs):
            return "binary", "a score, for something that happens or not"
        raise InputError(
            "no column seems to hold the labels. Give their file too, or name it with --field label=COLUMN. "
            "To go without labels, give --task."
        )
    if label.kind in ("list", "map"):
        return "multilabel", "each label is a list of classes"
    if label.kind == "sentence":
        return "transcription", "each label is a text"
    if label.says("rating", "nps") and not output and not draft.apart:
        return "feedback", "there are ratings, and no predictions"
    if label.kind == "class" and output and output.is_whole and not (label.is_truth or output.is_truth):
        return "clustering", "the predictions are numbers for groups, and the labels are names"
    if label.is_truth or len(label.classes) <= 2:
        return "binary", "the label has two values"
    as_classes = label.is_whole and len(label.classes) <= 20 and not (output and not output.is_discrete)
    if label.kind == "class" or as_classes or _scores_by_class(draft, label):
        return "multiclass", f"the label has {len(label.classes):,} classes"
    return "regression", "the label is a number"


def _predicts(column: Column) -> float:
    return (
        0
        if column.kind == "time" or _is_record(column)
        else column.says(*words.PREDICTION, *words.MAYBE_PREDICTION)
    )


def _is_record(column: Column) -> bool:
    """Whether it only holds other fields."""
    return column.kind == "map" and not (
        column.says(*words.SCORE, *words.LABEL, "grades") and _numeric_map(column)
    )


def _numeric_map(column: Column) -> bool:
    cells = [each for cell in column.nested for each in cell.values() if each is not None]
    return len({key for cell in column.nested for key in cell}) > 1 and all(
        isinstance(each, int | float) for each in cells
    )


def _binary(draft: Draft, label: Column | None) -> None:
    def is_score(column: Column) -> float:
        named = column.says(*words.SCORE, *words.PREDICTION, "risk")
        paired = label is not None and set(column.words) < set(label.words)
        if column.kind != "number" or column.is_truth or column.says(*words.ID):
            return 0
        if decides and column.is_probability and (column.numbers >= 0.5).all():
            return 0  # the confidence in whichever class was predicted
        chance = 0.5 + 20 * (named > 0) + column.says("1", "true", "positive") / 10
        return named + 50 * paired + column.is_probability * chance

    def is_decision(column: Column) -> float:
        alike = column.is_truth or (label is not None and set() < set(column.classes) <= set(label.classes))
        return alike * (_predicts(column) + ("fields.score" not in draft.guesses) / 2)

    decides = any(_predicts(each) and len(each.classes) == 2 for each in draft.free(draft.predictions))
    score = draft.choose("score", draft.predictions, is_score, "higher means positive")
    for each in draft.predictions:
        if each.kind == "vector" and each.says(*words.SCORE) and len(each.nested[0]) == 2:
            draft.put("fields.score", f"{each.name}.1", "the second of two probabilities")
    draft.choose("prediction", draft.predictions, is_decision, "the predicted class")
    if score and not score.is_probability:
        low, high = score.numbers.to_numpy().min(), score.numbers.to_numpy().max()
        draft.put("probabilities", False, f"the scores run from {low:.4g} to {high:.4g}")
        middle = 0 if low < 0 else 50 if high <= 100 else float(score.numbers.to_numpy().mean())
        draft.put("threshold", middle, "only a guess: a score at or above it is positive")
    if label and label.classes and not label.is_truth:
        draft.put("positive", label.classes[-1], "the rarer class")
    elif draft.apart and (label is None or values.truth(label.given).all()):
        draft.put("default_label", 0, "only positives are reported, so silence is a negative")


def _classes(draft: Draft, label: Column | None) -> None:
    if label and (by_class := _scores_by_class(draft, label)):
        draft.put("fields.scores", by_class, "a column for each class")
    scores = draft.choose(
        "scores",
        draft.predictions,
        lambda each: (each.kind in ("map", "vector") and not _is_record(each)) * each.says(*words.SCORE),
        "a probability for each class",
    )
    if scores and scores.kind == "vector":
        items = (item for cell in label.nested for item in cell) if label else ()
        names = sorted({*map(values.one_text, items), *(label.classes if label and not label.nested else ())})
        if len(names) != len(scores.nested[0]) and "classes" not in draft.guesses:
            raise InputError(f"name the classes in the order of {scores.name!r}: --set 'classes=[a, b, c]'.")
        draft.put("classes", sorted(names, key=_natural), "CHECK THE ORDER: it must be that of the scores")

    def is_class(column: Column) -> float:
        if column.kind == "list" or (column.is_discrete and label is None):
            return _predicts(column)
        alike = label and column.is_discrete and overlap(label.texts, column.texts) > 0.5
        return bool(alike) * (0.5 + _predicts(column))

    draft.choose("prediction", draft.predictions, is_class, "what the model answered")


def _scores_by_class(draft: Draft, label: Column) -> dict[str, str]:
    if len(label.classes) > 200:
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
        if column.kind not in kinds:
            return 0
        alike = len(set(column.words) & set(label.words)) if label else 0
        named = 2 * _predicts(column) + column.says(*words.SCORE) / 10 + alike
        return (named + (column.kind == kinds[0]) / 20) / (10 if column.says(*words.BOUND) else 1)

    draft.choose("prediction", draft.predictions, rank, "what the model answered")
    if task == "clustering":
        draft.choose("features", draft.predictions, lambda each: each.kind == "vector", "for the silhouette")
    if task == "ranking" and label and label.kind != "map":
        draft.put("default_label", [], "a list with no click is a miss")


def _natural(name: str) -> tuple[int, str]:
    return int(name) if name.isdecimal() else 0, name
