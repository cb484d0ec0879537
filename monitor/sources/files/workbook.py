"""Excel workbooks. A sheet is read whole: the format allows it about a million rows."""

import logging
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from monitor.base import values
from monitor.base.errors import InputError
from monitor.sources.files import layout, totals
from monitor.sources.files.dates import SERIAL_DAYS
from monitor.sources.files.streams import File
from monitor.sources.files.wanted import Wanted
from monitor.sources.records import Place, Table, folded

MAX_UNPACKED_BYTES = 2**31

log = logging.getLogger("monitor")

_DAY_ZERO = datetime(1899, 12, 30)


def read_workbook(file: File, wanted: Wanted) -> Iterator[Table]:
    """The visible sheet whose header names the most wanted columns; among equals, the first."""
    try:
        _check_archive(file)
        with file.path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        sheets = [sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.height]
        if not sheets:
            raise InputError(f"{file.name}: the workbook is empty.")
        headers = [layout.header_row(_texts(_rows(sheet, layout.TOP_ROWS)), wanted) for sheet in sheets]
        most = max(matches for _, matches in headers)
        best = [
            (sheet, index) for sheet, (index, matches) in zip(sheets, headers, strict=True) if matches == most
        ]
        sheet, header = best[0]
        rows = _rows(sheet)
    except (CalamineError, zipfile.BadZipFile, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{file.name}: cannot read the file as a workbook: {error}.") from None
    if len(best) > 1:
        log.warning(f"{file.name} has several sheets like {sheet.name!r}. Only that one is read.")
    file.done = 1.0
    numbers = _filled(rows, header)
    last = _texts([rows[number] for number in numbers[-totals.MOST_ROWS :]])
    if count := totals.count(last, lambda at: values.verbatim(values.series([rows[n][at] for n in numbers]))):
        numbers, file.warning = numbers[:-count], totals.warning(file.name, last[-count])
    yield _table(rows, header, numbers, wanted, f"{file.name}, sheet {sheet.name!r}")


def _check_archive(file: File) -> None:
    if zipfile.is_zipfile(file.path):
        with zipfile.ZipFile(file.path) as archive:
            if not {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
                raise InputError(
                    f"{file.name}: a zip archive must hold just one file. Unpack it to a folder."
                )
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{file.name}: the workbook unpacks to more than 2 GiB. Save it as CSV.")


def _rows(sheet: CalamineSheet, most: int | None = None) -> list[list[Any]]:
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, nrows=most)
    # A value that is merged down a column belongs to each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _texts(rows: list[list[Any]]) -> list[list[str]]:
    return [values.verbatim(values.series(row)).fill_null("").to_list() for row in rows]


def _filled(rows: list[list[Any]], header: int) -> list[int]:
    return [
        number
        for number in range(header + 1, len(rows))
        if rows[number] != rows[header]
        and any(type(cell) is not str or cell.strip() for cell in rows[number])
    ]


def _table(rows: list[list[Any]], header: int, numbers: list[int], wanted: Wanted, sheet: str) -> Table:
    names = layout.column_names(_texts([rows[header]])[0], wanted, f"{sheet}, row {header + 1}")
    times = {folded(path) for path in wanted.times}
    columns = {}
    for index, name in enumerate(names):
        cells = [rows[number][index] for number in numbers]
        columns[name] = values.series([_dated(cell) for cell in cells] if folded(name) in times else cells)
    return Table(pl.DataFrame(columns), lambda row: Place(sheet, "row", numbers[row] + 1))


def _dated(cell: Any) -> Any:
    """A date that has lost its format is a count of days."""
    if type(cell) in (int, float) and SERIAL_DAYS[0] <= cell < SERIAL_DAYS[1]:
        return _DAY_ZERO + timedelta(milliseconds=round(cell * 86_400_000))
    return cell
