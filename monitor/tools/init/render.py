"""A proposal as a commented configuration file."""

import json
import re
from collections.abc import Iterator
from typing import Any

from monitor.base.terminal import printable
from monitor.base.values import shown
from monitor.tasks import TASKS
from monitor.tools.init.draft import Draft, Guess
from monitor.tools.init.propose import Proposal

_ORDER = ("task", "predictions", "labels", "fields", "time_format", "timezone", "label_wait")
_COMMENTS_AT = 40
_NAMED = 8  # columns, of those that are left out for one reason
_PLAIN = re.compile(r"(?!(?:true|false|null|yes|no|on|off|y|n)$)(?:[a-z_][\w.-]*|\d+[wdhms])", re.I | re.A)


def render(proposal: Proposal, name: str, kafka: str) -> str:
    lines = [
        "# Written by `monitor init` from a sample. The comments say what each guess rests on.",
        kafka,
        "state: ./state",
        "listen: 127.0.0.1:9108",
        _line("clock", proposal.clock or Guess("wall", "or `events`, for topics that hold old data"), 0),
        "models:",
        f"  {_yaml(name)}:",
        *_model(proposal.draft.guesses),
        *_features(proposal.draft),
        *_suggestions(proposal.draft.guesses),
        *(f"    # {printable(each)}".replace("\n", " ") for each in proposal.draft.hints),
    ]
    return "\n".join(lines) + "\n"


def _model(guesses: dict[str, Guess]) -> Iterator[str]:
    def place(key: str) -> tuple[int, str]:
        head = key.partition(".")[0]
        return _ORDER.index(head) if head in _ORDER else len(_ORDER), head

    parent = None
    for key in sorted(guesses, key=place):
        head, dot, rest = key.partition(".")
        if dot and head != parent:
            yield f"    {head}:"
        parent = head
        yield _line(rest or head, guesses[key], 6 if dot else 4)


def _features(draft: Draft) -> Iterator[str]:
    if draft.features:
        yield _commented("    features:", "the model's inputs. Remove any column that is not one")
    for each in draft.features.values():
        yield _commented(f"      - {_yaml(each.value)}", each.why)
    for reason, names in draft.left_out.items():
        more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
        yield f"    # Left out of the features, as {reason}: {', '.join(map(shown, names[:_NAMED]))}{more}"


def _suggestions(guesses: dict[str, Guess]) -> Iterator[str]:
    if "grace" not in guesses:
        yield _line(
            "grace", Guess("1h", "how long an event may take to reach Kafka; 26h for a nightly loader"), 4
        )
    if "reference" not in guesses:
        yield "    # The model is compared with its recent past, so a lasting fall becomes the new normal."
        yield "    # To hold it to good data, run `monitor init` on those files with --save-reference FILE."
    if "checks" not in guesses:
        kind = TASKS[guesses["task"].value]
        task = kind(**{key: each.value for key, each in guesses.items() if key in kind.model_fields})
        [metric] = [each for each in task.metrics if each.name == task.headlines[0]]
        rule = "max_rise" if metric.better == "lower" else "max_drop"
        yield "    # Falling quality, drift and a quiet feed are checked by default. To add a check:"
        yield "    # checks:"
        yield f"    #   - {{metric: {metric.name}, {rule}: 0.05, severity: critical}}"


def _line(key: str, guess: Guess, indent: int) -> str:
    return _commented(f"{' ' * indent}{_yaml(key)}: {_yaml(guess.value)}", guess.why)


def _commented(setting: str, why: str) -> str:
    why = printable(why).replace("\n", " ")
    return f"{setting:{_COMMENTS_AT}}  # {why}" if why else setting


def _yaml(value: Any) -> str:
    r"""A value on one line. Text stays text, even where it looks like a variable.

    >>> print(_yaml({"a": ["p.1", "no", "x: ${Y}", 1]}))
    {a: [p.1, "no", "x: \x24{Y}", 1]}
    """
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_yaml(key)}: {_yaml(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable()).replace("${", "\\x24{")
