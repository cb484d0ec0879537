"""The embedded store: one RocksDB database, in which each model has the keys under its own prefix."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self, cast

import rocksdict

from monitor.base.errors import RunError
from monitor.stores.manifest import ManifestChecksum
from monitor.stores.store import Absent

_MIB = 2**20
_RESTORE = "Restore the folder from a backup, or move it away to read the topics again."
_LOCKED = "/LOCK: Resource", "lock hold by"
_ADVICE = {
    _LOCKED: "Another process is using it. Stop that one, or choose another folder.",
    ("No space left", "quota exceeded", "File too large"): (
        "The disk is full. Free some space and start again: nothing is lost."
    ),
    ("Permission denied", "Read-only file system", "Not a directory", "File exists"): (
        "Set `state` to a folder that this user can write to."
    ),
    ("Column families not opened",): "It holds another program's database. Set `state` to an empty folder.",
    ("Too many open files",): "Raise the limit (ulimit -n) and start again: nothing is lost.",
    ("Corruption", "No such file", "does not exist"): f"The state is damaged. {_RESTORE}",
}


class Locked(RunError):
    """Another process has the folder open."""


class Database:
    """A state folder. Opened `read_only`, it is a fixed picture, which can be taken beside a writer."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.folder = folder
        self._stores: dict[bytes, RocksStore] = {}
        self._synced = rocksdict.WriteOptions()
        self._synced.sync = True
        options = _options()
        self._checksum, self._read_only = ManifestChecksum(folder), read_only
        with self.explained("open"):
            if self._checksum.broken():
                raise ValueError("Corruption: the MANIFEST has changed since it was written")
            if read_only:
                if not (folder / "CURRENT").exists():
                    raise Absent(f"There is no state in {folder}. `monitor run` makes it.")
                self.db = _open_beside_writer(folder, options)
            else:
                folder.mkdir(parents=True, exist_ok=True)
                # A folder that has lost its index must not pass for a new one.
                options.create_if_missing(not any(folder.glob("[0-9]*.[sl][so][tg]")))
                self.db = _open(folder, options, rocksdict.AccessType.read_write())
                self._checksum.renew()

    def store(self, prefix: bytes) -> "RocksStore":
        """The keys under a prefix. No prefix in use may be the start of another."""
        return self._stores.setdefault(prefix, RocksStore(self, prefix))

    def commit(self, dropping: Iterable[bytes] = ()) -> None:
        """One atomic, synced write of all that the stores have staged. It empties the `dropping` prefixes."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        put, delete = batch.put, batch.delete
        for prefix, store in self._stores.items():
            # A memtable takes keys in order about twice as fast.
            for key in sorted(staged := store.staged):
                if (value := staged[key]) is None:
                    delete(prefix + key)
                else:
                    put(prefix + key, value)
        for prefix in dropping:
            batch.delete_range(prefix, (int.from_bytes(prefix) + 1).to_bytes(len(prefix)))
        if not batch.is_empty():
            with self.explained("write"):
                self.db.write(batch, self._synced)
        self.discard()
        self._checksum.renew()

    def discard(self) -> None:
        """Forget all that is staged."""
        for store in self._stores.values():
            store.staged.clear()

    def checkpoint(self, target: Path) -> None:
        """A new folder with the state as of the last commit. On the same disk its tables are hard links."""
        with self.explained("back up"):
            rocksdict.Checkpoint(self.db).create_checkpoint(str(target))

    def size(self) -> int:
        """Bytes on disk."""
        total = 0
        for file in self.folder.glob("*"):
            with contextlib.suppress(OSError):  # compaction deletes files at any moment
                total += file.stat().st_size
        return total

    def close(self) -> None:
        # Every commit is in the log already, so a flush that fails loses nothing.
        with contextlib.suppress(Exception):
            self.db.close()
        if not self._read_only:
            self._checksum.renew()

    def __str__(self) -> str:
        return str(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextlib.contextmanager
    def explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except RunError:
            raise
        except Exception as error:  # rocksdict raises nothing more specific
            cause = " ".join(str(error).split()).rstrip(".")
            known = (advice for signs, advice in _ADVICE.items() if any(sign in cause for sign in signs))
            advice = next(known, f"Check the disk and start again. If that fails too: {_RESTORE}")
            kind = Locked if any(sign in cause for sign in _LOCKED) else RunError
            raise kind(f"Cannot {action} the state in {self.folder}. {advice} ({cause})") from None


class RocksStore:
    def __init__(self, database: Database, prefix: bytes) -> None:
        self._database = database
        self._prefix = prefix
        self.staged: dict[bytes, bytes | None] = {}

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        prefix, staged = self._prefix, self.staged
        with self._database.explained("read"):
            found = cast(list[bytes | None], self._database.db.get([prefix + key for key in keys]))
        return list(map(staged.get, keys, found)) if staged else found

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        bounded = rocksdict.ReadOptions()
        bounded.set_iterate_upper_bound(self._prefix + end)
        skip = len(self._prefix)
        with self._database.explained("read"):
            cursor = self._database.db.iter(bounded)
            cursor.seek(self._prefix + start)
            while cursor.valid():
                yield cursor.key()[skip:], cursor.value()
                cursor.next()
            cursor.status()  # a damaged block otherwise looks like the end

    def stage(self, entries: Iterable[tuple[bytes, bytes | None]]) -> None:
        self.staged.update(entries)

    def commit(self) -> None:
        """Commits the other stores of the database too."""
        self._database.commit()


def _options() -> rocksdict.Options:
    """For look-ups of random keys, most of them absent.

    Memory holds two write buffers, and each table's filter and index: about 2 bytes a key. Blocks are left to
    the system's cache, since random keys seldom read one twice.
    """
    tables = rocksdict.BlockBasedOptions()
    tables.set_bloom_filter(10, False)
    tables.disable_cache()

    options = rocksdict.Options(raw_mode=True)
    options.set_block_based_table_factory(tables)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(64 * _MIB)
    options.set_max_write_buffer_number(2)
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_memtable_whole_key_filtering(True)
    options.set_level_compaction_dynamic_level_bytes(True)
    # Forgotten events give their space back without waiting for new ones to push them down.
    options.add_compact_on_deletion_collector_factory(100_000, 90_000, 0.5)
    options.set_max_manifest_file_size(16 * _MIB)
    options.set_max_log_file_size(_MIB)
    options.set_keep_log_file_num(3)
    options.set_stats_dump_period_sec(0)
    return options


def _open(folder: Path, options: rocksdict.Options, access: rocksdict.AccessType) -> rocksdict.Rdict:
    """Unless the column family is named, rocksdict reopens it with other options, and without filters."""
    return rocksdict.Rdict(str(folder), options, {"default": options}, access)


def _open_beside_writer(folder: Path, options: rocksdict.Options) -> rocksdict.Rdict:
    def attempt() -> rocksdict.Rdict:
        return _open(folder, options, rocksdict.AccessType.read_only(False))

    for _ in range(4):
        with contextlib.suppress(Exception):  # the writer may replace a file while the list is being read
            return attempt()
    return attempt()
