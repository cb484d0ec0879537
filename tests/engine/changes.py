"""Random changes of settings, and what must hold after them."""

import tempfile
from datetime import timedelta

import polars as pl
import yaml

import monitor
from monitor.analysis.measure import POOLED

KEYS = ["view", "window", "dimension", "segment", "metric", "class", "predicted_class"]
CHOICES = {
    "windows": [["2m"], ["12s", "2m"], ["30s", "2m"], ["2m", "6m"], ["12s", "2m", "6m"], ["30s"]],
    "grace": ["5s", "20s", "3m"],
    "segments": [
        [],
        ["country"],
        ["country", "plan"],
        ["plan", ["country", "plan"]],
        [{"field": "age", "edges": [40]}],
        [{"field": "age", "edges": [30, 60]}, "country"],
    ],
    "features": [[], ["age"], ["age", "plan"], [{"field": "age", "edges": [20, 50]}, "plan"]],
    "views": [
        ["recent", "arrived", "settled", "nowcast"],
        ["recent", "arrived", "settled"],
        ["recent", "settled"],
    ],
    "baselines": [{}, {"version": "v1"}, {"version": "v2"}],
    "checks": [
        [],
        [{"metric": "accuracy", "min": 0.7}],
        [{"metric": "roc_auc", "max_drop": 0, "dimension": "version"}],
    ],
}


def first(rng, **more):
    settings = {name: rng.choice(choices) for name, choices in CHOICES.items()}
    return {"task": "binary", "label_wait": "30s", "fields": {"user": "user"}, **settings, **more}


def changed(settings, rng):
    return settings | {
        name: rng.choice(CHOICES[name]) for name in rng.sample(list(CHOICES), rng.choice([1, 2]))
    }


def traffic(rng, start, seconds):
    """With a shadow, corrections, labels that come first, and repeats that take their prediction's place."""
    predictions, labels = [], []
    for number in range(seconds):
        ts, score = start + number + rng.randrange(4) / 4, rng.randrange(1, 63) / 64
        own = {"id": number, "ts": ts, "version": "v1", "score": score, "user": rng.randrange(50)}
        own |= {"country": rng.choice(["DE", "FR"]), "plan": rng.choice("ab"), "age": rng.randrange(18, 80)}
        predictions.append(own)
        for chance, other in ((0.5, {"version": "v2"}), (0.1, {}), (0.1, {"ts": ts - 2})):
            if rng.random() < chance:
                predictions.append(own | other | {"score": rng.randrange(1, 63) / 64})
        for _ in range(rng.choice([0, 1, 1, 1, 2])):
            labels.append({"id": number, "ts": ts + rng.randrange(30), "label": int(rng.random() < score)})
    return predictions, labels


def assert_whole_readings_as_replayed(live, predictions, labels, settings):
    """Those not marked incomplete. The answer is their number. A check's reason may name another cause."""
    at = live["at"][0]
    step = timedelta(microseconds=live["at"].dt.epoch("us")[0])  # so that the first falls on the clock
    with tempfile.NamedTemporaryFile("w") as file:  # without one, `replay` would choose the features' edges
        yaml.safe_dump({"models": {"m": {"predictions": "events", **settings}}}, file)
        frames = pl.DataFrame(predictions), pl.DataFrame(labels)
        replayed = monitor.replay(*frames, config=file.name, step=step, start=at, end=at)
    reason = pl.col("reason").str.replace(r"\. (First cause|No one slice).*", "")
    reason = reason.fill_null("").str.replace(f"{POOLED}(; )?", "")  # which waits for the first pairs
    whole = live.filter(~pl.col("reason").fill_null("").str.contains("incomplete"))
    own, theirs = (
        {
            row[: len(KEYS)]: row[len(KEYS) :]
            for row in each.select(*KEYS, "start", "end", "value", "lower", "upper", reason).rows()
        }
        for each in (whole, replayed)
    )
    wrong = [(key, each, theirs.get(key)) for key, each in own.items() if each != theirs.get(key)]
    assert not wrong, f"{len(wrong)} of {len(own)} differ: {wrong[:3]}"
    if not live["reason"].str.contains("incomplete").any():
        dimensions = set(live["dimension"])  # one that has only just begun has no rows
        assert own.keys() == {key for key in theirs if key[2] in dimensions}
    return len(own)
