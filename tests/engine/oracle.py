"""The join and the views, written the slow and obvious way, for a regression model.

A prediction is a dict with id, ts, version, prediction and country; a label has id, ts and label. Times
are in seconds, and every pane is one second.
"""

import math


def counted(predictions, wait, ids):
    def beats(other, own):
        if (other["id"], other["version"]) != (own["id"], own["version"]):
            return False
        return ids == "unique" and 0 < own["ts"] - other["ts"] <= wait

    distinct = {(each["id"], each["version"], each["ts"]): each for each in predictions}.values()
    return [own for own in distinct if not any(beats(other, own) for other in predictions)]


def reaches(prediction, label, wait, ids):
    earliest = prediction["ts"] - (0 if ids == "recurring" else wait)
    return label["id"] == prediction["id"] and earliest <= label["ts"] <= prediction["ts"] + wait


def label_of(prediction, labels, wait, ids):
    near = [each for each in labels if reaches(prediction, each, wait, ids)]
    return max(
        near,
        key=lambda each: (-each["ts"] if ids == "recurring" else each["ts"], each["label"]),
        default=None,
    )


def differences(predictions, labels, clock, window, wait, grace, ids, default):
    """{(view, segment): v2's mae less v1's}, where a tenth of the smaller side has a pair."""

    def partner(own):
        near = [
            each
            for each in predictions
            if (each["id"], each["version"]) == (own["id"], "v1")
            and abs(each["ts"] - own["ts"]) <= (wait if ids == "unique" else 0)
        ]
        return min(near, key=lambda each: each["ts"], default=None)

    joined = [(each, label_of(each, labels, wait, ids)) for each in counted(predictions, wait, ids)]
    found = {}
    for view, pairs in views(joined, clock, window, wait, grace).items():
        if default is not None and view != "settled":
            continue
        for country in (None, *{p["country"] for p, _ in pairs}):
            truths = [(p, y["label"] if y else default) for p, y in pairs if country in (None, p["country"])]
            old, new = (
                [(p, y) for p, y in truths if p["version"] == each and y is not None] for each in ("v1", "v2")
            )
            both = [(p, y) for p, y in new if partner(p)]
            if not (old and new):
                continue
            if len(both) >= max(1, min(len(old), len(new)) / 10):
                old, new = [(partner(p), y) for p, y in both], both
            before, after = (
                sum(abs(p["prediction"] - y) for p, y in each) / len(each) for each in (old, new)
            )
            found[view, f"v2,{country}" if country else "v2"] = after - before
    return found


def views(joined, clock, window, wait, grace):
    recent, settled = math.ceil(clock), math.floor(clock - wait - grace)
    return {
        "recent": [pair for pair in joined if recent - window <= pair[0]["ts"] < recent],
        "arrived": [(p, y) for p, y in joined if y and recent - window <= max(p["ts"], y["ts"]) < recent],
        "settled": [pair for pair in joined if settled - window <= pair[0]["ts"] < settled],
    }


def readings(predictions, labels, clock, window, wait, grace, ids="unique", default=None):
    """{(view, segment, metric): value} at the clock, from all the events that are given."""
    joined = [(each, label_of(each, labels, wait, ids)) for each in counted(predictions, wait, ids)]
    found, recent = {}, math.ceil(clock)
    for view, pairs in views(joined, clock, window, wait, grace).items():
        for segment in {"all", *(p[field] for p, _ in pairs for field in ("country", "version"))}:
            own = [(p, y) for p, y in pairs if segment in ("all", p["country"], p["version"])]
            if not own:
                continue
            found[view, segment, "predictions"] = len(own)
            found[view, segment, "labelled"] = sum(y is not None for _, y in own)
            if default is None or view == "settled":
                truths = [(p, y["label"] if y else default) for p, y in own]
                errors = [abs(p["prediction"] - truth) for p, truth in truths if truth is not None]
                found[view, segment, "mae"] = sum(errors) / len(errors) if errors else None

    distinct = {tuple(each.values()): each for each in labels}.values()
    received = [each for each in distinct if recent - window <= each["ts"] < recent]
    alone = [y for y in received if not any(reaches(p, y, wait, ids) for p in predictions)]
    found["recent", "all", "labels_received"] = len(received)
    found["recent", "all", "unmatched_ratio"] = len(alone) / len(received) if received else None
    for name, events in {"prediction": predictions, "label": labels}.items():
        age = max(0, clock - max(each["ts"] for each in events)) if events else None
        found["recent", "all", f"{name}_age_seconds"] = age
    return found
