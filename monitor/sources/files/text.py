"""A text file as UTF-8 with plain line ends, a bounded piece at a time."""

import codecs
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import AnyStr

import numpy as np
from numpy.typing import NDArray

from monitor.base.decoding import CODE_PAGES, UNICODE, encoding_of
from monitor.base.errors import InputError
from monitor.base.terminal import printable
from monitor.sources.files.streams import File
from monitor.sources.records import MAX_RECORD_BYTES

CHUNK_BYTES = 8 * 2**20
UNDECODED = "\uffff"  # Unicode keeps this out of text, while U+FFFD may have been in the data already

log = logging.getLogger("monitor")

_SAMPLE = 2**16


def chunks(file: File, size: int, among: tuple[str, ...] = UNICODE) -> Iterator[bytes]:
    """Pieces that may end anywhere. A byte that the encoding has no character for stays as it is."""
    marked = file.head().startswith(codecs.BOM_UTF8)
    with file.open() as (stream, done):
        if marked:
            stream.read(len(codecs.BOM_UTF8))
            file.encoding = "utf-8"
        after_return = False
        for chunk in _as_utf8(file, iter(partial(stream.read, size), b""), among):
            file.done = done()
            if not chunk:
                continue
            chunk, after_return = chunk.removeprefix(b"\n" if after_return else b""), chunk.endswith(b"\r")
            if chunk:
                yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk


def _as_utf8(file: File, pieces: Iterator[bytes], among: tuple[str, ...]) -> Iterator[bytes]:
    """Unless the encoding is set, it is guessed where the file first goes beyond ASCII."""
    decoder = None
    while piece := next(pieces, b""):
        if file.encoding is None and (not piece.isascii() or b"\0" in piece):
            sample, ahead = _sample(piece, pieces)
            file.encoding, pieces = encoding_of(sample, among), chain(ahead, pieces)
            if not file.encoding.startswith("utf"):
                guess = f"{printable(file.name)} is not UTF-8, and is read as {file.encoding}."
                log.warning(f"{guess} If names look wrong, set `encoding`, or save it as UTF-8.")
        if file.encoding not in (None, "utf-8"):
            errors = "replace" if file.encoding.startswith("utf") else "surrogateescape"
            decoder = decoder or codecs.getincrementaldecoder(file.encoding)(errors)
            try:
                piece = decoder.decode(piece).encode(errors="surrogateescape")
            except UnicodeError as error:
                raise InputError(f"{file.name}: cannot read it as {file.encoding}: {error}.") from None
        yield piece


def _sample(piece: bytes, later: Iterator[bytes]) -> tuple[bytes, list[bytes]]:
    """From a little before the first byte that is not plain ASCII; and the later pieces that it took."""
    first = re.search(rb"[\0\x80-\xff]", piece)
    assert first
    sample, taken = piece[max(first.start() - 100, 0) :], []
    while len(sample) < _SAMPLE and (more := next(later, b"")):
        sample += more
        taken.append(more)
    return sample[:_SAMPLE], taken


def blocks(file: File, among: tuple[str, ...] = UNICODE) -> Iterator[bytes]:
    """Whole lines, without the last line end. A line past the limit keeps just enough to show that it is."""
    rest = b""
    for chunk, following in pairwise(chain(chunks(file, CHUNK_BYTES, among), [None])):
        assert chunk is not None
        if following is None and not chunk.endswith(b"\n"):
            chunk += b"\n"
        lines, newline, after = chunk.rpartition(b"\n")
        if newline:
            yield rest + lines
            rest = after
        elif len(rest) <= MAX_RECORD_BYTES:
            rest += chunk


def filled_lines(block: AnyStr, filler: str) -> tuple[list[AnyStr], NDArray[np.intp], NDArray[np.intp]]:
    r"""The lines that `filler` does not match, their indexes, and the length of the filler before each.

    A kilobyte of gzip holds a million blank lines, so they are passed over in runs, and never split.

    >>> filled_lines("a\n\n \nb\nc\n", r"\s*")
    (['a', 'b', 'c'], array([0, 3, 4]), array([0, 3, 3]))
    """
    line = rf"\n(?:{filler})(?=\n)"
    # The first line stands apart, since a pattern that starts with a literal is found much faster.
    run = f"({line}(?:{line}){{0,1000}})"
    pattern, end = (run, "\n") if isinstance(block, str) else (run.encode(), b"\n")
    parts = re.split(pattern, end + block + end)
    lines = end[:0].join(parts[::2]).split(end)[1:-1]
    counts, lengths = np.array([[part.count(end) for part in parts], list(map(len, parts))])

    def skipped(sizes: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.repeat(np.append(0, sizes[1::2]).cumsum(), counts[::2])[:-1]

    return lines, np.arange(len(lines)) + skipped(counts), skipped(lengths)


def decoded(file: File) -> Iterator[str]:
    """Blocks of a table, which unlike JSON may be in a code page. A bad byte becomes UNDECODED."""
    for block in blocks(file, UNICODE + CODE_PAGES):
        text = block.decode(errors="surrogateescape")
        yield text if text.isascii() else re.sub("[\udc80-\udcff]", UNDECODED, text)


def opening(file: File) -> str:
    """The start of a file, to tell its format by."""
    head = next(chunks(replace(file), _SAMPLE), b"")  # of a copy, since the format decides the encoding
    if not head.strip() and len(head) < _SAMPLE // 4:
        raise InputError(f"{file.name}: the file is empty.")
    if len(re.findall(rb"[\0-\x08\x0e-\x19]", head)) > 2 + len(head) // 20:
        raise InputError(f"{file.name}: this is not a CSV, JSON, Parquet or Excel file.")
    return head.decode(errors="replace")
