import numpy as np
import pytest

from monitor.tasks.feedback import Feedback
from tests.tasks.support import agree, measure, refusal


def test_fractional_ratings():
    agree(measure(Feedback(), label=[10, 9, 8.5, 6.5, 0, "10"]), {"nps": 1 / 6, "mean_rating": 44 / 6})


def test_weights():
    found = measure(Feedback(), label=[9, 7, 6.99], weight=[5, 2, 1])
    agree(found, {"nps": (5 - 1) / 8, "mean_rating": np.average([9, 7, 6.99], weights=[5, 2, 1])})


@pytest.mark.parametrize("rating", [-1, 10.5, "great", [9]])
def test_refused_ratings(rating):
    assert "from 0 to 10" in refusal(Feedback().label, rating)
