"""What a column's cells say about which of two ways it is written."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Votes:
    only: dict[str, pl.Series]  # for each way, the rows that no other way explains
    either: pl.Series  # the rows that both explain, with different results

    @classmethod
    def of(cls, rows: pl.Series, explained: dict[str, pl.Series]) -> "Votes":
        (first, by_first), (second, by_second) = explained.items()
        only = {first: rows.filter(by_first & ~by_second), second: rows.filter(by_second & ~by_first)}
        return cls(only, rows.filter(by_first & by_second))

    @property
    def way(self) -> str | None:
        """The way that most rows show, if any shows one."""
        best = max(self.only, key=lambda way: len(self.only[way]))
        return best if len(self.only[best]) else None

    @property
    def is_mixed(self) -> bool:
        """Whether too many rows show the other way to be slips, which are rejected one by one."""
        fewer, more = sorted(map(len, self.only.values()))
        return fewer > 1 + more // 100 or fewer == more == 1
