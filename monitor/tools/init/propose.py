"""Reads a sample twice: to guess its fields, and then with those fields, as `evaluate` or `run` would."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from monitor.base.errors import InputError
from monitor.base.settings import DAY, listed, spell
from monitor.config import ModelConfig
from monitor.engine.fields import beginnings
from monitor.offline import edges
from monitor.offline import inputs as reading
from monitor.offline.inputs import Inputs
from monitor.offline.options import Chosen, choose
from monitor.offline.parts import Progress
from monitor.outputs.summary import Summary
from monitor.sources.decoders import rows_of
from monitor.sources.events import read_events
from monitor.sources.files import Wanted, read_files
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.records import Documents
from monitor.sources.settings import Source, encoding_named
from monitor.tools.init.batches import doubt_lists, unfold
from monitor.tools.init.draft import Draft, Guess
from monitor.tools.init.features import guess_features
from monitor.tools.init.guess import guess
from monitor.tools.init.leaks import leave_out_leaks
from monitor.tools.init.profile import Column
from monitor.tools.init.rhythm import measure
from monitor.tools.init.sample import Sample, envelope_paths, sample_of, topic_format, what_to_give
from monitor.tools.init.trial import other_positive, try_out

if TYPE_CHECKING:
    from monitor.sources.kafka.batches import Record

_ROLES = ("predictions", "labels")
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
    own = _sources(given, len(sources))
    samples = [
        sample_of(read_files(each, wanted), source, _asked(given))
        for each, source in zip(sources, own, strict=True)
    ]
    draft = _draft(samples, own, sources, given, of_files=True)
    _put_sources(
        draft, samples, [Guess(f"{name}.{role}", "change it to your topic") for role in _ROLES], given
    )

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

    own, fetched = _sources(given, len(topics)), list(backlog.backlog(kafka, topics, _RECORDS))
    batches, samples = {}, []
    for topic, role, source in zip(topics, _ROLES, own, strict=False):
        with backlog.reading():
            raws = [records for name, records, _ in fetched if name == topic]
            batches[topic], sample = _read_topic(raws, kafka, source, role, _asked(given))
        samples.append(sample)
    draft = _draft(samples, own, [f"topic {each}" for each in topics], given, of_files=False)
    _put_sources(draft, samples, [Guess(each, "") for each in topics], given)
    draft.put("fields.ts", "$timestamp", "the records hold no time, so Kafka's is taken")

    def read(settings: ModelConfig) -> Inputs:
        inputs = Inputs(settings, joined=True)
        for topic in topics:
            roles = settings.roles(topic)
            for rows in (rows_of(each, roles.batching) for each in batches[topic]):
                inputs.add(read_events(rows, settings, roles), rows)
        return inputs

    with backlog.reading():
        inputs = _measured(draft, read, "features" not in given)
    age = time.time_ns() // 1000 - (inputs.span.end if inputs.span else 0)
    old = Guess("events", f"the newest event is {spell(age)} old. For live topics, use wall")
    return Proposal(draft, old if age > 7 * DAY else None, inputs.summary)


def _read_topic(
    raws: Sequence[Sequence["Record"]], kafka: KafkaSettings, source: Source, role: str, asked: set[str]
) -> tuple[list[Documents], Sample]:
    from monitor.sources.kafka import backlog, decode

    if not (records := [record for each in raws for record in each]):
        return [], Sample([])
    registry = backlog.registry_of(kafka)
    found = None
    if "format" not in source.model_fields_set:
        framed = decode.framed(records, "value")
        schemas = decode.schemas(registry, records, "value", framed) if registry else None
        found = topic_format(framed, schemas, records[0].topic, role)
    source = source.model_copy(update={"format": found.value}) if found else source
    if source.encoding.needs_registry and not registry:
        raise InputError(f"{role}.format: {source.format} needs a schema. {what_to_give(role)}")
    batches = list(map(decode.Decoder(source.encoding, registry), raws))
    if all(len(each.broken) == len(each) for each in batches):
        raise InputError(
            f"{batches[0].place(0)}: {batches[0].broken[0]}. No other record can be read either."
        )
    sample = sample_of(batches, source, asked, envelope_paths(records))
    sample.settings = ({"format": found} if found else {}) | sample.settings
    return batches, sample


def locate_descriptors(draft: Draft, config: Path) -> None:
    """A flag's path starts at the working folder, and the file's at its own."""

    def moved(value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [moved(each, key) for each in value]
        if isinstance(value, dict):
            return {name: moved(each, name) for name, each in value.items()}
        return _from_folder(config, Path(value).expanduser()) if key == "descriptor" and value else value

    for key, (value, why) in draft.guesses.items():
        if key in _ROLES or key in (f"{role}.descriptor" for role in _ROLES):
            draft.guesses[key] = Guess(moved(value, key.rpartition(".")[2]), why)


def _from_folder(config: Path, target: Path) -> str:
    path = os.path.relpath(target.resolve(), config.parent.resolve())
    return f"./{path}" if path.startswith("~") else path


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
    draft.put("reference", _from_folder(config, target), "the sample, as it was saved")


def _draft(
    samples: Sequence[Sample],
    sources: Sequence[Source],
    names: Sequence[str],
    given: Mapping[str, Any],
    of_files: bool,
) -> Draft:
    for sample, name in zip(samples, names, strict=True):
        if not sample.columns:
            raise InputError(f"{name}: it holds no records that can be read.")
    settings = {
        key: each for key, each in given.items() if key.partition(".")[0] not in ("features", *_ROLES)
    }
    ids = unfold(samples, sources, given)
    draft = guess(samples[0].columns, samples[1].columns if len(samples) > 1 else None, settings, ids)
    if not (sources[0].each or samples[0].tensors or "each" in samples[0].settings):
        doubt_lists(draft)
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


def _asked(given: Mapping[str, Any]) -> set[str]:
    """Whatever in the flags may be a path."""

    def texts(value: Any) -> list[str]:
        if isinstance(value, dict):
            return texts([*value, *value.values()])
        return [text for each in value for text in texts(each)] if isinstance(value, list) else [str(value)]

    named = [each for key, each in given.items() if key.startswith(("fields.", "features", "segments"))]
    return beginnings(texts(named))


def _given_sources(given: Mapping[str, Any], role: str) -> list[dict[str, Any]]:
    """What the flags say of a role's sources, as a whole or setting by setting."""
    parts: dict[str, Any] = {}
    for key, value in given.items():
        match key.split(".", 2):
            case [own, name] if own == role:
                parts[name] = value
            case [own, name, inner] if own == role:
                parts[name] = {**(parts[name] if isinstance(parts.get(name), dict) else {}), inner: value}
    whole = [each if isinstance(each, dict) else {"topic": each} for each in listed(given.get(role))]
    found = [each | parts for each in whole or [{}]]
    return [
        ({"format": "protobuf"} if each.keys() & {"descriptor", "message"} else {}) | each for each in found
    ]


