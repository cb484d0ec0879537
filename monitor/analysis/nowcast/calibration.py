"""How scores map to outcomes: as they did in the settled data, moved as far as the new labels demand.

Of n predictions in a stratum, Binomial(n, rate * come) have a label of a class by now. `rate` is the share
that ever get such a label, and `come` the share of those labels that have come. Four numbers for each class
move their log-odds: the rate's level, its slope, its step where the class is predicted, and the labels' pace.
The first three have stayed, moved a little, moved much, or moved much for the newest predictions only. Each
story counts by how well it explains the labels (Laplace's approximation).

Many problems are solved at once, such as one for each segment. The last axis of an array is the strata of all
of them, or the problems; before it comes the class; and before that any story, and any of the four numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.tally import Bools, Floats, Ints, Runs, floats
from monitor.tally.arrays import in_order

# For each story: its chance before any label is seen, and how far it lets level, slope and step move.
_CHANCES = (0.9, 0.02, 0.05)
_MOVES = np.array([0.8, 0.5, 0.5, 0.0])[:, None, None, None] * np.array([0.0, 0.3, 1.0])[:, None, None]
_LATE = 0.01  # the chance of each story in which they moved much, but inside the window
_ONSET = 0.12  # the error in the share of the window that such a move has reached
_PACE = np.array([0.0, 0.0, 0.0, 1.0])[:, None, None]
_EYE = np.eye(len(_PACE))[..., None, None]
_PAIRS = np.triu_indices(len(_PACE))
_PAIR = np.zeros((len(_PACE),) * 2, np.int64)
_PAIR[_PAIRS] = _PAIR.T[_PAIRS] = range(len(_PAIRS[0]))

_IMAGINED = 0.25  # labels, which pull a stratum's rate towards that of its neighbours
_FEW = 0.02  # such labels, which only keep it from 0 and 1
_MOST_STEPS = 12
_CLOSE = 0.05  # a step this small is the last
_TINY = 1e-12


class Belief(NamedTuple):
    """A normal distribution of each class's four numbers."""

    mean: Floats
    covariance: Floats

    def take(self, problems: Ints) -> "Belief":
        return Belief(*(each.take(problems, axis=-1) for each in self))

    def where(self, known: Bools, otherwise: "Belief") -> "Belief":
        return Belief(*(np.where(known, *both) for both in zip(self, otherwise, strict=True)))


class Calibration(NamedTuple):
    rate: Floats
    features: Floats  # what each number does to the rate's log-odds
    silent: Floats  # the share of a stratum that gets no label
    belief: Belief  # that nothing has moved, as sure as the settled data allow
    default: Bools | None  # the class that silence means
    strata: Ints  # how many each problem has, whether or not they are here

    def take(self, strata: Ints, problems: Ints) -> "Calibration":
        rate, features, silent = (each.take(strata, axis=-1) for each in self[:3])
        default = None if self.default is None else self.default[:, problems]
        return Calibration(rate, features, silent, self.belief.take(problems), default, self.strata[problems])


class Evidence(NamedTuple):
    strata: Runs  # by problem
    rows: Floats  # for all the classes
    labelled: Floats
    come: Floats
    doubt: Floats  # the variance of the pace
    spread: Floats  # squared weight for each unit of weight
    family: int = 1  # so many problems in a row are one segment's, and are solved to the same step
    timed: bool = True  # if not, nothing is due, and a stratum's labelled rows are a fair sample of it

    @property
    def unlabelled(self) -> Floats:
        return np.maximum(self.rows - in_order(self.labelled), 0)


Part = tuple[Calibration, Evidence]  # a window's predictions from some time on


class _Stories(NamedTuple):
    gain: Floats  # in log-likelihood, over the first story
    mean: Floats
    covariance: Floats

    def then(self, late: "_Stories") -> "_Stories":
        """With one more, in which they moved as they did in a newest part."""
        free = (1 - _PACE)[:, None]
        mean = self.mean[:, :1] + free * (late.mean[:, 1:] - late.mean[:, :1])
        covariance = self.covariance[:, :, :1] + free[:, None] * free * late.covariance[:, :, 1:]
        both = zip(self, (late.gain[1:], mean, covariance), strict=True)
        return _Stories(*(np.concatenate(each, axis=-3) for each in both))

    def diluted(self, reach: Floats) -> "_Stories":
        """For the whole window, given the share of it that each story's move has reached."""
        move, kept = self.mean - self.mean[:, :1], self.covariance[:, :, :1]
        of_onset = (reach < 1) * _ONSET**2 * move[:, None] * move
        covariance = kept + reach**2 * (self.covariance - kept) + of_onset
        return _Stories(self.gain, self.mean - (1 - reach) * move, covariance)

    def mixed(self, weight: Floats) -> Belief:
        overall = in_order(weight * self.mean, axis=1)
        apart = self.mean - overall[:, None]
        return Belief(overall, in_order(weight * (self.covariance + apart[:, None] * apart), axis=2))


