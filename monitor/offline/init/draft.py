"""A model's settings while they are being guessed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from monitor.engine.fields import paths
from monitor.errors import InputError, suggest
from monitor.offline.init.profile import Column
from monitor.sources.records import folded


class Guess(NamedTuple):
    value: Any
    why: str


@dataclass
class Draft:
    """Settings by their dotted names. What the user gave is there first, and no guess replaces it."""

    GIVEN: ClassVar = "as you gave it"

    predictions: list[Column]
    labels: list[Column]  # the same list, where one source serves both
    guesses: dict[str, Guess] = field(default_factory=dict)

    @property
    def apart(self) -> bool:
        return self.labels is not self.predictions

    def put(self, key: str, value: Any, why: str) -> None:
        self.guesses.setdefault(key, Guess(value, why))

    def value(self, key: str) -> Any:
        return self.guesses[key].value if key in self.guesses else None

    def choose(
        self, name: str, among: list[Column], rank: Callable[[Column], float], why: str
    ) -> Column | None:
        """The field's column: the one that the user named, or the free one that ranks highest above 0."""
        if (key := f"fields.{name}") in self.guesses:
            return self._named(key, among)
        best = max(self.free(among), key=rank, default=None)
        if best is None or rank(best) <= 0:
            return None
        self.put(key, best.name, why)
        return best

    def free(self, among: list[Column]) -> list[Column]:
        """The columns that no field has taken."""
        of_labels = ("fields.label", "fields.label_id", "fields.label_ts")
        if not self.apart:
            keys = [key for key in self.guesses if key.startswith("fields.")]
        elif among is self.labels:
            keys = [*of_labels, "fields.id", "fields.ts"]
        else:
            keys = [key for key in self.guesses if key.startswith("fields.") and key not in of_labels]
        taken = {folded(path) for key in keys for path in _paths(self.value(key))}
        return [each for each in among if folded(each.name) not in taken]

    def columns(self, among: list[Column], *names: str) -> list[Column]:
        """Those that these fields have taken."""
        taken = {folded(path) for name in names for path in _paths(self.value(f"fields.{name}"))}
        return [each for each in among if folded(each.name) in taken]

    def _named(self, key: str, among: list[Column]) -> Column | None:
        name = self.value(key)
        if not isinstance(name, str) or name.startswith("$"):
            return None
        for each in among:
            if folded(each.name) == folded(name):
                return each
        if any(each.kind in ("list", "vector") and name.startswith(f"{each.name}.") for each in among):
            return None  # an item of a list
        names = [each.name for each in among]
        raise InputError(f"--field {key[7:]}: the sample has no column {name!r}. {suggest(name, names)}")


def _paths(origin: Any) -> Iterable[str]:
    return () if origin is None or origin == {"value": 1} else (str(each) for each in paths(origin))
