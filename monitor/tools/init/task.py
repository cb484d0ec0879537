"""The label, and the task that it implies."""

import numpy as np
import polars as pl

from monitor.base import values
from monitor.base.errors import InputError
from monitor.tools.init import words
from monitor.tools.init.draft import Draft
from monitor.tools.init.outputs import guess_outputs, is_record, predicts, scores_by_class
from monitor.tools.init.profile import Column, overlap


def guess_task(draft: Draft) -> None:
    label = _label(draft)
    if "task" not in draft.guesses:
        draft.put("task", *_task(draft, label))
    guess_outputs(draft, label)


def _label(draft: Draft) -> Column | None:
    def rank(column: Column) -> float:
        if column.kind == "time" or is_record(column):
            return 0
        named = 10 * column.says(*words.LABEL) + column.says(*words.MAYBE_LABEL)
        if draft.apart and not named and _describes_a_positive(draft, column):
            return 0
        if draft.apart:
            echo = any(each.name == column.name for each in draft.predictions)
            return named + (0.1 if echo else 0.5) + column.is_truth / 4
        if column.says(*words.PREDICTION) or (column.is_probability and not named):
            return 0
        named += column.says(*words.RATING) > 0 or (column.is_thumbs and not column.is_truth)
        if draft.value("task") == "feedback" and column.kind == "number":
            return named + (column.says(*words.SCORE) > 0) + 0.1
        return named + (column.is_truth and len(column.classes) > 1) / 2 + _resemblance(column, output)

    outputs = [
        each for each in draft.predictions if each.kind != "time" and each.name != draft.value("fields.id")
    ]
    output = max(outputs or draft.predictions, key=lambda each: each.says(*words.PREDICTION, *words.SCORE))

    if len(hot := _one_hot(draft)) > 2 and "fields.label" not in draft.guesses:
        draft.put("task", "multiclass", "each class has a probability and an outcome")
        draft.put("fields.scores", {each: each for each in hot}, "a column for each class")
        draft.put("fields.label", hot, "1 in the column of the true class")
    if "fields.label" not in draft.guesses:
        _dummies(draft)
    best = max(draft.free(draft.labels), key=rank, default=None)
    if (
        draft.apart
        and best
        and rank(best)
        and best.is_constant
        and values.truth(best.given).all(ignore_nulls=False)
    ):
        draft.put(
            "fields.label",
            best.name,
            "CHECK: it is positive throughout, so only positives seem to be reported",
        )
    label = draft.choose("label", draft.labels, rank, "what really happened", needed=True)
    if "fields.label" not in draft.guesses and draft.apart:
        draft.put("fields.label", {"value": 1}, "a label has no value: that it comes is the news")
    return label


def _describes_a_positive(draft: Draft, column: Column) -> bool:
    """Whether it is a detail, such as a chargeback's reason, in a short list of what one score foretold."""
    outputs = [each for each in draft.free(draft.predictions) if each.says(*words.SCORE) or predicts(each)]
    is_chance = len(outputs) == 1 and (outputs[0].is_probability or outputs[0].says("risk") > 0)
    is_outcome = column.is_truth or column.is_probability or len(column.classes) == 2
    return is_chance and not is_outcome and (column.is_constant or len(column.raw) < len(outputs[0].raw) / 2)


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


def _dummies(draft: Draft) -> None:
    """Labels as `get_dummies` makes them, where the model's outputs name the same classes."""
    hot = _by_ending([each for each in draft.labels if each.is_truth and each.says(*words.LABEL)])
    free = [each for each in draft.free(draft.predictions) if each not in hot.values()]
    by_class = {
        "scores": _by_ending(
            [each for each in free if each.is_probability and each.says(*words.SCORE, *words.PREDICTION)]
        ),
        "prediction": _by_ending([each for each in free if each.is_truth and predicts(each)]),
    }
    outputs = {name: columns for name, columns in by_class.items() if columns.keys() == hot.keys()}
    named = any(predicts(each) and set() < set(each.classes) <= hot.keys() for each in free)
    if len(hot) < 2 or not (outputs or named):
        return
    ones = pl.DataFrame({name: values.truth(each.raw) for name, each in hot.items()}).drop_nulls()
    task = "multiclass" if (ones.sum_horizontal() == 1).all() else "multilabel"
    draft.put("task", task, "CHECK: the label has a column of 1 or 0 for each class")
    for field, columns in (outputs | {"label": hot}).items():
        draft.put(
            f"fields.{field}", {name: each.name for name, each in columns.items()}, "a column for each class"
        )


def _by_ending(columns: list[Column]) -> dict[str, Column]:
    """By what follows the prefix that their names share, as `cat` does in `label_cat`."""
    named = {each.name.removeprefix("# "): each for each in columns}  # as `np.savetxt` starts a header
    prefix = next(iter(named), "")
    while prefix and not (prefix.endswith("_") and all(name.startswith(prefix) for name in named)):
        prefix = prefix[:-1]
    return {name.removeprefix(prefix): each for name, each in named.items()} if prefix else {}