class Update(NamedTuple):
    belief: Belief  # about the unlabelled predictions as a whole
    latest: Belief  # about the newest ones
    rate: Floats


class Outlook(NamedTuple):
    chance: Floats  # that an unlabelled prediction will settle as the class
    coming: Floats  # the weight that is expected to
    gradient: Floats  # of `coming`
    belief: Belief
    latest: Belief  # about the newest predictions

    def variance(
        self, parts: Runs, problem: Ints | slice = slice(None), contrast: Floats | float = 1.0
    ) -> Floats:
        """The doubt about the sum of `coming` times a contrast, over parts that each lie in one `problem`."""
        gradient, coming = parts.sum(self.gradient * contrast), parts.sum(self.coming)
        own = (_times(self.belief.covariance[..., problem], gradient) * gradient).sum(axis=0)
        # What one class gains the others lose, each by its share of them.
        lost = own / np.maximum(in_order(coming) - coming, _TINY) ** 2
        others = np.zeros_like(lost)
        others[1:] += lost[:-1].cumsum(axis=0)
        others[:-1] += lost[:0:-1].cumsum(axis=0)[::-1]
        variance: Floats = own + coming**2 * others
        return variance


def calibrate(
    strata: Runs,
    rows: Floats,
    labelled: Floats,
    near: Floats,
    predicted: Floats | float,
    default: Bools | None,
    spread: Floats,
    timed: bool,
) -> Calibration:
    """From settled counts. `near` is the rate among a stratum's neighbours, which is never 0 or 1.

    Unless they are `timed`, every row has a label, and the strata are pooled as far as they need to be.
    """
    each, spread = strata.spread, strata.spread(spread)
    imagined = (_IMAGINED if timed else _FEW) * spread / np.minimum(near, 1 - near)
    rate = ((labelled + imagined * near) / (rows + imagined)).clip(1e-9, 1 - 1e-9)
    whole = np.maximum(strata.sum(rows), _TINY)
    overall = each(np.maximum(strata.sum(rows * rate), _TINY) / whole)
    slope = floats.log(rate / (1 - rate) * np.maximum(1 - overall, _TINY) / overall).clip(-6, 6)
    features = np.stack(np.broadcast_arrays(1.0, slope, predicted - 0.5, 0.0))
    information = _outer(strata, features, rows * rate * (1 - rate) / spread)
    covariance, _ = _inverse(information + _EYE / (_MOVES[:, -1] + _PACE) ** 2)
    covariance *= 1 if timed else 2  # then the labels that one class got by chance, the others lack
    unlabelled = np.maximum(rows - in_order(labelled), 0)
    silent = (unlabelled + spread * each(strata.sum(unlabelled) / whole)) / (rows + spread)
    return Calibration(
        rate, features, silent, Belief(np.zeros(covariance.shape[1:]), covariance), default, strata.lengths
    )


def foresee(
    calibration: Calibration, evidence: Evidence, before: Belief, newest: Sequence[Part] = ()
) -> Outlook:
    """What will become of the unlabelled predictions. `before` is what other labels have shown."""
    (belief, latest, rate), unlabelled = updated(calibration, evidence, before, newest), evidence.unlabelled
    _, [come] = _moved(calibration, evidence, belief.mean[:, None])
    waiting = rate * (1 - come)
    if calibration.default is None:
        silent, features = calibration.silent, calibration.features * (1 - rate)
    else:
        silent, features = np.maximum(1 - in_order(rate), _TINY), calibration.features
    whole = in_order(waiting) + silent + _TINY
    chance = waiting / whole
    pull = unlabelled * chance * (1 - chance)
    if calibration.default is not None:  # that class is whatever the others leave
        default = evidence.strata.spread(calibration.default)
        chance, pull = chance + default * silent / whole, pull * ~default
    return Outlook(chance, unlabelled * chance, pull * (features - _PACE * come), belief, latest)


def updated(
    calibration: Calibration, evidence: Evidence, before: Belief, newest: Sequence[Part] = ()
) -> Update:
    """What is believed after the labels."""
    strata = evidence.strata
    if not evidence.timed:
        rows = in_order(evidence.labelled)
        found = updated(
            calibration, evidence._replace(rows=rows, come=np.ones_like(evidence.come), timed=True), before
        )
        has_labels = strata.sum(rows) > 0
        belief = found.belief.where(has_labels, before)
        return Update(belief, belief, np.where(strata.spread(has_labels), found.rate, calibration.rate))
    stories = _stories(calibration, evidence, before, _MOVES)
    reaches = [np.ones(strata.size)] * len(_CHANCES)
    waiting = np.maximum(strata.sum(evidence.unlabelled), _TINY)
    for own, part in newest:
        stories = stories.then(_stories(own, part, before, _MOVES[:, ::2]))
        reaches.append(np.minimum(part.strata.sum(part.unlabelled) / waiting, 1))
    weight, reach = _story_weights(stories.gain), np.array(reaches)[:, None]
    rates, _ = _moved(calibration, evidence, stories.mean)
    rate = rates[0] + in_order(strata.spread(weight * reach) * (rates - rates[0]))
    return Update(stories.diluted(reach).mixed(weight), stories.mixed(weight), rate)


