"""CSV, with a comma, semicolon, tab or bar between its cells.

Polars reads the lines that are regular: one whole record each, quoted by the book. Every other line is read
here, and either written again as a regular one or found to be broken. So one bad line harms no other.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.base.errors import InputError
from monitor.sources.files import layout, text, totals
from monitor.sources.files.streams import File
from monitor.sources.files.wanted import Wanted
from monitor.sources.records import MAX_RECORD_BYTES, TOO_LARGE, Place, Table, needed

_SEPARATORS = ",;\t|"
_TOP_CHARACTERS = 2**18
_MEASURED = re.compile(r"(?<![\w.])\d+\.\d{5}")  # more digits than a quantile that names a column has
_FILLER = re.compile(r"[\s\x1a\0]*|```\w*")  # also DOS's end mark, and the fence around text that was pasted
# The same characters, spelt out, which are matched twice as fast as `\s`.
_BLANK = "".join(filter(_FILLER.fullmatch, map(chr, range(0x3001))))


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: list[str]  # as written
    names: list[str]
    skip: int  # the lines up to the end of the header
    quotes_text: bool  # whether all text is in quotes, as R writes it, so that a bare NA is no text

    @property
    def filler(self) -> str:
        """A pattern for the usual lines that hold no record: empty cells, a fence, or the header again."""
        between, empty = re.escape(self.separator), '(?:" *+")?'
        lines = [rf"[{_BLANK}{between}]*", f"{empty}(?:{between}{empty}){{0,1000}}", r"```\w*+"]
        if not re.search(f'["\n{between}]', "".join(self.header)):
            lines += map(re.escape, (self.separator.join(self.header), _joined(self.header, self.separator)))
        # A look at its first character spares most records the rest.
        first = f'[{_BLANK}{between}"`\ufeff{re.escape(self.header[0][:1])}]'
        return f"(?={first})\ufeff?(?:{'|'.join(lines)})"


class _Unclosed(ValueError):
    """A quoted cell runs on to the end of the text."""


def sniff(file: File, wanted: Wanted) -> Dialect:
    """The separator and the header that make the best table of the top of the file."""
    top = ""
    for block in text.decoded(file):
        top += block[: 4 * _TOP_CHARACTERS] + "\n"
        if len(top) > _TOP_CHARACTERS:
            break
    if header := _by_savetxt(top):
        return Dialect(" ", header, layout.column_names(header, wanted, f"{file.name}, line 1"), 1, False)
    hint = re.match(r'"?sep=([,;\t|])"?\n', top)
    candidates = []
    for separator in hint[1] if hint else _SEPARATORS:
        rows, starts = _top_rows(top, hint.end() if hint else 0, separator)
        index, matches = layout.header_row(rows, wanted)
        width = len(rows[index])
        agreeing = sum(len(row) == width for row in rows[index:])
        candidates.append(((matches, width > 1, agreeing, width), separator, rows[index], starts[index:]))
    (matches, *_), separator, header, starts = max(candidates, key=lambda each: each[0])
    if not layout.span(header):
        raise InputError(f"{file.name}: found no header in the first {layout.TOP_ROWS} rows.")
    if not matches and any(map(_MEASURED.search, header)):
        raise InputError(
            f"{file.name}: its first row holds numbers, not names. Save it with a header: `header=True` in "
            'Spark or pandas, `header="score label"` in `np.savetxt`, or `orient="records"` for JSON.'
        )
    skip = top.count("\n", 0, starts[1])
    written = top[starts[0] : starts[1]].rstrip("\n")
    return Dialect(
        separator,
        header,
        layout.column_names(header, wanted, f"{file.name}, line {skip}"),
        skip,
        quotes_text=written == _joined(header, separator) and _quotes_text(top[starts[1] : starts[-1]]),
    )


def _by_savetxt(top: str) -> list[str]:
    r"""The names in a header that `np.savetxt` wrote, above numbers with spaces between them.

    >>> _by_savetxt("# score label\n9.3e-01 1.0e+00\n"), _by_savetxt("# of March\nscore,label\n")
    (['score', 'label'], [])
    """
    found = re.match(r"# (.+)\n((?:[-+.\de]++|nan)(?: (?:[-+.\de]++|nan))++)\n", top)
    names = found[1].replace(",", " ").split() if found else []
    return names if found and len(names) == len(found[2].split()) else []


def _quotes_text(rows: str) -> bool:
    bare = re.sub(r'"[^"]*"|\b(?:NA|NaN|Inf|TRUE|FALSE)\b|\d[eETZ]', "", rows)
    return not any(map(str.isalpha, bare))


def _top_rows(top: str, start: int, separator: str) -> tuple[list[list[str]], list[int]]:
    rows: list[list[str]] = []
    starts = [start]
    while not rows or (len(rows) < layout.TOP_ROWS and starts[-1] < min(len(top), _TOP_CHARACTERS)):
        try:
            cells, end = _record(top, starts[-1], separator, layout.MAX_COLUMNS)
        except ValueError:
            cells, end = [], top.find("\n", starts[-1]) + 1 or len(top)
        rows.append([] if len(cells) == 1 and _FILLER.fullmatch(cells[0]) else cells)
        starts.append(end)
    return rows, starts


def read_delimited(file: File, dialect: Dialect, wanted: Wanted) -> Iterator[Table]:
    columns = dialect.names if wanted.whole else needed(wanted.columns, dialect.names)
    line, carried = 1, ""
    for block, following in pairwise(chain(text.decoded(file), [None])):
        assert block is not None
        batch = _Batch(dialect, f"{carried}{block}\n", line)
        is_last = following is None and file.is_last
        carried = batch.regularise(is_last)
        line += batch.consumed
        if is_last and (left_out := batch.drop_totals()):
            file.warning = totals.warning(file.name, left_out[0])
        yield batch.table(file.name, columns)
    if carried:
        raise InputError(f"{file.name}: a quoted cell runs on where the file would be cut.")


@dataclass
class _Batch:
    dialect: Dialect
    text: str
    first_line: int
    lines: pl.Series = field(init=False)  # a regular line for each record
    numbers: NDArray[np.intp] = field(init=False)  # the line of the file that each starts on
    consumed: int = 0  # how many lines of the text the records take
    broken: dict[int, tuple[str, str]] = field(default_factory=dict)  # by line: why, and the text

    def regularise(self, is_last: bool) -> str:
        """Leave one regular line for each record. Returns the start of one that ends in the next block."""
        filled, indexes, skipped = text.filled_lines(self.text[:-1], self.dialect.filler)
        lines, numbers = pl.Series("line", filled, dtype=pl.String), indexes + self.first_line
        keep = numbers > self.dialect.skip
        irregular = np.flatnonzero(~self._regular(lines) & keep).tolist()
        starts = (lines.str.len_chars() + 1).cum_sum().shift(fill_value=0).to_numpy() + skipped
        rewritten, carried, self.consumed = {}, "", self.text.count("\n")
        for index in irregular:
            if not keep[index]:
                continue
            start = int(starts[index])
            try:
                cells, end = self._cells(start)
            except ValueError as error:
                if isinstance(error, _Unclosed) and not is_last and len(self.text) - start < MAX_RECORD_BYTES:
                    keep[index:], carried, self.consumed = False, self.text[start:], int(indexes[index])
                    break
                self.broken[int(numbers[index])] = (
                    str(error),
                    lines[index].replace(text.UNDECODED, "\ufffd"),
                )
                cells, end = [""] * len(self.dialect.names), start
            keep[index] = cells is not None
            keep[index + 1 : starts.searchsorted(end)] = False
            rewritten[index] = _joined(cells or [], self.dialect.separator)
        if self.dialect.quotes_text and "NA" in self.text:
            lines = lines.str.replace_all(r'("[^"]*")|(?-u:\b)NA(?-u:\b)', "${1}")
        if rewritten:
            lines = lines.scatter(list(rewritten), list(rewritten.values()))
        self.lines, self.numbers = lines.filter(keep), numbers[keep]
        return carried

    def _regular(self, lines: pl.Series) -> NDArray[np.bool_]:
        between, line = self.dialect.separator, pl.col("line")
        escaped = re.escape(between) if between == "|" else between
        regular = (line.str.len_bytes() <= MAX_RECORD_BYTES) & line.str.contains(rf'[^\s"{escaped}]')
        bare = line
        if '"' in self.text:
            cell = f'(?:"(?:[^"]|"")*"|[^"{escaped}]*)'
            regular &= line.str.contains(f"^{cell}(?:{escaped}{cell})*$")
            bare = line.str.replace_all('"[^"]*"', "")
        regular &= bare.str.count_matches(between, literal=True) == len(self.dialect.names) - 1
        # Files that were joined end to end repeat their header, and its byte-order mark.
        headers = [between.join(self.dialect.header), _joined(self.dialect.header, between)]
        regular &= ~line.is_in(headers) & ~line.str.starts_with("\ufeff")
        if text.UNDECODED in self.text or "```" in self.text:
            regular &= ~line.str.contains(f"{text.UNDECODED}|^```")
        return lines.to_frame().select(regular).to_series().to_numpy()

    def _cells(self, start: int) -> tuple[list[str] | None, int]:
        """The record that starts here, or None if it is filler, and where it ends."""
        try:
            return self._checked(start, backslashes=False)
        except ValueError:
            if self.text.find('\\"', start, self.text.find("\n", start)) >= 0:
                with suppress(ValueError):
                    return self._checked(start, backslashes=True)
            raise

    def _checked(self, start: int, backslashes: bool) -> tuple[list[str] | None, int]:
        header = self.dialect.header
        start += self.text.startswith("\ufeff", start)
        cells, end = _record(self.text, start, self.dialect.separator, len(header) + 100, backslashes)
        if end - start > MAX_RECORD_BYTES or len(self.text[start:end].encode()) > MAX_RECORD_BYTES + 1:
            raise ValueError(TOO_LARGE)
        if text.UNDECODED in self.text[start:end]:
            raise ValueError("the line has bytes that are not in the file's encoding")
        if cells == header or all(map(_FILLER.fullmatch, cells)):
            return None, end
        if len(cells) < layout.span(header) or layout.span(cells) > len(header):
            raise ValueError(
                f"the line has {'more' if len(cells) > len(header) else 'fewer'} cells than the header"
            )
        return (cells + [""] * len(header))[: len(header)], end

    def drop_totals(self) -> list[list[str]]:
        """Returns the rows that held them."""
        dialect, end = self.dialect, len(self.lines)

        def cells(row: int) -> list[str]:
            _, line = self.broken.get(int(self.numbers[row]), ("", self.lines[row]))  # it may be short
            with suppress(ValueError):
                return _record(line + "\n", 0, dialect.separator, len(dialect.names))[0][: len(dialect.names)]
            return []

        last = [cells(row) for row in range(end)[-totals.MOST_ROWS :]]
        count = totals.count(last, lambda at: _parsed(self.lines, dialect, [dialect.names[at]]).to_series())
        for number in self.numbers[end - count :].tolist():
            self.broken.pop(number, None)
        self.lines, self.numbers = self.lines[: end - count], self.numbers[: end - count]
        return last[len(last) - count :]

    def table(self, name: str, columns: list[str]) -> Table:
        dialect, lines, numbers = self.dialect, self.lines, self.numbers

        def cells(row: int) -> list[str]:
            return _record(lines[row] + "\n", 0, dialect.separator, len(dialect.names))[0]

        rows = dict(
            zip(np.searchsorted(numbers, list(self.broken)).tolist(), self.broken.values(), strict=True)
        )
        return Table(
            _parsed(lines, dialect, columns or dialect.names[:1]),
            lambda row: Place(name, "line", int(numbers[row])),
            schema=dict.fromkeys(dialect.names, pl.String()),
            whole=lambda row: dict(zip(dialect.names, cells(row), strict=True)),
        ).breaking(rows)


def _parsed(lines: pl.Series, dialect: Dialect, columns: list[str]) -> pl.DataFrame:
    # Polars takes the first bytes for a sign of compression, and some names for patterns: give it our own.
    names = {f"c{index}": name for index, name in enumerate(dialect.names)}
    data = (
        pl.concat([pl.Series([dialect.separator.join(names)]), lines]).str.join("\n").cast(pl.Binary).item()
    )
    frame = pl.read_csv(
        data + b"\n",
        separator=dialect.separator,
        infer_schema=False,
        columns=[key for key, name in names.items() if name in set(columns)]
        if len(columns) < len(names)
        else None,
        empty_string_is_null=False,
    )
    return pl.DataFrame({names[each.name]: each.fill_null("") for each in frame})


def _record(
    written: str, start: int, separator: str, most: int, backslashes: bool = False
) -> tuple[list[str], int]:
    r"""The cells of the record that starts here, and where the next one starts.

    With `backslashes`, a quote inside a cell has one before it, as Spark writes it, and is not doubled.

    >>> _record('a, "b,\n""c""!",5" disk\nnext', 0, ",", 9)
    (['a', 'b,\n"c"!', '5" disk'], 23)
    """
    cells: list[str] = []
    match_cell = _cell(separator, backslashes).match
    while cell := match_cell(written, start):
        quoted, bare, end = cell.groups()
        if quoted is not None:
            bare = re.sub(r'\\(["\\])', r"\1", quoted) if backslashes else quoted.replace('""', '"')
        cells.append(bare)
        start = cell.end()
        if end == "\n" or len(cells) > most:
            return cells, start if end == "\n" else written.find("\n", start) + 1
    if _OPEN.match(written, start):
        raise _Unclosed("a quote is not closed")
    raise ValueError("a quote is not closed, or text follows it")


_OPEN = re.compile(r' *+"(?:[^"]++|"")*+\Z')


@cache
def _cell(separator: str, backslashes: bool) -> re.Pattern[str]:
    inside = r'[^"\\]++|\\.' if backslashes else '[^"]++|""'
    return re.compile(rf'(?: *+"((?:{inside})*+)" *+|(?! *+")([^{separator}\n]*+))([{separator}\n])')


def _joined(cells: list[str], separator: str) -> str:
    return separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)
