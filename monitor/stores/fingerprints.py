"""Which changes of settings a state can take, and which need a rebuild."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from monitor.base.settings import listed, spell
from monitor.base.values import iso
from monitor.engine.features import Feature
from monitor.engine.fields import EVENT_FIELDS
from monitor.engine.parts import S
from monitor.engine.segments import VERSION, Cut
from monitor.engine.settings import EngineSettings, Fixed
from monitor.engine.windows import Window, pane
from monitor.tasks import TASKS

Fingerprint = Mapping[str, Any]  # the settings that shape a state, as JSON. Defaults are left out.

_IN_PLACE = ("windows", "grace", "segments", "features", "views", "baselines")
_TIMES: dict[str, Callable[[int], str]] = {"label_wait": spell, "reference": iso}


def differences(before: Fingerprint, now: Fingerprint) -> list[str]:
    now = json.loads(json.dumps(now))
    return [setting for setting in {**before, **now} if before.get(setting) != now.get(setting)]


def needing_rebuild(before: Fingerprint, now: Fingerprint) -> list[str]:
    """Each difference that the state cannot take, in words."""
    now = json.loads(json.dumps(now))
    passing = _apart(before) ^ _apart(now)  # a field that comes or goes with its dimension or its feature

    def lasting(of: Fingerprint) -> Fingerprint:
        fields = {name: origin for name, origin in of.get("fields", {}).items() if name not in passing}
        ranges = [
            cuts for cuts in of.get("segments", ()) if cuts[0][1] and [each for each, _ in cuts] == [VERSION]
        ]
        rest = {name: value for name, value in of.items() if name not in _IN_PLACE}
        fixed = of.get("reference") if now.get("reference") else None
        return rest | {"fields": fields or None, "segments": ranges or None, "reference": fixed}

    old, new = lasting(before), lasting(now)
    return [
        f"`{name}` was {_shown(name, old.get(name))} and is now {_shown(name, new.get(name))}"
        for name in differences(old, new)
    ]


def shaped_by(settings: S, fingerprint: Fingerprint) -> S:
    """The settings as they were, if the two need no rebuild. They serve the engine, and have no checks."""
    windows, fixed = {each.size: each for each in settings.windows}, fingerprint.get("reference")
    return settings.but(
        windows=tuple(
            windows.get(size, Window(spell(size), size, pane(size))) for size in fingerprint["windows"]
        ),
        grace=fingerprint.get("grace", EngineSettings.model_fields["grace"].default),
        segments=tuple(
            tuple(Cut.model_construct(field=name, edges=tuple(edges)) for name, edges in cuts)
            for cuts in fingerprint.get("segments", ())
        ),
        features=tuple(
            Feature(field=name, kind=kind or None, edges=edges)
            for name, kind, edges in fingerprint.get("features", ())
        ),
        views=("recent", "arrived", "settled", *["nowcast"] * ("views" not in fingerprint)),
        baselines={VERSION: fingerprint["baselines"]} if "baselines" in fingerprint else {},
        reference=fixed and Fixed.model_validate(dict(zip(("from", "to"), map(iso, fixed), strict=True))),
        checks=(),
    )


def _apart(of: Fingerprint) -> set[str]:
    """The fields that only dimensions and features read."""
    named = {name for cuts in of.get("segments", ()) for name, _ in cuts} | {
        each[0] for each in of.get("features", ())
    }
    return named and named - {
        *EVENT_FIELDS,
        *of.get("outputs", TASKS[of["task"]].model_construct().outputs),
        *of.get("costs", ()),
    }


def _shown(setting: str, value: Any) -> str:
    if value is None:
        return "its default"
    return ", ".join(map(_TIMES[setting], listed(value))) if setting in _TIMES else json.dumps(value)
