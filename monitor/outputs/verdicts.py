"""A model's checks as a person reads them, and the one mark that sums them up."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from monitor.analysis.history import Since
from monitor.analysis.incident import MOST_TOLD, Onsets
from monitor.analysis.readings import ALL, Failure, Row, Snapshot
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.base.figures import percent
from monitor.outputs.wording import rule, segment

State = Literal["failing", "passing", "undefined"]

_MOSTLY = 0.5


class Reason(NamedTuple):
    text: str
    failure: Failure | None = None
    since: Since | None = None


class Verdict(NamedTuple):
    name: str
    state: State
    severity: str
    configured: bool
    rule: str
    reasons: list[Reason]  # the worst segment's first
    unjudged: str | None = None  # why not, if any segment has no verdict


class Health(NamedTuple):
    state: State
    severity: str
    failing: list[Verdict]
    doubts: list[str]  # why its quality cannot be judged

    @property
    def rank(self) -> tuple[int, bool, int]:
        """The worst is the least."""
        return (
            ("failing", "undefined", "passing").index(self.state),
            self.severity != "critical",
            -len(self.failing),
        )


def verdicts(snapshot: Snapshot, settings: AnalysisSettings, onsets: Onsets) -> list[Verdict]:
    """Failing checks first."""
    rows: dict[str, list[Row]] = defaultdict(list)
    for block in snapshot.blocks:
        if name := block.rows.check:
            rows[name] += block.rows
    found = [
        _verdict(check, rows[check.name], snapshot.failures.get(check.name, ()), onsets)
        for check in settings.all_checks
    ]
    return sorted(found, key=lambda each: (each.state != "failing", each.severity != "critical"))


def health(snapshot: Snapshot, settings: AnalysisSettings, unready: Sequence[str]) -> Health:
    """A model passes only if its readings are current and every check of its quality can be judged."""
    checks = verdicts(snapshot, settings, {})
    failing = [each for each in checks if each.state == "failing"]
    of_quality = {each.name for each in settings.all_checks if each.metrics and each.metrics[0].labels}
    doubts = [
        f"{each.name} cannot be judged: {each.reasons[0].text if each.reasons else 'no event has come yet'}"
        for each in checks
        if each.name in of_quality and each.state == "undefined"
    ]
    for row in snapshot.rows("recent", settings.longest.name, "unmatched_ratio") if doubts else ():
        if (row.value or 0) > _MOSTLY:
            doubts.append(f"{percent(row.value)} of the labels match no prediction")
    if not of_quality:
        doubts.append("no check judges its quality")
    doubts = [*unready, *doubts]
    state: State = "failing" if failing else "undefined" if doubts else "passing"
    return Health(state, failing[0].severity if failing else "warning", failing, doubts)


def _verdict(check: Check, rows: list[Row], failures: Sequence[Failure], onsets: Onsets) -> Verdict:
    state: State = "passing"
    if failures:
        state, by_segment = "failing", {row.segment: row for row in rows}
        reasons = [
            Reason(_told(by_segment[each.segment]), each, onsets.get((check.name, each.segment)))
            for each in failures
        ]
    elif all(row.value is None for row in rows):
        state, reasons = "undefined", [Reason(_told(row)) for row in rows[:1]]
    else:  # such as that the reference has caught up
        reasons = [Reason(_told(row)) for row in rows if row.value == 0 and row.reason]
    if len(reasons) > MOST_TOLD:
        reasons[MOST_TOLD:] = [Reason(f"and {len(reasons) - MOST_TOLD:,} more segments")]
    unjudged = (
        next((_told(row) for row in rows if row.value is None), None) if rows else "no event has come yet"
    )
    return Verdict(check.name, state, check.severity, check.configured, _rule(check), reasons, unjudged)


def _told(row: Row) -> str:
    return row.reason or "" if row.dimension == ALL else f"{segment(*row[:2])}: {row.reason}"


def _rule(check: Check) -> str:
    where = "" if check.dimension == ALL else f" in each {check.dimension}"
    return rule(check) + f"{where} ({check.view}, {check.window})" * (check.rule != "quiet")
