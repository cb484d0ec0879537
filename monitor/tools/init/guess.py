"""Which column is which field, by its name and what it holds."""

from collections.abc import Mapping
from typing import Any

from monitor.base import values
from monitor.base.errors import InputError
from monitor.base.settings import DAY
from monitor.sources.records import folded
from monitor.tasks import TASKS
from monitor.tools.init import words
from monitor.tools.init.draft import Draft, Guess
from monitor.tools.init.forecasts import guess_quantiles, guess_target, lead_segments
from monitor.tools.init.profile import DATE, Column, distinct, overlap
from monitor.tools.init.signals import are_signals, guess_signals
from monitor.tools.init.task import guess_task

_MOST_SEGMENTS = 50  # values in a dimension
_DIMENSIONS = 3


def guess(
    predictions: list[Column],
    labels: list[Column] | None,
    given: Mapping[str, Any],
    found: Mapping[str, Guess],
) -> Draft:
    draft = Draft(predictions, predictions if labels is None else labels)
    for key, value in given.items():
        draft.put(key, value, draft.GIVEN)
    for key, each in found.items():
        draft.put(key, *each)
    by_horizon = guess_target(draft)
    _times(draft)
    _ids(draft)
    _version(draft)
    if are_signals(draft):
        guess_signals(draft)
    else:
        guess_quantiles(draft)
        guess_task(draft)
    draft.choose(
        "user",
        predictions,
        lambda each: each.says(*words.USER) * each.says(*words.ID),
        "counted for active_users",
    )
    _segments(draft)
    lead_segments(draft, by_horizon)
    _composite_id(draft)
    _turn_off_the_rest(draft)
    _without_labels(draft)
    return draft


def _version(draft: Draft) -> None:
    def rank(column: Column) -> float:
        is_the_models = column.says("model") or len(column.words) == 1  # unlike app_version
        return column.says("version") * (1 if is_the_models else 0.5)

    draft.choose("version", draft.predictions, rank, "each version is judged apart too")
    for each in draft.free(draft.predictions):
        if "fields.version" not in draft.guesses and rank(each) == 1 and folded(each.name) != "version":
            name = values.shown(each.name)
            draft.hints.append(
                f"{name} has one value so far. To judge versions apart, make it fields.version."
            )


def _without_labels(draft: Draft) -> None:
    if draft.value("task") not in ("binary", "multiclass") or draft.value("fields.label") is not None:
        return
    if not draft.is_given("reference"):
        draft.hints.append(
            "There are no labels. To estimate quality from the scores, set a saved `reference`."
        )
        return
    metric = "roc_auc" if draft.value("fields.score") else "accuracy"
    draft.put("fields.label", None, "CHECK: off, as the sample has no labels")
    check = {"metric": metric, "max_drop": 0.02, "view": "nowcast"}
    draft.put("checks", [check], "on the estimate from the scores")


def _turn_off_the_rest(draft: Draft) -> None:
    """A field that is not listed is read from the column of its name, though that was passed over."""
    task = TASKS[draft.value("task")]() if draft.value("task") in TASKS else None
    if task is None or task.is_own_label:
        return
    outputs = [name for name in task.outputs if name not in task.extras]
    sides = dict.fromkeys(("ts", "version", *task.outputs), draft.predictions)
    sides |= dict.fromkeys(("label_id", "label_ts", *(() if task.needs_labels else ("label",))), draft.labels)
    for name, columns in sides.items():
        column = next((each for each in columns if folded(each.name) == folded(name)), None)
        if column is None or (name == "version" and column.is_constant):  # the next version is still to come
            continue
        key, passed = f"fields.{name}", f"the column {values.shown(column.name)}"
        if name in outputs and not any(draft.value(f"fields.{each}") for each in outputs):
            draft.put(key, column.name, f"CHECK: only its name speaks for {passed}")
        elif column not in draft.free(columns):
            draft.put(key, None, f"off: {passed} serves as another field")
        else:
            why = "has one value throughout" if column.is_constant else "does not seem to hold this"
            draft.put(key, None, f"CHECK: off, as {passed} {why}")


