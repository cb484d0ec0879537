"""Which columns are the model's inputs, and of what kind, by their names and what they hold."""

from typing import Any

from monitor.base import values
from monitor.base.errors import InputError
from monitor.base.settings import listed
from monitor.engine.settings import Limits
from monitor.sources.files import numbers
from monitor.sources.records import folded
from monitor.tools.init import words
from monitor.tools.init.draft import Draft, Guess
from monitor.tools.init.profile import Column

_MOST = 50  # features
_MOST_CATEGORIES = 500
_LONGEST_CATEGORY = 60  # characters, on average
_FIELDS = ("id", "ts", "label", "label_id", "label_ts", "version", "score", "scores", "prediction")


def guess_features(draft: Draft, given: Any, of_files: bool) -> None:
    """`given` are the user's, if any, which lack only their kinds. Edges come once the events are read."""
    if given is None:
        _propose(draft, of_files)
    for each in listed(given):
        own = each if isinstance(each, dict) else {"field": each}
        if str(own.get("field")) in draft.features:
            raise InputError(f"--feature: {own.get('field')!r} is listed twice.")
        draft.features[str(own.get("field"))] = _completed(draft, own, of_files)
    categories = [name for name, each in draft.features.items() if each.value.get("kind") == "category"]
    most = max((len(each.classes) for each in draft.predictions if each.name in categories), default=0)
    if most > 0.8 * Limits().categories and "limits" not in draft.guesses:
        room = min(-(-2 * most // 100) * 100, 2 * _MOST_CATEGORIES)
        draft.put("limits.categories", room, f"a feature has {most:,} in the sample")


def _propose(draft: Draft, of_files: bool) -> None:
    found = {}
    for each in draft.free(draft.predictions):
        if each.kind == "map" or each.name.startswith("$"):  # a record's parts are columns of their own
            continue
        if reason := _not_by_name(draft, each) or _not_by_values(each, of_files):
            draft.leave_out(each.name, reason)
        else:
            found[each] = _kind(each, of_files)
    kept = sorted(found, key=lambda each: (not _is_declared(each), found[each].is_doubtful))[:_MOST]
    for each, guess in found.items():
        if each in kept:
            draft.features[each.name] = guess
        else:
            draft.leave_out(each.name, f"being over the {_MOST} that are proposed")


def _completed(draft: Draft, own: dict[str, Any], of_files: bool) -> Guess:
    if own.get("kind") or own.get("edges") or "field" not in own:
        return Guess(own, draft.GIVEN)
    name = str(own["field"])
    if (column := draft.named(draft.value(f"fields.{name}") or name, draft.predictions, "--feature")) is None:
        return Guess(own, draft.GIVEN)
    kind, why = _kind(column, of_files)
    return Guess(own | {"kind": kind["kind"]}, why)


def _is_declared(column: Column) -> bool:
    """As `features.age` and `input_age` are."""
    return any(word in words.INPUT for word in column.words[:-1])


def _not_by_name(draft: Draft, column: Column) -> str | None:
    first, last = column.words[:1], "".join(column.words[-1:])
    is_field = folded(column.name) in map(folded, _FIELDS) or f"fields.{column.name}" in draft.guesses
    if (
        column.says("id", "uuid", "guid")
        or last in words.ID
        or (column.is_index and column.uniqueness == 1 and column.is_whole)
    ):
        return "ids"
    if column.kind == "time" or (last in words.CALENDAR and column.is_discrete and not column.says("per")):
        return "times"
    if is_field:
        return "having the name of a field"
    if _is_declared(column):
        return None
    label = next((each.words for each in draft.columns(draft.labels, "label")), None)
    of_label = [each for each in words.LABEL if each != "rating"]  # a credit rating is an input
    if column.says(*of_label) or column.words == label or last in words.ERROR:
        return "telling of the label"
    is_score = column.says(*words.SCORE) and column.is_probability
    is_version = first == ["model"] and last in ("name", "version")
    if column.says(*words.PREDICTION, *words.OUTPUT) or is_score or is_version:
        return "telling of the model's answer"
    return None


def _not_by_values(column: Column, of_files: bool) -> str | None:
    if column.kind not in ("number", "class", "sentence"):
        return "lists"
    if column.kind == "sentence" or column.texts.str.len_chars().sum() > _LONGEST_CATEGORY * len(
        column.texts
    ):
        return "free text"
    if len(column.classes) < 2 and (column.is_constant or not column.classes):
        return "constant"
    if _kind(column, of_files).value["kind"] == "number":
        is_counter = column.is_whole and column.uniqueness == 1 and column.numbers.is_sorted()
        return "ids" if is_counter else None
    if column.uniqueness <= 0.5 and len(column.classes) <= _MOST_CATEGORIES:
        return None
    if column.kind == "number" and not _is_plain(column):
        return "numbers that Kafka would have as text"
    return "having too many values"


def _kind(column: Column, of_files: bool) -> Guess:
    def guess(kind: str, why: str) -> Guess:
        return Guess({"field": column.name, "kind": kind}, why)

    count = f"{len(column.classes):,} value{'s' * (len(column.classes) != 1)}"
    if column.kind != "number" or column.is_truth:
        return guess("category", count)
    if not _is_plain(column):
        example = values.shown(column.texts.filter(values.number(column.texts).is_null())[0])
        if of_files and _has_only_a_locales_marks(column):
            return guess("number", f"CHECK: on Kafka it must be a plain number, not {example}")
        return guess("category", f"{count}; on Kafka {example} is no number")
    if column.is_whole and not column.says(*words.AMOUNT):
        lengths, last = column.texts.str.len_chars(), "".join(column.words[-1:])
        if last in words.CODE or column.texts.str.contains("^0[0-9]").any():
            return guess("category", f"{count}, which are codes")
        if len(column.classes) <= 100 and column.uniqueness <= 0.5:
            if lengths.n_unique() == 1 and lengths[0] >= 4:
                return guess("category", f"CHECK: {count} of {lengths[0]} digits. If amounts, kind: number")
            return guess("number", f"CHECK: {count}, all whole. If codes, kind: category, with no edges")
    if column.says(*words.SCORE, *words.MAYBE_PREDICTION) and not _is_declared(column):
        return guess("number", "CHECK: is it an input, or something that the model gives?")
    return guess("number", "")


def _is_plain(column: Column) -> bool:
    """Whether its numbers are read without a file's spelling, which a topic does not have."""
    return values.number(column.given).count() == len(column.numbers)


def _has_only_a_locales_marks(column: Column) -> bool:
    """An export adds those, as in 1.234,5. A unit, as in 40%, is likely to be on the topic too."""
    votes = numbers.decimal_votes(column.texts)
    is_clear = bool(votes.way or not len(votes.either)) and not votes.is_mixed
    return is_clear and not column.texts.str.contains("[%$€£¥]").any()
