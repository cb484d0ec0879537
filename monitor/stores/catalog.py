"""What a state holds: its format, and for each model the settings that shaped its state.

A model's state is a *generation*: the keys under one prefix. A rebuild fills a new generation beside the old
one, which goes only when the new one has caught up.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Generic, Protocol, TypeVar

from monitor.base.errors import InputError, RunError
from monitor.stores.fingerprints import Fingerprint, differences, needing_rebuild
from monitor.stores.store import Store

FORMAT = 2  # it adds eras, so a state of format 1 keeps that until its settings first change
_OWN, _KEY = 0, b"catalog"  # the catalog is the one key of generation 0

S = TypeVar("S", bound=Store, covariant=True)


class Database(Protocol[S]):
    """Stores that commit together. As text, it says where it is."""

    def store(self, prefix: bytes) -> S: ...

    def commit(self, dropping: Iterable[bytes] = ()) -> None: ...


class Catalog(Generic[S]):
    """Changes are staged, and become durable with the next `commit`."""

    def __init__(self, database: Database[S]) -> None:
        self._database = database
        [stored] = self._store(_OWN).get([_KEY])
        if stored is None and next(database.store(b"").scan(b"", b"\xff" * 8), None):
            raise RunError(f"{database} holds another program's database. Set `state` to an empty folder.")
        empty: dict[str, Any] = {"format": FORMAT, "generations": 0, "models": {}}
        self._contents = json.loads(stored) if stored else empty
        if (found := self._contents["format"]) > FORMAT:
            raise RunError(
                f"The state in {database} has format {found}, and this version reads up to {FORMAT}. "
                "Run the newer version that wrote it, or restore a backup from before the upgrade."
            )
        self._models: dict[str, dict[str, Any]] = self._contents["models"]
        self._abandoned: list[bytes] = []

    @property
    def names(self) -> list[str]:
        return list(self._models)

    def open(self, name: str, fingerprint: Fingerprint, *, rebuild: bool = False) -> S:
        """The store of a model with these settings. A rebuild that was cut short carries on."""
        fingerprint = json.loads(json.dumps(fingerprint))
        if name not in self._models:
            self._models[name], rebuild = {"current": self._generation(fingerprint)}, False
        model = self._models[name]
        for setting in model["current"].pop("unsettled", ()):
            model["current"]["fingerprint"][setting] = fingerprint.get(setting)
        changes = needing_rebuild(model["current"]["fingerprint"], fingerprint)
        begun = "next" in model and not needing_rebuild(model["next"]["fingerprint"], fingerprint)
        carries_on = begun and differences(model["current"]["fingerprint"], fingerprint)
        if not (changes or rebuild or carries_on):
            self._abandon(model.pop("next", None))
        elif rebuild and not begun:
            self._abandon(model.get("next"))
            model["next"] = self._generation(fingerprint)
        elif not begun:
            raise InputError(
                f"models.{name}: the state in {self._database} was built with other settings: "
                f"{'; '.join(changes)}. Change them back, or read the topics again with "
                f"`monitor run --rebuild {name}`."
            )
        self._stage()
        return self._store(self._in_use(name)["number"])

    def open_all(self, fingerprints: Mapping[str, Fingerprint], rebuild: Collection[str]) -> dict[str, S]:
        """One error names every model that needs a rebuild."""
        stores, refusals = {}, []
        for name, fingerprint in fingerprints.items():
            try:
                stores[name] = self.open(name, fingerprint, rebuild=name in rebuild)
            except InputError as error:
                refusals.append(str(error))
        flags = [f"--rebuild {name}" for name in fingerprints if name in rebuild or name not in stores]
        if refusals:
            together = [f"Rebuild them together: `monitor run {' '.join(flags)}`."] if len(flags) > 1 else []
            raise InputError("\n".join(refusals + together))
        return stores

    def fingerprint(self, name: str) -> Fingerprint:
        """The settings that have shaped the store that `open` gives."""
        found: Fingerprint = self._in_use(name)["fingerprint"]
        return found

    def reshape(self, name: str, fingerprint: Fingerprint) -> Fingerprint | None:
        """After `open`: the earlier settings, if these differ. Its model must go over in the same commit."""
        before, fingerprint = self.fingerprint(name), json.loads(json.dumps(fingerprint))
        if not differences(before, fingerprint):
            return None
        self._in_use(name)["fingerprint"], self._contents["format"] = fingerprint, FORMAT
        self._stage()
        return before

    def current(self, name: str) -> S | None:
        """A model's store whatever its settings, to look at."""
        return self._store(self._models[name]["current"]["number"]) if name in self._models else None

    def replaced(self, name: str) -> S | None:
        """While a model is being rebuilt, the store of its old state."""
        return self.current(name) if "next" in self._models[name] else None

    def promote(self, name: str) -> None:
        """The rebuilt state takes the old one's place."""
        self._abandon(self._models[name]["current"])
        self._models[name]["current"] = self._models[name].pop("next")
        self._stage()

    def draft(self, fingerprint: Fingerprint) -> S:
        """An empty store that belongs to no model yet. It takes the place of a draft that was cut short."""
        self._abandon(self._contents.get("draft"))
        draft = self._contents["draft"] = self._generation(fingerprint)
        self._stage()
        return self._store(draft["number"])

    def adopt(self, name: str, unsettled: list[str]) -> None:
        """The draft becomes a model's state. The first to open it decides the `unsettled` settings."""
        for generation in self._models.get(name, {}).values():
            self._abandon(generation)
        self._models[name] = {"current": self._contents.pop("draft") | {"unsettled": unsettled}}
        self._stage()

    def commit(self) -> None:
        """Commit the database, and delete in the same write the generations that nothing refers to."""
        self._database.commit(dropping=self._abandoned)
        self._abandoned = []

    def _in_use(self, name: str) -> dict[str, Any]:
        generation: dict[str, Any] = self._models[name].get("next", self._models[name]["current"])
        return generation

    def _generation(self, fingerprint: Fingerprint) -> dict[str, Any]:
        self._contents["generations"] += 1
        return {"number": self._contents["generations"], "fingerprint": fingerprint}

    def _abandon(self, generation: Mapping[str, Any] | None) -> None:
        if generation:
            self._abandoned.append(_prefix(generation["number"]))

    def _store(self, number: int) -> S:
        return self._database.store(_prefix(number))

    def _stage(self) -> None:
        self._store(_OWN).stage([(_KEY, json.dumps(self._contents).encode())])


def _prefix(generation: int) -> bytes:
    return generation.to_bytes(3)
