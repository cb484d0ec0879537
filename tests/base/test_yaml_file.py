import random

import pytest

from monitor.base import yaml_file
from monitor.base.errors import InputError
from monitor.config import load_config

CLEAN = """\
models:
  größe:
    task: multiclass
    predictions: sizes
    label_wait: 1h
    classes: [no, yes, 007, 1.10, 7, 1e3, 12:30, 2024-03-01, off, 0x1F, 1_000, NO]
"""
CLASSES = ("no", "yes", "007", "1.10", "7", "1e3", "12:30", "2024-03-01", "off", "0x1F", "1_000", "NO")
FORMS = {
    **{name: CLEAN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "no-break spaces": CLEAN.replace(" ", "\u00a0").encode(),
    "markers": f"---\n# Sizes\n\n{CLEAN}...\n".encode(),
    "fenced": f"```yaml\n{CLEAN}```".replace("\n", "\r\n").encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "monitor.yaml").write_bytes(
            content if type(content) is bytes else content.encode()
        )
        return path

    return save


@pytest.mark.parametrize("form", FORMS)
def test_class_names_survive_however_the_file_was_saved(form, saved):
    assert load_config(saved(FORMS[form])).models["größe"].task.classes == CLASSES


@pytest.mark.parametrize("spelt", ["0.25", ".25", "0.250", "25e-2", "'0.25'"])
def test_a_setting_that_wants_a_number_gets_one(spelt, saved):
    binary = CLEAN.replace("multiclass", "binary").partition("classes")[0]
    path = saved(f"{binary}threshold: {spelt}\n    probabilities: no")
    task = load_config(path).models["größe"].task
    assert (task.threshold, task.probabilities) == (0.25, False)


def test_a_variable_is_one_value_whatever_it_holds(saved, monkeypatch):
    monkeypatch.setenv("WORD", "a, b: {c} #d")
    assert yaml_file.read(saved("x: {y: ${WORD}}")).data == {"x": {"y": "a, b: {c} #d"}}


def test_a_mapping_wins_over_what_it_merges(saved):
    assert yaml_file.read(saved("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}")).data["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a:\n\tb: 1", "line 2: .*Indent with spaces"),
        ("```\na: 1\na: 2\n```", "line 3: a: it is given twice"),
        ("a: 1\nb: ${NOT_SET_ANYWHERE}", "line 2: b: .*NOT_SET_ANYWHERE is not set"),
        ("a: 1\n---\nb: 2", "line 2: this is not valid YAML"),
        ("a: &a [*a]", "an alias refers to itself"),
        ("a: \0", "not a text file"),
    ],
)
def test_faults_name_their_place(content, message, saved):
    with pytest.raises(InputError, match=message):
        yaml_file.read(saved(content))


def test_a_damaged_file_is_read_or_refused_but_never_crashes(saved):
    rng, outcomes = random.Random(1), set()
    for _ in range(300):
        content = bytearray(CLEAN.encode())
        for _ in range(rng.randrange(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.randrange(8)] = bytes(rng.choices(b"\"':,-?&*!|>~[]{}#\n\t \xff1", k=2))
        try:
            load_config(saved(bytes(content)))
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
