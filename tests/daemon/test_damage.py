"""Windows that have lost events say so, and page nobody for the model. Windows that have not, do neither."""

import subprocess
import sys
import time

import polars as pl
import pytest

from tests.daemon.scenes import events, just_now, one_partition_each, send

HOUR, DAY = 3600, 86_400
MONDAY = 1_700_438_400
CHECKS = [
    {"name": "precise", "metric": "precision", "min": 0.6},
    {"name": "busy", "metric": "predictions", "min": 10, "view": "settled"},
]


def fraud(days, delay):
    """A prediction every ten minutes, all positive. Three in four get a label, so precision is 0.75."""
    stamps = range(MONDAY, MONDAY + round(days * DAY), 600)
    predictions = [
        {"id": number, "ts": ts, "score": 0.9 - number % 5 / 100} for number, ts in enumerate(stamps)
    ]
    labels = [
        {"id": each["id"], "ts": each["ts"] + delay, "label": 1} for each in predictions if each["id"] % 4
    ]
    return predictions, labels


def during(feed, start, end):
    return [event for event in feed if MONDAY + start * DAY <= event["ts"] < MONDAY + end * DAY]


def chargebacks(kafka, **settings):
    usual = {"label_wait": "4d", "default_label": 0, "windows": ["1d"], "segments": [], "checks": CHECKS}
    return one_partition_each(kafka, **usual | settings)


def reading(daemon, metric="precision", view="settled", **wanted):
    [row] = daemon.readings(view=view, dimension="all", metric=metric, **wanted)
    return row["value"], row["reason"]


def verdict(daemon, name):
    [row] = daemon.readings(metric="check_failing", **{"class": name})
    return row["value"], row["reason"]


def run(kafka, daemon, feeds, start, end, step=1):
    """Send these days, a step at a time."""
    for number in range(round((end - start) / step)):
        day = start + number * step
        send(kafka, daemon.config["models"]["m"], *(during(feed, day, day + step) for feed in feeds))
        daemon.catch_up()


def assert_damaged(daemon, reason):
    value, beside = reading(daemon)
    assert value < 0.6
    assert beside.startswith(reason) if reason != "incomplete" else beside == reason
    assert verdict(daemon, "precise") == (None, beside)
    assert verdict(daemon, "busy") == (0, None)
    assert daemon.gauge("model_window_incomplete", view="settled") == 1
    assert daemon.gauge("model_check_undefined", check="precise") == 1
    assert not daemon.gauge("model_check_failing", check="quality_drop")
    assert f"Some readings are {beside}" in daemon.page("/")


def assert_whole(daemon):
    assert reading(daemon) == (0.75, None)
    assert verdict(daemon, "precise") == (0, None)
    assert daemon.gauge("model_window_incomplete", view="settled") == 0


@pytest.mark.parametrize("delay", [3 * DAY, -3 * DAY], ids=["labels after", "labels first"])
def test_a_skipped_gap_in_the_labels_damages_predictions_a_wait_away(kafka, bench, delay):
    settings, feeds = chargebacks(kafka, on_gap="skip"), fraud(30, delay)
    feeds = feeds[0], during(feeds[1], 0, 30)
    daemon = bench(kafka, settings).start()
    run(kafka, daemon, feeds, 0, 9, step=9)
    assert_whole(daemon)
    send(kafka, settings, *(during(feed, 9, 11) for feed in feeds))
    kafka.delete_records(settings["labels"], 0, before=len(during(feeds[1], 0, 10.5)))
    settles = 9 + 1.25 - delay / DAY + 4
    run(kafka, daemon.start().catch_up(), feeds, 11, settles, step=settles - 11)
    assert_damaged(daemon, "incomplete")
    assert_damaged(daemon.start().catch_up(), "incomplete")

    run(kafka, daemon, feeds, settles, 21, step=21 - settles)
    assert_whole(daemon)
    assert verdict(daemon, "quality_drop") == (None, "incomplete")  # its reference is not whole yet
    assert verdict(daemon, "prediction_drift") == (0, None)
    run(kafka, daemon, feeds, 21, 29, step=8)
    assert daemon.gauge("model_window_incomplete") == 0


