"""The daemon's log: plain lines or JSON, on standard error, and never a flood."""

import json
import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from monitor.base.terminal import printable
from monitor.daemon.pauses import Pause
from monitor.model import Model
from monitor.model.costs import Cost

log = logging.getLogger("monitor")

_QUIET = 60  # seconds between two lines about the same thing


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": moment.replace("+00:00", "Z"), "level": record.levelname.lower()}
        model = getattr(record, "model", None)
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            details = {"model": model, "message": record.getMessage(), "traceback": trace}
            return json.dumps(entry | {name: value for name, value in details.items() if value})
        # A line break in a record must not be able to forge a line of the log.
        message = (f"{model}: " if model else "") + record.getMessage().replace("\n", r"\n")
        return printable(f"{entry['time']} {entry['level']:7} {message}\n{trace}".rstrip())


def start_logging(as_json: bool) -> None:
    """For the command line only: it takes over the logging of the whole process."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(as_json))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    logging.getLogger("kafka").propagate = False  # it logs every retry, and `Problems` gives the cause once
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every request that waits


def about(model: str) -> "logging.LoggerAdapter[logging.Logger]":
    return logging.LoggerAdapter(log, {"model": model})


class Problems:
    """What the daemon is waiting for. Each is logged when it starts, now and then, and when it is over."""

    def __init__(self) -> None:
        self._logged: dict[tuple[str | None, str], float] = {}  # by model and subject
        self._standing: set[tuple[str | None, str]] = set()

    def update(self, problems: Mapping[str, str], pauses: Mapping[str, Sequence[Pause]]) -> None:
        """`problems` says, for each subject that has one, what is wrong."""
        now = time.monotonic()
        lines: dict[tuple[str | None, str], str] = {
            (None, subject): f"Waiting: {problem}." for subject, problem in problems.items()
        }
        lines |= {(model, cause): f"Paused: {text}." for model in pauses for cause, text in pauses[model]}
        for model, subject in self._standing - lines.keys():
            self._standing.remove((model, subject))
            if model is None:
                log.info("No longer waiting for %s.", subject)
                del self._logged[model, subject]
            elif not problems:  # a producer's transactions come and go, so a pause stays quiet for its minute
                about(model).info("No longer paused (%s).", subject)
        for key, line in lines.items():
            if now >= self._logged.get(key, now - _QUIET) + _QUIET:
                (about(key[0]) if key[0] else log).warning("%s", line)
                self._logged[key] = now
                self._standing.add(key)


class Rejections:
    """A line at once for a model's first rejections, then at most one a minute."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._unlogged: Counter[str] = Counter()
        self._next = 0.0

    def add(self, reasons: Mapping[str, int]) -> None:
        self._unlogged.update(reasons)

    def flush(self) -> None:
        if self._unlogged and time.monotonic() >= self._next:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in self._unlogged.most_common())
            [newest] = self._model.dead_letters(1)
            about(self._model.name).warning(
                "Rejected %s. The newest is at %s: %s.", reasons, newest.place, newest.detail
            )
            self._unlogged, self._next = Counter(), time.monotonic() + _QUIET


def tell_costs(by_model: Mapping[str, Sequence[Cost]]) -> None:
    for name, costs in by_model.items():
        for cost in costs:
            about(name).log(
                logging.WARNING if cost.is_grave else logging.INFO, "A change of settings, %s", cost
            )
