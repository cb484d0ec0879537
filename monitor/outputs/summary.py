"""What became of the rows of an input."""

from collections import Counter
from dataclasses import dataclass, field

from monitor.base.errors import InputError
from monitor.base.figures import counted
from monitor.engine.events import Rejection
from monitor.sources.records import Records, excerpt
from monitor.stores.letters import DeadLetter

_EXAMPLES = 20  # for each reason
_LOOKED_AT = 2000  # rejections in a batch, in search of examples that differ


def _is_wanted(kept: int, is_new: bool) -> bool:
    return kept < 2 or (kept < _EXAMPLES and is_new)


@dataclass
class Summary:
    rows: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    examples: list[DeadLetter] = field(
        default_factory=list
    )  # the first of each reason, each with a new detail
    repeated: int = 0
    unmatched: int = 0
    tombstones: int = 0
    warnings: list[str] = field(default_factory=list)
    doubts: bool = False  # whether a warning says that the numbers themselves may be wrong
    notes: list[str] = field(default_factory=list)

    @property
    def rejected(self) -> int:
        return self.reasons.total()

    @property
    def rejected_share(self) -> str:
        return f"{self.rejected:,} of {self.rows:,} rows were rejected ({self.rejected / self.rows:.1%})"

    def exceeds(self, max_rejected: float) -> bool:
        return self.rejected > max_rejected * self.rows

    def reject(self, rejections: list[Rejection], records: Records) -> None:
        looked_at, kept = Counter[str](), Counter(each.reason for each in self.examples)
        details = {each.detail for each in self.examples}
        for row, reason, detail, id in rejections:
            looked_at[reason] += 1
            if looked_at[reason] <= _LOOKED_AT and _is_wanted(kept[reason], detail not in details):
                self.examples.append(
                    DeadLetter(0, records.place(row), reason, detail, id, excerpt(records, row))
                )
                details.add(detail)
                kept[reason] += 1
        self.reasons += looked_at

    def absorb(self, later: "Summary") -> None:
        """Add the rows that were read after these."""
        self.rows += later.rows
        self.reasons += later.reasons
        self.tombstones += later.tombstones
        self.doubt(later.warnings)
        for letter in later.examples:
            kept = sum(each.reason == letter.reason for each in self.examples)
            if _is_wanted(kept, all(each.detail != letter.detail for each in self.examples)):
                self.examples.append(letter)

    def warn(self, warnings: list[str] | tuple[str, ...]) -> None:
        self.warnings += [each for each in warnings if each not in self.warnings]

    def doubt(self, warnings: list[str]) -> None:
        self.warn(warnings)
        self.doubts |= bool(warnings)

    def enforce(self, max_rejected: float) -> None:
        if self.exceeds(max_rejected):
            problem = f"{self.rejected_share}, and --max-rejected is {max_rejected:g}."
            raise InputError("\n".join([problem, *self.rejections(5)]))

    def rejections(self, examples: int) -> list[str]:
        lines = []
        for reason, count in self.reasons.most_common():
            shown = [each for each in self.examples if each.reason == reason][:examples]
            lines += [f"  {reason}: {count:,}", *(f"    {each.place}: {each.detail}" for each in shown)]
        return lines

    def lines(self) -> list[str]:
        counts = f"{self.rejected:,} rejected, {self.repeated:,} repeated, {self.unmatched:,} unmatched"
        counts += f", {counted(self.tombstones, 'tombstone')}" if self.tombstones else ""
        return [
            *(f"warning: {each}" for each in self.warnings),
            f"{self.rows:,} rows read: {counts}",
            *self.rejections(3),
            *self.notes,
        ]
