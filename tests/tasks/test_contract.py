"""What every task must keep, whatever it measures."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.analysis import catalog
from monitor.analysis.readings import table
from monitor.base import values
from monitor.base.settings import DAY, SECOND
from monitor.config import model_config
from monitor.model import Model
from monitor.sources.decoders import decode_json
from monitor.sources.events import read_events
from monitor.stores.memory import MemoryStore
from monitor.tally import merge
from monitor.tally.codec import encode
from monitor.tasks import TASKS
from tests.tasks import generated
from tests.tasks.support import by_key, measures, metric_of, parsed, tallied, weighing

SIZE = 40


@pytest.fixture(params=TASKS)
def task(request):
    return TASKS[request.param]()


@pytest.fixture
def columns(task):
    return getattr(generated, task.name)(np.random.default_rng(1), SIZE)


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def rows(request, task, columns):
    return parsed(task, **columns, **weighing(np.random.default_rng(2), SIZE, request.param))


def sound(task, rows):
    """The readings, each of which has a finite value or a reason."""
    declared, measured = {metric.name: metric for metric in task.metrics}, measures(task, rows)
    found = by_key(measured.rows)
    assert {key for key in found if isinstance(key, str)} == {
        each.name for each in task.metrics if not each.classes
    }
    for key, (value, bounds, reason) in found.items():
        name, *classes = [key] if isinstance(key, str) else key
        assert len(classes) == declared[name].classes
        assert declared[name].interval or measured.values[name].interval is None
        if value is None:
            assert reason, key
            assert bounds is None
        else:
            assert np.isfinite([value, *(bounds or ())]).all()
    return found


def test_every_declared_metric_is_given_and_no_other(task, rows):
    found, tally = sound(task, rows), measures(task, rows).tally
    assert set(map(metric_of, found)) == {metric.name for metric in task.metrics}
    with np.errstate(all="ignore"):
        assert set(task.output_metrics(tally)) == {each.name for each in task.metrics if not each.labels}
        assert set(task.label_metrics(tally)) == {each.name for each in task.metrics if each.labels}
    assert all(found[name].bounds for name in task.headlines)


def test_every_declared_series_is_tallied(task, rows):
    tallies = {False: tallied(task.tally_outputs, rows), True: tallied(task.tally_labelled, rows)}
    assert all(each.name in tallies[each.labels] for each in task.distributions)
    coarse = type(task)(score_bits=3)
    for labels, tally_rows in enumerate((coarse.tally_outputs, coarse.tally_labelled)):
        assert encode(tallies[labels].rebinned(3, task.ranked)) == encode(tallied(tally_rows, rows))


def test_an_empty_window_has_reasons_and_no_values(task, rows):
    found = sound(task, rows.clear())
    counts = {metric.name for metric in task.metrics if metric.unit == "count"}
    assert {key for key, each in found.items() if each.value is not None} <= counts


def test_windows_of_one_or_two_rows(task, rows):
    for start in range(4):
        sound(task, rows.slice(start, 1 + start % 2))


@pytest.mark.parametrize("weight", [[0], [1e-300], [1e12], [0, 1e-10, 1e12, 1]], ids=str)
def test_extreme_weights(task, columns, weight):
    sound(task, parsed(task, **columns, weight=np.resize(weight, SIZE)))


def test_order_and_batching_change_no_byte(task, rows):
    shuffled = rows.sample(fraction=1, shuffle=True, seed=1)
    for tally_rows in (task.tally_outputs, task.tally_labelled, task.tally_samples):
        batches = (tallied(tally_rows, each) for each in (shuffled[:1], shuffled[1:15], shuffled[15:]))
        assert encode(merge(batches)) == encode(tallied(tally_rows, rows))


def test_subtracting_rows_leaves_no_trace(task, rows):
    for tally_rows in (task.tally_outputs, task.tally_labelled):
        left = merge([tallied(tally_rows, rows), tallied(tally_rows, rows[10:], sign=np.full(SIZE - 10, -1))])
        assert encode(left) == encode(tallied(tally_rows, rows[:10]))


def test_a_value_reads_the_same_from_any_source(task, columns):
    for name, given in columns.items():
        rule = task.outputs.get(name, task.label)
        cells = pl.Series([each if isinstance(each, str) else json.dumps(each) for each in given])
        typed = pl.read_json(json.dumps([{name: each} for each in given]).encode(), infer_schema_length=None)
        expected = rule.parse(values.series(given)).to_list()
        assert rule.parse(cells).to_list() == rule.parse(typed[name]).to_list() == expected


ODD = [
    None,
    "",
    "x",
    "[",
    -1e308,
    10**30,
    True,
    [],
    {},
    [None],
    [[1]],
    [{}],
    {"": 1},
    {"a": [1]},
    ["\0"],
    "\ud800",
]


def test_a_bad_value_harms_no_other(task, columns):
    for name, given in columns.items():
        rule = task.outputs.get(name, task.label)
        together = rule.parse(values.series([given[0], *ODD])).to_list()
        assert together == [rule.parse(values.series([each])).to_list()[0] for each in (given[0], *ODD)]
        assert all(rule.why(each) for each, read in zip(ODD, together[1:], strict=True) if read is None)


def test_a_name_means_one_thing_in_every_task():
    declared = [*catalog.COMMON, *(metric for task in TASKS.values() for metric in task().metrics)]
    assert len(set(declared)) == len({metric.name for metric in declared})


def test_live_equals_offline(task, columns, tmp_path):
    """Shuffled, redelivered and corrected events, with a restart after every batch."""
    rng, predictions, labels = np.random.default_rng(3), [], []
    for row in range(SIZE):
        event = {"id": row, "ts": 1 + row, "shop": row % 3, "w": 1 + row / 7}
        predictions.append(event | {name: each[row] for name, each in columns.items() if name != "label"})
        for delay in range(row % 3 if task.outputs else 1):
            labels.append(event | {"ts": 5 + row + delay, "label": columns["label"][row - delay]})
    topics = {"predictions": predictions, "labels": labels} if task.outputs else {"labels": labels}
    topics = {"predictions": predictions} if task.is_own_label else topics
    settings = {"label_wait": "10s", "grace": "2s", "windows": "2m", "segments": "shop", "score_bits": 10}
    settings |= {"task": task.name, "fields": {"weight": "w"}, "default_checks": False}
    config, store = model_config(settings | {name: name for name in topics}), MemoryStore()
    batches = [(topic, each) for topic, events in topics.items() for each in (events[:25], events[:15:-1])]
    for place in rng.permutation(len(batches)):
        topic, events = batches[place]
        model, records = (
            Model("model", config, store),
            decode_json([json.dumps(each).encode() for each in events], str),
        )
        assert not model.take(read_events(records, config, config.roles(topic)), records, DAY).rejections
        model.save()
        store.commit()
    model.advance(132 * SECOND)
    live = table([model.read()])

    for topic, events in topics.items():
        (tmp_path / f"{topic}.jsonl").write_text("\n".join(map(json.dumps, events)))
    files = [tmp_path / f"{topic}.jsonl" for topic in topics]
    replayed = monitor.replay(*files, settings=settings, step="1s", start=132, end=132)
    assert_frame_equal(live, replayed, check_exact=True)
    evaluated = monitor.evaluate(*files, settings=settings).select(pl.nth(range(6, 14)))
    settled = live.filter(pl.col("view") == "settled", pl.col("metric").is_in(evaluated["metric"].implode()))
    assert_frame_equal(settled[evaluated.columns], evaluated, check_exact=True)
    assert evaluated.filter(metric=task.headlines[0])["value"].count() >= 3
