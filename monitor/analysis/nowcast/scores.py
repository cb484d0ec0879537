"""The nowcast where no label is due: scores, calibrated on a saved reference."""

import numpy as np

from monitor.analysis.measure import Measures
from monitor.analysis.nowcast.estimate import Beliefs, estimate
from monitor.analysis.nowcast.evidence import ALONE, MOSTLY, as_it_stands
from monitor.analysis.nowcast.measures import known, too_many, unknown
from monitor.analysis.nowcast.training import LEAST_LABELS, of_reference, only
from monitor.analysis.segments import ONLY_WHOLE
from monitor.base.figures import figure
from monitor.engine.segments import whole_count
from monitor.engine.settings import EngineSettings
from monitor.tally import Floats, Tally
from monitor.tasks.classifier import Classifier
from monitor.tasks.stats import Texts

_OF_PREDICTIONS = {"predictions", "predicted_ratio", "predicted_ratio^2", "strata", "score", "class_scores"}
_MOST_TIED = 0.2  # of the pairs of rows. Five even steps lose about 0.015 of ROC AUC.
_DISAGREEMENT = 0.03  # in accuracy


class FromScores:
    def __init__(self, settings: EngineSettings, task: Classifier, saved: Tally) -> None:
        self._task, self.training, self.lack = task, of_reference(settings, task, saved), None
        if whole_count(saved, "labelled") < LEAST_LABELS:
            self.lack = f"the saved reference has fewer than {LEAST_LABELS} labels"
        elif len(saved.classes("label_ratio")) < 2:
            self.lack = "the saved reference has labels of only one class"
        elif not self.training.usable:
            self.lack = "the reference was saved without the view nowcast: save it again"
        elif _newly_tied(saved) > _MOST_TIED:
            self.lack = "the scores lie too close together to be calibrated: spread them over a wider range"

    def alone(self, of: Measures, classes: tuple[str, ...], why: str | None) -> Measures:
        """Labels of unknown delays are left aside, since one class's may come long before another's."""
        notes = np.full(len(of.segments), f"{ALONE}: {why}", object)
        return self._measures(of, only(of.tally.whole, _OF_PREDICTIONS), classes, notes)

    def in_hindsight(self, of: Measures, classes: tuple[str, ...]) -> Measures:
        """The labels that there are count, and are taken for a fair sample of the rows with such scores."""
        labelled, made = of.tally.amount("labelled"), of.tally.amount("predictions")
        notes, few = np.empty(len(made), object), labelled < made / 2
        notes[few] = [
            f"{MOSTLY}: {own:,.0f} of {whole:,.0f} predictions have a label" if own else f"{ALONE}: no labels"
            for own, whole in zip(labelled[few], made[few], strict=True)
        ]
        return self._measures(of, of.tally.whole, classes, notes)

    @np.errstate(all="ignore")
    def _measures(self, of: Measures, cells: Tally, classes: tuple[str, ...], notes: Texts) -> Measures:
        if reason := self.lack or too_many(classes):
            return unknown(of, reason, self._task)
        fit, tally = self.training.fit(classes), of.segments.groups(cells.knowing(classes))
        window, every = as_it_stands(fit, of.segments, tally), np.ones(tally.size, bool)
        found = estimate(fit, window, tally, every, Beliefs(every, window.calibration.belief), self._task)
        is_blind = notes.astype(bool) & ~(tally.has("score") & fit.has_scores[window.fitted])
        notes[is_blind] += (
            "; the reference or the predictions have no scores, so only predicted classes count"
        )
        _note_disagreement(notes, of, found.values["accuracy"].value)
        return known(of, found, classes, np.empty(tally.size, object), notes, self._task)


def _newly_tied(saved: Tally) -> float:
    """The share of the pairs of rows that differ in score, but not in the coarse code that is calibrated."""
    whole = ONLY_WHOLE.groups(saved)
    scores, strata = whole.histogram("score"), whole.histogram("strata")
    if not len(scores.counts):
        return 0
    scored = strata.bins > 0
    by_code = np.bincount(np.unique(strata.bins[scored], return_inverse=True)[1], strata.counts[scored])
    coarse, fine = (np.sum((each / each.sum()) ** 2) for each in (by_code, scores.counts))
    return float(coarse - fine)


def _note_disagreement(notes: Texts, of: Measures, accuracy: Floats) -> None:
    """One calibration for all misses a shift towards a segment in which the scores mean something else."""
    segments, rows, wholes = of.segments, of.tally.table("predicted_ratio"), of.segments.wholes
    weight = rows.runs.sum(rows.amount) * ~np.isnan(accuracy)
    for dimension in sorted({segments.name(group).dimension for group in range(wholes, len(segments))}):
        own = segments.of_dimension(dimension)
        right, total = (
            np.bincount(segments.span[own], each[own], wholes)
            for each in (np.nan_to_num(accuracy) * weight, weight)
        )
        differs = np.abs(right / total - accuracy[:wholes]) > _DISAGREEMENT
        for span in np.flatnonzero(differs & notes[:wholes].astype(bool)):
            notes[span] += f"; calibrated by {dimension}, accuracy is {figure(right[span] / total[span])}"
