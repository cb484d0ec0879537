"""Whether a model that gives lists or text always gives the same one, from three sums."""

from zlib import crc32

import numpy as np
import polars as pl

from monitor.tally import Groups, Terms, means

_LEAST = 2**20  # a fingerprint is below twice this, so its square is exact


def of_outputs(outputs: pl.DataFrame) -> dict[str, Terms]:
    written = outputs.to_struct().struct.json_encode().cast(pl.Binary).to_list()
    marks = np.fromiter(map(crc32, written), np.int64, len(written)) % _LEAST + _LEAST
    return means("fingerprints", None, fingerprint=marks.astype(float))


def all_alike(tally: Groups, least: int) -> bool:
    """Whether the first group has so many, with no variance."""
    rows, first, second = (
        sum(int(part[0]) for part in tally.precisely(name))
        for name in ("fingerprints", "fingerprint", "fingerprint^2")
    )
    return rows >= least and rows * second == first * first
