"""Made-up events for each task: `task(rng, size)` gives their columns, as a user would write them."""

import numpy as np

CLASSES = ["a", "b", "c", "d"]


def binary(rng, size):
    score = rng.beta(1, 2, size)
    return {"score": score.tolist(), "label": (rng.random(size) < score).astype(int).tolist()}


def multiclass(rng, size):
    scores = rng.dirichlet([1, 0.7, 0.7, 0.5], size)
    label = (scores.cumsum(axis=1) < rng.random((size, 1))).sum(axis=1)
    return {"scores": _by_class(scores), "label": [CLASSES[each] for each in label]}


def multilabel(rng, size):
    """A row's classes share a term that the scores do not know, so they go wrong together."""
    logit = rng.normal([0, -0.5, -1, -1], 1.5, (size, 4))
    present = logit + rng.normal(0, 1, (size, 1)) + rng.normal(0, 1, (size, 4)) > 0
    label = [[name for name, has in zip(CLASSES, row, strict=True) if has] for row in present.tolist()]
    return {"scores": _by_class(1 / (1 + np.exp(-logit))), "label": label}


def regression(rng, size):
    label = rng.gamma(8, 5, size)
    return {"prediction": (label + rng.standard_t(10, size) * 5 + 1).tolist(), "label": label.tolist()}


def ranking(rng, size):
    grades = rng.choice(4, (size, 20), p=[0.85, 0.07, 0.05, 0.03])
    ranked = np.argsort(-grades - rng.normal(0, 2, (size, 20)))[:, :12]
    return {
        "prediction": [[f"item{each}" for each in row] for row in ranked.tolist()],
        "label": [
            {f"item{each}": grade for each, grade in enumerate(row) if grade or not each}
            for row in grades.tolist()
        ],
    }


def detection(rng, size, boxes=3, classes=2, field=150):
    """True boxes of every size, crowds, loose and doubled detections, and false alarms."""

    def placed(count):
        side = np.exp(rng.uniform(2.5, 5.3, (count, 1))) * rng.uniform(0.8, 1.2, (count, 2))
        return np.hstack([rng.uniform(0, field, (count, 2)), side])

    image = np.repeat(np.arange(size), rng.poisson(boxes, size))
    true, names = placed(len(image)), rng.integers(1, classes + 1, len(image))
    source = np.repeat(np.arange(len(image)), rng.choice(3, len(image), p=[0.15, 0.7, 0.15]))
    looseness = rng.uniform(0, 0.15, len(source))
    near = true[source] + rng.normal(0, looseness[:, None], (len(source), 4)) * np.tile(true[source, 2:], 2)
    alarms = len(image) // 2
    found = zip(
        [*image[source], *rng.integers(0, size, alarms)],
        np.abs(np.vstack([near, placed(alarms)])).round(2).tolist(),
        [*names[source].tolist(), *rng.integers(1, classes + 1, alarms).tolist()],
        [*rng.beta(5, 1 + 30 * looseness).tolist(), *rng.beta(2, 4, alarms).tolist()],
        strict=True,
    )
    prediction, label = [[] for _ in range(size)], [[] for _ in range(size)]
    for row, box, name, score in found:
        prediction[row].append({"box": box, "class": name, "score": score})
    crowds = (rng.random(len(image)) < 0.05).tolist()
    for row, box, name, crowd in zip(image, true.round(2).tolist(), names.tolist(), crowds, strict=True):
        label[row].append({"box": box, "class": name, "crowd": crowd, "area": 0.8 * box[2] * box[3]})
    return {"prediction": prediction, "label": label}


def clustering(rng, size):
    centres = np.array([[0, 0], [3, 0], [0, 3], [4, 4]])
    label = rng.choice(4, size, p=[0.4, 0.3, 0.2, 0.1])
    features = centres[label] + rng.normal(size=(size, 2))
    cluster = np.linalg.norm(features[:, None] - centres[:3], axis=2).argmin(axis=1)
    return {
        "prediction": cluster.tolist(),
        "features": features.tolist(),
        "label": [CLASSES[each] for each in label],
    }


def transcription(rng, size):
    vocabulary = np.array(["a", "go", "left", "right", "turn", "then", "stop", "at", "the", "lights"])
    lengths = rng.poisson(12, size)
    said, other = rng.choice(vocabulary, (2, lengths.sum())).tolist()
    wrong = rng.random(len(said)) < np.repeat(rng.beta(1, 7, size), lengths)
    heard = list(said)
    for place, kind in zip(np.flatnonzero(wrong), rng.integers(0, 3, wrong.sum()), strict=True):
        heard[place] = (other[place], "", f"{said[place]} {other[place]}")[kind]
    spans = list(zip((lengths.cumsum() - lengths).tolist(), lengths.cumsum().tolist(), strict=True))
    return {
        "prediction": [" ".join(filter(None, heard[start:end])) for start, end in spans],
        "label": [" ".join(said[start:end]) for start, end in spans],
    }


def feedback(rng, size):
    return {"label": (10 * rng.beta(3, 1, size)).round().tolist()}


def signals(rng, size):
    """The label is the one that every event stands for. A model never reads it."""
    return {"score": rng.gamma(8, 0.5, size).tolist(), "label": [1] * size}


def _by_class(scores):
    return [dict(zip(CLASSES, row, strict=True)) for row in scores.tolist()]
