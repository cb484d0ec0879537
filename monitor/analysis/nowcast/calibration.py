"""How scores map to outcomes: as they did in the settled data, moved as far as the new labels demand.

Of n predictions in a stratum, Binomial(n, rate * come) have a label of a class by now. `rate` is the share
that ever get such a label, and `come` the share of those labels that have come. Four numbers for each class
move their log-odds: the rate's level, its slope, its step where the class is predicted, and the labels' pace.
The first three have stayed, moved a little or moved much, and each story counts by how well it explains the
labels (Laplace's approximation).

Arrays are by class and stratum. Any axes before those are separate problems, solved at once.
"""

from typing import NamedTuple

import numpy as np

from monitor.tally import Bools, Floats, floats

# For each story: its chance before any label is seen, and how far it lets level, slope and step move.
_CHANCES = np.array([0.9, 0.05, 0.05])
_MOVES = np.array([0.0, 0.3, 1.0])[:, None] * np.array([0.8, 0.5, 0.5, 0.0])
_PACE = np.array([0.0, 0.0, 0.0, 1.0])
_EYE = np.eye(len(_PACE))

_IMAGINED = 0.25  # labels, which pull a stratum's rate towards that of its neighbours
_MOST_STEPS = 12
_CLOSE = 0.05  # a step this small is the last
_TINY = 1e-12


class Belief(NamedTuple):
    """A normal distribution of each class's four numbers."""

    mean: Floats
    covariance: Floats


class Calibration(NamedTuple):
    rate: Floats
    features: Floats  # by class, number and stratum: what the number does to the rate's log-odds
    belief: Belief  # that nothing has moved, as sure as the settled data allow
    silent: Floats  # the share of a stratum that gets no label
    default: Bools | None  # the class that silence means


class Evidence(NamedTuple):
    rows: Floats  # with one place for all the classes
    labelled: Floats
    come: Floats
    doubt: Floats  # by class: the variance of the pace
    spread: float  # squared weight for each unit of weight


class Outlook(NamedTuple):
    chance: Floats  # that an unlabelled prediction will settle as the class
    coming: Floats  # the weight that is expected to
    gradient: Floats  # of `coming`, by class, number and stratum
    belief: Belief

    def variance(self, contrast: Floats | float = 1.0, parts: int = 1) -> Floats:
        """The doubt about the sum of `coming` times a contrast, over each equal part of the strata."""

        def summed(amounts: Floats) -> Floats:
            sums: Floats = amounts.reshape(*amounts.shape[:-1], parts, -1).sum(axis=-1)
            return sums

        gradient = summed(self.gradient * np.atleast_1d(contrast)[..., None, :])
        pairs = gradient[..., None, :] * gradient[..., None, :, :]
        own = (pairs * self.belief.covariance[..., None]).sum(axis=(-3, -2))
        # What one class gains the others lose, each by its share of them.
        coming = summed(self.coming)
        lost = own / np.maximum(coming.sum(axis=-2, keepdims=True) - coming, _TINY) ** 2
        others = np.where(np.eye(coming.shape[-2], dtype=bool)[..., None], 0, lost[..., None, :, :])
        variance: Floats = own + coming**2 * others.sum(axis=-2)
        return variance


def calibrate(
    rows: Floats, labelled: Floats, near: Floats, predicted: Floats, default: Bools | None, spread: float
) -> Calibration:
    """From settled counts. `near` is the rate among a stratum's neighbours, which is never 0 or 1."""
    imagined = _IMAGINED * spread / np.minimum(near, 1 - near)
    rate = ((labelled + imagined * near) / (rows + imagined)).clip(1e-9, 1 - 1e-9)
    whole = np.maximum(rows.sum(axis=-1, keepdims=True), _TINY)
    overall = (rows * rate).sum(axis=-1, keepdims=True).clip(_TINY) / whole
    slope = floats.log(rate / (1 - rate) * (1 - overall).clip(_TINY) / overall).clip(-6, 6)
    features = np.stack(np.broadcast_arrays(1.0, slope, predicted - 0.5, 0.0), axis=-2)
    information = _outer(features, rows * rate * (1 - rate) / spread)
    covariance, _ = _inverse(information + np.diag(1 / (_MOVES[-1] + _PACE) ** 2))
    unlabelled = (rows - labelled.sum(axis=-2, keepdims=True)).clip(0)
    usual = unlabelled.sum(axis=-1, keepdims=True) / whole
    silent = (unlabelled + spread * usual) / (rows + spread)
    return Calibration(rate, features, Belief(np.zeros(features.shape[:-1]), covariance), silent, default)


