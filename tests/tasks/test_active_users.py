import numpy as np
import polars as pl
import pytest

import monitor
from monitor.engine.deltas import USERS_KEPT
from monitor.tally import Words, gather, merge, sample
from monitor.tally.codec import encode
from tests.engine.driver import Driver


def active(users):
    rows = pl.DataFrame({"user": users}).with_columns(label=10)
    readings = monitor.evaluate(rows, task="feedback", fields={"user": "user"})
    return readings.filter(metric="active_users").select("value", "reason").row(0)


@pytest.mark.parametrize("users", [1, 10_000, USERS_KEPT - 1])
def test_exact_while_they_fit(users):
    assert active(np.arange(2 * users) % users) == (users, None)


@pytest.mark.parametrize("users", [USERS_KEPT, 50_000, 150_000])
def test_within_two_percent_beyond(users):
    assert active(np.arange(users)) == (pytest.approx(users, rel=0.02), "estimated, to within 2%")


def test_a_user_is_an_id_and_a_blank_is_nobody():
    assert active(["7", "7.0", "007", "", None]) == (2, None)


def test_more_users_take_no_more_room_however_they_are_batched():
    def tallied(start, end):
        users, everyone = (
            pl.int_range(start, end, eager=True),
            Words(["all"], np.zeros(end - start, np.int64)),
        )
        return gather({"users": sample(users.cast(pl.String), USERS_KEPT)}, [], [everyone])

    batches = [tallied(start, start + 40_000) for start in (60_000, 0, 30_000)]
    assert len(batches[0]) == len(merge(batches)) == USERS_KEPT
    assert encode(merge(batches)) == encode(tallied(0, 100_000))


def test_a_user_is_active_until_their_last_prediction_leaves_the_window():
    model = Driver(
        task="regression",
        label_wait="1s",
        grace="1m",
        windows=["10s"],
        segments=["app"],
        fields={"user": "by"},
    )
    visits = [(1, "ann", "web"), (2, "bob", "web"), (8, "ann", "ios")]
    model.send(*({"id": ts, "ts": ts, "prediction": 0, "by": by, "app": app} for ts, by, app in visits))
    assert [model.value(10, "active_users", segment=each) for each in ("all", "web", "ios")] == [2, 2, 1]
    assert model.value(12, "active_users") == 2
    model.restart()
    assert [model.value(clock, "active_users") for clock in (13, 18, 19)] == [1, 1, None]
