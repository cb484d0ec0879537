"""A checksum of RocksDB's manifest, kept beside it.

RocksDB takes some damage to its manifest for a write that a crash cut short. It then opens without the tables
that the rest of the manifest names, and deletes them.
"""

import contextlib
import json
import os
import zlib
from pathlib import Path


class ManifestChecksum:
    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / "manifest-seal.json"
        self._covers: tuple[str, int] | None = None

    def broken(self) -> bool:
        """A manifest only grows, so the part that was summed must be as it was."""
        try:
            name, size, checksum = json.loads(self._file.read_bytes())
            return bool(zlib.crc32((self._folder / name).read_bytes()[:size]) != checksum)
        except (OSError, ValueError, TypeError):  # there is no checksum, or the manifest has been replaced
            return False

    def renew(self) -> None:
        with contextlib.suppress(OSError):  # the last checksum stays true
            manifest = self._folder / (self._folder / "CURRENT").read_text().strip()
            if (manifest.name, manifest.stat().st_size) == self._covers:
                return
            with manifest.open("rb") as opened:
                content = opened.read()
                os.fsync(opened.fileno())  # else a power cut could leave less than was summed
            draft = self._file.with_suffix(".new")
            draft.write_text(json.dumps([manifest.name, len(content), zlib.crc32(content)]))
            draft.replace(self._file)
            self._covers = manifest.name, len(content)
