import bz2
import csv
import gzip
import io
import json
import lzma
import random
import subprocess
import sys
import zipfile
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
import zstandard

from monitor.base import values
from monitor.base.errors import InputError
from monitor.sources.files import Wanted, paths_of, read_files, tables, text
from monitor.sources.records import MAX_RECORD_BYTES, excerpt

WANTED = Wanted(frozenset({"id", "ts", "score", "city"}), frozenset({"score"}), frozenset({"ts"}))
RULES = {"id": values.text, "ts": values.time, "score": values.number, "city": values.text}
CLEAN = "id,ts,score,city\n007,2024-03-01T14:05:00,0.5,Köln\n8,2024-03-13T00:00:00,1234.25,NA\n"
SEMICOLONS = CLEAN.replace(",", ";")
ROWS = list(csv.DictReader(io.StringIO(CLEAN)))
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
EXPECTED = {
    "id": ["007", "8"],
    "ts": [1709301900_000000, 1710288000_000000],
    "score": [0.5, 1234.25],
    "city": ["Köln", "NA"],
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 64)
    monkeypatch.setattr(tables, "BATCH_ROWS", 2)


def column(source, path, wanted=WANTED):
    rules = RULES | {"ts": lambda raw: values.time(raw, "UTC", wanted.time_format)}
    rule = rules.get(path, lambda raw: raw)
    return [value for batch in read_files(source, wanted) for value in rule(batch.column(path)).to_list()]


def read(source):
    return {path: column(source, path) for path in RULES}


def places(source, wanted=WANTED):
    return [
        (batch.place(row).partition(", ")[2], batch.broken.get(row))
        for batch in read_files(source, wanted)
        for row in range(len(batch))
    ]


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", content)
    return buffer.getvalue()


def parquet():
    pl.DataFrame(ROWS).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


