"""The two ways a command fails, each shown as one message with no traceback, and the parts of messages."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Self


class InputError(ValueError):
    """Bad input or configuration: exit status 2."""


class RunError(RuntimeError):
    """A failure while running: exit status 3."""


class Notice(str):
    """A warning whose figures move, so that only its `subject` tells it from another."""

    subject: Hashable

    def about(self, *subject: Hashable) -> Self:
        self.subject = subject
        return self


def suggest(name: str, valid: Iterable[str]) -> str:
    """The sentence that follows an unknown name.

    >>> suggest("scroe", ["id", "score"])
    "Did you mean 'score'?"
    >>> suggest("x", ["id", "score"])
    'Choose from: id, score.'
    """
    names = {choice.lower(): choice for choice in valid}
    if close := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    shown = list(names.values())
    if not shown:
        return "There are none to choose from."
    return f"Choose from: {', '.join(shown[:30])}{', ...' if len(shown) > 30 else '.'}"
