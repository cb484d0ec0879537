import os
import random
import shutil

import pytest
import rocksdict

from monitor.base.errors import InputError, RunError
from monitor.stores import catalog
from monitor.stores.catalog import Catalog
from monitor.stores.rocks import Database


def write(folder, entries):
    with Database(folder) as database:
        database.store(b"m").stage(entries)
        database.commit()


def test_one_commit_holds_every_store_and_nothing_else_survives(tmp_path):
    with Database(tmp_path) as database:
        database.store(b"a").stage([(b"k", b"1")])
        database.store(b"b").stage([(b"k", b"2")])
        database.store(b"a").commit()
        database.store(b"a").stage([(b"k", b"never committed")])
    with Database(tmp_path) as database:
        assert [database.store(prefix).get([b"k"]) for prefix in (b"a", b"b")] == [[b"1"], [b"2"]]


def test_a_reader_opens_beside_a_writer(tmp_path):
    with Database(tmp_path) as writer:
        writer.store(b"m").stage([(b"k", b"1")])
        writer.commit()
        with Database(tmp_path, read_only=True) as reader:
            assert reader.store(b"m").get([b"k"]) == [b"1"]
        with pytest.raises(RunError, match="Another process is using it"):
            Database(tmp_path)


def test_a_reader_makes_no_state(tmp_path):
    with pytest.raises(RunError, match="There is no state in"):
        Database(tmp_path / "none", read_only=True)
    assert not (tmp_path / "none").exists()


def test_a_torn_commit_is_dropped_whole(tmp_path):
    with Database(tmp_path / "live") as database:
        for value in (b"first", b"second"):
            database.store(b"m").stage([(b"a", value), (b"b", value)])
            database.commit()
        (crashed := tmp_path / "crashed").mkdir()
        for file in (tmp_path / "live").iterdir():
            (crashed / file.name).write_bytes(file.read_bytes())
    [journal] = crashed.glob("*.log")
    os.truncate(journal, journal.stat().st_size - 3)
    with Database(crashed) as database:
        assert database.store(b"m").get([b"a", b"b"]) == [b"first", b"first"]


@pytest.mark.parametrize("lost", ["CURRENT", "MANIFEST-*", "*.sst"])
def test_a_lost_file_is_not_taken_for_an_empty_state(tmp_path, lost):
    write(tmp_path, [(b"k", b"1")])
    for file in tmp_path.glob(lost):
        file.unlink()
    with pytest.raises(RunError, match=r"damaged\. Restore the folder from a backup"):
        Database(tmp_path)


def test_absent_keys_cost_no_block_after_a_restart(tmp_path):
    chance = random.Random(0)
    write(tmp_path, [(b"first", b"1")])
    write(tmp_path, [((2 * number).to_bytes(4), chance.randbytes(100)) for number in range(2000)])
    with max(tmp_path.glob("*.sst"), key=os.path.getsize).open("r+b") as table:
        table.write(bytes(190_000))  # nine tenths of the blocks, which come before the filter and the index

    def looks_at_a_block(key):
        try:
            assert database.store(b"m").get([key]) == [None]
        except RunError:
            return True
        return False

    with Database(tmp_path) as database:
        assert sum(looks_at_a_block((2 * number + 1).to_bytes(4)) for number in range(1000)) < 50


