"""A model's settings while they are being guessed."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from monitor.base.errors import InputError, suggest
from monitor.base.values import shown
from monitor.engine.fields import paths
from monitor.sources.records import folded
from monitor.tools.init import words
from monitor.tools.init.profile import Column

_CLOSE = 0.75  # of the best rank, from which another column is a rival
_ENVELOPED = ("id", "label_id", "ts", "label_ts", "version")  # the fields that a key or a header may hold


class Guess(NamedTuple):
    value: Any
    why: str

    @property
    def is_doubtful(self) -> bool:
        return self.why.startswith("CHECK")


@dataclass
class Draft:
    """Settings by their dotted names. What the user gave is there first, and no guess replaces it."""

    GIVEN: ClassVar = "as you gave it"

    predictions: list[Column]
    labels: list[Column]  # the same list, where one source serves both
    guesses: dict[str, Guess] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)  # of what the sample is too narrow to show
    features: dict[str, Guess] = field(default_factory=dict)  # by name
    left_out: dict[str, list[str]] = field(default_factory=dict)  # the columns that are no features, by why

    @property
    def apart(self) -> bool:
        return self.labels is not self.predictions

    def put(self, key: str, value: Any, why: str) -> None:
        self.guesses.setdefault(key, Guess(value, why))

    def value(self, key: str) -> Any:
        return self.guesses[key].value if key in self.guesses else None

    def leave_out(self, name: str, reason: str) -> None:
        self.features.pop(name, None)
        self.left_out.setdefault(reason, []).append(name)

    def choose(
        self,
        name: str,
        among: list[Column],
        rank: Callable[[Column], float],
        why: str,
        needed: bool = False,
    ) -> Column | None:
        """The field's column: the one that the user named, or the best free one that ranks above 0.

        A rank below 1 says that only its values speak for a column. One that is constant is never taken.
        Where a field is `needed` and no other column has a telling name, the user is asked about it.
        """
        if (key := f"fields.{name}") in self.guesses:
            return self.named(self.value(key), among, f"--field {name}")
        free = self.free(among, enveloped=name in _ENVELOPED)
        ranks = {each: rank(each) / (100 if _is_about(each) else 1) for each in free}
        fit = [each for each in free if ranks[each] > 0]
        namesake = next((each for each in fit if folded(each.name) == folded(name)), None)
        if not needed or any(ranks[each] >= 1 and not each.is_constant for each in fit):
            fit = [each for each in fit if not each.is_constant]
        if not fit:
            return None

        def merit(column: Column) -> tuple[bool, float, bool]:
            is_exact = folded(column.name) == folded(name)
            # Any table may call its own row numbers `id`, so there the name only settles a tie.
            return is_exact and name != "id", ranks[column], is_exact

        best, *others = sorted(fit, key=merit, reverse=True)
        if best.is_constant:
            self._ask_about(best, name)
            return None
        self.put(key, best.name, why)
        if namesake and namesake.is_constant:
            self.doubt(key, f"{shown(namesake.name)} has one value throughout")
        elif others and ranks[others[0]] > (1 if any(merit(best)[::2]) else _CLOSE) * ranks[best]:
            self.doubt(key, f"{shown(others[0].name)} would fit too")
        elif ranks[best] < 1 and len(free) > 1 and folded(best.name) != folded(name):
            self.doubt(key, "its name does not say so")
        return best

    def _ask_about(self, constant: Column, name: str) -> None:
        doubt = (
            f"{shown(constant.name)} has one value throughout. If it is the {name} all the same, "
            f"say so with --field {name}={shlex.quote(constant.name)}."
        )
        if name != "ts":  # which a model can go without
            raise InputError(f"no column seems to hold the {name}. {doubt}")
        self.hints.append(doubt)

    def doubt(self, key: str, reason: str) -> None:
        value, why = self.guesses[key]
        if why != self.GIVEN:
            self.guesses[key] = Guess(value, f"CHECK: {why.removeprefix('CHECK: ')}; {reason}")

    def is_given(self, key: str) -> bool:
        return key in self.guesses and self.guesses[key].why == self.GIVEN

    def free(self, among: list[Column], enveloped: bool = False) -> list[Column]:
        """The columns that no field has taken. Those of a key or a header count only if `enveloped`."""
        of_labels = ("fields.label", "fields.label_id", "fields.label_ts")
        if not self.apart:
            keys = [key for key in self.guesses if key.startswith("fields.")]
        elif among is self.labels:
            keys = [*of_labels, "fields.id", "fields.ts"]
        else:
            keys = [key for key in self.guesses if key.startswith("fields.") and key not in of_labels]
        taken = {folded(path) for key in keys for path in _paths(self.value(key))}
        return [
            each for each in among if folded(each.name) not in taken and (enveloped or not each.is_enveloped)
        ]

    def columns(self, among: list[Column], *names: str) -> list[Column]:
        """Those that these fields have taken."""
        taken = {folded(path) for name in names for path in _paths(self.value(f"fields.{name}"))}
        return [each for each in among if folded(each.name) in taken]

    @staticmethod
    def named(name: Any, among: list[Column], flag: str) -> Column | None:
        if not isinstance(name, str):
            return None
        for each in among:
            if folded(each.name) == folded(name):
                return each
        holders = [each for each in among if name.startswith(f"{each.name}.")]
        for each in holders:
            if len((found := each.inside(name[len(each.name) + 1 :])).given):
                return found
        if name.startswith("$") or any(each.kind in ("list", "vector") for each in holders):
            return None
        names = [each.name for each in among]
        raise InputError(f"{flag}: the sample has no column {name!r}. {suggest(name, names)}")


def _is_about(column: Column) -> bool:
    return len(column.words) > 1 and column.words[-1] in words.ABOUT


def _paths(origin: Any) -> Iterable[str]:
    return () if origin is None or origin == {"value": 1} else (str(each) for each in paths(origin))
