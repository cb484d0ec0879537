"""The nowcast through `replay`, against what later settled.

python -m benchmarks.nowcast errors   # error and coverage in each scenario, and the time to an alert
python -m benchmarks.nowcast onset    # steady, and half a day into a drift, on 100 other seeds
python -m benchmarks.nowcast classes  # the same for three classes
python -m benchmarks.nowcast nba      # real forecasts with simulated delays
python -m benchmarks.nowcast scores   # with no labels, beside isotonic calibration on the same test set
python -m benchmarks.nowcast loans [PYTHON]  # the same on NannyML's loans, and its CBPE if PYTHON has it
python -m benchmarks.nowcast alarms   # false alarms in steady traffic
python -m benchmarks.nowcast cost     # CPU time for a reading and an event, with and without the view
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.isotonic import IsotonicRegression

import monitor
from tests.analysis import fraud
from tests.analysis.fraud import DAY, HOUR, START, World, settled
from tests.engine.driver import Driver

SEEDS = 20
ALARM_STEP = "12h"
WATCHED = (300, 10, 90), (3000, SEEDS, 90), (100_000, 3, 30)  # predictions a day, seeds, days
CHANGE = 14  # four days have settled by then
STEADY = World(days=CHANGE + 1, change=CHANGE)
DRIFT = replace(STEADY, blindness=0.56)
SMALL = replace(DRIFT, daily=3000, days=CHANGE + 2)
# Each world, and the rows of the table: the days after its change at which it is read.
SCENARIOS = {
    DRIFT: {
        "steady": 0,
        "concept drift": 1,
        "concept drift, 6 h in": 0.25,
        "concept drift, half a day in": 0.5,
        "concept drift, 18 h in": 0.75,
    },
    replace(STEADY, shift=0.5): {"covariate shift": 1},
    replace(DRIFT, miscalibrated=True): {"miscalibrated": 0, "miscalibrated, drift": 1},
    replace(DRIFT, negative_delay=1): {"delays by class": 0, "delays by class, drift": 1},
    replace(DRIFT, loader=21): {"loader 3 h ago": 0, "loader 3 h ago, drift": 1},
    replace(DRIFT, loader=2, days=CHANGE + 2): {
        "loader 22 h ago": 0,
        "loader 22 h ago, drift": 1,
        "loader 22 h ago, drift, second day": 2,
    },
    SMALL: {
        "3,000 a day": 0,
        "3,000 a day, half a day in": 0.5,
        "3,000 a day, drift": 1,
        "3,000 a day, drift, second day": 2,
    },
    replace(STEADY, slower=1.25): {"delays 1.25 times as long": 1},
    replace(STEADY, slower=2): {"delays twice as long": 1},
    replace(STEADY, slower=0.5): {"delays half as long": 1},
}
SIMPLER = "labels so far", "scores alone", "weighted by delay"
NBA = Path(__file__).parents[2] / "shared/data/nba/nba_games.csv"
LOANS = Path(__file__).parents[2] / "shared/data/car_loan/car_loan.parquet"


def replayed(predictions, labels, settings, step, start, end):
    settings = settings | {"views": ["nowcast"]}
    readings = monitor.replay(predictions, labels, settings=settings, step=step, start=start, end=end)
    return readings.filter(view="nowcast").with_columns(pl.col("at", "start", "end").dt.epoch("s"))


def simpler(rows, start, now, world_settings, wait):
    """F1 by the labels so far, by the scores alone, and by the labels weighted by their delay."""
    threshold, silence = world_settings["threshold"], "default_label" in world_settings
    past = rows.filter(pl.col("ts") < now - wait)
    window = fraud.during(rows, start, now)
    flagged, known = (
        (window["score"] >= threshold).to_numpy(),
        (window["came"] < now).fill_null(False).to_numpy(),
    )
    label, ages = window["label"].to_numpy(), now - window["ts"].to_numpy()

    def f1(positive, negative):
        return 2 * positive[flagged].sum() / ((positive + negative)[flagged].sum() + positive.sum())

    def weighted(of):
        delays = past.filter(label=of).select(pl.col("came") - pl.col("ts")).to_series().drop_nulls().sort()
        return (known & (label == of)) / (delays.to_numpy().searchsorted(ages).mean() / len(delays))

    so_far, by_delay = 1.0 * known * label, weighted(1)
    chance = (
        IsotonicRegression(out_of_bounds="clip").fit(past["score"], past["label"]).predict(window["score"])
    )
    return {
        "labels so far": f1(so_far, 1 - so_far if silence else known - so_far),
        "scores alone": f1(chance, 1 - chance),
        "weighted by delay": f1(by_delay, 1 - by_delay if silence else weighted(0)),
    }


class Score:
    """Errors and coverage, gathered for one row of a table."""

    def __init__(self):
        self.errors, self.held, self.null = defaultdict(list), defaultdict(list), []

    def add(self, readings, truth, others=None):
        found = {row[0]: row[1:] for row in readings["metric", "value", "lower", "upper"].iter_rows()}
        first = next(iter(truth))
        self.null.append(found[first][0] is None)
        for name, value in (others or {}).items():
            self.errors[name].append(value - truth[first])
        for name, (value, lower, upper) in ((name, found[name]) for name in truth if not self.null[-1]):
            self.errors[name].append(value - truth[name])
            self.held[name].append(lower <= truth[name] <= upper)

    def cells(self, metrics, others):
        def mean(found, form):
            return format(np.abs(found).mean(), form) if found else ""

        errors = [mean(self.errors[name], ".3f") for name in (*others, *metrics)]
        return (
            *errors,
            *(mean(self.held[name], ".0%") for name in metrics),
            f"{sum(self.null)} of {len(self.null)}",
        )


def show(scores, metrics=("f1", "roc_auc", "average_precision"), others=SIMPLER):
    """Each row as soon as it is known."""
    columns = [*others, *metrics, *(f"{name} held" for name in metrics), "null"]
    print(f"| | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 1) + "|")
    for name, score in scores:
        print(f"| {name} | {' | '.join(score.cells(metrics, others))} |", flush=True)


def failing(readings):
    return readings.filter(metric="check_failing", **{"class": "quality_drop"}).sort("at")


def scenarios():
    changed = START + CHANGE * DAY
    for world, moments in SCENARIOS.items():
        scores, alerts = defaultdict(Score), []
        for seed in range(SEEDS):
            predictions, labels, rows = world.events(seed)
            step = {DRIFT: "2h", SMALL: "4h"}.get(world, "1d")
            readings = replayed(predictions, labels, world.settings, step, changed, START + world.days * DAY)
            for name, days in moments.items():
                now = changed + round(days * DAY)
                truth = settled(fraud.during(rows, now - DAY, now), world.settings["threshold"])
                others = simpler(rows, now - DAY, now, world.settings, world.wait * DAY)
                scores[name].add(readings.filter(at=now), truth, others)
            alerts.append(((failing(readings).filter(value=1)["at"].min() or np.inf) - changed) / HOUR)
        yield from scores.items()
        if world in (DRIFT, SMALL):
            print(f"Hours to the alert at {world.daily:,} a day:", *sorted(alerts), file=sys.stderr)


def errors():
    show(scenarios())


def onset():
    scores, changed = defaultdict(Score), START + CHANGE * DAY
    for seed in range(200, 300):
        predictions, labels, rows = DRIFT.events(seed)
        readings = replayed(predictions, labels, DRIFT.settings, "12h", changed, changed + 12 * HOUR)
        for name, now in {"steady": changed, "half a day in": changed + 12 * HOUR}.items():
            scores[name].add(readings.filter(at=now), settled(fraud.during(rows, now - DAY, now)))
    show(scores.items(), others=())


def classes():
    scores, changed = defaultdict(Score), START + 5 * DAY
    for seed in range(SEEDS):
        predictions, labels, rows = fraud.three_classes(seed, daily=5000, days=6, change=5)
        readings = replayed(predictions, labels, fraud.THREE_CLASSES, "12h", changed, changed + DAY)
        for name, hours in {"steady": 0, "half a day in": 12, "concept drift": 24}.items():
            now = changed + hours * HOUR
            day = fraud.during(rows, now - DAY, now)
            scores[name].add(readings.filter(at=now), fraud.three_class_metrics(day))
    show(scores.items(), ("f1_macro", "accuracy", "roc_auc_macro", "average_precision_macro"), ())


def nba(seeds=5):
    games = pl.read_csv(NBA, try_parse_dates=True).select(
        id=pl.int_range(pl.len()), ts=pl.col("date").dt.epoch("s"), score="prob1", label="prob1_outcome"
    )
    scores, wait = defaultdict(Score), 60 * DAY
    for name, of_loss in {"wins take 10 days, losses 20": 20, "only wins are reported": None}.items():
        settings = {"task": "binary", "label_wait": "60d", "windows": ["30d"], "threshold": 0.5}
        settings |= {} if of_loss else {"default_label": 0}
        for seed in range(seeds):
            mean = np.where(games["label"] == 1, 10, of_loss or np.nan) * DAY
            delay = -mean * np.log1p(
                -np.random.default_rng(seed).random(len(games)) * -np.expm1(-wait / mean)
            )
            rows = games.with_columns(came=(pl.col("ts") + pl.Series(delay)).fill_nan(None).floor())
            labels = rows.drop_nulls().select("id", ts="came", label="label")
            first, last = games["ts"].min() + 365 * DAY, games["ts"].max()
            readings = replayed(rows["id", "ts", "score"], labels, settings, "30d", first, last)
            for (now,), found in readings.partition_by("at", as_dict=True).items():
                month = fraud.during(rows, now - 30 * DAY, now)
                if len(month) >= 100:
                    scores[name].add(
                        found, settled(month, 0.5), simpler(rows, now - 30 * DAY, now, settings, wait)
                    )
    show(scores.items())


def from_scores(test, rows, settings, **more):
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "test.reference")
        monitor.evaluate(test, settings=settings, save_reference=saved)
        settings = settings | {"reference": saved, "fields": {"label": None}}
        return monitor.evaluate(rows.drop("label"), settings=settings, **more).filter(view="nowcast")


def scores():
    binary, three = (
        {"task": "binary", "threshold": fraud.THRESHOLD},
        fraud.THREE_CLASSES | {"label_wait": None},
    )
    kinds = {
        "binary": (binary, fraud.labelled, settled, fraud.by_isotonic),
        "three classes": (
            three,
            fraud.labelled_parcels,
            fraud.three_class_metrics,
            fraud.three_classes_by_isotonic,
        ),
    }
    print("| | test set | shift | metric | isotonic | nowcast | held |\n" + "|---" * 7 + "|")
    for (kind, (settings, make, measure, isotonic)), size, shift in product(
        kinds.items(), (1000, 10_000), (0, 0.5)
    ):
        score = Score()
        for seed in range(2 * SEEDS):
            test, rows = make(seed, size), make(1000 + seed, 20_000, shift=shift)
            score.add(from_scores(test, rows, settings), truth := measure(rows))
            for name, value in isotonic(test, rows).items():
                score.errors[f"isotonic {name}"].append(value - truth[name])
        for name in truth:
            theirs, ours = (np.abs(score.errors[each]).mean() for each in (f"isotonic {name}", name))
            held = np.mean(score.held[name])
            print(
                f"| {kind} | {size:,} | {shift} | {name} | {theirs:.4f} | {ours:.4f} | {held:.0%} |",
                flush=True,
            )


def loans(python=None):
    """The first half is the test set, and the second is estimated in ten pieces, as in NannyML's tutorial."""
    rows = pl.read_parquet(LOANS).select(score="y_pred_proba", prediction="y_pred", label="repaid")
    test, later = rows[:50_000], rows[50_000:]
    pieces, readings = list(later.iter_slices(5000)), from_scores(test, later, {"task": "binary"}, split=5000)
    truth = pl.DataFrame(settled(each, 0.5) for each in pieces)
    found = {
        "nowcast": {name: readings.filter(metric=name)["value"] for name in truth.columns},
        "isotonic": pl.DataFrame(fraud.by_isotonic(test, each, 0.5) for each in pieces),
    }
    if python:
        command = python, Path(__file__).with_name("cbpe.py"), LOANS
        quiet = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}
        found["NannyML"] = json.loads(subprocess.check_output(command, env=quiet))
    print(f"| | {' | '.join(found)} | held |\n" + "|---" * (len(found) + 2) + "|")
    for name, values in truth.to_dict().items():
        errors = (f"{np.abs(np.array(each[name]) - values.to_numpy()).mean():.4f}" for each in found.values())
        own = readings.filter(metric=name)
        print(
            f"| {name} | {' | '.join(errors)} | {values.is_between(own['lower'], own['upper']).sum()} of 10 |"
        )


