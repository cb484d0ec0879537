"""Reads a sample twice: to guess its fields, and then with those fields, as `evaluate` or `run` would."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from monitor.base.errors import InputError
from monitor.base.settings import DAY, spell
from monitor.config import ModelConfig
from monitor.offline import edges
from monitor.offline import inputs as reading
from monitor.offline.inputs import Inputs
from monitor.offline.options import Chosen, choose
from monitor.offline.parts import Progress
from monitor.outputs.summary import Summary
from monitor.sources.decoders import Encoding
from monitor.sources.events import read_events
from monitor.sources.files import Wanted, read_files
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.settings import encoding_named
from monitor.tools.init.draft import Draft, Guess
from monitor.tools.init.features import guess_features
from monitor.tools.init.guess import guess
from monitor.tools.init.leaks import leave_out_leaks
from monitor.tools.init.profile import Column, profile
from monitor.tools.init.rhythm import measure
from monitor.tools.init.trial import other_positive, try_out

_RECORDS = 200_000  # the newest of each topic
_MAX_REJECTED = 0.2  # more shows that a guess is wrong
_OFFSET = r"(?i)(?:z|utc|gmt|:[0-9.]+ ?[+-][0-9]{2}(?::?[0-9]{2})?)$"


class Proposal(NamedTuple):
    draft: Draft
    clock: Guess | None
    summary: Summary


def from_files(sources: Sequence[str], name: str, given: Mapping[str, Any], progress: Progress) -> Proposal:
    try:
        wanted = Wanted(whole=True, encoding=encoding_named(given.get("encoding")))
    except ValueError as error:
        raise InputError(f"encoding: {error}.") from None
    samples = [profile(read_files(each, wanted)) for each in sources]
    draft = _draft(samples, sources, given, of_files=True)
    _name_topics(draft, [f"{name}.predictions", f"{name}.labels"][: len(sources)], "change it to your topic")

    def read(settings: ModelConfig) -> Inputs:
        roles = [
            each._replace(joined="fields.id" in draft.guesses)
            for each in reading.roles_of(settings, draft.apart, timed=False)
        ]
        inputs = Inputs(settings, joined=roles[0].joined)
        sides = zip(sources, roles, strict=True)
        reading.read_here(
            inputs, [reading.source_of(source, settings, each, False) for source, each in sides], progress
        )
        return inputs

    inputs = _measured(draft, read, "features" not in given)
    return Proposal(draft, None, inputs.summary)


def from_topics(topics: Sequence[str], kafka: KafkaSettings, given: Mapping[str, Any]) -> Proposal:
    from monitor.sources.kafka import backlog

    form = "avro" if kafka.schema_registry else "json"
    decoders = backlog.decoders(kafka, dict.fromkeys(topics, Encoding(form)))
    with backlog.reading():
        batches = [
            (topic, decoders[topic](each), done)
            for topic, each, done in backlog.backlog(kafka, topics, _RECORDS)
        ]
    samples = [profile(records for own, records, _ in batches if own == topic) for topic in topics]
    draft = _draft(samples, [f"topic {each}" for each in topics], given, of_files=False)
    _name_topics(draft, [each if form == "json" else {"topic": each, "format": form} for each in topics], "")

    def read(settings: ModelConfig) -> Inputs:
        inputs = Inputs(settings, joined=True)
        for topic, records, _ in batches:
            inputs.add(read_events(records, settings, settings.roles(topic)), records)
        return inputs

    inputs = _measured(draft, read, "features" not in given)
    age = time.time_ns() // 1000 - (inputs.span.end if inputs.span else 0)
    old = Guess("events", f"the newest event is {spell(age)} old. For live topics, use wall")
    return Proposal(draft, old if age > 7 * DAY else None, inputs.summary)


def save_reference(
    proposal: Proposal, sources: Sequence[str], target: Path, config: Path, progress: Progress
) -> None:
    """Saves the files as `evaluate` would under the proposed settings, and names them there."""
    from monitor import api

    draft, labels = proposal.draft, sources[1] if len(sources) > 1 else None
    chosen = Chosen("model", _settings(draft, waits=bool(draft.value("fields.ts"))))
    try:
        result = api.evaluation(
            chosen, sources[0], labels, None, None, target, _MAX_REJECTED, None, None, progress
        )
    except InputError as error:
        raise InputError(f"--save-reference: {error}") from None
    proposal.summary.warn(result.summary.warnings)
    path = os.path.relpath(target.resolve(), config.parent.resolve())
    draft.put("reference", f"./{path}" if path.startswith("~") else path, "the sample, as it was saved")


def _draft(
    samples: Sequence[list[Column]], names: Sequence[str], given: Mapping[str, Any], of_files: bool
) -> Draft:
    for sample, name in zip(samples, names, strict=True):
        if not sample:
            raise InputError(f"{name}: it holds no records that can be read.")
    settings = {key: each for key, each in given.items() if key != "features"}
    draft = guess(samples[0], samples[1] if len(samples) > 1 else None, settings)
    guess_features(draft, given.get("features"), of_files)
    stamps = draft.columns(draft.predictions, "ts")
    for each in stamps + draft.columns(draft.labels, "ts", "label_ts"):
        if each.time_format:
            draft.put("time_format", each.time_format, f"as in {each.texts[0]}")
    if any(map(_is_local, stamps)):
        draft.put("timezone", "UTC", "CHECK: the times have no offset. If they are local, name their zone")
    return draft


def _is_local(column: Column) -> bool:
    return not column.is_epoch and not column.texts.str.contains(_OFFSET).any()


def _name_topics(draft: Draft, topics: Sequence[Any], why: str) -> None:
    keys = ["labels"] if draft.value("task") == "feedback" else ["predictions", "labels"]
    for key, topic in zip(keys, topics, strict=False):
        draft.put(key, topic, why)


def _settings(draft: Draft, waits: bool = False) -> ModelConfig:
    """At first with no wait, so that no label is out of reach."""
    found = {key: each.value for key, each in draft.guesses.items()}
    found["features"] = [each.value for each in draft.features.values()]
    choose(None, None, None, settings=found)  # which refuses a bad wait
    if not waits:
        found.pop("label_wait", None)
    return choose(None, None, None, settings=found).settings


def _measured(draft: Draft, read: Callable[[ModelConfig], Inputs], vets_features: bool) -> Inputs:
    inputs = read(_settings(draft))
    _require_readable(draft, inputs)
    if positive := other_positive(draft, next(iter(inputs.held))):
        is_stale = positive.value != draft.value("positive")
        draft.guesses["positive"] = positive
        inputs = read(_settings(draft)) if is_stale else inputs
    events = next(iter(inputs.held))
    measure(draft, events, inputs.predictions)
    inputs.settings = _settings(draft, waits=inputs.joined and not inputs.timeless)
    inputs.summary.warn(try_out(draft, inputs.settings, inputs))
    if vets_features:
        leave_out_leaks(draft, events, inputs.settings, "id" if inputs.joined else "row")
    _give_edges(draft, inputs)
    return inputs


def _give_edges(draft: Draft, inputs: Inputs) -> None:
    found = edges.chosen(Chosen("model", _settings(draft)), inputs.parts).settings.features
    for each, (value, _) in zip(found, draft.features.values(), strict=True):
        if each.kind == "number" and each.edges:
            value["edges"] = [
                int(edge) if edge.is_integer() and abs(edge) < 1e15 else edge for edge in each.edges
            ]


def _require_readable(draft: Draft, inputs: Inputs) -> None:
    summary = inputs.summary
    if summary.exceeds(_MAX_REJECTED) or not inputs.predictions:
        guessed = ", ".join(f"{key}={each.value}" for key, each in draft.guesses.items() if "." in key)
        advice = (
            f"the sample cannot be read as a {draft.value('task')} model with {guessed}. "
            "Correct that with --task, --field or --set."
        )
        cause = summary.rejected_share if summary.exceeds(_MAX_REJECTED) else "It has no predictions"
        raise InputError("\n".join([advice, f"{cause}.", *summary.rejections(3)]))
