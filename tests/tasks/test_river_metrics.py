import inspect

import numpy as np
import polars as pl
import pytest
from river import metrics as river
from sklearn import metrics as sk

import monitor
from monitor.config import model_config
from monitor.tasks.river_metrics import NEEDS, OF_POSITIVES
from tests.tasks.support import agree, estimates, measure, parsed

ARGUMENTS = {name: {"beta": 2} for name in NEEDS if "FBeta" in name} | {
    "MultiFBeta": {"betas": {"0": 1, "1": 2, "2": 0.5}, "weights": {"0": 1, "1": 3, "2": 2}}
}


def task(name, *metrics):
    return model_config({"task": name, "river_metrics": list(metrics)}).task


def noisy(rng, size, classes, right=0.6):
    label = rng.integers(0, classes, size)
    prediction = np.where(rng.random(size) < right, label, rng.integers(0, classes, size))
    return {"label": label.astype(str).tolist(), "prediction": prediction.astype(str).tolist()}


def test_every_confusion_matrix_metric_of_river_is_known():
    takes_a_matrix = {
        name
        for name in river.__all__
        if inspect.isclass(kind := getattr(river, name)) and "cm" in inspect.signature(kind).parameters
    }
    assert set(NEEDS) == takes_a_matrix - {"ClassificationReport", "Sensitivity"}


@pytest.mark.parametrize("name", NEEDS)
def test_a_metric_is_what_river_gives_row_by_row(name):
    binary, arguments = name in OF_POSITIVES, ARGUMENTS.get(name, {})
    rows = noisy(np.random.default_rng(0), 300, 2 if binary else 3)
    oracle = getattr(river, name)(**arguments, **({"pos_val": "1"} if binary else {}))
    for pair in zip(rows["label"], rows["prediction"], strict=True):
        oracle.cm.update(*pair)
    ours = task("binary" if binary else "multiclass", {name: arguments})
    found = estimates(ours, parsed(ours, **rows))[ours.metrics[-1].name]
    assert found.value == pytest.approx(oracle.get(), rel=1e-12)
    lower, upper = found.bounds
    assert lower < found.value < upper < lower + 0.25


@pytest.mark.parametrize("name", NEEDS)
def test_a_handful_of_rows_gives_a_number_or_a_reason(name):
    rng, binary = np.random.default_rng(1), name in OF_POSITIVES
    ours = task("binary" if binary else "multiclass", {name: ARGUMENTS.get(name, {})})
    for size in (1, 2, 2, 3, 3, 4, 5):
        value = measure(ours, **noisy(rng, size, 2 if binary else 3))[ours.metrics[-1].name]
        assert value is None or -1 <= value <= 1.1


@pytest.mark.parametrize(
    ("name", "label", "prediction", "reason"),
    [
        ("Precision", [1, 0], [0, 0], "no predicted positives"),
        ("Recall", [0, 0], [1, 0], "no positive labels"),
        ("Jaccard", [0, 0], [0, 0], "no positives, predicted or labelled"),
        ("MCC", [0, 1], [1, 1], "only one class is predicted"),
        ("CohenKappa", [1, 1], [1, 1], "there is only one class"),
        ("GeometricMean", [1, 1], [1, 0], "only one class is labelled"),
        ("Homogeneity", [1, 1], [1, 0], "only one class is labelled"),
        ("AdjustedRand", [0, 1], [1, 0], "the rows are all apart"),
        ("Accuracy", [], [], "no labelled predictions"),
    ],
)
def test_undefined_is_null_where_river_makes_up_a_number(name, label, prediction, reason):
    ours = task("binary", name)
    found = estimates(ours, parsed(ours, label=label, prediction=prediction))[ours.metrics[-1].name]
    assert (found.value, found.reason) == (None, reason)


def test_a_true_zero_stays_zero():
    found = measure(task("binary", "Jaccard", "CohenKappa"), label=[1, 0, 1, 0], prediction=[0, 0, 0, 0])
    agree(found, {"river_jaccard": 0, "river_cohen_kappa": 0})


def test_weights_count_where_river_can_take_them():
    rng = np.random.default_rng(2)
    rows, weight = noisy(rng, 200, 3), rng.integers(1, 40, 200) / 8
    found = measure(task("multiclass", "cohen_kappa", "Rand"), **rows, weight=weight)
    kappa = sk.cohen_kappa_score(rows["label"], rows["prediction"], sample_weight=weight)
    agree(found, {"river_cohen_kappa": kappa, "river_rand": None})