def _times(draft: Draft) -> None:
    def is_time(column: Column) -> float:
        return (column in times or column in own) * (
            1 + column.says(*words.TIME) + 20 * column.says(*words.PREDICTION)
        )

    def middle(column: Column) -> float:
        return float(column.stamps.to_numpy().mean()) if len(column.stamps) else 0

    def rank(column: Column) -> float:
        """Of two times in one record, the earlier is the prediction's."""
        is_first = not draft.apart and column in times and middle(column) == earliest
        return is_time(column) + 15 * (is_first and len(times) == 2)

    times, own = _times_among(draft.predictions), _times_among(draft.labels)
    earliest = min(map(middle, times), default=0)
    ts = draft.choose("ts", draft.predictions, rank, "when the prediction was made", needed=True)
    namesake = next((each for each in own if draft.apart and ts and each.name == ts.name), None)
    has_own = any(folded(each.name) == folded("label_ts") for each in own)
    if ts and namesake and not has_own and (len(own) == 1 or overlap(ts.stamps, namesake.stamps) < 0.5):
        return  # it is the label's own time, and no copy of the prediction's

    def is_later(column: Column) -> float:
        if ts and len(ts.numbers) and len(column.numbers) and ts.time_format != column.time_format:
            return 0  # no one `time_format` reads both
        return is_time(column) and (draft.apart or ts is None or middle(column) > middle(ts))

    draft.choose("label_ts", draft.labels, is_later, "when the label was known")


def _times_among(columns: list[Column]) -> list[Column]:
    """Without a partition such as dt=20260301, which only repeats the day of a finer time.

    Beside a time that is spelt out, digits are a time only if their name says so.
    """

    def repeats(day: Column, finer: Column) -> bool:
        if day.time_format != DATE or finer.time_format == DATE or len(day.stamps) != len(finer.stamps):
            return False
        return (day.stamps - finer.stamps).abs().lt(DAY).sum() > len(day.stamps) / 2

    times = [each for each in columns if each.kind == "time"]
    if not all(each.time_format for each in times):
        times = [each for each in times if not each.time_format or each.says(*words.TIME)]
    return [each for each in times if not any(repeats(each, other) for other in times)]


def _ids(draft: Draft) -> None:
    def likeness(column: Column) -> float:
        named = column.says(*words.ID) > 0
        is_answer = column.says(*words.LABEL, *words.RATING, *words.PREDICTION)
        if not column.is_discrete or (is_answer and not (named and column.uniqueness > 0.5)):
            return 0
        if column.is_enveloped:  # often a customer's, to keep the records in order
            return 0.7 * (column.uniqueness + 0.5) * (column.uniqueness > 0.4)
        if column.is_index:  # any true id is better
            return (column.uniqueness > 0.95) * (0.6 if column.is_unnamed else 0.15 * draft.apart)
        return column.uniqueness + named / 2 if column.uniqueness > 0.95 or named else 0

    def shared(own: Column, other: Column) -> float:
        """How well two columns would join. A sample may miss the overlap, so a common name counts too."""
        if not (own.is_discrete and other.is_discrete and (likeness(own) or likeness(other))):
            return 0
        if own.is_enveloped and not (likeness(own) and overlap(own.texts, other.texts)):
            return 0
        evidence = overlap(own.texts, other.texts) + (folded(own.name) == folded(other.name)) / 2
        return evidence * (likeness(own) + likeness(other))

    if not draft.apart:
        draft.choose(
            "id",
            draft.predictions,
            lambda each: likeness(each) * (each.uniqueness > 0.4) * _is_name(each),
            "it names each record",
        )
        return
    is_settled = "fields.id" in draft.guesses and not draft.is_given("fields.id")
    unique = [each for each in draft.predictions if each.uniqueness > 0.5 and likeness(each)]
    if not any(shared(own, other) > 0.5 for own in unique for other in draft.labels):
        _series_id(draft)
    id = draft.choose(
        "id",
        draft.predictions,
        lambda own: max(shared(own, other) for other in draft.labels),
        "it joins a label to its prediction",
        needed=True,
    )
    if "fields.id" not in draft.guesses:
        raise InputError(
            "no column seems to join the labels to the predictions. Name it with --field id=COLUMN, "
            "and with --field label_id=COLUMN if the labels call it something else."
        )
    if id is None or (is_settled and "fields.label_id" in draft.guesses):
        return

    def refers(other: Column) -> float:
        """Beside the labels' own `id`, their `prediction_id` is the one that joins."""
        return shared(id, other) * (
            2 if other.says(*words.PREDICTION) and overlap(id.texts, other.texts) else 1
        )

    theirs = max(draft.labels, key=lambda each: (refers(each), folded(each.name) == folded(id.name)))
    if folded(theirs.name) != folded(id.name):
        why = "the labels' name for the id"
        theirs = draft.choose("label_id", draft.labels, refers, why, needed=True) or theirs
    elif rivals := [each for each in draft.free(draft.labels) if shared(id, each) > 0.6 * shared(id, theirs)]:
        draft.doubt("fields.id", f"the labels' {values.shown(rivals[0].name)} would fit too, as label_id")
    if id.is_index or theirs.is_index:
        draft.doubt("fields.id", "it is a table's index, so both files must number their rows alike")
    if (found := overlap(id.texts, theirs.texts)) < 0.5:
        draft.doubt("fields.id", f"only {found:.0%} of the sample's labels find a prediction by it")


