import pytest

import monitor
from monitor.sources.files import Wanted, read_files, text
from tests.commands.cli import refusal, succeeds


def cities(path, content, encoding=None):
    path.write_bytes(content)
    batches = read_files(path, Wanted(frozenset({"city"}), encoding=encoding))
    return [city for batch in batches for city in batch.column("city")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("city", ["é", "ü", "½", "✓", "猫", "Ñandú", "Ελλάδα"])
def test_unicode_is_never_taken_for_a_code_page(city, encoding, tmp_path):
    content = "id,city\n" + f"1,{city}\n" * 50
    assert cities(tmp_path / "a.csv", content.encode(encoding)) == [city] * 50


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_encoding_may_show_late(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 2**16)
    content = "id,city\n" + "1,Paris\n" * 40_000 + "2,São Tomé\n"
    assert cities(tmp_path / "a.csv", content.encode(encoding))[-1] == "São Tomé"


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ('{"city": "Köln"}\n'.encode() + b'{"city": "K\xc3\n', None),
        ("id,city\n1,Köln\n".encode() + b"2,\xff\n", "utf-8"),
    ],
)
def test_a_damaged_line_harms_no_other(content, encoding, tmp_path):
    assert cities(tmp_path / "a", content, encoding) == ["Köln", None]


@pytest.mark.parametrize(("city", "page"), [("Москва", "cp1251"), ("北京", "gbk"), ("東京", "utf-16-be")])
def test_any_encoding_can_be_set(city, page, tmp_path):
    assert cities(tmp_path / "a.csv", f"id,city\n1,{city}\n".encode(page), page) == [city]


def test_the_setting_replaces_the_guess(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_bytes("prediction,label,city\n1,2,Łódź\n".encode("cp1250"))
    readings = monitor.evaluate(path, task="regression", segments=["city"], settings={"encoding": 1250})
    assert "Łódź" in readings["segment"]
    assert "is not UTF-8" not in caplog.text
    for wrong, message in {"hex": "there is no encoding 'hex'", "utf-16": "cannot read it as utf-16"}.items():
        with pytest.raises(monitor.InputError, match=message):
            monitor.evaluate(path, task="regression", settings={"encoding": wrong})


def test_init_takes_the_setting_and_writes_it_down(tmp_path):
    rows = "".join(f"{n / 7},{n / 6},{'Łódź' if n % 2 else 'Kraków'}\n" for n in range(200))
    (path := tmp_path / "a.csv").write_bytes(f"prediction,label,miejscowość\n{rows}".encode("cp1250"))
    flags = "init", path, "-o", tmp_path / "monitor.yaml", "--set"
    assert "there is no encoding 'hex'" in refusal(*flags, "encoding=hex")
    written = succeeds(*flags, "encoding=cp1250").out
    assert "miejscowość" in written
    assert "encoding: cp1250" in written