SHEET = [
    ["Scores of March"],
    [],
    ["", "ID", "TS", "Score", "City"],
    ["", "007", datetime(2024, 3, 1, 14, 5), "0,5", "Köln"],
    [],
    ["", 8, 45364, 1234.25, "NA"],
]
FORMS = {
    "commas": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("Köln", '"Köln"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n") + ",,,,\n",
    "row numbers": "," + CLEAN.replace("\n", "\n0,", 2),
    "decimal commas": SEMICOLONS.replace("0.5", "0,5").replace("1234.25", "1.234,25"),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("1234.25", '"1\u202f234,25"'),
    "thousands, percent, currency": CLEAN.replace("0.5", "50%").replace("1234.25", '"$1,234.25"'),
    "mark": CLEAN.encode("utf-8-sig"),
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "titles": "Scores, March\nExported;2024\n\n" + CLEAN,
    "padded titles": "Scores;;;\nscore;0,7;;\n;;;\n" + SEMICOLONS,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n  \n"),
    "fenced": f"```csv\n{CLEAN}```\n",
    "joined files": CLEAN.replace("\n8", "\n\ufeffid,ts,score,city\n8"),
    "other headers": CLEAN.replace("id,ts,score,city", "ID, TS ,Score,CITY"),
    "gzip": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "zstd": zstandard.compress(LINES[:30].encode()) + zstandard.compress(LINES[30:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "json lines": LINES,
    "json lines from powershell": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2, ensure_ascii=False),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped array": json.dumps({"count": 2, "data": ROWS}),
    "pandas' json": pd.DataFrame(ROWS).to_json(),
    "parquet": parquet(),
    "gzipped parquet": gzip.compress(parquet()),
    "workbook": workbook(Notes=[["Read me"]], Scores=SHEET),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_result_of_a_clean_file(form, saved):
    assert read(saved(FORMS[form])) == EXPECTED


@pytest.mark.parametrize("form", ["utf-16", "crlf", "cp1252", "titles", "json array", "indented objects"])
def test_the_edges_of_chunks_do_not_show(form, saved, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 7)
    assert column(saved(FORMS[form]), "city") == EXPECTED["city"]


@pytest.mark.parametrize(
    ("city", "page"),
    [
        *((city, "cp1252") for city in ("São Tomé", "Köln", "café", "5 €", "Århus", "12 µs")),
        ("Москва Казань", "cp1251"),
        ("北京 上海 广州", "gbk"),
    ],
)
def test_a_code_page_is_guessed_aloud(city, page, saved, caplog):
    assert column(saved(CLEAN.replace("Köln", city).encode(page)), "city") == [city, "NA"]
    assert "is not UTF-8" in caplog.text


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("01/03/2024 14:05", "13/03/2024"),
        ("3/1/24 2:05 PM", "3/13/24 12:00:00 AM"),
        ("01.03.2024 14:05:00", "13.03.2024 00:00"),
        ("2024/03/01 15:05:00 +0100", "2024/3/13"),
        ("01-Mar-24 14:05", "March 13th, 2024"),
        ("Fri, 01 Mar 2024 14:05:00 GMT", "12/Mar/2024:17:00:00 -0700"),
        ("1709301900,0", "2024-03-13 0:00"),
    ],
)
def test_date_spellings(first, second, saved):
    assert column(saved(f"id;ts\na;{first}\nb;{second}\n"), "ts") == EXPECTED["ts"]


@pytest.mark.parametrize(
    ("content", "message", "setting", "expected"),
    [
        ('score\n7\n"1,234"\n', "line 3: '1,234'.*`decimal`", {"decimal": ","}, [7, 1.234]),
        ("id;score\na;1.234\n", "line 2: '1.234'.*`decimal`", {"decimal": ","}, [1234]),
        ("id;score\na;1,234\n", "`decimal`", {"decimal": "."}, [1234]),
        ("id;score\na;0,5\nb;0.5\n", "line 3: 'score' mixes", {"decimal": "."}, [None, 0.5]),
        (
            "ts\n01/03/2024 14:05\n",
            "line 2.*%d/%m/%Y %H:%M",
            {"time_format": "%d/%m/%Y %H:%M"},
            [1709301900e6],
        ),
        (
            "ts\n13/03/2024\n03/13/2024\n",
            "mixes.*`time_format`",
            {"time_format": "%d/%m/%Y"},
            [1710288e9, None],
        ),
    ],
)
def test_doubt_stops_and_names_the_setting_that_ends_it(content, message, setting, expected, saved):
    path = "ts" if "time_format" in setting else "score"
    with pytest.raises(InputError, match=message):
        column(saved(content), path)
    assert column(saved(content), path, replace(WANTED, **setting)) == expected


def test_three_decimals_between_commas_are_not_in_doubt(saved):
    assert column(saved("id,score\na,1.234\n"), "score") == [1.234]


def test_another_column_settles_a_doubt(saved):
    wanted = replace(WANTED, numbers=frozenset({"score", "label"}))
    assert column(saved("score;label\n1.234;0,5\n"), "score", wanted) == [1234]


@pytest.mark.usefixtures("small_batches")
def test_the_last_row_decides_the_first_batch(saved):
    path = saved(gzip.compress(("score;ts\n" + "1.234;03/01/2024 14:05\n" * 9 + "0,5;03/13/2024\n").encode()))
    assert column(path, "score") == [1234] * 9 + [0.5]
    assert column(path, "ts") == EXPECTED["ts"][:1] * 9 + EXPECTED["ts"][1:]


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (None, ["NA", None, None, "None", "1"]),
        (frozenset(), [None, None, None, "None", "1"]),
        (frozenset({"NA", "NULL"}), ["NA", None, "NULL", "None", "1"]),
    ],
)
def test_missing_markers(named, expected, saved):
    path = saved(
        "label;score;city\n" + "".join(f"{x};{x};{x}\n" for x in ["NA", "#N/A", "NULL", "None", "1,0"])
    )
    wanted = replace(WANTED, classes=frozenset({"label"}), named=named)
    assert column(path, "label", wanted) == expected
    assert next(read_files(path, wanted)).column("score").null_count() == 4
    assert column(path, "city", wanted)[:3] == ["NA", "#N/A", "NULL"]


@pytest.mark.parametrize(
    "content", ["score,label\nNaN,nan\n1,1\n", '{"score": NaN, "label": NaN}\n{"score": 1, "label": 1}']
)
def test_nan_is_a_missing_label_but_a_faulty_output(content, saved):
    wanted = Wanted(numbers=frozenset({"score", "label"}), outputs=frozenset({"score"}))
    [batch] = read_files(saved(content), wanted)
    assert [values.blank(batch.column(path))[0] for path in ("score", "label")] == [False, True]


@pytest.mark.parametrize(("stamp", "hint"), [("45352.5", "count of days"), ("20240301", "%Y%m%d")])
def test_numbers_that_look_like_dates_earn_a_warning(stamp, hint, saved, caplog):
    column(saved(f"ts\n{stamp}\n"), "ts")
    assert hint in caplog.text


def test_r_tells_namibia_from_a_missing_value(saved):
    path = saved('"","city","score"\n"1","NA",NA\n"2",NA,0.5\n"3","x,NA,y",1\n')
    assert column(path, "city") == ["NA", None, "x,NA,y"]
    assert column(saved('"city","score"\n1,1e-04\nNA,0.5\n'), "city") == ["1", None]
    assert column(saved('"city","score"\nDE,1\nNA,0.5\n'), "city") == ["DE", "NA"]