def test_a_gap_of_under_one_percent_is_told_and_silences_no_check(kafka, bench):
    settings, feeds = chargebacks(kafka, on_gap="skip", windows=["2d"]), fraud(12, HOUR)
    daemon = bench(kafka, settings).start()
    run(kafka, daemon, feeds, 0, 6, step=6)
    send(kafka, settings, *(during(feed, 6, 11) for feed in feeds))
    kafka.delete_records(settings["labels"], 0, before=len(during(feeds[1], 0, 6)) + 1)
    assert reading(daemon.start().catch_up()) == (215 / 288, "incomplete")
    assert (verdict(daemon, "precise"), daemon.gauge("model_window_incomplete")) == ((0, None), 0)


@pytest.mark.parametrize("kept_from", [5.5, 7], ids=["some are left", "none is left"])
def test_a_new_model_whose_label_topic_was_cut_shorter(kafka, bench, kept_from):
    settings, feeds = chargebacks(kafka), fraud(14, 3 * DAY)
    send(kafka, settings, *(during(feed, 0, 6.2) for feed in feeds))
    kafka.delete_records(settings["labels"], 0, before=len(during(feeds[1], 0, min(kept_from, 6.2))))
    daemon = bench(kafka, settings).start().catch_up()
    assert_damaged(daemon, "incomplete: the topics no longer held the oldest labels")
    run(kafka, daemon, feeds, 6.2, 12.2, step=6)
    assert_whole(daemon)


def test_an_old_label_that_was_sent_again_does_not_hide_a_cut(kafka, bench):
    settings, (predictions, labels) = chargebacks(kafka), fraud(6.2, HOUR)
    gone, kept = during(labels, 0, 5.5), during(labels, 5.5, 7)
    send(kafka, settings, predictions, [*gone, gone[0], *kept])
    kafka.delete_records(settings["labels"], 0, before=len(gone))
    assert_damaged(bench(kafka, settings).start().catch_up(), "incomplete: the topics no longer held")


@pytest.mark.parametrize("cut", [0, 2])
def test_a_young_model_is_judged_though_retention_has_cut_both_topics(kafka, bench, cut):
    settings, feeds = chargebacks(kafka), fraud(cut + 4.5, HOUR)
    send(kafka, settings, *feeds)
    for topic, feed in zip(("predictions", "labels"), feeds, strict=True):
        kafka.delete_records(settings[topic], 0, before=len(during(feed, 0, cut)))
    daemon = bench(kafka, settings).start().catch_up()
    assert reading(daemon) == (49 / 66, "incomplete")  # eleven hours have settled
    assert (verdict(daemon, "precise"), daemon.gauge("model_window_incomplete")) == ((0, None), 0)


@pytest.mark.parametrize("state", ["folder", "postgres"])
def test_a_label_loader_that_is_down_for_longer_than_grace(kafka, postgres, bench, state):
    settings, feeds = chargebacks(kafka), fraud(12, 4 * DAY - HOUR)
    daemon = bench(kafka, settings, **{"state": postgres.database()} if state == "postgres" else {}).start()
    run(kafka, daemon, feeds, 0, 7, step=7)
    run(kafka, daemon, (feeds[0], []), 7, 7.5, step=0.5)
    run(kafka, daemon, ([], feeds[1]), 7, 7.5, step=0.5)
    assert not daemon.report().rejections
    assert_damaged(daemon, "incomplete: labels missed their predictions")
    assert_damaged(daemon.start().catch_up(), "incomplete: labels missed their predictions")
    run(kafka, daemon, feeds, 7.5, 9, step=1.5)
    assert_whole(daemon)


def test_delayed_events_that_all_find_their_partners_mark_nothing(kafka, bench):
    settings, feeds = chargebacks(kafka), fraud(12, HOUR)
    daemon = bench(kafka, settings).start()
    run(kafka, daemon, feeds, 0, 7, step=7)
    run(kafka, daemon, feeds, 7.5, 8, step=0.5)
    run(kafka, daemon, ([], feeds[1]), 7, 7.5, step=0.5)
    run(kafka, daemon, (feeds[0], []), 7, 7.5, step=0.5)
    assert daemon.report().outcomes["delayed"] == 126
    assert daemon.gauge("model_window_incomplete") == 0


