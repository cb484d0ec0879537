"""Events as columns, once their fields are mapped and their values read."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import NamedTuple

import polars as pl

from monitor.base.values import Rule
from monitor.engine import segments
from monitor.engine.settings import EngineSettings
from monitor.engine.spellings import Spellings
from monitor.tasks import costs

ERA = "era"  # a prediction's column, once the model's settings have changed


class Events(NamedTuple):
    predictions: pl.DataFrame
    labels: pl.DataFrame


class Rejection(NamedTuple):
    row: int
    reason: str  # one of a few words, to count by
    detail: str
    id: str | None = None


class Batch(NamedTuple):
    """What a batch of records held. Each event has the `row` of its record."""

    predictions: pl.DataFrame
    labels: pl.DataFrame
    rejected: list[Rejection]
    blank: Sequence[int] = ()  # the rows that could only be labels, and have none yet
    spellings: Spellings = MappingProxyType({})
    tombstones: int = 0  # the rows that only tell of a deletion
    doubts: Sequence[str] = ()  # signs that the settings miss some of a batch's rows

    def events(self) -> pl.DataFrame:
        """The `row`, `id` and `ts` of each."""
        return pl.concat(each["row", "id", "ts"] for each in (self.predictions, self.labels))

    def rejecting(self, events: pl.DataFrame, reason: str, detail: str) -> "Batch":
        """The batch without these events' records."""
        if events.is_empty():
            return self
        rows = events.select("row", "id").unique("row")
        kept = ~pl.col("row").is_in(rows["row"].implode())
        rejected = self.rejected + [Rejection(row, reason, detail, id) for row, id in rows.iter_rows()]
        return self._replace(
            predictions=self.predictions.filter(kept),
            labels=self.labels.filter(kept),
            rejected=sorted(rejected),
        )


def no_events(settings: EngineSettings) -> Events:
    """Empty frames with this model's columns."""

    def dtype(rule: Rule) -> pl.DataType:
        return rule.parse(pl.Series(dtype=pl.String)).dtype

    both = {"row": pl.Int64(), "id": pl.String(), "ts": pl.Int64()}
    optional = {"weight": pl.Float64(), "user": pl.String()}
    predictions = {
        **both,
        "version": pl.String(),
        **{name: dtype(rule) for name, rule in settings.task.outputs.items()},
        **{name: each for name, each in optional.items() if name in settings.fields},
        **{costs.column(name): pl.Float64() for name in settings.task.cost_fields},
        **{segments.column(name): pl.String() for name in settings.dimensions},
    }
    for each in settings.features:
        predictions |= {each.numbers: pl.Float64()} if each.numbers else {}
        predictions |= {segments.column(each.categories): pl.String()} if each.categories else {}
    return Events(
        pl.DataFrame(schema=predictions), pl.DataFrame(schema={**both, "label": dtype(settings.task.label)})
    )


def filled(events: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that are all null, for keeping. A feature with no kind nearly always has one."""
    return events[[each.name for each in events if each.count() or events.is_empty()]]
