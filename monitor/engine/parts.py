"""The parts of a model that are tallied apart, and so can come and go while the rest stays as it is."""

from collections.abc import Collection, Hashable
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from monitor.engine import cohorts, features, feeds, shadows
from monitor.engine.segments import VERSION
from monitor.engine.settings import EngineSettings
from monitor.tally import Tally, merge

S = TypeVar("S", bound=EngineSettings)


class Part(NamedTuple):
    kind: Literal["dimension", "feature", "nowcast", "pairs", "rhythm", "panes"]
    name: str = ""

    def __str__(self) -> str:
        return f"{_NAMES[self.kind]} {self.name}".rstrip()


NOWCAST, PAIRS, RHYTHM = Part("nowcast"), Part("pairs"), Part("rhythm")
PANES = Part("panes")  # no tally of its own: it stands for panes that are gone, or too coarse

_NAMES = {
    "dimension": "the dimension",
    "feature": "the feature",
    "nowcast": "the nowcast",
    "pairs": "the pairing with the baseline",
    "rhythm": "the feeds' rhythm",
    "panes": "the panes",
}


def of(settings: EngineSettings) -> dict[Part, Hashable]:
    """Each with what shapes it. If that changes, the part begins again."""
    found: dict[Part, Hashable] = {RHYTHM: feeds.slots(settings)}
    found |= {Part("dimension", name): cuts for name, cuts in settings.dimensions.items()}
    found |= {Part("feature", each.field): (each.kind, each.edges) for each in settings.features}
    found |= {NOWCAST: cohorts.width(settings)} if settings.classifier else {}
    return found | ({PAIRS: settings.paired_with} if settings.paired_with else {})


def changed(before: EngineSettings, now: EngineSettings) -> tuple[list[Part], list[Part]]:
    """Those that end, and those that begin."""
    old, new = of(before).items(), of(now).items()
    ended = [part for part, shape in old if (part, shape) not in new]
    return ended, [part for part, shape in new if (part, shape) not in old]


def settings_without(settings: S, parts: Collection[Part]) -> S:
    return settings.but(
        segments=tuple(
            cuts for name, cuts in settings.dimensions.items() if Part("dimension", name) not in parts
        ),
        features=tuple(each for each in settings.features if Part("feature", each.field) not in parts),
        views=tuple(view for view in settings.views if view != "nowcast" or NOWCAST not in parts),
        baselines={VERSION: settings.paired_with} if settings.paired_with and PAIRS not in parts else {},
    )


def of_word(word: str) -> Part:
    """The part that a segment's word belongs to, or a slice's."""
    dimension, _, rest = word.partition("\0")
    return Part("dimension", dimension) if dimension else Part("feature", rest.partition("\0")[0])


def tally_without(tally: Tally, parts: Collection[Part]) -> Tally:
    """The same object, if it holds none of them."""
    if not parts:
        return tally
    of_segment = np.array([of_word(word) not in parts for word in tally.words])
    of_class = np.array([Part("feature", word) not in parts for word in tally.words])
    kept = {}
    for name, series in tally.series.items():
        if (PAIRS in parts and name.startswith(shadows.SERIES)) or (
            NOWCAST in parts and name in cohorts.SERIES
        ):
            continue
        is_sum = name.startswith(features.SUM)
        cells = np.flatnonzero(of_class[series.text_keys[1]] if is_sum else of_segment[series.text_keys[0]])
        if len(cells):
            kept[name] = series.cells(cells)
    rest = Tally(tally.words, kept)
    return tally if len(rest) == len(tally) else merge([rest])
