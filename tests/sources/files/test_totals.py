import pytest
import xlsxwriter

from monitor.sources.files import text
from tests.commands.cli import succeeds

RECORDS = "id,prediction,label\na,1.5,2\nb,2.5,4\nc,5,3\n"


def evaluated(path, content=None):
    if content is not None:
        path.write_text(content, encoding="utf-8")
    return succeeds("evaluate", path, "--task", "regression", "--max-rejected", "0")


@pytest.mark.parametrize(
    "footer",
    [
        "Total,9,9",
        "\nGrand total:,9,\n,,",
        "Total,9",
        "TOTAL (3 rows),-,9",
        "Итого,9,9",
        "Total,9,9\nAverage,3,3",
        ",9,9",
    ],
)
def test_totals_change_nothing_and_are_named_once(footer, tmp_path):
    found = evaluated(tmp_path / "a.csv", f"{RECORDS}{footer}\n")
    assert found.out == evaluated(tmp_path / "a.csv", RECORDS).out
    assert "3 rows read: 0 rejected" in found.err
    assert found.err.count("the totals at its end are left out") == 1


@pytest.mark.parametrize("last", ["d,9,9", "average,3,3", ",9,8", "totally,9,9"])
def test_a_last_record_counts(last, tmp_path):
    assert "4 rows read: 0 rejected" in evaluated(tmp_path / "a.csv", f"{RECORDS}{last}\n").err


@pytest.mark.parametrize(
    ("last", "rows"),
    [("4,6,Total,", 2), ("4,6,Total,checked", 2), ("2,,Total,", 2), ("4,6,All,", 2), ("2,3,total,z", 3)],
)
def test_other_words_and_places_need_sums_or_a_gap(last, rows, tmp_path):
    found = evaluated(tmp_path / "a.csv", f"prediction,label,id,note\n1,2,a,x\n3,4,b,y\n{last}\n")
    assert f"{rows} rows read: 0 rejected" in found.err


@pytest.mark.parametrize("rows", range(20, 30))
def test_totals_wherever_the_last_batch_begins(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 64)
    records = "".join(f"r{row},1,2\n" for row in range(rows))
    found = evaluated(tmp_path / "a.csv", f"id,prediction,label\n{records}Total,{rows},{2 * rows}\n\n\n")
    assert f"{rows} rows read: 0 rejected" in found.err


def test_totals_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(
            [["id", "prediction", "label"], ["a", 1, 2], ["b", 2, 4], ["Total", 3, 6]]
        ):
            sheet.write_row(row, 0, cells)
    said = evaluated(tmp_path / "a.xlsx").err
    assert "2 rows read: 0 rejected" in said
    assert "'Total, 3, 6'" in said
