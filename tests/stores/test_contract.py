"""What every store must do. A new store is one more case of the `store` fixture."""

import random

import pytest

from monitor.offline.scratch import ScratchStore, scratch_database
from monitor.stores import rocks
from monitor.stores.memory import MemoryStore
from monitor.stores.postgres.database import Database

EVERYTHING = b"", b"\xff" * 9


@pytest.fixture(
    params=["memory", "scratch", "rocksdb", pytest.param("postgresql", marks=pytest.mark.service)]
)
def store(request, tmp_path):
    if request.param == "memory":
        yield MemoryStore()
        return
    if request.param == "scratch":
        with scratch_database() as scratch:
            yield ScratchStore(scratch)
        return
    if request.param == "rocksdb":
        database = rocks.Database(tmp_path)
    else:
        database = Database(request.getfixturevalue("postgres").database())
        with database.catalog():
            pass
    with database:
        for neighbour in (b"a", b"c"):
            database.store(neighbour).stage([(b"", b"not ours"), (b"\xff", b"not ours")])
        database.commit()
        yield database.store(b"b")


def test_a_new_store_is_empty(store):
    assert store.get([b"k"]) == [None]
    assert store.get([]) == []
    assert list(store.scan(*EVERYTHING)) == []


def test_get_sees_what_is_staged_and_scan_only_what_is_committed(store):
    store.stage([(b"old", b"1")])
    store.commit()
    store.stage([(b"new", b"2"), (b"old", None)])
    assert store.get([b"new", b"old", b"new"]) == [b"2", None, b"2"]
    assert list(store.scan(*EVERYTHING)) == [(b"old", b"1")]
    store.commit()
    assert list(store.scan(*EVERYTHING)) == [(b"new", b"2")]


def test_an_empty_value_is_a_value(store):
    store.stage([(b"k", b"")])
    assert store.get([b"k"]) == [b""]
    store.commit()
    assert store.get([b"k"]) == [b""]


def test_random_work_agrees_with_a_dict(store):
    chance, staged, committed = random.Random(0), {}, {}

    def key():
        return bytes(chance.choices([0, 1, 127, 128, 255], k=chance.randint(1, 3)))

    for _ in range(300):
        entries = [(key(), chance.choice([None, chance.randbytes(3)])) for _ in range(chance.randrange(8))]
        store.stage(iter(entries))
        staged.update(entries)
        if chance.random() < 0.2:
            store.commit()
            committed = {name: value for name, value in staged.items() if value is not None}
        keys = [key() for _ in range(5)]
        assert store.get(keys) == [staged.get(each) for each in keys]
        start, end = sorted([key(), key()])
        assert list(store.scan(start, end)) == sorted(
            item for item in committed.items() if start <= item[0] < end
        )