def _stories(calibration: Calibration, evidence: Evidence, before: Belief, moves: Floats) -> _Stories:
    strata, spread = evidence.strata, evidence.strata.spread(evidence.spread)
    rows, labelled = evidence.rows / spread, evidence.labelled / spread
    features, start = calibration.features[:, None], (before.mean * (1 - _PACE))[:, None]
    freedom = moves**2 + (evidence.doubt * _PACE)[:, None]
    kept = before.covariance * (1 - _PACE) * (1 - _PACE)[:, None]
    precision, prior_volume = _inverse(kept[:, :, None] + freedom * _EYE[..., None])

    reached = np.broadcast_to(start, freedom.shape)
    for left in reversed(range(_MOST_STEPS)):  # of Fisher scoring
        rate, come = _moved(calibration, evidence, reached)
        chance = np.minimum(np.maximum(rate * come, _TINY), 1 - _TINY)
        slopes = features * (1 - rate)
        slopes[-1] = 1 - come
        pulled = _times(precision, reached - start)
        score = strata.sum(slopes * ((come > 0) * (labelled - rows * chance) / (1 - chance))) - pulled
        covariance, inverse_volume = _inverse(
            precision + _outer(strata, slopes, rows * chance / (1 - chance))
        )
        step = _times(covariance, score)
        size = np.abs(step).max(axis=0)
        mean = reached + step / np.maximum(size, 1)
        # A problem that has arrived takes its last step again and again, whatever the others still need.
        goes_on = size.max(axis=(0, 1)).reshape(-1, evidence.family).max(axis=1) >= _CLOSE
        if not (left and goes_on.any()):
            break
        reached = np.where(goes_on.repeat(evidence.family), mean, reached)

    logs = floats.log(np.stack([chance, 1 - chance]))
    fit = strata.sum((come > 0) * (labelled * logs[0] + (rows - labelled) * logs[1]))
    fit += ((mean - reached) * score - (reached - start) * pulled).sum(axis=0) / 2
    fit -= floats.log(prior_volume * inverse_volume) / 2
    return _Stories(fit - fit[0], mean, covariance)


def _story_weights(gain: Floats) -> Floats:
    """From each story's log-likelihood for each class. A story is about all the classes, or about one."""
    both = np.stack(np.broadcast_arrays(in_order(gain, axis=1)[:, None], gain))
    chances = np.array([*_CHANCES, *[_LATE] * (len(gain) - len(_CHANCES))])[:, None, None]
    of_all, of_one = chances * _exp(both - both.max(axis=(0, 1, 2)))
    of_one = of_one / gain.shape[1]
    moved = (of_all + of_one)[1:] / (of_all[:, 0] + in_order(of_one, axis=1)).sum(axis=0)
    return np.concatenate([np.maximum(1 - moved.sum(axis=0, keepdims=True), 0), moved])


def _moved(calibration: Calibration, evidence: Evidence, numbers: Floats) -> tuple[Floats, Floats]:
    """The rate and the share that has come, with their odds moved in each story."""
    each, strata = evidence.strata.spread, len(evidence.rows)
    shift = (calibration.features[:-1, None] * each(numbers[:-1])).sum(axis=0)
    factors = _exp(np.minimum(np.maximum(np.concatenate([shift, numbers[-1]], axis=-1), -20), 20))
    rate, come = calibration.rate * factors[..., :strata], evidence.come * each(factors[..., strata:])
    return rate / (rate + (1 - calibration.rate)), come / (come + (1 - evidence.come))


# NumPy's own versions of these vary with the processor or with the number of problems, and a reading may not.


def _exp(x: Floats) -> Floats:
    return floats.exp2(np.maximum(x, -700) * 1.4426950408889634)


def _times(matrix: Floats, vector: Floats) -> Floats:
    product: Floats = (matrix * vector).sum(axis=1)
    return product


def _outer(strata: Runs, features: Floats, weight: Floats) -> Floats:
    """The weighted sum over each problem's strata of each pair of features."""
    return strata.sum(features[_PAIRS[0]] * (features * weight)[_PAIRS[1]])[_PAIR]


def _inverse(matrix: Floats) -> tuple[Floats, Floats]:
    """The inverse and determinant of positive definite matrices, by Gauss and Jordan, in place."""
    determinant = np.ones(matrix.shape[2:])
    for place in range(len(matrix)):
        column = matrix[:, place].copy()
        matrix[:, place] = 0
        matrix[place, place] = 1
        row, determinant = matrix[place] / column[place], determinant * column[place]
        matrix -= column[:, None] * row
        matrix[place] = row
    return matrix, determinant
