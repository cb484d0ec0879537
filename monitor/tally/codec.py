"""A tally as bytes. Stored state and saved references hold this format, so it may never change silently.

Four bytes give the length of a JSON header. Each series' rows of keys and then of counts follow, as
little-endian unsigned integers. For each row the header gives their width, and the least value, which was
subtracted from all. A row of equal values has the width 0.
"""

import json

import numpy as np

from monitor.tally.table import Kind, Series, Tally


def encode(tally: Tally) -> bytes:
    described, bodies = {}, []
    for name, (kind, texts, keys, n) in tally.series.items():
        shapes = []
        for rows in (keys, n):
            lows, highs = rows.min(axis=1).tolist(), rows.max(axis=1).tolist()
            widths = [_width(high - low) for low, high in zip(lows, highs, strict=True)]
            shapes.append([lows, widths])
            narrowed = zip(rows, lows, widths, strict=True)
            bodies += [(row - low).astype(f"<u{width}").tobytes() for row, low, width in narrowed if width]
        described[name] = [kind, texts, n.shape[1], shapes]
    header = json.dumps([tally.words, described], separators=(",", ":")).encode()
    return b"".join([len(header).to_bytes(4, "little"), header, *bodies])


def decode(data: bytes) -> Tally:
    offset = 4 + int.from_bytes(data[:4], "little")
    words, described = json.loads(data[4:offset])
    decoded = {}
    for name, (kind, texts, cells, shapes) in described.items():
        arrays = []
        for lows, widths in shapes:
            rows = np.empty((len(lows), cells), np.int64)
            for row, low, width in zip(rows, lows, widths, strict=True):
                narrow = np.frombuffer(data, f"<u{width}", cells, offset) if width else 0
                np.add(narrow, low, out=row, dtype=np.int64, casting="unsafe")
                offset += cells * width
            arrays.append(rows)
        decoded[name] = Series(Kind(*kind), texts, *arrays)
    return Tally(tuple(words), decoded)


def _width(spread: int) -> int:
    """A spread past 2**63 wraps on the way in, and back on the way out."""
    return next(width for width in (0, 1, 2, 4, 8) if spread < 1 << 8 * width)
