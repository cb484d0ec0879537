"""Which columns are signals, and which way is better for each."""

import re

from monitor.base.errors import InputError
from monitor.tasks.signals import MAX_SIGNALS, TAKEN
from monitor.tools.init import words
from monitor.tools.init.draft import Draft


def are_signals(draft: Draft) -> bool:
    """One source that has no label and no prediction, but several of a served response's measures."""
    columns = draft.free(draft.predictions)
    is_judged = any(each.says(*words.LABEL, *words.PREDICTION, "y") for each in columns)
    is_named = draft.guesses.keys() & {"fields.label", "fields.prediction", "fields.score", "fields.scores"}
    measures = sum(each.kind == "number" and each.says(*words.MEASURE) > 0 for each in columns)
    measures += any(each.says("judge") for each in columns)  # its score foretells nothing
    if draft.is_given("signals") or (measures > 2 and not (draft.apart or is_judged or is_named)):
        draft.put("task", "signals", "CHECK: there are measures of each response, and no labels")
    return bool(draft.value("task") == "signals")


def guess_signals(draft: Draft) -> None:
    if draft.is_given("signals"):
        for name in draft.value("signals"):
            draft.put(f"fields.{name}", name, "a signal")
        return
    ways: dict[str, str | None] = {}
    for each in draft.free(draft.predictions):
        if (each.kind == "number" or each.is_truth) and not each.says(*words.ID) and len(ways) < MAX_SIGNALS:
            name = re.sub(r"^[^a-z]+|[^a-z0-9_]", "", "_".join(each.words))
            name = name if name and name not in (*TAKEN, *ways) else f"signal_{name or len(ways)}"
            ways[name] = "lower" if each.says(*words.HARM) else "higher" if each.says(*words.MERIT) else None
            draft.put(f"fields.{name}", each.name, "a signal")
    if not any(ways.values()):
        raise InputError(
            "name the signals, and which way is better: --set 'signals={judge: higher, cost: lower}'."
        )
    order = {"higher": 0, "lower": 1, None: 2}
    ways = dict(sorted(ways.items(), key=lambda each: order[each[1]]))
    draft.put(
        "signals", ways, "CHECK: which way is better, by their names. The first is the one that is judged"
    )