@pytest.mark.parametrize(("classes", "name"), [(2, "CohenKappa"), (10, "CohenKappa"), (10, "MacroJaccard")])
def test_an_interval_is_as_wide_as_samples_vary(classes, name):
    rng, ours = np.random.default_rng(3), task("multiclass", name)
    oracle = {
        "CohenKappa": sk.cohen_kappa_score,
        "MacroJaccard": lambda *rows: sk.jaccard_score(*rows, average="macro"),
    }
    samples = [noisy(rng, 1000, classes) for _ in range(60)]
    spread = np.std(
        [oracle[name](*(np.array(side, int) for side in each.values())) for each in samples], ddof=1
    )
    lower, upper = estimates(ours, parsed(ours, **samples[0]))[ours.metrics[-1].name].bounds
    assert upper - lower == pytest.approx(2 * 1.96 * spread, rel=0.3)


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("binary", ["CohenKapa"], "Did you mean 'CohenKappa'"),
        ("binary", ["ROCAUC"], "no confusion-matrix metric 'ROCAUC'"),
        ("multiclass", ["MCC"], "MCC does not suit this task"),
        ("clustering", ["Accuracy"], "Choose from: AdjustedMutualInfo"),
        ("regression", ["CohenKappa"], "river_metrics: there is no such setting"),
        ("binary", ["FBeta"], "FBeta takes beta"),
        ("binary", [{"FBeta": {"beta": -1}}], "not a number above 0"),
        ("binary", [{"Jaccard": {"pos_val": 0}}], "Jaccard takes no arguments"),
        ("binary", [{"NormalizedMutualInfo": {"average_method": "mode"}}], "no average_method 'mode'"),
        ("binary", ["Rand", "rand"], "list each metric once"),
        ("binary", [3], "write names"),
    ],
)
def test_a_wrong_setting_says_what_to_write(kind, given, message):
    with pytest.raises(monitor.InputError, match=message):
        task(kind, *given)


def test_the_list_can_change_without_a_rebuild():
    plain = {"task": "binary", "label_wait": "1h"}
    assert model_config(plain).fingerprint() == model_config({**plain, "river_metrics": "Rand"}).fingerprint()


def test_checks_judge_them_in_evaluate_and_replay():
    rng = np.random.default_rng(4)
    events = pl.concat(pl.DataFrame(noisy(rng, 600, 3, right)) for right in (0.9, 0.9, 0.2))
    events = events.with_row_index("id").with_columns(ts=pl.col("id") * 6)
    check = {"metric": "river_cohen_kappa", "max_drop": 0.1, "name": "kappa"}
    settings = {
        "river_metrics": ["CohenKappa"],
        "checks": [check],
        "windows": "1h",
        "label_wait": 0,
        "grace": 0,
    }
    for readings in (
        monitor.evaluate(events, task="multiclass", settings=settings, split="1h"),
        monitor.replay(events, task="multiclass", settings=settings),
    ):
        assert readings.filter(pl.col("class") == "kappa")["value"].to_list()[1:] == [0, 1]
        last = readings.filter(metric="river_cohen_kappa", view="settled")["value"][-1]
        assert last == pytest.approx(
            sk.cohen_kappa_score(events["label"][-600:], events["prediction"][-600:])
        )


def test_the_bits_do_not_depend_on_how_class_names_hash():
    rows, ours = noisy(np.random.default_rng(5), 500, 10), task("multiclass", "MacroJaccard", "MutualInfo")
    renamed = (
        {side: [prefix + each for each in names] for side, names in rows.items()} for prefix in "abcdef"
    )
    found = [measure(ours, **each) for each in renamed]
    assert len({(each["river_macro_jaccard"], each["river_mutual_info"]) for each in found}) == 1


def test_the_daemon_exports_them_and_checks_them(embedded, daemon):
    rows, topic = noisy(np.random.default_rng(6), 200, 3), embedded.topic()
    records = pl.DataFrame(rows).with_row_index("id").with_columns(ts=pl.col("id") + 1_700_000_000)
    embedded.send(topic, records.to_dicts(), partition=0)
    own = {"river_metrics": ["CohenKappa"], "checks": [{"metric": "river_cohen_kappa", "min": 0.9}]}
    model = {"task": "multiclass", "predictions": topic, "label_wait": "1h", **own}
    live = daemon(embedded, {"m": model}, clock="events").start().ready()
    kappa = live.gauge("model_river_cohen_kappa", view="arrived", window="1d")
    assert kappa == pytest.approx(sk.cohen_kappa_score(rows["label"], rows["prediction"]))
    assert live.gauge("model_check_failing", check="river_cohen_kappa_min") == 1
