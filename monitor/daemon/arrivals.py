"""Signs that records come, and yet reach no window."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low

from monitor.base.errors import Notice
from monitor.base.settings import HOUR, MINUTE, SECOND, spell
from monitor.base.values import shown
from monitor.config import ModelConfig
from monitor.engine.clock import RECENT
from monitor.engine.events import Batch
from monitor.engine.fields import paths
from monitor.engine.losses import Role
from monitor.sources.records import Records

_FEW_EVENTS = 10
_BLANK_RUN = 20  # records in a row with no label, for each that usually comes with a label
_UNWANTED_RUN = 1000
_NAMES = 12


@dataclass
class Arrivals:
    """Plain data, which is kept in the state."""

    ages: dict[str, list[int]] = field(default_factory=dict)  # of each feed's last events, as they came
    labels: int = 0
    blanks: int = 0  # records of a label's source that gave none, up to the last label
    blank_run: int = 0  # and since
    blank_fields: list[str] = field(default_factory=list)
    unwanted: dict[str, int | None] = field(default_factory=dict)  # by topic; None once `where` has kept any
    doubts: dict[str, int] = field(default_factory=dict)  # each with the newest stamp when it last arose

    def add(
        self, topic: str, records: Records, batch: Batch, ages: Mapping[Role, Sequence[int]], newest: int
    ) -> None:
        self.doubts |= dict.fromkeys(batch.doubts, newest)
        for feed, new in ages.items():
            self.ages[feed] = [*self.ages.get(feed, ()), *new][-RECENT:]
        self.blank_run += len(batch.blank)
        if len(batch.labels):
            self.labels += len(batch.labels)
            self.blanks, self.blank_run = self.blanks + self.blank_run, 0
        elif batch.blank:
            self.blank_fields = [shown(name) for name in list(records.document(batch.blank[-1]))[:_NAMES]]
        unwanted, kept = (
            self.unwanted.get(topic, 0),
            len(batch.predictions) + len(batch.labels) + len(batch.blank),
        )
        self.unwanted[topic] = (
            None
            if kept or unwanted is None
            else unwanted + len(records) - len(batch.rejected) - batch.tombstones
        )

    def warnings(self, settings: ModelConfig, clock: int | None) -> Iterator[str]:
        since = settings.horizon(clock or 0) - settings.longest.size
        yield from (doubt for doubt, stamp in self.doubts.items() if stamp >= since)
        if self.blank_run >= _BLANK_RUN * max(1, self.blanks / max(1, self.labels)):
            wanted = ", ".join(map(repr, paths(settings.origin("label"))))
            yield Notice(
                f"The last {self.blank_run:,} label records have no value for {wanted}. "
                f"Is `fields.label` right? The newest has: {', '.join(self.blank_fields) or 'no fields'}."
            ).about("blank labels")
        for topic, count in self.unwanted.items():
            if count and count >= _UNWANTED_RUN:
                yield Notice(
                    f"`where` has kept none of the {count:,} records of topic {topic}. Is it right?"
                ).about("where", topic)
        yield from self._of_ages(settings)

    def _of_ages(self, settings: ModelConfig) -> Iterator[str]:
        ages = {feed: own for feed, own in self.ages.items() if len(own) >= _FEW_EVENTS}
        causes = "Is the producer's clock slow, or `timezone` wrong?"
        for feed, own in ages.items():
            if (usual := median_low(own)) > settings.grace:
                yield Notice(
                    f"Most {feed}s come {_about(usual)} after their stamps, which is more than `grace` "
                    f"({spell(settings.grace)}). {causes} If they are loaded in batches, raise `grace`."
                ).about("age", feed)
        sizes = {each.name: each.size for each in settings.windows}
        for check in settings.all_checks:
            feeds = ("prediction", "label") if check.view == "arrived" else ("prediction",)
            youngest = min(min(ages.get(feed, [0])) for feed in feeds)
            if check.metrics and check.view != "settled" and youngest > sizes[check.window]:
                yield Notice(
                    f"The check {check.name} cannot be judged: events are {_about(youngest)} old when they "
                    f"come, so its window of {check.window} stays empty. {causes} If not, lengthen it."
                ).about("empty window", check.name)


def _about(length: int) -> str:
    """
    >>> _about(2 * HOUR - 3 * SECOND), _about(100 * SECOND)
    ('about 2h', 'about 100s')
    """
    units = {"h": HOUR, "m": MINUTE, "s": SECOND}
    name = next((name for name, unit in units.items() if length >= 1.9 * unit), "s")
    return f"about {length / units[name]:.0f}{name}"
