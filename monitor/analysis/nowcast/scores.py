"""The nowcast where no label is due: scores, calibrated on a saved reference."""

import numpy as np

from monitor.analysis.measure import Measures
from monitor.analysis.nowcast.estimate import Beliefs, estimate
from monitor.analysis.nowcast.evidence import ALONE, MOSTLY, as_it_stands
from monitor.analysis.nowcast.measures import known, too_many, unknown
from monitor.analysis.nowcast.training import LEAST_LABELS, of_reference, only
from monitor.engine.segments import whole_count
from monitor.engine.settings import EngineSettings
from monitor.tally import Tally
from monitor.tasks.classifier import Classifier
from monitor.tasks.stats import Texts

_OF_PREDICTIONS = {"predictions", "predicted_ratio", "predicted_ratio^2", "strata", "score", "class_scores"}


class FromScores:
    def __init__(self, settings: EngineSettings, task: Classifier, saved: Tally) -> None:
        self._task, self.training, self.lack = task, of_reference(settings, task, saved), None
        if whole_count(saved, "labelled") < LEAST_LABELS:
            self.lack = f"the saved reference has fewer than {LEAST_LABELS} labels"
        elif len(saved.classes("label_ratio")) < 2:
            self.lack = "the saved reference has labels of only one class"
        elif not self.training.usable:
            self.lack = "the reference was saved without the view nowcast: save it again"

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
        return known(of, found, classes, np.empty(tally.size, object), notes, self._task)