def _task(draft: Draft, label: Column | None) -> tuple[str, str]:
    free = draft.free(draft.predictions) + draft.columns(draft.predictions, "prediction", "score", "scores")
    free = [each for each in free if not is_record(each)]
    named = draft.columns(draft.predictions, "prediction") or [each for each in free if predicts(each)]
    output = max(
        named, key=lambda each: (not each.is_constant, predicts(each), -len(each.words)), default=None
    )
    if any(each.kind == "boxes" for each in free):
        return "detection", "the predictions are boxes"
    if output and output.says("cluster"):
        return "clustering", f"{values.shown(output.name)} names a cluster"
    if found := _task_of_lists(free, output, label):
        return found
    if label is None:
        if draft.apart or any(each.is_probability and each.says(*words.SCORE) for each in free):
            return "binary", "a score, for something that happens or not"
        raise InputError(
            "no column seems to hold the labels. Give their file too, or name it with --field label=COLUMN. "
            "To go without labels, give --task."
        )
    if label.kind in ("list", "map"):
        return "multilabel", "each label is a list of classes"
    if not output and not draft.apart and _is_rating(label, free):
        return "feedback", "there are ratings, and no predictions"
    if label.kind == "sentence":
        return "transcription", "each label is a text"
    if label.kind == "class" and output and output.is_whole and not (label.is_truth or output.is_truth):
        return "clustering", "CHECK: the predictions are numbers for groups, and the labels are names"
    if label.kind == "number" and not label.is_truth and not scores_by_class(draft, label):
        if draft.value("ids") == "target":
            return "regression", "it forecasts a number"
        return _task_of_numbers(free, output, label)
    if label.is_truth or len(label.classes) <= 2:
        return "binary", "the label has two values"
    if label.kind in ("class", "number"):
        return "multiclass", f"the label has {len(label.classes):,} classes"
    return "regression", "the label is a number"


def _task_of_lists(free: list[Column], output: Column | None, label: Column | None) -> tuple[str, str] | None:
    if label and label.is_hot:
        picks_one = any(each.sums_to_one and each.width == label.width for each in free)
        if (label.places.sum(axis=1) == 1).all() and (picks_one or (output and output.is_discrete)):
            return (
                "multiclass",
                "CHECK: each label is a list with a single 1. If it may have more, multilabel",
            )
        return "multilabel", "each label has a 1 or 0 for every class"
    if any(each.kind == "scored" for each in free):
        return (
            "multilabel" if label and label.nested else "multiclass",
            "the model gives a score to each class",
        )
    listed = max((each for each in free if each.kind == "list"), key=predicts, default=None)
    if listed is None or output not in (listed, None):
        return None
    if listed.is_hot and listed.width > 2 and (label is None or label.nested):
        return "multilabel", "each prediction has a 1 or 0 for every class"
    if label and label.kind == "list" and min(map(len, listed.nested)) < 2:
        return "multilabel", "predictions and labels are short lists"
    return None if listed.is_hot and listed.width > 2 else ("ranking", "each prediction is a list of items")


def _is_rating(label: Column, free: list[Column]) -> bool:
    if label.says("rating", "nps"):
        return True
    answered = any(each.says(*words.SCORE) or (each.is_thumbs and not each.is_truth) for each in free)
    return not answered and (label.says(*words.RATING) > 0 or (label.is_thumbs and not label.is_truth))


def _task_of_numbers(free: list[Column], output: Column | None, label: Column) -> tuple[str, str]:
    """A few whole numbers may be classes or amounts. What the model answered tells which."""
    count = len(label.classes)
    by_class = any(
        each.kind in ("vector", "map") and (each.sums_to_one or each.says(*words.SCORE)) for each in free
    )
    answers = [output] if output else free
    alike = any(each.is_whole and overlap(label.texts, each.texts) > 0.5 for each in answers)
    amount = next((each for each in answers if _is_amount(each, label)), None)
    is_scored = (
        alike
        or "-1" in label.classes
        or any(each.is_probability or each.says(*words.SCORE) for each in answers)
    )
    if count <= 2 and label.is_whole and (is_scored or not amount):
        return "binary", "the label has two values"
    if not label.is_whole or (count > 20 and not by_class):
        return "regression", "the label is a number"
    if by_class:
        return "multiclass", f"the label has {count:,} classes, and the model scores each"
    if (output and not output.is_discrete) or (amount and (not alike or amount.says(*words.SCORE))):
        return "regression", f"{'' if output else 'CHECK: '}the labels are whole, but the predictions are not"
    return (
        "multiclass",
        f"CHECK: the label is one of {count:,} whole numbers. If they are amounts, regression",
    )


def _is_amount(column: Column, label: Column) -> bool:
    """Whether it has fractions, and is about as large as the labels."""
    if column.kind != "number" or column.is_whole or column.is_probability:
        return False
    low, high = np.quantile(label.numbers.to_numpy(), [0, 1])
    return bool(2 * low - high <= np.median(column.numbers.to_numpy()) <= 2 * high - low)
