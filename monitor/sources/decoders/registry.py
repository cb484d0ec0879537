"""Schemas from a registry with Confluent's interface."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlencode, urlsplit
from urllib.request import Request
from uuid import UUID

from cachetools import LRUCache

from monitor.base import https
from monitor.sources.decoders.framing import Schema, SchemaId
from monitor.sources.kafka.client import Unavailable

_NO_SUCH_SCHEMA = b"40403"  # the registry's own code; a bare 404 only says that the URL is wrong


class Registry:
    """Raises `Unavailable` while the registry is away: its absence says nothing against a record."""

    def __init__(self, url: str, patience: float = math.inf) -> None:
        """After `patience` seconds a call gives up, and the next goes on from there."""
        parts = urlsplit(url)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        self._patience = patience
        self._known = LRUCache[tuple[str, SchemaId], Schema](10_000)
        self._lacking: dict[str, set[SchemaId]] = defaultdict(set)  # only until a call has all its answers

    def schemas(self, subject: str, ids: Iterable[SchemaId]) -> dict[SchemaId, Schema]:
        """Those that the registry has. An id is unique only in the context of its subject."""
        found, lacking, deadline = {}, self._lacking[subject], time.monotonic() + self._patience
        for each in ids:
            if each in lacking:
                continue
            if (subject, each) not in self._known:
                if time.monotonic() > deadline:
                    many = f"it lacks {len(lacking):,} schemas that records name"
                    raise Unavailable(f"the schema registry at {self._url} is still being asked: {many}")
                if (schema := self._fetch(subject, each)) is None:
                    lacking.add(each)
                    continue
                self._known[subject, each] = schema
            found[each] = self._known[subject, each]
        del self._lacking[subject]
        return found

    def _fetch(self, subject: str, id: SchemaId) -> Schema | None:
        if isinstance(id, UUID):
            if (found := self._page(f"/schemas/guids/{id}", doubtful=True)) is None:
                self._page("/schemas/ids/0")  # an old registry has no GUIDs, but a wrong URL has nothing
        else:  # a schema may be registered under its record's name, and not the topic's
            path = f"/schemas/ids/{id}"
            found = self._page(path, doubtful=True, subject=subject) or self._page(path)
        if found is None:
            return None
        references: dict[str, str] = {}
        self._gather(found, references, set())
        return Schema(found.get("schemaType", "AVRO"), found["schema"], tuple(references.items()))

    def _gather(self, found: dict[str, Any], texts: dict[str, str], seen: set[str]) -> None:
        for each in found.get("references") or ():
            if each["name"] not in seen:
                seen.add(each["name"])
                path = f"/subjects/{quote(each['subject'], safe='')}/versions/{int(each['version'])}"
                if inner := self._page(path, deleted="true"):
                    self._gather(inner, texts, seen)
                    texts[each["name"]] = inner["schema"]

    def _page(self, path: str, doubtful: bool = False, **query: str) -> dict[str, Any] | None:
        """Protobuf is asked for again, as a descriptor. Some registries refuse that of any other type."""
        found = self._get(path, doubtful, query)
        if found and found.get("schemaType") == "PROTOBUF":
            return self._get(path, doubtful, query | {"format": "serialized"})
        return found

    def _get(self, path: str, doubtful: bool, query: dict[str, str]) -> dict[str, Any] | None:
        """A `doubtful` request is one that a sound registry may refuse."""
        url = f"{self._url}{path}?{urlencode(query)}".removesuffix("?")
        request = Request(url, headers={"Accept": "application/vnd.schemaregistry.v1+json"})
        try:
            try:
                with https.call(request, self._login) as response:
                    found = json.load(response)
            except HTTPError as error:
                with error:
                    is_absent = error.code == 404 and _NO_SUCH_SCHEMA in error.read(1000)
                if is_absent or (doubtful and error.code in ((403, 404) if query else (404,))):
                    return None
                raise
            if not isinstance(found, dict) or not isinstance(found.get("schema"), str):
                raise ValueError("its answer holds no schema")
        except (OSError, HTTPException, ValueError) as error:
            raise Unavailable(f"the schema registry at {self._url} is not available: {error}") from None
        return found
