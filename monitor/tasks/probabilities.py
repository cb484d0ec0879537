"""What the classification tasks share in judging probabilities."""

import numpy as np

from monitor.tally import Floats, floats
from monitor.tasks.metric import Metric

NO_SCORES = "no labelled predictions with scores"

LOG_LOSS = Metric(
    "log_loss", "Mean negative logarithm of the probability given to the label.", "number", "lower"
)
BRIER = Metric("brier", "Mean squared error of the probabilities.", "number", "lower")

_LEAST = 2.0**-52  # scikit-learn's clip, which keeps one certain mistake from making the loss infinite


def log_loss(of_label: Floats) -> Floats:
    return -floats.log(np.clip(of_label, _LEAST, 1 - _LEAST))