def alarms():
    print("| predictions a day | days watched | false alarms | in 90 days | null |\n" + "|---" * 5 + "|")
    for daily, seeds, days in WATCHED:
        world, episodes, null = World(daily=daily, days=days + 12), 0, []
        for seed in range(seeds):
            span = START + 12 * DAY, START + world.days * DAY
            readings = replayed(*world.events(seed)[:2], world.settings, ALARM_STEP, *span)
            verdicts = failing(readings)["value"].fill_null(0).to_numpy()
            episodes += int((np.diff(verdicts, prepend=0) > 0).sum())
            null.append(readings.filter(metric="roc_auc")["value"].is_null().mean())
        rate = episodes / (seeds * days) * 90
        print(f"| {daily:,} | {seeds} x {days} | {episodes} | {rate:.2f} | {np.mean(null):.1%} |", flush=True)


def timings(settings, events):
    """CPU seconds for an event in a backlog, for a reading after new events, and for one after none."""
    driver, live = Driver(**settings), events[-600:]
    started = time.process_time()
    for first in range(0, len(events) - len(live), 5000):
        batch = events[first : min(first + 5000, len(events) - len(live))]
        driver.send(*batch)
        driver.advance(batch[-1]["ts"])
    taking, busy, idle = (time.process_time() - started) / (len(events) - len(live)), [], []
    for first in range(0, len(live), 10):
        driver.send(*live[first : first + 10])
        driver.advance(live[first + 9]["ts"])
        for times in (busy, idle):
            started = time.process_time()
            driver.model.read()
            times.append(time.process_time() - started)
    return taking, np.median(busy), np.median(idle)


