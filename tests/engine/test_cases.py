"""The rules of time and of the join, one small case each. Stamps are in seconds."""

from itertools import permutations

import polars as pl
import pytest

from monitor.base.settings import SECOND
from tests.engine.driver import Driver


def driver(**settings):
    return Driver(
        **{"task": "regression", "label_wait": "10s", "grace": "2s", "windows": ["20s"], **settings}
    )


def made(ts, prediction=0, id="a", **more):
    return {"id": id, "ts": ts, "prediction": prediction, **more}


def label(ts, value=0, id="a"):
    return {"id": id, "ts": ts, "label": value}


def one_by_one(events, **settings):
    model = driver(**settings)
    for each in events:
        model.send(each)
    return model


def test_two_ids_at_one_instant_both_count():
    model = one_by_one([made(1, 1), made(1, 3, "b"), label(1), label(1, id="b")])
    assert model.value(2, "mae") == 2


def test_redelivery_counts_once():
    model = one_by_one([made(0)] * 3 + [label(3)] * 2)
    assert [model.value(4, each) for each in ("predictions", "labelled", "labels_received")] == [1, 1, 1]


@pytest.mark.parametrize(("stamps", "counted"), [((0, 8, 16), 1), ((0, 11), 2)])
def test_a_retry_within_the_wait_of_any_other_is_a_repeat(stamps, counted):
    for order in permutations(stamps):
        assert one_by_one(map(made, order)).value(17, "predictions") == counted


def test_a_label_may_come_first_and_arrives_with_its_prediction():
    model = one_by_one([label(3), made(4)], windows=["1s"])
    assert [model.value(clock, "labelled", "arrived") for clock in (4, 5)] == [None, 1]


@pytest.mark.parametrize("labels", permutations([label(3, 0), label(7, 1)]))
def test_a_correction_moves_the_prediction_to_its_own_time(labels):
    model = one_by_one([made(0), *labels], windows=["1s"])
    assert [model.value(clock, "mae", "arrived") for clock in (4, 8)] == [None, 1]


@pytest.mark.parametrize(("ts", "labelled", "unmatched"), [(10, 1, 0), (10.000001, 0, 1)])
def test_the_wait_includes_its_edge(ts, labelled, unmatched):
    model = one_by_one([made(0), label(ts)])
    assert (model.value(11, "labelled"), model.value(11, "unmatched_ratio")) == (labelled, unmatched)


def test_one_label_serves_every_version():
    model = one_by_one([made(0, version="v1"), made(0, version="v2"), label(3)])
    assert [model.value(4, "labelled", segment=each) for each in ("all", "v1", "v2")] == [2, 1, 1]


def test_silence_means_nothing_until_the_wait_is_over():
    model = one_by_one([{"id": "a", "ts": 0, "score": 0.9}], task="binary", default_label=0)
    assert model.read(1).filter(view="recent", metric="precision").is_empty()
    assert [model.value(clock, "fp", "settled") for clock in (12, 13)] == [None, 1]
    assert [model.value(13, each, "settled") for each in ("labelled", "defaulted")] == [0, 1]


def test_a_recurring_id_takes_the_next_label():
    events = [made(0, 0), label(2, 1), made(5, 100), label(7, 103)]
    for order in (events, events[::-1], events[1::2] + events[::2]):
        assert one_by_one(order, ids="recurring").value(8, "mae") == 2


def test_late_future_and_delayed_events_are_told_apart():
    model = driver()
    model.advance(100)
    taken = model.send(made(87.9), made(88, id="b"), made(98, id="c"), made(3701, id="d"), wall=100 * SECOND)
    assert taken.rejections == {"late": 1, "future": 1}
    assert taken.outcomes == {"rejected": 2, "delayed": 1, "used": 1}
    assert model.value(100, "predictions") == 2


