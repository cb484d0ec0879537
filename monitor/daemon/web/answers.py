"""Work for the page, which holds up neither the loop nor a request.

The loop only hands over a copy. The work is done in another thread, one piece at a time, and a request that
has waited long enough goes out with the last answer.
"""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from cachetools import LRUCache

from monitor.daemon.logs import log
from monitor.daemon.loop import Watched
from monitor.model import Model

A = TypeVar("A")
T = TypeVar("T")

_SHARE = 0.05  # of a core, for keeping one answer fresh, however many people look
_FRESH = 1  # seconds for which an answer serves, at least
_PATIENCE, _FOR_THE_LOOP = 1.5, 40  # seconds
_KEPT, _AT_ONCE = 256, 16


@dataclass
class _Answer:
    value: Any = None
    due: float = 0.0  # by the monotonic clock
    done: threading.Event = field(default_factory=threading.Event)


def taken(loop: Watched, model: str, take: Callable[[Model], A | None]) -> A:
    """Raises TimeoutError while the model is busy, paused or without events."""
    found = loop.ask(lambda models: take(models[model]) if model in models else None, _FOR_THE_LOOP)
    if found is None:
        raise TimeoutError
    return found


class Answers:
    def __init__(self, loop: Watched) -> None:
        self._loop, self._kept = loop, LRUCache[Hashable, _Answer](_KEPT)
        self._keeping, self._working = threading.Lock(), threading.Lock()
        self._room = threading.Semaphore(_AT_ONCE)

    def ask(
        self, model: str, key: Hashable, take: Callable[[Model], A | None], work: Callable[[A], T]
    ) -> Callable[[], T | None]:
        """Begin, unless the last answer is fresh. The result waits a while, and may give None."""
        with self._keeping:
            answer = self._kept.setdefault((model, key), _Answer())
            if time.monotonic() >= answer.due and self._room.acquire(blocking=False):
                answer.due = float("inf")
                answer.done.clear()
                job = partial(self._work, answer, model, take, work)
                threading.Thread(target=job, name="page", daemon=True).start()
        deadline = time.monotonic() + _PATIENCE

        def result() -> T | None:
            answer.done.wait(max(0, deadline - time.monotonic()))
            value: T | None = answer.value
            return value

        return result

    def _work(
        self, answer: _Answer, model: str, take: Callable[[Model], Any], work: Callable[[Any], Any]
    ) -> None:
        costs = [0.0]

        def timed(job: Callable[[Any], Any], given: Any) -> Any:
            started = time.thread_time()
            try:
                return job(given)
            finally:
                costs.append(time.thread_time() - started)

        try:
            given = taken(self._loop, model, partial(timed, take))
            with self._working:
                answer.value = timed(work, given)
        except TimeoutError:
            pass
        except Exception:
            log.exception("Could not work out a part of the page.")
        finally:
            with self._keeping:
                answer.due = time.monotonic() + max(_FRESH, sum(costs) / _SHARE)
                answer.done.set()
            self._room.release()
