"""What carrying a state over to other settings costs, in words."""

from collections.abc import Iterator
from typing import NamedTuple

from monitor.base.settings import spell
from monitor.engine import parts
from monitor.engine.eras import Eras
from monitor.engine.parts import PANES, RHYTHM
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import REFERENCE_WINDOWS, trailing

_NOTHING, _EMPTY, _LOST, _MOVED = "costs nothing", "starts empty", "lost history", "moves checks"


class Cost(NamedTuple):
    kind: str
    change: str

    @property
    def is_grave(self) -> bool:
        return self.kind in (_LOST, _MOVED)

    def __str__(self) -> str:
        return f"{self.kind}: {self.change}."


def costs(before: EngineSettings, now: EngineSettings, eras: Eras, clock: int | None) -> Iterator[Cost]:
    """`eras` are those after the change."""
    ended, begun = ([part for part in each if part != RHYTHM] for each in parts.changed(before, now))
    for part in ended:
        if part in begun:
            yield Cost(_LOST, f"{part} is changed, and its checks lose their reference")
        else:
            yield Cost(_NOTHING, f"{part} goes, with its own history")
    yield from (Cost(_EMPTY, str(part)) for part in begun)
    if before.grace != now.grace:
        yield Cost(_NOTHING, f"`grace` goes from {spell(before.grace)} to {spell(now.grace)}")
    if before.fixed and not now.fixed:
        yield Cost(_LOST, "the reference by dates goes, and only a rebuild brings it back")
    yield from _of_windows(before, now, eras, clock)


def _of_windows(before: EngineSettings, now: EngineSettings, eras: Eras, clock: int | None) -> Iterator[Cost]:
    old, new = ({each.size for each in settings.windows} for settings in (before, now))
    for window in (each for each in before.windows if each.size not in new):
        if window == before.longest and (shorter := window.size - now.longest.size) > 0:
            lost = spell((REFERENCE_WINDOWS + 1) * shorter)
            yield Cost(_LOST, f"the window {window.name} goes, and with it the state's oldest {lost}")
        else:
            yield Cost(_NOTHING, f"the window {window.name} goes")
    for window in (each for each in now.windows if each.size not in old):
        spans = [now.span(view, window, clock) for view in ("recent", "settled")] if clock else []
        spans += [trailing(each) for each in spans if window == now.longest and now.reference is None]
        served = [PANES not in eras.lacking(each) for each in spans]
        kind = _NOTHING if all(served) else "starts partly filled" if any(served) else _EMPTY
        yield Cost(kind, f"the window {window.name}")
    if before.longest.size != now.longest.size:
        move = f"from {before.longest.name} to {now.longest.name}"
        yield Cost(_MOVED, f"the default checks, and those that name no `window`, go {move}")