def test_bad_records_are_kept_with_their_places_and_harm_no_other():
    model = driver()
    model.send(made(0), b'{"id": "x", "ts', b"", b"\xff", made(1, id="b"))
    model.restart()
    assert model.value(2, "predictions") == 2
    letters = model.model.dead_letters()
    assert [(each.place, each.reason) for each in letters] == [
        (f"offset {n}", "malformed") for n in (3, 2, 1)
    ]


def test_only_the_newest_dead_letters_are_kept():
    model = driver()
    model.send(*[b"x"] * 10_003)
    letters = model.model.dead_letters()
    assert (len(letters), letters[0].place, letters[-1].place) == (10_000, "offset 10002", "offset 3")


def test_an_id_used_as_a_segment_fills_no_memory():
    model = driver(segments=["request"])
    for first in range(0, 100_000, 25_000):
        model.send(*(made(1, id=each, request=each) for each in range(first, first + 25_000)))
    rows = model.read(2).filter(view="recent", dimension="request", metric="predictions")
    assert (len(rows), rows.filter(segment="(other)")["value"].item()) == (201, 99_800)
    assert len(model.model.checkpoint.segments["request"]) == 200
    [warning] = [each for each in model.model.read().warnings if "constant" not in each]
    assert "'request'" in warning


def test_a_segment_gives_up_its_place_once_no_pane_holds_it():
    model = driver(segments=["shop"], limits={"segments": 1})
    model.send(made(0, shop="old"), made(1, id="b", shop="new"))
    assert model.value(2, "predictions", segment="(other)") == 1
    model.advance(1000)
    model.send(made(1000, id="c", shop="new"))
    assert model.value(1001, "predictions", segment="new") == 1


def test_a_class_past_the_limit_is_rejected():
    model = driver(task="multiclass", limits={"classes": 2})
    taken = model.send(*(made(ts, name, id=ts) for ts, name in enumerate("abca")))
    assert (taken.rejections, model.value(5, "predictions")) == ({"too_many_classes": 1}, 3)


def test_segments_are_crossed_cut_at_edges_and_missing():
    model = driver(segments=[["country", "device"], {"field": "amount", "edges": [10, 100]}])
    model.send(
        made(0, id=1, country="DE", device="ios", amount=10),
        made(0, id=2, country="DE", amount=9.99),
        made(0, id=3, country="DE", device="ios"),
    )
    rows = model.read(1).filter(pl.col("dimension") != "all", view="recent", metric="predictions")
    assert set(rows["dimension", "segment", "value"].rows()) == {
        ("country,device", "DE,ios", 2),
        ("country,device", "DE,(missing)", 1),
        ("amount", "10-100", 1),
        ("amount", "<10", 1),
        ("amount", "(missing)", 1),
    }


def test_a_window_from_before_the_first_event_is_incomplete():
    model = one_by_one([made(5), made(24, id="b")])
    rows = (model.read(clock).filter(view="recent", metric="predictions") for clock in (24, 25))
    assert [each["reason"].item() for each in rows] == ["incomplete", None]


def test_an_id_past_its_limit_is_rejected_by_name_without_a_look_at_its_events(monkeypatch):
    driver = Driver(
        task="binary", label_wait="100s", grace="0s", ids="recurring", limits={"events_per_id": 50}
    )
    rows = [{"id": "unknown", "ts": second, "score": 0.5} for second in range(200)]
    driver.send(*rows[:40])
    assert driver.send(*rows[40:60], {"id": "a", "ts": 0, "score": 1}).outcomes == {
        "used": 11,
        "rejected": 10,
    }
    driver.advance(60)
    assert "The id 'unknown' reached 50 held events" in driver.model.read().warnings[0]
    with monkeypatch.context() as closed:
        closed.delattr(type(driver.model.held), "get")
        assert driver.send(*rows[60:70]).rejections == {"too_many_events": 10}
    assert "the id 'unknown' has too many events" in driver.model.dead_letters(1)[0].detail
    driver.restart()
    assert driver.send(rows[70]).rejections == {"too_many_events": 1}
    driver.advance(130)
    assert driver.send(*rows[130:140]).outcomes == {"used": 10}
    assert not driver.model.read().warnings
