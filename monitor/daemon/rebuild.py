"""`--rebuild` must not lose history unasked."""

from monitor.base.errors import InputError
from monitor.base.values import iso
from monitor.config import ModelConfig
from monitor.daemon.bookmarks import Bookmarks
from monitor.model import Model
from monitor.sources.kafka.topics import Partition


class Rebuild:
    """What a model's old state holds, and so what the topics must give back."""

    def __init__(self, old: Model, config: ModelConfig, discard_history: bool) -> None:
        self._name = old.name
        self._bookmarks = Bookmarks(config.topics, old.checkpoint.consumed.topics or {})
        self._reach = None if discard_history else old.timelines.earliest
        if self._reach is not None and old.clock is not None:
            self._reach = max(self._reach, old.timelines.start(old.clock))

    def lacks_start(self, partition: Partition, new: Bookmarks) -> bool:
        """Whether the old state read records of this partition that were gone when the `new` one began."""
        old, topic = self._bookmarks, partition[0]
        mark = old.marks.get(partition)
        if mark is None or mark.offset == mark.first:
            return False
        ids = {old.ids[topic], new.ids[topic]} - {None}
        shrunk = any(each[0] == topic for each in old.marks.keys() - new.marks.keys())
        return new.marks[partition].first > mark.first or len(ids) > 1 or shrunk

    def require(self, reach: int | None) -> None:
        """Stop if topics that reach back to this time hold less than the old state."""
        if self._reach is not None and (reach is None or reach > self._reach):
            topics = "hold no events" if reach is None else f"only to {iso(reach)}"
            raise InputError(
                f"--rebuild {self._name}: the state reaches back to {iso(self._reach)}, and the topics "
                f"{topics}. Add --discard-history to rebuild without the difference, or build the state from "
                "your logs with `monitor replay --state`. The old state is untouched: to go back to it, "
                "restore the old settings and leave out --rebuild."
            )