@pytest.mark.parametrize("chunk", [5, 2**20])
def test_each_row_knows_its_line_and_a_bad_one_harms_no_other(chunk, saved, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk)
    content = 'Tätle\n\nid,city\na,"two\nlines"\n\nb,x,y\nc\nd,"open\ne,"5"" disk"\nf,5" disk\n'
    path = saved(content.replace("\n", "\r\n").encode("utf-8-sig") + b'g,\xff\r\nh,"cut')
    assert column(path, "city") == ["two\nlines", None, None, None, '5" disk', '5" disk', None, None]
    assert places(path) == [
        ("line 4", None),
        ("line 7", "the line has more cells than the header"),
        ("line 8", "the line has fewer cells than the header"),
        ("line 9", "a quote is not closed, or text follows it"),
        ("line 10", None),
        ("line 11", None),
        ("line 12", "the line has bytes that are not in the file's encoding"),
        ("line 13", "a quote is not closed"),
    ]


def test_places_in_json_and_workbooks(saved):
    assert [place for place, _ in places(saved('{"id": 1}\n\n{"id":\n{"id": 2}'))] == [
        "line 1",
        "line 3",
        "line 4",
    ]
    assert places(saved(FORMS["indented array"])) == [("line 2, record 1", None), ("line 8, record 2", None)]
    assert places(saved(workbook(S=[*SHEET, ["", "Total", "", 1234.75]]))) == [
        ("sheet 'S', row 4", None),
        ("sheet 'S', row 6", None),
    ]


def test_a_row_of_totals_is_no_record_but_a_class_called_total_is(saved):
    assert column(saved("id,score\na,1\nb,2\nTotal,3\n"), "score") == [1, 2]
    assert column(saved("city,score\ntotal,1\ntax,2\ntotal,3"), "score") == [1, 2, 3]


@pytest.mark.parametrize("form", ["commas", "parquet", "json lines"])
def test_only_wanted_columns_are_read_but_a_dead_letter_shows_all(form, saved):
    [batch] = read_files(saved(FORMS[form]), Wanted(frozenset({"score"})))
    assert batch.names() == ["id", "ts", "score", "city"]
    assert batch.document(1) == ROWS[1]


def test_an_empty_cell_is_empty_text_and_a_header_alone_has_names(saved):
    assert column(saved('id,heard\na,\nb,""\n'), "heard", Wanted(whole=True)) == ["", ""]
    [batch] = read_files(saved("id,heard\n"), WANTED)
    assert (len(batch), batch.names()) == (0, ["id", "heard"])


@pytest.mark.parametrize(("head", "good"), [(b"id,city\n", b"a,b\n"), (b"", b'{"id": "a"}\n')])
def test_an_endless_line_is_one_broken_record(head, good, saved):
    path = saved(zstandard.compress(head + good + b"a," * (2 * MAX_RECORD_BYTES) + b"\n" + good))
    assert [why for _, why in places(path)] == [None, "the record is larger than 16 MiB", None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "data: the file is empty"),
        (bytes(range(256)), "data: this is not a CSV"),
        ("id,score,score\n1,2,3\n", "data, line 1: two columns are called 'score'"),
        ('[{"id": 1},\n{"id": }]', "data, line 2: not valid JSON"),
        ('[{"id": 1},\n{"id": 2}', "data, line 2: the file is cut off"),
        pytest.param('[{"id":' + "[" * 10**5, "data, line 1: the record is nested too deeply", id="deep"),
        *[
            pytest.param(FORMS[form][:-9], "data: cannot read the file", id=form)
            for form in ("gzip", "zstd", "xz", "zip", "parquet", "workbook")
        ],
    ],
)
def test_an_unreadable_file_is_named(content, message, saved):
    with pytest.raises(InputError, match=message):
        places(saved(content))


def test_an_arrow_file_is_not_taken_for_text(saved):
    with pytest.raises(InputError, match="this is not a CSV"):
        places(saved(pl.DataFrame(ROWS).write_ipc(None).getvalue()))


def test_folders_globs_and_lists(saved, tmp_path):
    first, second = saved(CLEAN, "logs/a[1].CSV"), saved(FORMS["zstd"], "logs/more/b.jsonl.zst")
    for name in ("logs/_SUCCESS", "logs/.a.csv", "logs/README.md", "logs/_temporary/c.csv"):
        saved("junk", name)
    assert paths_of(tmp_path / "logs") == paths_of([first, f"{tmp_path}/**/b*"]) == [first, second]
    shares = []
    assert sum(map(len, read_files(tmp_path / "logs", WANTED, shares.append))) == 4
    assert 0 < shares[0] < shares[-1] == 1
    with pytest.raises(InputError, match="no such file"):
        paths_of(tmp_path / "*.csv")


def test_partition_folders_are_columns(tmp_path):
    pl.DataFrame(ROWS).write_parquet(tmp_path / "out", partition_by="city")
    for path in paths_of(tmp_path):
        pl.read_parquet(path, hive_partitioning=False).drop("city").write_parquet(path)
    assert read(tmp_path) == EXPECTED


