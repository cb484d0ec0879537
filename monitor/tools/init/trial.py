"""The guesses that only a trial on the sample's events can settle, and the warnings that it leaves."""

from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.analysis import warnings
from monitor.analysis.measure import measure
from monitor.engine.events import Events
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER, Span
from monitor.offline import joining, splits
from monitor.offline.evaluate import changes_of, tally_part
from monitor.offline.inputs import Inputs
from monitor.offline.spill import Sorted
from monitor.tally import merge
from monitor.tally.floats import EXACT
from monitor.tools.init.draft import Draft, Guess

_TOLERATED_ERROR = 0.0025  # in roc_auc. It is below the warning's, since one window may be worse than all.


class _Outcome(NamedTuple):
    warnings: list[str]
    error: float  # that rounding may have caused in roc_auc
    scores: int  # distinct ones


def other_positive(draft: Draft, events: Events) -> Guess | None:
    """The rarer class was a guess at the positive one. Scores know better, but confidences do not."""
    if not draft.value("positive") or draft.is_given("positive") or draft.value("confidence"):
        return None
    key = "id" if draft.apart else "row"
    means = dict(events.predictions.join(events.labels, key).group_by("label").agg(pl.mean("score")).rows())
    [label] = draft.columns(draft.labels, "label")[:1]
    if len(label.classes) != 2 or means.get(False) is None or means.get(True) is None:
        return None
    return Guess(label.classes[0 if means[False] > means[True] else 1], "the class that scores higher")


def try_out(draft: Draft, settings: EngineSettings, inputs: Inputs) -> list[str]:
    """Keeps every bit of the scores if rounding harms them. Returns the warnings that remain."""
    events = joining.preparation(inputs, None)(next(iter(inputs.held)))
    rounded = _outcome(events, settings, inputs)
    if "score_bits" in draft.guesses or not (rounded.warnings or rounded.error > _TOLERATED_ERROR):
        return rounded.warnings
    task = settings.task.model_copy(update={"score_bits": EXACT})
    exact = _outcome(events, settings.model_copy(update={"task": task}), inputs)
    ties = exact.scores > rounded.scores and rounded.error > _TOLERATED_ERROR
    if not ties and set(rounded.warnings) <= set(exact.warnings):
        return rounded.warnings
    draft.put("score_bits", EXACT, f"exact: the usual {settings.task.score_bits} would tie many scores")
    return exact.warnings


def _outcome(events: Events, settings: EngineSettings, inputs: Inputs) -> _Outcome:
    changes, counts = changes_of(
        events, settings, inputs.joined, Span(-FOREVER, FOREVER), not inputs.timeless
    )
    pieces = Sorted()
    for each in tally_part(changes, settings, splits.whole(None).numbers):
        pieces.add(each)
    tally = merge(each for _, found in pieces if "outputs" in found for each in found.values())
    measured = measure(tally, settings)
    if measured.empty:
        return _Outcome([], 0, 0)
    found = warnings.of_whole(measured, settings, inputs.spelt) + warnings.of_segments(
        measured.segments, settings
    )
    found += warnings.of_coverage(measured, settings)
    found += warnings.of_repeats(counts["differing"], len(events.predictions))
    found += warnings.of_restatements(counts["tied"], counts["overtaken"])
    error = measured.values["roc_auc_error"].value[0] if "roc_auc_error" in measured.values else 0
    return _Outcome(found, np.nan_to_num(error), len(measured.tally.bins("score")[0]))
