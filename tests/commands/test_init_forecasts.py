"""What `init` writes for forecasts and signals gives the right numbers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, mean_pinball_loss

import monitor
from monitor.config import load_config
from tests.commands.cli import succeeds

EXAMPLES = Path(__file__).parents[2] / "examples"


def proposed(folder, *arguments):
    succeeds("init", *arguments, "-o", config := folder / "monitor.yaml")
    [model] = load_config(config).models.values()
    files = [each for each in arguments if isinstance(each, Path)]
    return model, monitor.evaluate(*files, config=config, max_rejected=0).filter(view="settled")


@pytest.mark.parametrize("logged", [["cutoff"], ["horizon"], ["cutoff", "horizon"]], ids="+".join)
@pytest.mark.parametrize(
    "step", ["D", pytest.param("MS", marks=pytest.mark.slow), pytest.param("h", marks=pytest.mark.slow)]
)
def test_every_forecast_counts_and_the_horizon_is_a_dimension(logged, step, tmp_path):
    rng, times = np.random.default_rng(0), pd.date_range("2020-01-01", periods=30, freq=step)
    actuals = pd.DataFrame([(name, each) for name in "abc" for each in times], columns=["unique_id", "ds"])
    actuals["y"] = rng.gamma(8, 5, len(actuals)).round(1)
    rows = [
        (name, times[at + ahead], times[at], ahead)
        for name in "abc"
        for at in range(26)
        for ahead in (1, 2, 3)
    ]
    both = pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "horizon"]).merge(actuals)
    both["yhat"] = (both["y"] + rng.normal(0, both["horizon"])).round(2)
    both[["unique_id", "ds", *logged, "yhat"]].to_csv(tmp_path / "forecasts.csv", index=False)
    actuals.to_csv(tmp_path / "actuals.csv", index=False)
    model, readings = proposed(tmp_path, tmp_path / "forecasts.csv", tmp_path / "actuals.csv")
    assert (model.task.name, model.ids) == ("regression", "target")
    assert readings.filter(dimension="all", metric="labelled")["value"].item() == len(both)
    found = dict(readings.filter(dimension="horizon", metric="mae")["segment", "value"].rows())
    expected = {
        str(ahead): mean_absolute_error(own["y"], own["yhat"]) for ahead, own in both.groupby("horizon")
    }
    assert found == pytest.approx(expected)


def as_one_table(forecasts, actuals):
    return [forecasts.merge(actuals)]


def with_other_names(forecasts, actuals):
    return forecasts.rename(columns={"ds": "target_date", "cutoff": "forecast_date"}), actuals


def with_midnights(forecasts, actuals):
    return forecasts.assign(ds=forecasts["ds"].dt.strftime("%F %T")), actuals


def of_two_models(forecasts, actuals):
    return pd.concat([forecasts.assign(model=name) for name in ("ets", "arima")]), actuals


@pytest.mark.parametrize("saved", [as_one_table, with_other_names, with_midnights, of_two_models])
def test_no_forecast_is_lost_however_the_tables_are_laid_out(saved, tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=30)
    actuals = pd.DataFrame([(name, day) for name in "abc" for day in days], columns=["unique_id", "ds"])
    actuals["y"] = rng.poisson(2, len(actuals))
    forecasts = pd.concat(actuals.assign(cutoff=actuals["ds"] - pd.Timedelta(days=n)) for n in (1, 2, 3))
    forecasts["yhat"] = rng.poisson(2, len(forecasts))
    tables = saved(forecasts.drop(columns="y"), actuals)
    for number, table in enumerate(tables):
        table.to_csv(tmp_path / f"{number}.csv", index=False)
    _, readings = proposed(tmp_path, *sorted(tmp_path.glob("*.csv")))
    assert readings.filter(dimension="all", metric="labelled")["value"].item() == len(tables[0])
    mae = readings.filter(dimension="all", metric="mae")["value"].item()
    assert mae == pytest.approx(mean_absolute_error(forecasts["y"], forecasts["yhat"]))
    assert set(readings.filter(dimension="horizon")["segment"]) == {"1", "2", "3"}


def test_a_judges_score_is_no_probability(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(99), "latency": rng.gamma(9, 99, 99), "judge_score": rng.random(99)})
    rows.to_csv(tmp_path / "log.csv", index=False)
    assert proposed(tmp_path, tmp_path / "log.csv")[0].task.signals == {
        "judge_score": "higher",
        "latency": "lower",
    }


def test_quantiles_and_restated_actuals(tmp_path):
    files = [EXAMPLES / "forecast" / f"{name}.csv" for name in ("predictions", "labels")]
    forecasts, actuals = map(pd.read_csv, files)
    both = forecasts.merge(actuals.sort_values("reported").groupby(["store", "day"], as_index=False).last())
    losses = [mean_pinball_loss(both["sold"], both[f"p{level}"], alpha=level / 100) for level in (10, 50, 90)]
    _, readings = proposed(tmp_path, *files)
    assert readings.filter(dimension="all", metric="pinball_loss")["value"].item() == pytest.approx(
        np.mean(losses)
    )


def test_signals(tmp_path):
    path = EXAMPLES / "signals" / "predictions.jsonl"
    model, readings = proposed(tmp_path, path)
    assert model.task.signals == {
        "judge": "higher",
        "refused": "lower",
        "latency": "lower",
        "cost": "lower",
        "tokens": None,
    }
    total = readings.filter(dimension="all", metric="tokens_sum")["value"].item()
    assert total == pd.read_json(path, lines=True)["tokens"].sum()