def _sources(given: Mapping[str, Any], count: int) -> list[Source]:
    """How to read each sample. A lone one serves both roles, so the `where` of one must not thin it."""
    own = [_given_sources(given, role)[0] for role in _ROLES]
    if count == 1:
        is_shared = "where" in own[1] and given.get("task") != "feedback"
        own = [own[1] | own[0] | ({"where": {}} if is_shared else {})]
    settings = choose(None, None, "binary", settings=dict(zip(_ROLES, own, strict=False))).settings
    return [*settings.predictions, *settings.labels]


def _put_sources(
    draft: Draft, samples: Sequence[Sample], topics: Sequence[Guess], given: Mapping[str, Any]
) -> None:
    own = {role: _given_sources(given, role) for role in _ROLES}
    guessed = [{"topic": topic} | each.settings for topic, each in zip(topics, samples, strict=False)]
    found = dict(zip(_ROLES, guessed, strict=False))
    if draft.value("task") == "feedback":
        found, own = (
            {"labels": guessed[0]},
            {"labels": [own["predictions"][0] | each for each in own["labels"]]},
        )
    elif len(samples) == 1 and any(own["labels"]):
        found["labels"] = {"topic": topics[0]}
        if "topic" not in own["labels"][0]:  # one topic has one format
            spoken = {name: Guess(each, draft.GIVEN) for name, each in own["predictions"][0].items()}
            found["labels"] |= {name: each for name, each in (guessed[0] | spoken).items() if name != "where"}
    for role, settings in found.items():
        if own[role][1:]:
            plain = {name: each.value for name, each in settings.items()}
            draft.put(role, [plain | each for each in own[role]], draft.GIVEN)
            continue
        settings = settings | {name: Guess(each, draft.GIVEN) for name, each in own[role][0].items()}
        for name, each in settings.items():
            draft.put(f"{role}.{name}" if len(settings) > 1 else role, *each)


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
