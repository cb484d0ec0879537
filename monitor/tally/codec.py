"""A tally as bytes. Stored state and saved references hold this format, so it may never change silently.

Four bytes give the length of a JSON header; each series' keys and then its counts follow as little-endian
integers, row by row, of the width that the header gives.
"""

import json

import numpy as np

from monitor.tally.arrays import Ints
from monitor.tally.table import Kind, Series, Tally


def encode(tally: Tally) -> bytes:
    described, bodies = {}, []
    for name, series in tally.series.items():
        arrays = [_narrowed(series.keys), _narrowed(series.n)]
        described[name] = [series.kind, series.texts, [[*each.shape, each.itemsize] for each in arrays]]
        bodies += [each.tobytes() for each in arrays]
    header = json.dumps([tally.words, described], separators=(",", ":")).encode()
    return b"".join([len(header).to_bytes(4, "little"), header, *bodies])


def decode(data: bytes) -> Tally:
    offset = 4 + int.from_bytes(data[:4], "little")
    words, described = json.loads(data[4:offset])
    decoded = {}
    for name, (kind, texts, shapes) in described.items():
        arrays = []
        for rows, cells, width in shapes:
            arrays.append(np.frombuffer(data, f"<i{width}", rows * cells, offset).reshape(rows, cells))
            offset += rows * cells * width
        decoded[name] = Series(Kind(*kind), texts, arrays[0].astype(np.int64), arrays[1].astype(np.int64))
    return Tally(tuple(words), decoded)


def _narrowed(array: Ints) -> Ints:
    size = max(int(array.max()), -int(array.min()))
    return array.astype("<i1" if size < 2**7 else "<i4" if size < 2**31 else "<i8")