def cost():
    world = World(days=4, wait=2, delay=0.5, negative_delay=0.5)
    binary, three = world.events(0)[:2], fraud.three_classes(0, daily=20_000, days=4, change=4)[:2]
    cases = {
        "binary": (world.settings, binary),
        "binary, 10 segments": (world.settings | {"segments": ["shop"]}, binary),
        "binary, nothing settled": (world.settings | {"label_wait": "10d"}, binary),
        "three classes": (fraud.THREE_CLASSES, three),
    }
    print("| | an event, µs | a reading, ms | with nothing new, ms |\n" + "|---" * 4 + "|")
    for name, (settings, (predictions, labels)) in cases.items():
        events = predictions.with_columns(shop=pl.col("id") % 10).to_dicts() + labels.to_dicts()
        events = sorted(
            (each for each in events if each["ts"] < START + 4 * DAY), key=lambda each: each["ts"]
        )
        without, with_ = (
            np.array(timings(settings | {"windows": ["1h", "1d"]} | views, events)) * [1e6, 1e3, 1e3]
            for views in ({"views": ["recent", "arrived", "settled"]}, {})
        )
        cells = (f"{before:.1f} → {after:.1f}" for before, after in zip(without, with_, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (errors, onset, classes, nba, scores, loans, alarms, cost)}
    name, *given = sys.argv[1:] or [""]
    parts[name](*given) if name in parts else sys.exit(__doc__)
    print(f"\n{time.process_time():.0f} s of CPU")
