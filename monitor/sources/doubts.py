"""Signs that the settings miss some of the rows in a batch, which would otherwise go without a word."""

from collections.abc import Callable, Iterator

import polars as pl

from monitor.base import values
from monitor.engine.events import Batch
from monitor.sources.decoders.inference import OUTPUTS
from monitor.sources.records import Records
from monitor.sources.rows import INDEX, Rows
from monitor.sources.settings import EventSettings, Roles


def about(
    batch: Batch,
    records: Records,
    column: Callable[[str], pl.Series | None],
    settings: EventSettings,
    roles: Roles,
) -> Iterator[str]:
    if not roles.batching and _has_tensors(batch, column, settings):
        yield (
            "Records hold batches of the Open Inference Protocol, but are read as plain JSON, so at most one "
            "row of each counts. Set `format: open_inference` on the source, and name tensors in `fields`."
        )
    if isinstance(records, Rows) and roles.joined and _share_ids(batch.predictions, records):
        yield (
            "The rows of one record share an id, so all but one are taken for repeats. "
            f"Add the row's place to the id, as in `id: [id, {INDEX}]`."
        )


def _has_tensors(batch: Batch, column: Callable[[str], pl.Series | None], settings: EventSettings) -> bool:
    rows = [each.row for each in batch.rejected]
    for holder in {*settings.holders("outputs"), *(OUTPUTS if rows else ())}:
        if (sizes := column(f"{holder}.0.shape.0")) is not None:
            own = values.number(sizes).gather([*rows, *batch.predictions["row"].to_list()])
            if (own > 1).any():
                return True
    return False


def _share_ids(predictions: pl.DataFrame, rows: Rows) -> bool:
    owners = pl.Series("record", rows.owners[predictions["row"].to_numpy()])
    return predictions.select("id", "version", "ts", owners).n_unique() < len(predictions)
