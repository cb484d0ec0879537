"""A segment's readings have the same bits, whichever other segments are worked out beside it."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor

ROWS, HOUR, START = 6000, 3600, 1_767_225_600


def events(classes):
    """The shops differ in size and in calibration, so that their fits take different numbers of steps."""
    rng = np.random.default_rng(classes)
    ts, shop = START + np.sort(rng.uniform(0, 72 * HOUR, ROWS)), rng.geometric(0.4, ROWS).clip(max=6)
    logits = rng.normal(0, 1.5, (ROWS, classes))
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    label = (logits * shop[:, None] / 2 + rng.gumbel(size=logits.shape)).argmax(axis=1)
    outputs = {"score": scores[:, 1]} if classes == 2 else {"scores": scores.tolist()}
    own = {
        "id": range(ROWS),
        "ts": ts,
        "weight": rng.uniform(0.5, 2, ROWS),
        "side": rng.integers(2, size=ROWS),
    }
    labels = {"id": range(ROWS), "ts": ts + rng.exponential(3 * HOUR, ROWS), "label": label}
    return pl.DataFrame(own | outputs | {"shop": shop}), pl.DataFrame(labels)


@pytest.mark.parametrize(
    ("task", "classes", "settings"), [("binary", 2, {}), ("multiclass", 3, {"classes": [0, 1, 2]})]
)
def test_another_dimension_changes_no_bit_in_any_view(task, classes, settings):
    def readings(*segments):
        found = monitor.replay(
            *events(classes),
            task=task,
            segments=segments,
            fields={"weight": "weight"},
            settings={"label_wait": "12h", **settings},
            start=START + 71 * HOUR,
            end=START + 72 * HOUR,
        )
        return found.filter(pl.col("dimension").is_in(["all", "side"]))

    alone = readings("side")
    assert alone.filter(view="nowcast", dimension="side", metric="accuracy")["lower"].count() == 2 * 2 * 2
    assert_frame_equal(alone, readings("shop", "side"), check_exact=True)
