"""A 32-bit float is the number that a text file would show."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import recall_score

import monitor
from monitor.base import values

# As 64-bit floats, the first two fall short of their decimals and the others exceed them.
SCORES = np.array([0.7, 0.9, 0.1, 0.3], np.float32)
LABELS = [1, 1, 1, 1]


def in_pandas(cells, dtype=None):
    return pd.DataFrame({"out": pd.Series(cells, dtype=dtype), "label": LABELS})


def in_arrow(cells, dtype):
    return pa.table({"out": pa.array(cells, dtype), "label": LABELS})


LISTS, RECORDS = [[each] for each in SCORES], [{"p": each} for each in SCORES]
NESTED = {
    "list": ("out.0", in_arrow(LISTS, pa.list_(pa.float32()))),
    "array": ("out.0", in_arrow(LISTS, pa.list_(pa.float32(), 1))),
    "struct": ("out.p", in_arrow(RECORDS, pa.struct({"p": pa.float32()}))),
    "map": ("out.p", in_arrow(RECORDS, pa.map_(pa.string(), pa.float32()))),
}
TABLES = {
    "lazy": ("out", pl.LazyFrame({"out": SCORES, "label": LABELS})),
    "arrow": ("out", in_arrow(SCORES, pa.float32())),
    **{
        each: ("out", in_pandas(SCORES, each))
        for each in ("float32", "Float32", "float[pyarrow]", "category")
    },
    "objects": ("out", in_pandas(list(SCORES), object)),
    "vectors": ("out.0", in_pandas(list(SCORES[:, None]))),
    "dicts": ("out.p", in_pandas(RECORDS)),
    **NESTED,
    **{
        f"{name} in pandas": (path, table.to_pandas(types_mapper=pd.ArrowDtype))
        for name, (path, table) in NESTED.items()
    },
}


def recall(source, path, threshold):
    readings = monitor.evaluate(
        source, task="binary", fields={"score": path}, settings={"threshold": threshold}
    )
    return readings.filter(metric="recall")["value"].item()


@pytest.mark.parametrize(("path", "table"), TABLES.values(), ids=TABLES)
def test_a_score_meets_the_threshold_that_it_was_written_as(path, table):
    assert recall(table, path, 0.7) == recall_score(LABELS, SCORES >= 0.7)


def test_a_threshold_may_be_one_of_the_scores():
    for threshold in SCORES:
        assert recall(in_pandas(SCORES), "out", threshold) == recall_score(LABELS, threshold <= SCORES)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float[pyarrow]", "category"])
def test_a_missing_one_stays_missing(dtype):
    readings = monitor.evaluate(
        in_pandas(np.array([0.7, np.nan, 0.7, 0.7], np.float32), dtype),
        task="regression",
        fields={"prediction": "label", "label": "out"},
    )
    assert readings.filter(metric="labelled")["value"].item() == 3
    assert readings.filter(metric="mae")["value"].item() == pytest.approx(0.3, abs=1e-15)


def test_every_format_gives_the_same_bits(tmp_path):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(
        {"score": rng.random(500), "w": rng.random(500), "dose": rng.integers(1, 4, 500) / 10}
    ).cast(pl.Float32)
    rows = rows.with_columns(label=rng.integers(2, size=500))
    rows.write_parquet(tmp_path / "parquet")
    rows.write_ndjson(tmp_path / "json")
    rows.to_pandas().to_csv(tmp_path / "csv", index=False)
    options = {"task": "binary", "fields": {"weight": "w"}, "segments": ["dose"]}
    expected = monitor.evaluate(tmp_path / "csv", **options)
    assert set(expected["segment"]) == {"all", "0.1", "0.2", "0.3"}
    for source in (tmp_path / "parquet", tmp_path / "json", rows, rows.to_pandas()):
        assert monitor.evaluate(source, **options).equals(expected)


def test_the_digits_are_those_that_numpy_prints():
    floats = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    floats = floats[np.isfinite(floats)]
    expected = [float(np.format_float_scientific(each)) for each in floats]
    assert values.widened(pl.Series(floats)).to_list() == values.plain(floats) == expected
