"""The events that wait for partners, in a store.

`e` + id holds that id's events as JSON Lines, the newest first. `x` + period + serial lists the ids that were
written with their newest event in that period, so that expiry need not look at the others.
"""

import io
import struct
from itertools import repeat

import numpy as np
import polars as pl

from monitor.base.settings import SECOND
from monitor.engine.events import ERA, Events, filled, no_events
from monitor.engine.join import together
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER
from monitor.stores.store import Store

_PERIODS = 32  # to the time that an event is held
_MOST_EXPIRED = 200_000  # ids at a time
_LISTING = struct.Struct(">cQQ")


def lines(events: Events) -> pl.DataFrame:
    """For each `id`, in order, its `newest` stamp and its events as `text`."""
    encoded = pl.concat(
        rows.select("id", "ts", text=pl.struct("ts", pl.exclude("row", "id", "ts")).struct.json_encode())
        for rows in map(filled, events)
    )
    encoded = encoded.sort("id", "ts", descending=[False, True])
    first = (encoded["id"] != encoded["id"].shift()).fill_null(True)
    if not first.all():  # joining all the lines and cutting them between ids is much faster than grouping
        lead = pl.Series(["\n", "\0"]).gather(first.cast(pl.UInt32))
        texts = (lead + encoded["text"]).str.join().str.split("\0").explode()[1:]
        encoded = encoded.filter(first).with_columns(text=texts)
    return encoded.rename({"ts": "newest"})


def from_lines(ids: pl.Series, texts: list[bytes], shapes: Events, horizon: int) -> Events:
    """The events in `lines` that are not yet forgotten. `shapes` are empty frames of held events."""
    schema = {**shapes.predictions.schema, **shapes.labels.schema}
    del schema["id"]
    owner = np.repeat(
        np.arange(len(texts)), np.fromiter(map(bytes.count, texts, repeat(b"\n")), np.int64) + 1
    )
    rows = pl.read_ndjson(io.BytesIO(b"\n".join(texts)), schema=schema).with_columns(id=ids.gather(owner))
    rows = rows.filter(pl.col("ts") >= horizon)
    is_label = pl.col("matched").is_not_null()
    return Events(
        rows.filter(~is_label)[shapes.predictions.columns], rows.filter(is_label)[shapes.labels.columns]
    )


class Held:
    def __init__(self, store: Store, settings: EngineSettings, serial: int) -> None:
        self.serial = serial
        self._store = store
        predictions, labels = together(no_events(settings), None, settings)
        self._shapes = Events(predictions.with_columns(pl.lit(None, pl.Int64).alias(ERA)), labels)
        self._wait, self._grace = settings.wait, settings.grace
        self._expired = 0  # the periods before this one are done with

    def list_by(self, grace: int | None) -> None:
        """The periods keep the length that they first had, whatever `grace` becomes."""
        self._grace = self._grace if grace is None else grace

    @property
    def _period(self) -> int:
        return max(SECOND, (self._wait + self._grace) // _PERIODS)

    def get(self, ids: pl.Series, horizon: int) -> Events | None:
        """The events of distinct ids."""
        ids = ids.sort()  # neighbouring keys share most of their search
        found = self._store.get(_keys(ids))
        texts = [text for text in found if text is not None]
        if not texts:
            return None
        return from_lines(ids.filter([text is not None for text in found]), texts, self._shapes, horizon)

    def among(self, ids: list[str]) -> set[str]:
        """Those of these ids that have events, forgotten or not."""
        found = self._store.get(_keys(pl.Series(ids)))
        return {id for id, text in zip(ids, found, strict=True) if text is not None}

    def put(self, events: Events) -> None:
        """These are now all the events of their ids."""
        rows = lines(events)
        self._store.stage(zip(_keys(rows["id"]), rows["text"].cast(pl.Binary).to_list(), strict=True))
        period = (pl.col("newest") + FOREVER) // self._period
        self.serial += 1
        self._store.stage(
            (_LISTING.pack(b"x", number, self.serial), ids.encode())
            for number, ids in rows.group_by(period).agg(pl.col("id").str.join("\0")).iter_rows()
        )

    def expire(self, horizon: int) -> None:
        """Delete ids whose events are all forgotten. Events before the horizon must be committed."""
        due = (horizon + FOREVER) // self._period
        if due <= self._expired:
            return
        looked_at = 0
        for key, listed in self._store.scan(
            _LISTING.pack(b"x", self._expired, 0), _LISTING.pack(b"x", due, 0)
        ):
            keys = [b"e" + id for id in listed.split(b"\0")]
            texts = zip(keys, self._store.get(keys), strict=True)
            self._store.stage(
                [(key, None), *((each, None) for each, text in texts if text and _newest(text) < horizon)]
            )
            looked_at += len(keys)
            if looked_at > _MOST_EXPIRED:
                due = _LISTING.unpack(key)[1]
                break
        self._expired = due


def _keys(ids: pl.Series) -> list[bytes]:
    return ("e" + ids).cast(pl.Binary).to_list()


def _newest(text: bytes) -> int:
    return int(text[len(b'{"ts":') : text.index(b",")])
