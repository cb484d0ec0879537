"""What a model holds for one id, and why each event did or did not count."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from monitor.base.settings import spell
from monitor.base.values import iso
from monitor.engine import segments, shadows
from monitor.engine.segments import MISSING
from monitor.engine.settings import EngineSettings
from monitor.model import Model
from monitor.stores.letters import DeadLetter
from monitor.tasks import costs

Event = Mapping[str, Any]

_LONGEST_VALUE = 200  # characters
_MOST_FEATURES = 20


def held(model: Model, id: str) -> list[str]:
    """Nothing, if the model knows nothing of the id."""
    events = model.held.get(pl.Series([id]), model.horizon)
    predictions, labels = (each.sort("ts").to_dicts() for each in events) if events else ([], [])
    lines = []
    for each in predictions:
        lines += [f"prediction at {iso(each['ts'])}: {_content(each, model.settings)}"]
        lines += [f"  features: {_features(each, model.settings)}"] if model.settings.features else []
        lines += [f"  {line}" for line in _of_prediction(each, model)]
    for each in labels:
        lines += [f"label at {iso(each['ts'])}: {_spelt(each['label'], model.settings)}"]
        lines += [f"  {_of_label(each, predictions, model.settings)}"]
    return lines + [line for each in model.dead_letters() if each.id == id for line in letter(each)]


def nothing_held(model: Model) -> str:
    if model.clock is None:
        return "nothing is held: the model has not caught up with its topics yet."
    return (
        "nothing is held. No event with this id has come, or `where` left it out, "
        f"or it was stamped before {iso(model.horizon)} and is forgotten, though it still counts."
    )


def letter(each: DeadLetter) -> list[str]:
    at = iso(each.at // 1_000_000 * 1_000_000)
    return [f"rejected at {at}, {each.place}", f"  {each.reason}: {each.detail}", f"  {each.record}"]


def _of_prediction(event: Event, model: Model) -> Iterator[str]:
    settings = model.settings
    if event["repeat"]:
        yield (
            "does not count: it is a repeat. Another with this id and version is stamped "
            f"at most label_wait ({spell(settings.wait)}) earlier"
        )
        return
    if (stamp := event.get(shadows.STAMP)) is not None:
        yield f"is paired with the prediction of {settings.paired_with} at {iso(stamp)}"
    deadline = iso(event["ts"] + settings.wait)
    if event["label_ts"] is not None:
        yield f"counts, with the label {_spelt(event['label'], settings)} of {iso(event['label_ts'])}"
    elif settings.default is not None:
        default = _spelt(settings.default.to_list()[0], settings)
        yield f"counts, with no label yet. Without one stamped by {deadline}, it settles as {default}"
    else:
        yield f"counts as a prediction, but in no quality metric until it has a label stamped by {deadline}"
    if model.clock is not None:
        yield f"is now in {', '.join(_windows(event, settings, model.clock)) or 'no window'}"
        yield f"is final once the clock passes {iso(event['ts'] + settings.wait + settings.grace)}"


def _windows(event: Event, settings: EngineSettings, clock: int) -> Iterator[str]:
    arrival = None if event["label_ts"] is None else max(event["ts"], event["label_ts"])
    for view, stamp in (("recent", event["ts"]), ("arrived", arrival)):
        for window in settings.windows:
            start, end = window.until(clock)
            if view in settings.views and stamp is not None and start <= stamp < end:
                yield f"{view} {window.name}"


def _of_label(label: Event, predictions: Sequence[Event], settings: EngineSettings) -> str:
    recurring, wait = settings.ids == "recurring", settings.wait
    reaching = [
        each
        for each in predictions
        if each["ts"] - (0 if recurring else wait) <= label["ts"] <= each["ts"] + wait
    ]
    counting = [each for each in reaching if not each["repeat"]]
    if counting and settings.task.labels_add_up:
        return "counts: it adds to its prediction's label"
    if any((each["label_ts"], each["label"]) == (label["ts"], label["label"]) for each in counting):
        return "counts: it is its prediction's label"
    if any(each["label_ts"] == label["ts"] for each in counting):
        return "does not count: another label has the same stamp, and the greater value wins"
    if counting:
        return f"does not count: {'an earlier label is taken' if recurring else 'a later label corrects it'}"
    if label["matched"]:
        return "matched a prediction that is a repeat, or that is now forgotten"
    if not predictions:
        return "is unmatched: no prediction with this id is held. One may still come"
    gap = min((label["ts"] - each["ts"] for each in predictions), key=abs)
    limit = "ids are recurring" if recurring and gap < 0 else f"label_wait is {spell(wait)}"
    side = "after" if gap > 0 else "before"
    return f"is unmatched: it is stamped {spell(abs(gap))} {side} the nearest prediction, and {limit}"


def _content(event: Event, settings: EngineSettings) -> str:
    outputs = {name: event.get(name) for name in (*settings.task.outputs, "weight")}
    outputs |= {name: event[costs.column(name)] for name in settings.task.cost_fields}
    parts = [
        f"{name} {_spelt(value, settings if name == 'prediction' else None)}"
        for name, value in outputs.items()
        if value is not None
    ]
    places = {name: event[segments.column(name)] for name in settings.dimensions}
    parts += [
        f"{name} {value}" for name, value in places.items() if value and (name, value) != ("version", MISSING)
    ]
    return ", ".join(parts)


def _features(event: Event, settings: EngineSettings) -> str:
    parts = []
    for each in settings.features:
        columns = each.numbers, each.categories and segments.column(each.categories)
        found = [event[name] for name in columns if name and event[name] is not None]
        parts.append((each.field, _spelt(found[0], None).removesuffix(".0") if found else MISSING))
    shown, rest = parts[:_MOST_FEATURES], parts[_MOST_FEATURES:]
    lacking = sum(value == MISSING for _, value in rest)
    more = f", and {len(rest):,} more, {lacking:,} of them missing" if rest else ""
    return ", ".join(map(" ".join, shown)) + more


def _spelt(value: Any, classes_of: EngineSettings | None) -> str:
    """A binary class is held as true or false."""
    if isinstance(value, bool) and classes_of and classes_of.task.class_names:
        return classes_of.task.class_names[value]
    spelt = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return spelt if len(spelt) <= _LONGEST_VALUE else f"{spelt[:_LONGEST_VALUE]}..."
