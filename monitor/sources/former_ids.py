"""Ids as the first release read them, under which a state from then holds its events.

It kept the quotes of a JSON key and the envelope of Connect's, put an Avro uuid in lower case, and left
Connect's decimals and dates as they are written.
"""

import contextlib
import json
from base64 import b64encode
from collections.abc import Callable, Collection, Iterator
from datetime import date
from itertools import islice, product
from uuid import UUID

import polars as pl

from monitor.engine import segments
from monitor.engine.events import Batch
from monitor.sources.settings import EventSettings

_MOST = 32  # spellings of one id

Respell = Callable[[str], Iterator[str]]


def as_held(
    batch: Batch, settings: EventSettings, held: Callable[[list[str]], Collection[str]]
) -> tuple[Batch, int | None]:
    """The batch with each id that is `held` only in a former spelling so spelt, and the newest such stamp."""
    ways = _ways(settings)
    ids = batch.events()["id"].unique().sort().to_list() if any(ways) else []
    spellings = {id: found for id in ids if (found := _spellings(id, ways))}
    if not spellings:
        return batch, None
    known = held([*spellings, *(each for found in spellings.values() for each in found)])
    renamed = {
        id: former
        for id, found in spellings.items()
        if id not in known and (former := next((each for each in found if each in known), None))
    }
    newest = batch.events().filter(pl.col("id").is_in(list(renamed)))["ts"].max()
    predictions, labels = (each.with_columns(pl.col("id").replace(renamed)) for each in batch[:2])
    return batch._replace(predictions=predictions, labels=labels), newest if isinstance(newest, int) else None


def _ways(settings: EventSettings) -> list[list[Respell]]:
    """For each part of the id."""
    origins = [settings.origin(name) for name in ("id", "label_id")]
    sides = [each if isinstance(each, list) else [each] for each in origins]
    is_avro = any(each.format == "avro" for each in settings.topics.values())

    def of_part(place: int) -> list[Respell]:
        paths = [path for side in sides for path in side[place : place + 1] if isinstance(path, str)]
        is_connects = any(path.startswith("payload.") for path in paths)
        apply = {_of_key: "$key" in paths, _of_uuid: is_avro, _of_connect: is_connects}
        return [respell for respell, applies in apply.items() if applies]

    return list(map(of_part, range(len(sides[0]))))


def _spellings(id: str, ways: list[list[Respell]]) -> list[str]:
    parts = segments.uncrossed(id) if len(ways) > 1 else [id]
    choices = (
        dict.fromkeys([part, *(each for respell in own for each in respell(part))])
        for part, own in zip(parts, ways, strict=False)
    )
    return [segments.one_crossed(each) for each in islice(product(*choices), 1, _MOST)]


def _of_key(part: str) -> Iterator[str]:
    quoted = json.dumps(part, ensure_ascii=False)
    yield from (quoted, json.dumps(part))
    typed = [
        ("string", quoted),
        *((kind, part) for kind in ("int32", "int64") if part.lstrip("-").isdecimal()),
    ]
    for (kind, payload), optional in product(typed, ("false", "true")):
        yield f'{{"schema":{{"type":"{kind}","optional":{optional}}},"payload":{payload}}}'


def _of_uuid(part: str) -> Iterator[str]:
    with contextlib.suppress(ValueError):
        yield str(UUID(part))


def _of_connect(part: str) -> Iterator[str]:
    with contextlib.suppress(ValueError):
        number = int(part)
        yield b64encode(number.to_bytes(max(number, ~number).bit_length() // 8 + 1, signed=True)).decode()
    with contextlib.suppress(ValueError):
        yield str((date.fromisoformat(part) - date(1970, 1, 1)).days)
