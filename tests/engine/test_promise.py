"""A reading depends only on the configuration, the set of events and the time."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.analysis.readings import table
from monitor.engine import timeline
from monitor.model import Model
from monitor.offline import spill
from monitor.stores import runs as storage
from tests.engine import oracle
from tests.engine.driver import Driver

WAIT, GRACE, WINDOW, END = 10, 4, 12, 60
SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))]


def traffic(rng):
    """Few ids and coarse stamps, so that repeats, corrections, ties and edges are all common."""
    predictions = {}
    for _ in range(90):
        key = {"id": rng.randrange(25), "ts": rng.randrange(2 * END) / 2, "version": rng.choice(["v1", "v2"])}
        content = {"prediction": rng.randrange(80) / 8, "country": rng.choice(["DE", "FR", "US"])}
        predictions.setdefault(tuple(key.values()), key | content)
    for each in rng.sample(list(predictions.values()), 10):
        shadow = each | {"version": "v2", "prediction": rng.randrange(80) / 8}
        predictions.setdefault((each["id"], each["ts"], "v2"), shadow)
    labels = [
        {"id": rng.randrange(30), "ts": rng.randrange(END // 2) * 2.0, "label": rng.randrange(80) / 8}
        for _ in range(110)
    ]
    return list(predictions.values()), labels


def model(seed):
    return {
        "task": "regression",
        "label_wait": f"{WAIT}s",
        "grace": f"{GRACE}s",
        "windows": [f"{WINDOW}s"],
        "segments": ["country"],
        "ids": ("unique", "target", "recurring")[seed % 3],
        "default_label": 3 if seed % 2 else None,
        "baselines": {"version": "v1"},
    }


def expected(predictions, labels, clock, settings):
    given = predictions, labels, clock, WINDOW, WAIT, GRACE, settings["ids"], settings["default_label"]
    differences = {(*key, "mae_difference"): each for key, each in oracle.differences(*given).items()}
    return oracle.readings(*given) | differences


def assert_matches(readings, wanted):
    names = list({metric for _, _, metric in wanted} | {"mae", "mae_difference", "predictions"})
    is_plain, is_difference = pl.col("dimension") != "version,country", pl.col("metric") == "mae_difference"
    readings = readings.filter(pl.when(is_difference).then(pl.col("value").is_not_null()).otherwise(is_plain))
    rows = readings.filter(pl.col("metric").is_in(names), pl.col("view") != "reference")
    found = {row[:3]: row[3] for row in rows.select("view", "segment", "metric", "value").iter_rows()}
    assert found == pytest.approx(wanted)


def deliver(driver, events, rng, until, on_turn=lambda clock, sent: None):
    """In any order within `grace`, some twice, in batches of any size, with restarts."""
    copies = events + rng.sample(events, len(events) // 4)
    queue = sorted(
        ((each["ts"] + rng.uniform(-3, GRACE), rng.random(), each) for each in copies), reverse=True
    )
    clock, sent = -5.0, []
    while clock < until:
        clock = min(until, clock + rng.choice([0.5, 1, 3, 9]))
        batch = []
        while queue and queue[-1][0] <= clock:
            batch.append(queue.pop()[2])
        rng.shuffle(batch)
        cut = rng.randrange(len(batch) + 1)
        for part in (batch[:cut], batch[cut:]):
            assert not driver.send(*part).rejections
        sent += batch
        driver.advance(clock)
        if rng.random() < 0.2:
            driver.restart()
        on_turn(clock, sent)


@pytest.fixture
def cramped(monkeypatch):
    """Sizes at which a hundred events take the paths of a hundred million."""
    monkeypatch.setattr(timeline, "_MOST_FRESH", 200)
    monkeypatch.setattr(timeline, "_MOST_PENDING", 100)
    monkeypatch.setattr(timeline, "_MOST_LOOSE", 300)
    monkeypatch.setattr(timeline, "_REWRITES", 0.5)
    monkeypatch.setattr(storage, "_UNSAVED_CELLS", 300)
    monkeypatch.setattr(timeline, "_CHUNK_PANES", 5)
    monkeypatch.setattr(spill, "MOST_BYTES", 1)
    monkeypatch.setattr(spill, "_BUCKETS", 3)
    monkeypatch.setattr(spill, "_PART_BYTES", 1)
    monkeypatch.setattr(spill, "MOST_CELLS", 4096)


@pytest.mark.parametrize("seed", SEEDS)
def test_live_readings_follow_the_rules_at_every_turn(seed, cramped):
    rng, settings = random.Random(seed), model(seed)
    predictions, labels = traffic(rng)
    driver = Driver(**settings)

    def compare(clock, sent):
        known = [each for each in sent if "prediction" in each], [each for each in sent if "label" in each]
        assert_matches(driver.read(clock), expected(*known, clock, settings))

    deliver(driver, predictions + labels, rng, END + 30, compare)


@pytest.mark.parametrize("seed", SEEDS)
def test_replay_follows_the_rules_at_every_step(seed, cramped):
    settings = model(seed)
    predictions, labels = traffic(random.Random(100 + seed))
    found = monitor.replay(
        pl.DataFrame(predictions), pl.DataFrame(labels), settings=settings, step="3s", end=90
    )
    assert found["at"].n_unique() == 30
    for (at,), readings in found.partition_by("at", as_dict=True).items():
        clock = at.timestamp()
        known = ([each for each in events if each["ts"] < clock] for events in (predictions, labels))
        assert_matches(readings, expected(*known, clock, settings))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_delivery_gives_the_bits_of_replay_and_evaluate(seed, cramped):
    rng = random.Random(200 + seed)
    predictions, labels = traffic(rng)
    # Equal stamps with other content, and numbers whose sums round.
    predictions += [
        each | {"prediction": rng.random(), "country": "FR"} for each in rng.sample(predictions, 15)
    ]
    predictions = [each | {"w": rng.random(), "prediction": each["prediction"] / 7} for each in predictions]
    settings = model(seed) | {"windows": ["6s", "2m"], "fields": {"weight": "w", "user": "id"}}
    clock, files = END + WAIT + GRACE + 1, (pl.DataFrame(predictions), pl.DataFrame(labels))
    replayed = monitor.replay(*files, settings=settings, step="5s", start=clock, end=clock)
    for _ in range(2):
        driver = Driver(**settings)
        deliver(driver, predictions + labels, rng, clock)
        assert_frame_equal(driver.read(clock), replayed, check_exact=True)

    columns = ["dimension", "segment", "metric", "value", "lower", "upper"]
    evaluated = monitor.evaluate(*files, settings=settings | {"score_bits": 10}, as_of=clock)
    settled = replayed.filter(view="settled", window="2m").join(evaluated[["metric"]], "metric", "semi")
    assert_frame_equal(settled[columns], evaluated[columns], check_exact=True, check_row_order=False)


@pytest.mark.slow
def test_old_panes_are_coarsened_and_dropped_without_changing_a_reading(cramped):
    rng = random.Random(1)
    events = [{"id": n, "ts": 7 * n, "prediction": rng.random(), "label": rng.random()} for n in range(500)]
    settings = {"task": "regression", "label_wait": "20s", "grace": "5s", "windows": ["10s", "2m"]}
    driver, sizes = Driver(**settings), []
    for start in range(0, 500, 10):
        driver.send(*events[start : start + 10])
        driver.read(7 * (start + 10))
        sizes.append(sum(len(value) for _, value in driver.store.scan(b"", b"\xff")))
    replayed = monitor.replay(pl.DataFrame(events), settings=settings, step="5s", start=3500, end=3500)
    assert_frame_equal(driver.read(3500), replayed, check_exact=True)
    # Settled ends at 3475, and the reference is the seven windows before it.
    reference = [each for each in events if 3475 - 8 * 120 <= each["ts"] < 3475 - 120]
    mae = sum(abs(each["prediction"] - each["label"]) for each in reference) / len(reference)
    assert replayed.filter(view="reference", metric="mae")["value"].item() == pytest.approx(mae)
    assert max(sizes[35:]) < 1.2 * max(sizes[15:25])


@pytest.mark.slow
def test_readings_do_not_depend_on_when_the_last_ones_were_taken(cramped):
    """Between two readings, the panes at the edges of the running totals are added up or dropped."""
    rng = random.Random(2)
    events = [{"id": n, "ts": n, "prediction": rng.random(), "label": rng.random()} for n in range(1400)]
    settings = {"task": "regression", "label_wait": "20s", "grace": "5s", "windows": ["40s", "2m"]}
    replayed = monitor.replay(pl.DataFrame(events), settings=settings, step="35s", start=1100, end=1400)
    driver = Driver(**settings)
    driver.send(*events[:1113])
    for turn, clock in enumerate(range(1120, 1401, 7)):
        driver.send(*events[clock - 7 : clock])
        driver.advance(clock)
        if turn % 5 == 0:
            expected = replayed.filter(pl.col("at").dt.epoch("s") == clock)
            assert_frame_equal(driver.read(clock), expected, check_exact=True)


@pytest.mark.slow
def test_verdicts_that_look_back_need_no_memory():
    """A fall and a drift, so slight that checks fail on short stretches, and go on failing between them."""
    rng = random.Random(3)
    predictions, labels = [], []
    for n in range(1500):
        ts, country = n / 12, rng.choice(["DE", "FR"])
        is_off = 90 < ts < 93 or (ts > 90 and rng.random() < 0.15)
        own = {"prediction": rng.random() + is_off, "x": rng.gauss(5 + 2 * is_off, 1), "country": country}
        predictions.append({"id": n, "ts": ts, **own})
        labels += [{"id": n, "ts": ts + delay, "label": rng.random()} for delay in (0.5, 6)[: 1 + n % 9 // 8]]
    checks = [
        {"metric": "mae", "max_rise": 0.05, "window": "6s", "dimension": "country", "min_labelled": 10},
        {"metric": "feature_mean", "max_rise": 0.1},
    ]
    settings = model(0) | {"features": [{"field": "x", "edges": [4, 5, 6]}], "checks": checks}
    settings |= {"baselines": {}, "windows": ["6s", "24s"], "views": ["recent", "arrived"]}
    driver, seen = Driver(**settings), []

    def verdicts(readings):
        return readings.filter(metric="check_failing")

    def compare(clock, sent):
        if clock > 92 and (clock == 136 or rng.random() < 0.6):
            seen.append(verdicts(driver.read(clock)))
            restarted = Model("model", driver.settings, driver.store)
            assert_frame_equal(verdicts(table([restarted.read()])), seen[-1], check_exact=True)

    deliver(driver, predictions + labels, rng, 136, compare)
    files = pl.DataFrame(predictions), pl.DataFrame(labels)
    replayed = monitor.replay(*files, settings=settings, step="4s", start=128, end=136)
    assert_frame_equal(verdicts(replayed).filter(at=seen[-1]["at"][0]), seen[-1], check_exact=True)
    reasons = " ".join(pl.concat(seen)["reason"].drop_nulls())
    assert all(each in reasons for each in ("in the newest", "not clearly recovered", "it began"))
