import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import mean_absolute_error, mean_pinball_loss

import monitor
from monitor.analysis.readings import table
from monitor.base.errors import InputError
from monitor.config import model_config
from monitor.tally import merge
from monitor.tally.codec import encode
from tests.engine.driver import Driver
from tests.tasks.support import tallied
from tests.tasks.test_contract import sound

LEVELS = {0.1: "p10", 0.5: "p50", 0.9: "p90"}
FIELDS = {"quantiles": LEVELS, "naive": "last"}
DAY = 86_400


def made(size=300, seed=0):
    rng = np.random.default_rng(seed)
    level = rng.gamma(8, 5, size).round()
    label, last = (level + rng.normal(0, 5, (2, size))).round()
    return pl.DataFrame({"p10": level - 6, "p50": level, "p90": level + 7, "last": last, "label": label})


def values(readings, segment="all"):
    rows = readings.filter(view="settled", segment=segment)["metric", "class", "value"].rows()
    return {(name, level) if level else name: value for name, level, value in rows}


@pytest.mark.parametrize("weighted", [False, True])
def test_the_metrics_are_those_of_scikit_learn(weighted):
    rows = made().with_columns(w=pl.int_range(pl.len()) % 3 + 1 if weighted else 1)
    found = values(
        monitor.evaluate(rows, task="regression", fields=FIELDS | ({"weight": "w"} if weighted else {}))
    )
    y, w = rows["label"], rows["w"].to_numpy()
    mae, naive = (mean_absolute_error(y, rows[name], sample_weight=w) for name in ("p50", "last"))
    losses = [
        mean_pinball_loss(y, rows[name], alpha=level, sample_weight=w) for level, name in LEVELS.items()
    ]
    expected = {
        "pinball_loss": np.mean(losses),
        "interval_coverage": np.average((rows["p10"] <= y) & (y <= rows["p90"]), weights=w),
        "interval_width": 13,
        "mae": mae,
        "relative_mae": mae / naive,
        **{
            ("quantile_coverage", str(level)): np.average(y <= rows[name], weights=w)
            for level, name in LEVELS.items()
        },
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_each_metric_is_over_the_rows_that_can_give_it():
    rows = pl.DataFrame(
        {
            "prediction": [1, 4, None],
            "lo": [None, 0, 0],
            "hi": [None, 2, 9],
            "last": [3, None, 0],
            "label": [2, 1, 5],
        }
    )
    fields = {"quantiles": {0.25: "lo", 0.75: "hi"}, "naive": "last"}
    found = values(monitor.evaluate(rows, task="regression", fields=fields))
    assert [found[name] for name in ("labelled", "mae", "relative_mae", "interval_width")] == [3, 2, 1, 5.5]
    readings = monitor.evaluate(rows[2:], task="regression", fields=fields)
    assert readings.filter(metric="mae")["reason"][0] == "there is no `prediction`, and no median"
    with pytest.raises(InputError, match=r"invalid_quantiles.*\n.*row 1: lo, hi"):
        monitor.evaluate(rows.with_columns(lo=1), task="regression", fields=fields)


def test_columns_of_those_names_are_not_read_unasked():
    rows = pl.DataFrame({"prediction": [1], "label": [2], "naive": ["yes"], "quantiles": ["x"]})
    assert not {"pinball_loss", "relative_mae"} & values(monitor.evaluate(rows, task="regression")).keys()


@pytest.mark.parametrize("given", ["p", {10: "a", 90: "b"}, {"low": "a"}, {0.5: "a", "0.50": "b"}, ["a"], {}])
def test_levels_must_be_between_0_and_1(given):
    with pytest.raises(InputError, match=r"fields\.quantiles: "):
        model_config({"task": "regression", "fields": {"quantiles": given}})


def test_swapped_quantiles_earn_a_warning(caplog):
    monitor.evaluate(made(), task="regression", fields={"quantiles": {0.1: "p90", 0.9: "p10"}})
    assert "swapped" in caplog.text


def test_every_forecast_of_a_target_takes_its_latest_actual():
    forecasts = pl.DataFrame({"id": "a", "ts": [1, 2, 2], "prediction": [100, 96, 96]})
    actuals = pl.DataFrame({"id": "a", "ts": [3, 4, 20], "label": [10, 100, 7]})
    found = values(
        monitor.evaluate(
            forecasts, actuals, task="regression", settings={"ids": "target", "label_wait": "5s"}
        )
    )
    assert (found["predictions"], found["mae"]) == (2, 2)
    timeless = monitor.evaluate(
        forecasts[:2].drop("ts"), actuals[1:2].drop("ts"), task="regression", settings={"ids": "target"}
    )
    assert values(timeless)["mae"] == 2


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y"])
@pytest.mark.parametrize("logged", ["cutoff", "horizon"])
def test_a_horizon_and_a_cutoff_give_each_other(logged, spelling, tmp_path):
    rows = made(90).with_columns(
        horizon=pl.int_range(pl.len()) % 3 + 1, number=20_530 + pl.int_range(pl.len()) // 3
    )
    rows = rows.with_columns(
        day=pl.col("number").cast(pl.Date).dt.strftime(spelling),
        cutoff=(pl.col("number") - pl.col("horizon")).cast(pl.Date).dt.strftime(spelling),
        label=pl.col("label").first().over("number"),
    )
    rows["day", logged, "p50"].write_csv(tmp_path / "forecasts.csv")
    rows["day", "label"].unique().write_csv(tmp_path / "actuals.csv")
    fields = {"id": "day", "prediction": "p50", "label_ts": "day"} | (
        {"ts": "cutoff", "horizon": {"from": "cutoff", "to": "day", "unit": "1d"}}
        if logged == "cutoff"
        else {"ts": {"time": "day", "minus": "horizon", "unit": "1d"}}
    )
    settings = {"ids": "target", "label_wait": "4d", "timezone": "Europe/Berlin"}
    files = tmp_path / "forecasts.csv", tmp_path / "actuals.csv"
    readings = monitor.evaluate(
        *files, task="regression", fields=fields, segments="horizon", settings=settings
    )
    for (horizon,), own in rows.group_by("horizon"):
        found = values(readings, str(horizon))
        assert (found["labelled"], found["mae"]) == (
            30,
            pytest.approx(mean_absolute_error(own["label"], own["p50"])),
        )


def test_live_forecasts_have_the_bits_of_a_replay_and_are_paired():
    rows = made(120).with_columns(id=pl.int_range(pl.len()) // 3, ts=1 + pl.int_range(pl.len()))
    forecasts = pl.concat(
        rows.drop("label").with_columns(pl.col("p50") + off, version=pl.lit(name))
        for name, off in (("v1", 0), ("v2", 1))
    )
    actuals = rows.select("id", "label", ts=pl.col("ts") + 4)
    settings = {"task": "regression", "ids": "target", "fields": FIELDS, "baselines": {"version": "v1"}}
    settings |= {"label_wait": "10s", "grace": "1m", "windows": ["3m"]}
    driver = Driver(**settings)
    for part in (
        pl.concat([forecasts, actuals], how="diagonal")
        .sample(fraction=1, shuffle=True, seed=0)
        .iter_slices(70)
    ):
        driver.send(
            *({name: each for name, each in row.items() if each is not None} for row in part.to_dicts())
        )
        driver.restart()
    driver.advance(132)
    live = table([driver.model.read()]).drop("model")
    replayed = monitor.replay(forecasts, actuals, settings=settings, step="1s", start=132, end=132)
    assert_frame_equal(live, replayed.drop("model"), check_exact=True)
    assert set(live.filter(view="arrived", metric="pinball_loss_difference")["reason"]) == {
        "incomplete; paired"
    }


@pytest.mark.slow
def test_the_intervals_hold_the_truth():
    windows, fields = 400, {"ts": "ts"} | FIELDS
    rows = made(windows * 200).with_columns(ts=DAY * (10 + pl.int_range(pl.len()) // 200))
    truth = values(monitor.evaluate(rows, task="regression", fields=fields))
    pieces = monitor.evaluate(rows, task="regression", fields=fields, split="1d").filter(view="settled")
    for name, level in (
        ("pinball_loss", None),
        ("interval_coverage", None),
        ("relative_mae", None),
        ("quantile_coverage", "0.9"),
    ):
        own = pieces.filter(pl.col("class").eq_missing(level), metric=name)
        value = truth[(name, level) if level else name]
        assert len(own) == windows
        assert 0.92 <= ((own["lower"] <= value) & (value <= own["upper"])).mean() <= 0.98


@pytest.mark.parametrize("size", [0, 1, 2, 40])
def test_any_window_has_values_or_reasons_and_batching_changes_no_byte(size):
    task = model_config({"task": "regression", "fields": FIELDS}).task
    quantiles = pl.struct(**{str(level): name for level, name in LEVELS.items()})
    rows = made(size).select("label", prediction=pl.lit(None, pl.Float64), quantiles=quantiles, naive="last")
    assert (("quantile_coverage", "0.9") in sound(task, rows)) == bool(size)
    parts = (tallied(task.tally_labelled, each) for each in (rows[:1], rows[1:]))
    assert encode(merge(parts)) == encode(tallied(task.tally_labelled, rows))


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_a_targets_time_may_be_spelt_differently_in_the_two_sources(zone):
    days = pl.Series(["2026-03-09", "2026-03-10"])
    forecasts = pl.DataFrame({"id": days, "prediction": [1, 2]})
    for spelt in (days.str.to_date(), days.str.to_datetime(), days + " 00:00:00"):
        actuals = pl.DataFrame({"id": spelt, "label": [2, 5]})
        settings = {"ids": "target", "timezone": zone}
        assert values(monitor.evaluate(forecasts, actuals, task="regression", settings=settings))["mae"] == 2


@pytest.mark.parametrize(
    ("unit", "day", "horizon", "cutoff"),
    [
        ("1mo", "2023-03-01", 1, "2023-02-01"),
        ("1mo", "2023-03-31", 1, "2023-02-28"),
        ("3mo", "2023-01-01", 2, "2022-07-01"),
        ("1y", "2024-01-01", 1, "2023-01-01"),
        ("1d", "2026-03-09", 1, "2026-03-08"),  # a day of 23 hours
        ("7d", "2026-11-02", 1, "2026-10-26"),
        ("1h", "2026-03-08 03:00", 2, "2026-03-08"),
    ],
)
def test_days_and_months_are_the_calendars(unit, day, horizon, cutoff):
    row = pl.DataFrame({"day": day, "h": horizon, "cutoff": cutoff, "prediction": 1, "label": 2})
    fields = {
        "ts": {"time": "day", "minus": "h", "unit": unit},
        "lead": {"from": "cutoff", "to": "day", "unit": unit},
    }
    given = {"task": "regression", "segments": "lead", "settings": {"timezone": "America/New_York"}}
    readings = monitor.evaluate(row, fields=fields, split="1h", **given).filter(
        view="settled", dimension="lead"
    )
    start = readings["start"].dt.convert_time_zone("America/New_York").dt.strftime("%F %R")
    assert (start[0], readings["segment"][0]) == (f"{cutoff} 00:00", str(horizon))


def test_tomorrow_is_a_day_ahead_at_any_hour_and_half_a_month_is_no_time():
    row = pl.DataFrame(
        {"day": "2026-01-15", "cutoff": "2026-01-14 23:00", "h": 0.5, "prediction": 1, "label": 2}
    )
    fields = {"lead": {"from": "cutoff", "to": "day", "unit": "1d"}}
    assert values(monitor.evaluate(row, task="regression", fields=fields, segments="lead"), "1")["mae"] == 1
    with pytest.raises(InputError, match="invalid_ts"):
        monitor.evaluate(row, task="regression", fields={"ts": {"time": "day", "minus": "h", "unit": "1mo"}})


@pytest.mark.parametrize(
    ("stamps", "said"),
    [
        ([3, 4], ""),
        ([3, 3], "same stamp for 1 target"),
        ([3, 12], "For 1 forecast the last actual came after"),
        ([None, None], "same stamp for 1 target"),
    ],
)
@pytest.mark.parametrize("command", [monitor.evaluate, monitor.replay])
def test_a_restatement_that_does_not_count_is_warned_of(command, stamps, said, caplog):
    forecasts = pl.DataFrame({"id": "a", "ts": [1, 2], "prediction": 100})
    actuals = pl.DataFrame({"id": "a", "ts": stamps, "label": [100, 10]})
    command(forecasts, actuals, task="regression", settings={"ids": "target", "label_wait": "10s"})
    assert [said in each for each in caplog.messages if "ctual" in each] == [True] * bool(said)
