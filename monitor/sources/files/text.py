"""A text file as UTF-8 with plain line ends, a bounded piece at a time."""

import codecs
import logging
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import AnyStr

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.sources.files.streams import File
from monitor.sources.records import MAX_RECORD_BYTES
from monitor.terminal import printable

CHUNK_BYTES = 8 * 2**20
UNDECODED = "\uffff"  # Unicode keeps this out of text, while U+FFFD may have been in the data already

log = logging.getLogger("monitor")

_WIDE = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"([^\0]\0){3}": "utf-16-le",
    rb"(\0[^\0]){3}": "utf-16-be",
}
_NOT_LATIN = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "cp950"]
_SAMPLE = 2**16


def chunks(file: File, size: int) -> Iterator[bytes]:
    """Pieces that may end anywhere. UTF-16 and UTF-32 become UTF-8; other bytes stay as they are."""
    head = file.head()
    wide = next((name for mark, name in _WIDE.items() if re.match(mark, head)), None)
    decoder = codecs.getincrementaldecoder(wide)(errors="replace") if wide else None
    with file.open() as (stream, done):
        if head.startswith(codecs.BOM_UTF8):
            stream.read(len(codecs.BOM_UTF8))
        after_return = False
        while chunk := stream.read(size):
            file.done = done()
            if decoder:
                chunk = decoder.decode(chunk).encode()
            if not chunk:
                continue
            chunk, after_return = chunk.removeprefix(b"\n" if after_return else b""), chunk.endswith(b"\r")
            if chunk:
                yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk


def blocks(file: File) -> Iterator[bytes]:
    """Whole lines, without the last line end. A line past the limit keeps just enough to show that it is."""
    rest = b""
    for chunk, following in pairwise(chain(chunks(file, CHUNK_BYTES), [None])):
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
    """Blocks as text, in the encoding that the first of them beyond ASCII shows.

    A byte that the encoding has no character for becomes UNDECODED.
    """
    for block in blocks(file):
        if file.encoding is None and not block.isascii():
            file.encoding = _encoding(block)
            if file.encoding != "utf-8":
                guess = f"{printable(file.name)} is not UTF-8, and is read as {file.encoding}."
                log.warning(f"{guess} If names look wrong, save it as UTF-8.")
        text = block.decode(file.encoding or "ascii", errors="surrogateescape")
        yield text if text.isascii() else re.sub("[\udc80-\udcff]", UNDECODED, text)


def _encoding(block: bytes) -> str:
    text = block.decode(errors="ignore")
    invalid = len(block) - len(text.encode())
    # Text in a code page is seldom valid UTF-8 by chance, so a few bad bytes among good ones are damage.
    if not invalid or invalid <= len(text) - len(text.encode("ascii", errors="ignore")):
        return "utf-8"
    start = re.search(rb"[\x80-\xff]", block)
    assert start
    words = re.findall(rb"[@-\xff]+", block[max(start.start() - 20, 0) :][:_SAMPLE])
    foreign = b" ".join(word for word in words if not word.isascii())
    # Accents stand among plain letters. Other scripts fill whole words.
    if len(re.findall(rb"[\x80-\xff]", foreign)) <= len(re.findall(rb"[ -~]", foreign)) + 1:
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(foreign, cp_isolation=_NOT_LATIN).best()
    return best.encoding if best else "cp1252"


def opening(file: File) -> str:
    """The start of a file, to tell its format by."""
    head = next(chunks(file, _SAMPLE), b"")
    if not head.strip() and len(head) < _SAMPLE // 4:
        raise InputError(f"{file.name}: the file is empty.")
    if len(re.findall(rb"[\0-\x08\x0e-\x19]", head)) > 2 + len(head) // 20:
        raise InputError(f"{file.name}: this is not a CSV, JSON, Parquet or Excel file.")
    return head.decode(errors="replace")