def foresee(calibration: Calibration, evidence: Evidence, before: Belief | None = None) -> Outlook:
    """What will become of the unlabelled predictions. `before` is what other labels have shown."""
    belief = updated(calibration, evidence, before)
    rate, come = _moved(calibration, evidence, belief.mean)
    waiting = rate * (1 - come)
    if calibration.default is None:
        silent, features = calibration.silent, calibration.features * (1 - rate)[..., None, :]
    else:
        silent, features = (1 - rate.sum(axis=-2, keepdims=True)).clip(_TINY), calibration.features
    whole = waiting.sum(axis=-2, keepdims=True) + silent + _TINY
    chance = waiting / whole
    unlabelled = (evidence.rows - evidence.labelled.sum(axis=-2, keepdims=True)).clip(0)
    pull = unlabelled * chance * (1 - chance)
    if calibration.default is not None:  # that class is whatever the others leave
        default = calibration.default[..., None]
        chance, pull = chance + default * silent / whole, pull * ~default
    gradient = pull[..., None, :] * (features - _PACE[:, None] * come[..., None, :])
    return Outlook(chance, unlabelled * chance, gradient, belief)


def updated(calibration: Calibration, evidence: Evidence, before: Belief | None = None) -> Belief:
    """The belief after the labels. Inside, a first axis holds the stories."""
    rows, labelled = evidence.rows / evidence.spread, evidence.labelled / evidence.spread
    before = before or calibration.belief
    start = before.mean * (1 - _PACE)
    freedom = _MOVES.reshape(-1, *[1] * (start.ndim - 1), len(_PACE)) ** 2 + evidence.doubt[..., None] * _PACE
    kept = before.covariance * np.outer(1 - _PACE, 1 - _PACE)
    precision, prior_volume = _inverse(kept + freedom[..., None] * _EYE)

    mean = np.broadcast_to(start, freedom.shape)
    for _ in range(_MOST_STEPS):  # of Fisher scoring
        rate, come = _moved(calibration, evidence, mean)
        chance = (rate * come).clip(_TINY, 1 - _TINY)
        slopes = calibration.features * (1 - rate)[..., None, :] + _PACE[:, None] * (1 - come)[..., None, :]
        pulled = _times(precision, mean - start)
        score = _times(slopes, (come > 0) * (labelled - rows * chance) / (1 - chance)) - pulled
        covariance, inverse_volume = _inverse(precision + _outer(slopes, rows * chance / (1 - chance)))
        step = _times(covariance, score)
        size = np.abs(step).max(axis=-1, keepdims=True)
        reached, mean = mean, mean + step / np.maximum(size, 1)
        if size.max() < _CLOSE:
            break

    logs = floats.log(np.stack([chance, 1 - chance]))
    fit = ((come > 0) * (labelled * logs[0] + (rows - labelled) * logs[1])).sum(axis=-1)
    fit += ((mean - reached) * score - (reached - start) * pulled).sum(axis=-1) / 2
    fit -= floats.log(prior_volume * inverse_volume) / 2
    weight = _story_weights(fit - fit[0])[..., None]
    overall = (weight * mean).sum(axis=0)
    apart = mean - overall
    return Belief(
        overall, (weight[..., None] * (covariance + apart[..., None] * apart[..., None, :])).sum(axis=0)
    )


def _story_weights(gain: Floats) -> Floats:
    """From each story's log-likelihood for each class. A story is about all the classes, or about one."""
    chances = _CHANCES.reshape(-1, *[1] * (gain.ndim - 1))
    both = np.stack(np.broadcast_arrays(gain.sum(axis=-1, keepdims=True), gain))
    of_all, of_one = chances * _exp(both - both.max(axis=(0, 1, -1), keepdims=True))
    of_one = of_one / gain.shape[-1]
    whole = (of_all[..., :1] + of_one.sum(axis=-1, keepdims=True)).sum(axis=0)
    moved = (of_all + of_one)[1:] / whole
    return np.concatenate([(1 - moved.sum(axis=0, keepdims=True)).clip(0), moved])


def _moved(calibration: Calibration, evidence: Evidence, numbers: Floats) -> tuple[Floats, Floats]:
    """The rate and the share that has come, with their odds moved."""
    shift = (calibration.features * numbers[..., None]).sum(axis=-2)
    factors = _exp(np.concatenate([shift, numbers[..., -1:]], axis=-1).clip(-20, 20))
    rate, come = calibration.rate * factors[..., :-1], evidence.come * factors[..., -1:]
    return rate / (rate + (1 - calibration.rate)), come / (come + (1 - evidence.come))


# NumPy's own versions of these vary with the processor, and a reading may not.


def _exp(x: Floats) -> Floats:
    return floats.exp2(np.maximum(x, -700) * 1.4426950408889634)


def _times(matrix: Floats, vector: Floats) -> Floats:
    product: Floats = (matrix * vector[..., None, :]).sum(axis=-1)
    return product


def _outer(features: Floats, weight: Floats) -> Floats:
    """The weighted sum over the strata of each pair of features."""
    return _times(features[..., None, :, :], features * weight[..., None, :])


def _inverse(matrix: Floats) -> tuple[Floats, Floats]:
    """The inverse and determinant of positive definite matrices, by Gauss and Jordan."""
    work = np.concatenate([matrix, np.broadcast_to(_EYE, matrix.shape)], axis=-1)
    determinant = np.ones(matrix.shape[:-2])
    for place in range(len(_EYE)):
        pivot = work[..., place, place]
        row, determinant = work[..., place, :] / pivot[..., None], determinant * pivot
        work = work - work[..., place, None] * row[..., None, :]
        work[..., place, :] = row
    return work[..., len(_EYE) :], determinant
