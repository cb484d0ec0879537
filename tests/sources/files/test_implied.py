import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.sources.files import Wanted, read_files, tables


def column(source, name):
    batches = read_files(source, Wanted(frozenset({name, "score"})))
    return [value for batch in batches for value in batch.column(name).to_list()]


@pytest.mark.parametrize("index", [range(5), range(100, 110, 2), range(3, -12, -3)])
def test_a_named_range_index_is_a_column(index, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 2)
    frame = pd.DataFrame({"score": [0.5] * 5}, pd.RangeIndex.from_range(index, name="order"))
    frame.to_parquet(path := tmp_path / "a[1].parquet", row_group_size=3)
    assert pq.read_schema(path).names == ["score"]
    assert column(path, "order") == column(pa.Table.from_pandas(frame), "order") == list(index)


def test_an_index_with_no_name_or_of_other_rows_is_none(tmp_path):
    frame = pd.DataFrame({"score": [0.1, 0.2, 0.3]})
    frame.to_parquet(tmp_path / "unnamed.parquet")
    pq.write_table(pa.Table.from_pandas(frame.rename_axis("id")).slice(1), tmp_path / "stale.parquet")
    assert [batch.names() for batch in read_files(tmp_path, Wanted(whole=True))] == [["score"]] * 2


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda frame, path: frame.to_csv(path, index=False)),
        ("a.jsonl.gz", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("a.json", lambda frame, path: frame.to_json(path)),
        ("a.xlsx", lambda frame, path: frame.to_excel(path, index=False)),
        ("a.parquet", lambda frame, path: frame.to_parquet(path)),
    ],
)
def test_folders_are_columns_of_text_unless_the_file_has_its_own(name, write, tmp_path):
    for shop in ("007", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"):
        (folder := tmp_path / "city=Rome" / f"shop={shop}").mkdir(parents=True)
        write(pd.DataFrame({"score": [0.5], "city": ["Oslo"]}), folder / name)
    assert column(tmp_path, "shop") == ["007", None, "a/b"]
    assert column(tmp_path, "city") == ["Oslo"] * 3
    assert next(read_files(tmp_path, Wanted(frozenset({"score"})))).document(0)["shop"] == "007"


@pytest.mark.parametrize("content", ["id,score\na,1\nb,1,1,1\n", '{"score": 1}\n{"score":\n'])
def test_a_broken_line_takes_nothing_from_its_folder(content, tmp_path):
    (tmp_path / "shop=1").mkdir()
    (path := tmp_path / "shop=1" / "a").write_text(content)
    assert column(path, "shop") == ["1", None]