def test_a_damaged_block_is_neither_a_missing_key_nor_the_end_of_a_scan(tmp_path):
    chance = random.Random(0)
    entries = [(number.to_bytes(4), chance.randbytes(100)) for number in range(2000)]
    write(tmp_path, entries)
    [file] = tmp_path.glob("*.sst")
    with file.open("r+b") as table:
        table.seek(file.stat().st_size // 2)
        table.write(bytes(64))
    with Database(tmp_path) as database:
        with pytest.raises(RunError, match="damaged"):
            list(database.store(b"m").scan(b"", b"\xff"))
        with pytest.raises(RunError, match="damaged"):
            database.store(b"m").get([key for key, _ in entries])


def test_random_damage_gives_an_error_or_a_whole_commit(tmp_path):
    """Only the journal's commits may be lost quietly: their offsets go with them."""
    chance, entries = random.Random(0), [(bytes([number]), b"x" * 50) for number in range(4)]
    with Database(tmp_path / "live") as database:
        for entry in entries:
            database.store(b"m").stage([entry])
            database.db.flush()
            database.commit()
        crashed = shutil.copytree(database.folder, tmp_path / "crashed")
    files, refused = [file.name for file in sorted(crashed.iterdir()) if file.stat().st_size], 0
    for trial, name in enumerate(files * 8):
        file = shutil.copytree(crashed, tmp_path / str(trial)) / name
        content, at = file.read_bytes(), chance.randrange(file.stat().st_size)
        file.write_bytes(content[:at] + (chance.randbytes(20) + content[at + 20 :] if trial % 3 else b""))
        try:
            with Database(file.parent) as database:
                found = list(database.store(b"m").scan(b"", b"\xff"))
        except RunError as error:
            assert "Restore the folder from a backup" in str(error), name  # noqa: PT017
            refused += 1
        else:
            assert found == (entries[:3] if name.endswith(".log") else entries), name
    assert refused >= 16


def test_one_error_names_every_model_that_needs_a_rebuild(tmp_path):
    with Database(tmp_path) as database:
        catalog = Catalog(database)
        catalog.open_all({name: {"threshold": 0.5} for name in "abcd"}, ())
        changed = {name: {"threshold": 0.5 if name == "d" else 0.6} for name in "abcd"}
        with pytest.raises(
            InputError, match=r"(?s)models\.a: .*models\.c: .*run --rebuild a --rebuild b --rebuild c`"
        ):
            catalog.open_all(changed, ["b"])


def test_a_database_with_other_column_families_is_left_alone(tmp_path):
    with rocksdict.Rdict(str(tmp_path), rocksdict.Options(raw_mode=True)) as other:
        other.create_column_family("theirs", rocksdict.Options(raw_mode=True))
    with pytest.raises(RunError, match="another program's database"):
        Database(tmp_path)


def test_another_programs_database_is_left_alone(tmp_path):
    with rocksdict.Rdict(str(tmp_path), rocksdict.Options(raw_mode=True)) as other:
        other[b"theirs"] = b"1"
    with Database(tmp_path) as database, pytest.raises(RunError, match="another program's database"):
        Catalog(database)


def use(folder, fingerprint, *, rebuild=False, stage=None, promote=False):
    """One run of a daemon: the value that it finds, and that of the state it is replacing."""
    with Database(folder) as database:
        contents = Catalog(database)
        store = contents.open("fraud", fingerprint, rebuild=rebuild)
        old = contents.replaced("fraud")
        found = store.get([b"k"])[0], old and old.get([b"k"])[0]
        store.stage([(b"k", stage)] if stage else [])
        if promote:
            contents.promote("fraud")
        contents.commit()
        return found


def values_held(folder):
    with Database(folder) as database:
        return [value for _, value in database.store(b"").scan(b"\0\0\1", b"\xff")]


OLD, NEW = {"threshold": 0.5, "windows": ("1h",)}, {"threshold": 0.7, "windows": ("1h",)}


def test_a_changed_setting_is_named(tmp_path):
    use(tmp_path, OLD, stage=b"old")
    with pytest.raises(InputError, match=r": `threshold` was 0\.5 and is now 0\.7\. .*--rebuild fraud"):
        use(tmp_path, NEW)
    assert use(tmp_path, OLD | {"added_later": None}) == (b"old", None)


def test_changed_times_are_spelt_as_in_a_configuration(tmp_path):
    hour = 3_600_000_000
    with Database(tmp_path) as database:
        contents = Catalog(database)
        contents.open("fraud", {"label_wait": 168 * hour, "windows": [hour]})
        with pytest.raises(InputError, match=r"`label_wait` was 7d and is now 2h\. Change"):
            contents.open("fraud", {"label_wait": 2 * hour, "windows": [hour, 24 * hour]})


def test_a_rebuild_carries_on_after_a_stop_and_then_replaces_the_old_state(tmp_path):
    use(tmp_path, OLD, stage=b"old")
    assert use(tmp_path, NEW, rebuild=True, stage=b"new") == (None, b"old")
    assert use(tmp_path, NEW, rebuild=True) == (b"new", b"old")
    assert use(tmp_path, NEW, promote=True) == (b"new", b"old")
    assert use(tmp_path, NEW) == (b"new", None)
    assert values_held(tmp_path) == [b"new"]


@pytest.mark.parametrize("rebuilt_with", [OLD, NEW])
def test_a_plain_run_with_the_old_settings_abandons_a_rebuild(tmp_path, rebuilt_with):
    use(tmp_path, OLD, stage=b"old")
    use(tmp_path, rebuilt_with, rebuild=True, stage=b"new")
    assert use(tmp_path, OLD) == (b"old", None)
    assert values_held(tmp_path) == [b"old"]


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(catalog, "FORMAT", 1)
        use(tmp_path, OLD)
    use(tmp_path, OLD)
    with monkeypatch.context() as earlier:
        earlier.setattr(catalog, "FORMAT", 1)
        use(tmp_path, OLD)  # until its settings change, a state keeps format 1
    with Database(tmp_path) as database:
        (contents := Catalog(database)).reshape("fraud", OLD | {"windows": ["1d"]})
        contents.commit()
    monkeypatch.setattr(catalog, "FORMAT", 1)
    with pytest.raises(RunError, match="has format 2, and this version reads up to 1"):
        use(tmp_path, OLD)
