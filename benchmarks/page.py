"""The CPU that the page takes, with 200 segments and a week of events.

python -m benchmarks.page [PREDICTIONS_A_DAY ...]
"""

import sys
import time

import numpy as np

from monitor.daemon.web import answers
from tests.engine.driver import Driver
from tests.outputs.pages import DAY, START, Site, records

DAYS, SEGMENTS = 8, 200


def lived(daily: int) -> Driver:
    """On the last day, the scores for a tenth of the shops say nothing."""
    driver = Driver(task="binary", label_wait="2h", windows=["1h", "1d"], segments=["shop"])
    rng = np.random.default_rng(0)
    for day in range(DAYS):
        score, shop = rng.beta(1, 2, daily), rng.integers(SEGMENTS, size=daily)
        chance = np.where((day == DAYS - 1) & (shop % 10 == 0), 1 - score, score)
        ts = START + day * DAY + rng.integers(DAY, size=daily)
        columns = {"id": day * daily + np.arange(daily), "ts": ts, "score": score, "shop": shop}
        driver.send(*records(columns | {"label": rng.random(daily) < chance}))
        driver.advance(START + (day + 1) * DAY)
    driver.restart()
    return driver


class Timed(Site):
    in_the_loop = 0.0

    def ask(self, question, timeout):
        started = time.thread_time()
        try:
            return super().ask(question, timeout)
        finally:
            self.in_the_loop += time.thread_time() - started


def main(*volumes: int) -> None:
    answers._PATIENCE = 600
    for daily in volumes or (3000, 100_000):
        site = Timed(m=lived(daily))
        site.text(metric="labelled")  # templates and imports
        for name, query in {
            "the worst ten": {"dimension": "shop"},
            "the whole page, with nothing cached": {"dimension": "shop", "view": "settled"},
        }.items():
            if "nothing cached" in name:
                site = Timed(**site.drivers)
            started, site.in_the_loop = time.process_time(), 0.0
            site.text(**query)
            spent = time.process_time() - started
            print(f"{daily:,} a day, {name}: {spent:.2f} CPU-s, {site.in_the_loop:.3f} of them in the loop")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
