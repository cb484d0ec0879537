"""A file's bytes, unpacked, from the start as often as they are needed."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from monitor.base.errors import InputError, RunError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PACKINGS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


@dataclass
class File:
    name: str  # as messages show it
    path: Path
    # Holds the temporary copy that `path` points to, which is deleted with its last reference.
    copy: IO[bytes] | None = None
    encoding: str | None = None  # as it is set, or once a text file has shown it
    done: float = 0.0  # the share that the latest batch has reached
    is_last: bool = True  # False for a block after which its file goes on
    warning: str | None = None  # of rows that were left out. It is given once, however often they are read.

    @property
    def known_as(self) -> Path:
        """Its suffix and its folders, which a copy does not have."""
        return Path(self.name)

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
        """The unpacked bytes, and a function that tells how much of the file has been read."""
        try:
            with self.path.open("rb") as raw, ExitStack() as stack:
                size = max(self.path.stat().st_size, 1)
                yield _unpacked(raw, stack), lambda: raw.tell() / size
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut off ({error})"
            raise InputError(f"{self.name}: cannot read the file: {cause}.") from None

    def head(self) -> bytes:
        with self.open() as (stream, _):
            return stream.read(8)

    def unpack(self) -> None:
        """Put the data in a plain file, for the formats that are not read from front to back."""
        with self.open() as (stream, _):
            plain = self if isinstance(stream, io.BufferedReader) else spooled(self.name, stream)
        self.path, self.copy = plain.path, plain.copy


def file_at(path: Path) -> File:
    if path.is_file():
        return File(str(path), path)
    with File(str(path), path).open() as (pipe, _):
        return spooled(str(path), pipe)


def spooled(name: str, stream: IO[bytes]) -> File:
    """A stream as a file, since a column's spelling may only show far into it."""
    copy = tempfile.NamedTemporaryFile(prefix="monitor-")  # noqa: SIM115
    for chunk in iter(lambda: stream.read(2**20), b""):
        try:
            copy.write(chunk)
            copy.flush()
        except OSError as error:
            raise RunError(f"{name}: cannot keep a copy in {copy.name}: {error.strerror}.") from None
    return File(name, Path(copy.name), copy)


def _unpacked(raw: Any, stack: ExitStack) -> IO[bytes]:
    stream: IO[bytes] = raw
    if not raw.seekable():
        return stream
    head = raw.peek(8)
    for magic, unpack in _PACKINGS.items():
        if re.match(magic, head):
            stream = stack.enter_context(unpack(raw))
    if head.startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(raw))
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(members) != 1:
            raw.seek(0)
            return stream
        try:
            stream = stack.enter_context(archive.open(members[0]))
        except RuntimeError as error:  # a password, or an unknown method
            raise zipfile.BadZipFile(error) from None
    return stream
