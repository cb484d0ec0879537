"""Proposed features that the sample's events show to be no inputs."""

import numpy as np
import polars as pl

from monitor.engine import segments
from monitor.engine.events import Events
from monitor.engine.settings import EngineSettings
from monitor.tools.init.draft import Draft, Guess

_TELLING, _MOST = 30, 10_000  # rows
_NEXT_TO_NOTHING = 0.01
_LITTLE = 0.1


def leave_out_leaks(draft: Draft, events: Events, settings: EngineSettings, key: str) -> None:
    """`key` joins the predictions to their labels."""
    made = events.predictions.sample(min(len(events.predictions), _MOST), shuffle=True, seed=0)
    labels = events.labels.select(key, "label").unique(key, keep="first", maintain_order=True)
    rows = made.join(labels, key, "left", maintain_order="left")
    labelled = rows.filter(has_label := rows["label"].is_not_null())
    outputs = [name for name in settings.task.outputs if rows[name].count()]
    label = labelled["label"]
    of_model = min((_unexplained(label, labelled[name]) for name in outputs), default=1)
    # The model had its inputs, so none of them tells the label far better than it does.
    suspect = max(_NEXT_TO_NOTHING, min(_LITTLE, of_model / 4))
    error = _error(labelled)
    for feature in settings.features:
        name = feature.numbers or segments.column(feature.categories or "")
        if not rows[name].count() or _unexplained(has_label, rows[name].is_null()) < _NEXT_TO_NOTHING:
            draft.leave_out(feature.field, "coming only with the label")
        elif _unexplained(label, labelled[name]) < suspect:
            draft.leave_out(feature.field, "giving the label away")
        elif _unexplained(labelled[name], error) < _NEXT_TO_NOTHING:
            draft.leave_out(feature.field, "following from the model's error")
        elif any(_unexplained(rows[name], rows[each]) < _NEXT_TO_NOTHING for each in outputs):
            # An amount is often worked out from one input, as a fare is from the distance.
            if (
                settings.task.name == "regression"
                and feature.numbers
                and not rows[name].equals(rows["prediction"])
            ):
                why = "CHECK: the prediction follows it. Is it the main input, or made from the prediction?"
                draft.features[feature.field] = Guess(draft.features[feature.field].value, why)
            else:
                draft.leave_out(feature.field, "following from the model's answer")


def _error(rows: pl.DataFrame) -> pl.Series:
    label = rows["label"]
    answer = rows.get_column("prediction", default=label)
    if answer.dtype != label.dtype or label.dtype.is_nested():
        return label
    return label - answer if label.dtype.is_float() else label != answer


def _unexplained(target: pl.Series, by: pl.Series) -> float:
    """From 0, where the target is a function of `by`, to about 1, where `by` says nothing of it.

    As in Chatterjee's correlation: put the rows, which must be shuffled, in the order of `by`, and see how
    far the target jumps between neighbours.

    >>> x = pl.Series(np.random.default_rng(0).normal(size=1000))
    >>> _unexplained(x > 1, x), round(_unexplained(x, x.reverse()))
    (0.0, 1)
    """
    if len(target) < _TELLING or target.dtype.is_nested() or by.dtype.is_nested():
        return 1
    is_number = target.dtype.is_float()
    ranks = target.rank("average" if is_number else "dense").fill_null(0).to_numpy().astype(float)

    def jumps(ordered: np.ndarray) -> float:
        steps = np.diff(ordered)
        return float(np.sum(steps**2 if is_number else steps != 0))

    order = by.rank("dense").fill_null(0).to_numpy().argsort(kind="stable")
    least, chance = jumps(np.sort(ranks)), jumps(ranks)
    is_telling = np.count_nonzero(np.diff(ranks)) >= _TELLING / 3 and chance > 2 * least
    return (jumps(ranks[order]) - least) / (chance - least) if is_telling else 1
