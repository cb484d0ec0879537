"""Signs that the settings miss some of the rows in a batch, which would otherwise go without a word."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from monitor.base import values
from monitor.engine.events import Batch
from monitor.engine.fields import paths
from monitor.sources.decoders.inference import OUTPUTS
from monitor.sources.paths import opened
from monitor.sources.records import Records
from monitor.sources.rows import INDEX, Rows, whole_records
from monitor.sources.settings import EventSettings, Roles

_FEW = 20

Column = Callable[[str], pl.Series | None]


def about(
    batch: Batch,
    records: Records,
    column: Column,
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
    for path in _places_in_batches(records, settings) if len(batch.predictions) else ():
        yield f"The list {path!r} seems to be a batch, but one place is read. Add it to the source's `each`."
    if _counts_from_one(batch.labels, settings):
        yield f"The labels seem to count rows from 1, but {INDEX} counts from 0, so they meet the wrong ones."


def _places_in_batches(records: Records, settings: EventSettings) -> Iterator[str]:
    """A batch's length varies. So does a ranking's, so it must also go with the rows, or have that name."""
    for output in (path for name in settings.task.outputs for path in paths(settings.origin(name))):
        path, *rest = re.split(r"\.\d+(?:\.|$)", output, maxsplit=1)
        if not (rest and (isinstance(records, Rows) or path.endswith("predictions"))):
            continue
        whole, owners = whole_records(records)
        if (found := whole.column(path)) is None or (isinstance(records, Rows) and records.list_of(path)):
            continue
        lengths = np.array([len(each) if type(each) is list else 0 for each in opened(found.to_list())])
        fits = (
            lengths == np.bincount(owners, minlength=len(whole)) if isinstance(records, Rows) else lengths > 0
        )
        if len(set(lengths[fits & (lengths > 0)])) > 1 and fits.mean() > 0.5:
            yield path


def _counts_from_one(labels: pl.DataFrame, settings: EventSettings) -> bool:
    if not (isinstance(id := settings.origin("id"), list) and id[-1] == INDEX):
        return False
    first, second = (labels["id"].str.ends_with(f",{place}").sum() for place in (0, 1))
    return not first and second >= _FEW


def _has_tensors(batch: Batch, column: Column, settings: EventSettings) -> bool:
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