@pytest.mark.parametrize("form", ["utf-16", "gzip", "parquet", "workbook"])
def test_standard_input(form, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS[form])))
    assert column("-", "score") == EXPECTED["score"]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.Table.from_pylist])
def test_tables(make):
    table = make(ROWS * 2)
    assert read(table) == {path: found * 2 for path, found in EXPECTED.items()}
    assert places(table)[-1] == ("row 4", None)


def test_pandas_types():
    frame = pd.DataFrame(
        {
            "id": pd.array([2**60 + 1, None], dtype="Int64"),
            "score": [np.nan, 0.5],
            "city": pd.Categorical([7, "a"]),
            "items": [np.array([1, 2]), ("a",)],
        },
        index=pd.DatetimeIndex(["2024-03-01 15:05", None], tz="Europe/Berlin", name="ts"),
    )
    assert read(frame) == {
        "id": ["1152921504606846977", None],
        "ts": [EXPECTED["ts"][0], None],
        "score": [None, 0.5],
        "city": ["7", "a"],
    }
    assert column(frame, "items", Wanted(whole=True)) == [[1, 2], ["a"]]


def test_pandas_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas
from monitor.sources.files import Wanted, read_files
[batch] = read_files(pandas.DataFrame({"id": ["a", None]}), Wanted(whole=True))
assert batch.column("id").to_list() == ["a", None]
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_whatever_the_standard_library_writes_is_read_back(saved, monkeypatch):
    rng = random.Random(1)
    for _ in range(60):
        monkeypatch.setattr(text, "CHUNK_BYTES", rng.choice([50, 2**20]))
        rows = [
            [f"r{n}", *("".join(rng.choices('a,;|\t"\n é', k=rng.randrange(5))) for _ in "ab")]
            for n in range(8)
        ]
        csv.writer(
            buffer := io.StringIO(),
            delimiter=rng.choice(",;\t|"),
            quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        ).writerows([["id", "a", "b"], *rows])
        batches = read_files(saved(buffer.getvalue()), Wanted(whole=True))
        assert [list(row) for batch in batches for row in batch.frame.rows()] == rows


def test_a_damaged_file_is_read_or_refused_but_never_crashes(saved):
    rng = random.Random(2)
    outcomes = set()
    for _ in range(300):
        form = FORMS[rng.choice(list(FORMS))]
        content = bytearray(form.encode() if isinstance(form, str) else form)
        for _ in range(rng.randrange(1, 5)):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.randrange(4)] = bytes(
                rng.choices(b'",;\n\r\0\xff{}[]./%1 ', k=rng.randrange(4))
            )
        try:
            for batch in read_files(saved(bytes(content)), WANTED):
                for path, rule in RULES.items():
                    assert (raw := batch.column(path)) is None or len(rule(raw)) == len(batch)
                assert all(batch.place(row) and excerpt(batch, row) for row in range(len(batch)))
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("chunk", [5, 64, 2**20])
def test_what_is_filler_between_records_is_text_within_a_cell(saved, monkeypatch, chunk):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk)
    filler = '\n \n,\nid,city\n"",""\n```\n\n'
    path = saved(f'id,city\n1,a{filler}2,"b{filler}c"{filler}3,d\n')
    assert column(path, "city", Wanted(frozenset({"city"}))) == ["a", f"b{filler}c".replace('""', '"'), "d"]
    assert places(path) == [("line 2", None), ("line 9", None), ("line 23", None)]


@pytest.mark.parametrize("writer", ["polars", "pyarrow"])
def test_parquet_cut_by_bytes_gives_the_same_rows_and_places(tmp_path, monkeypatch, writer):
    monkeypatch.setattr(tables, "BATCH_BYTES", 300)
    types = {"enum": pl.Enum(["a"]), "pair": pl.Array(pl.String, 2), "map": pl.Map(pl.String, pl.Int64)}
    row = {
        "enum": "a",
        "pair": ["a", "b"],
        "map": {"a": 1},
        "boxes": [{"^a$": [1.5], "b": None}],
        "no": [None],
    }
    rows = [{"id": "x" * n} | (row if n % 3 else dict.fromkeys(row)) for n in range(50)]
    frame, path = pl.DataFrame(rows, schema_overrides=types), tmp_path / "rows.parquet"
    frame.write_parquet(path, row_group_size=20, use_pyarrow=writer == "pyarrow")
    for wanted in (Wanted(whole=True), Wanted(frozenset({"id"}))):
        batches = list(read_files(path, wanted))
        assert len(batches) > 4
        assert [each.document(at) for each in batches for at in range(len(each))] == rows
        assert places(path, wanted) == [(f"row {n + 1}", None) for n in range(50)]