@pytest.mark.parametrize("feed", [0, 1], ids=["predictions", "labels"])
def test_a_backfill_that_is_mostly_late(kafka, bench, feed):
    settings, feeds = chargebacks(kafka), fraud(7, HOUR)
    daemon = bench(kafka, settings).start()
    for sent in (1 - feed, feed):
        kafka.send(settings[("predictions", "labels")[sent]], feeds[sent])
        daemon.catch_up()
    reason = f"incomplete: {('predictions', 'labels')[feed]} were rejected as late"
    assert verdict(daemon, "precise") == (None, reason)
    assert verdict(daemon, "busy") == ((None, reason), (0, None))[feed]
    assert daemon.gauge("model_window_incomplete", view="settled") == 1
    assert daemon.gauge("model_window_incomplete", view="recent") == 0


def test_late_copies_of_what_a_replayed_state_counts_mark_nothing(kafka, bench, tmp_path):
    settings, feeds = chargebacks(kafka), fraud(14, 3 * DAY)
    daemon = bench(kafka, settings, state=str(tmp_path / "state"))
    daemon.start().close()
    for name, feed in zip(("p.csv", "l.csv"), feeds, strict=True):
        pl.DataFrame(during(feed, 0, 10)).write_csv(tmp_path / name)
    flags = f"p.csv l.csv --step 1d --config {daemon.config_file} --state state --discard-history"
    subprocess.run(
        [sys.executable, "-m", "monitor", "replay", *flags.split()], cwd=tmp_path, capture_output=True
    )
    send(kafka, settings, *(during(feed, 0, 11) for feed in feeds))
    kafka.delete_records(settings["labels"], 0, before=100)
    assert_whole(daemon.start().catch_up())
    assert daemon.report().rejections["late"] > 500
    assert daemon.gauge("model_window_incomplete") == 0
    assert "after their stamps" not in warnings(daemon)


def warnings(daemon):
    return " ".join(daemon.catch_up().report().snapshot.warnings)


@pytest.mark.parametrize("grace", ["1h", "26h"])
def test_a_producer_whose_clock_is_slow_is_named(kafka, bench, grace):
    check = {"name": "hourly", "metric": "precision", "min": 0.6, "window": "1h", "severity": "critical"}
    settings = one_partition_each(kafka, windows=["1h", "1d"], grace=grace, checks=[check])
    daemon = bench(kafka, settings, clock="wall").start().catch_up()
    send(kafka, settings, *events(50, time.time() - 2 * HOUR, apart=0.01, delay=0.1))
    assert "The check hourly cannot be judged: events are about 2h old" in warnings(daemon)
    assert "Is the producer's clock slow" in warnings(daemon.start())
    assert ("Most labels come about 2h after their stamps" in warnings(daemon)) == (grace == "1h")
    send(kafka, settings, *just_now(200, seed=1))
    assert not warnings(daemon)


def test_a_slow_clock_is_named_when_it_makes_every_event_late(kafka, bench):
    settings = one_partition_each(kafka, label_wait="30m")
    daemon = bench(kafka, settings, clock="wall").start().catch_up()
    send(kafka, settings, *events(50, time.time() - 2 * HOUR, apart=0.01, delay=0.1))
    assert "Most predictions come about 2h after their stamps" in warnings(daemon)


def test_label_records_with_no_label_are_counted_and_their_fields_shown(kafka, bench):
    settings, (predictions, labels) = one_partition_each(kafka, fields={"label": "outcome"}), events(100)
    send(kafka, settings, predictions, labels)
    daemon = bench(kafka, settings).start()
    assert "no value for 'outcome'. Is `fields.label` right? The newest has: 'id', 'ts', 'label'" in warnings(
        daemon
    )
    assert daemon.gauge("monitor_events_total", outcome="no_label") == len(labels)
    kafka.send(settings["labels"], [labels[-1] | {"outcome": 1}])
    daemon.catch_up()
    kafka.send(settings["labels"], labels)  # a feed that mostly says "not yet"
    assert not warnings(daemon)


def test_a_where_that_keeps_nothing_is_named(kafka, bench):
    topic = kafka.topic(1)
    settings = one_partition_each(kafka, predictions={"topic": topic, "where": {"country": "de"}})
    kafka.send(topic, events(1000)[0])
    assert f"`where` has kept none of the 1,020 records of topic {topic}" in warnings(
        bench(kafka, settings).start()
    )
