"""From the bytes of a fetch to the records that count."""

import gzip
import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import lz4.frame
import zstandard
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatch

MAX_BATCH_BYTES = 128 * 2**20  # unpacked

_HARMLESS = MAX_BATCH_BYTES // 2**15  # no codec shrinks its input more than that
# Snappy is left out: it shrinks by a factor of 22 at most.
_STREAMS: dict[int, Callable[[io.BytesIO], Any]] = {
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    DefaultRecordBatch.CODEC_LZ4: lz4.frame.open,
    DefaultRecordBatch.CODEC_ZSTD: lambda packed: zstandard.ZstdDecompressor().stream_reader(
        packed, read_across_frames=True
    ),
}


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int | None  # in milliseconds
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Batch(NamedTuple):
    """Records that were written together, still packed."""

    end: int  # beyond its last offset, which compaction may have left without a record
    epoch: int | None
    packed: memoryview | None  # None for a transaction's marker, and for aborted records


def batches(fetched: bytes, aborted: Iterable[Any]) -> Iterator[Batch]:
    """`aborted` is the broker's list of the transactions among them that were."""
    coming = sorted(((each.first_offset, each.producer_id) for each in aborted), reverse=True)
    aborting: set[int] = set()
    rest = memoryview(fetched)
    for batch in MemoryRecords(fetched):
        packed, rest = rest[: batch.size_in_bytes], rest[batch.size_in_bytes :]
        if batch.magic < 2:  # from before transactions and epochs, when a batch went by its last offset
            yield Batch(batch.base_offset + 1, None, packed)
            continue
        while coming and coming[-1][0] <= batch.last_offset:
            aborting.add(coming.pop()[1])
        void = batch.is_control_batch or (batch.is_transactional and batch.producer_id in aborting)
        if batch.is_control_batch:  # it ends the transaction, even if the log cleaner has emptied it
            aborting.discard(batch.producer_id)
        yield Batch(batch.next_offset, batch.leader_epoch, None if void else packed)


def unpacked(packed: memoryview, check_crc: bool) -> Iterator[Any]:
    """A batch's records, as kafka-python has them. Each codec raises errors of its own kind."""
    batch = MemoryRecords(packed).next_batch()
    if check_crc and not batch.validate_crc():
        raise ValueError("its checksum is wrong")
    if batch.magic == 2 and len(packed) > _HARMLESS and batch.compression_type in _STREAMS:
        with _STREAMS[batch.compression_type](io.BytesIO(packed[batch.HEADER_STRUCT.size :])) as stream:
            for count, _ in enumerate(iter(partial(stream.read, 2**20), b"")):
                if count * 2**20 >= MAX_BATCH_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_BATCH_BYTES >> 20} MiB")
    yield from batch