def _is_name(column: Column) -> bool:
    """Amounts and free text seldom repeat either, but they name nothing."""
    if column.says(*words.ID) or column.kind == "class":
        return True
    return column.kind == "number" and column.numbers.is_sorted()


def _series_id(draft: Draft) -> None:
    """A forecast meets its outcome by date, and by whatever tells the series apart, such as shop and item."""
    theirs = {each.name: each.texts for each in draft.labels}
    both = [
        each
        for each in sorted(draft.predictions, key=lambda each: len(each.classes))
        if each.name in theirs and overlap(theirs[each.name], each.texts) > 0.5
    ]
    chosen = [each for each in both if each.kind == "time"][-1:]
    for each in both:
        if chosen and each.is_discrete and distinct([*chosen, each]) > distinct(chosen):
            chosen.append(each)
    if chosen and distinct(chosen) > 0.95 * len(chosen[0].raw):
        draft.put("fields.id", [each.name for each in chosen], "together these join a label to its forecast")


def _composite_id(draft: Draft) -> None:
    """Where no column names a record, the time does, with whatever tells equal times apart."""
    if "fields.id" in draft.guesses:
        return
    columns, rows = draft.predictions, len(draft.predictions[0].raw)
    stamp, version = draft.columns(columns, "ts"), draft.columns(columns, "version")
    outputs = draft.columns(columns, "score", "scores", "prediction")
    others = sorted(draft.free(columns) + draft.columns(columns, "user"), key=lambda each: len(each.classes))
    usable = [each for each in outputs + others if len(each.texts) == len(each.given) == rows]
    keys = [
        each
        for each in usable
        if each in others and each.is_discrete and (_is_name(each) or each.uniqueness <= 0.5)
    ]
    known = stamp + version
    most = distinct(known + usable)
    has_key = distinct(known + keys) == most
    if chosen := stamp + _fewest(keys if has_key else usable, known):
        draft.put("fields.id", [each.name for each in chosen], _composite_why(has_key, rows - most))


def _fewest(among: list[Column], known: list[Column]) -> list[Column]:
    """A few that tell as many rows apart as all of them, beside the `known` columns."""
    chosen: list[Column] = []
    most = distinct(known + among)
    while distinct(known + chosen) < most:
        chosen.append(max(among, key=lambda each: distinct([*known, *chosen, each])))
    return chosen


def _composite_why(has_key: bool, alike: int) -> str:
    if alike:
        return f"CHECK: no column names a record, and by these {alike:,} rows of the sample are repeats"
    if has_key:
        return "no column names a record; together these do"
    return "CHECK: no column names a record. These differ only by chance, so log an id if you can"


def _segments(draft: Draft) -> None:
    def rank(column: Column) -> tuple[bool, bool, bool]:
        return not column.says(*words.SEGMENT), column.kind != "class", len(column.classes) > 12

    fit = [
        each
        for each in draft.free(draft.predictions)
        if each.kind == "class"
        and 2 <= len(each.classes) <= _MOST_SEGMENTS
        and each.uniqueness <= 0.25
        and not each.says(*words.LABEL, *words.PREDICTION)
        and folded(each.name) not in ("score", "scores", "ts")  # which can only be read as those fields
    ]
    names = [each.name for each in sorted(fit, key=rank) if each.name != "all"]
    if names:
        more = f"; so have {', '.join(names[_DIMENSIONS:][:8])}" if names[_DIMENSIONS:] else ""
        draft.put("segments", names[:_DIMENSIONS], f"they have few values{more}")
