"""Simulated traffic whose labels take days, for the nowcast's tests and benchmark. Times are in seconds."""

from dataclasses import dataclass

import numpy as np
import polars as pl

HOUR, DAY = 3600, 86_400
START = 19_000 * DAY
THRESHOLD = 0.25


@dataclass(frozen=True)
class World:
    """One prediction in ten is positive, and the AUC is 0.84. What changes does so on day `change`."""

    daily: int = 20_000
    days: float = 14
    change: float = 13
    wait: float = 10
    delay: float = 3.5  # mean days to a positive's label, which makes 13% of a day's known at its end
    negative_delay: float | None = None  # with None, a negative never gets a label
    blindness: float = 0.0  # the share of the model's signal that is lost: 0.56 brings the AUC to 0.67
    shift: float = 0.0  # of the inputs, in standard deviations
    slower: float = 1.0  # times the delays
    miscalibrated: bool = False
    loader: bool = False  # labels are stamped when a job loads them, at 02:00

    @property
    def settings(self):
        silence = {"default_label": 0} if self.negative_delay is None else {}
        threshold = THRESHOLD**3 if self.miscalibrated else THRESHOLD
        wait = f"{round(self.wait * 24)}h"
        return {"task": "binary", "label_wait": wait, "windows": ["1d"], "threshold": threshold, **silence}

    def events(self, seed):
        """Predictions and labels, and the predictions with the `label` that they will settle at."""
        rng = np.random.default_rng(seed)
        size = round(self.daily * self.days)
        ts = np.sort(rng.uniform(0, self.days * DAY, size))
        after = ts >= self.change * DAY
        seen = rng.normal(size=size) + self.shift * after
        kept = 1 - self.blindness * after
        cause = kept * seen + np.sqrt(1 - kept**2) * rng.normal(size=size)
        score, chance = (1 / (1 + np.exp(2.95 - 1.52 * each)) for each in (seen, cause))
        positive = rng.random(size) < chance
        mean = np.where(positive, self.delay, self.negative_delay or np.inf) * np.where(after, self.slower, 1)
        came = ts + rng.exponential(1, size) * mean * DAY
        if self.loader:
            came = np.ceil((came - 2 * HOUR) / DAY) * DAY + 2 * HOUR + 600
        comes = came - ts <= self.wait * DAY
        rows = pl.DataFrame(
            {
                "id": np.arange(size),
                "ts": (START + ts).round(3),
                "score": score**3 if self.miscalibrated else score,
                "label": (positive & comes).astype(int),
                "came": np.where(comes, START + came, np.nan).round(3),
            }
        ).fill_nan(None)
        labels = rows.drop_nulls().select("id", ts="came", label="label")
        return rows["id", "ts", "score"], labels, rows if self.negative_delay is None else rows.drop_nulls()
