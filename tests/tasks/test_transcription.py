import jiwer
import numpy as np
import pytest

from monitor.tasks.transcription import MAX_CHARACTERS, Transcription
from tests.tasks import generated
from tests.tasks.support import agree, measure, refusal

TASK = Transcription()


@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_jiwer(weighted):
    rng = np.random.default_rng(1)
    columns = generated.transcription(rng, 300)
    copies = rng.integers(1, 4, 300) if weighted else np.ones(300, int)
    references, heard = (np.repeat(columns[name], copies).tolist() for name in ("label", "prediction"))
    words = jiwer.process_words(references, heard)
    expected = {
        "wer": words.wer,
        "cer": jiwer.cer(references, heard),
        "ser": np.mean([any(each.type != "equal" for each in row) for row in words.alignments]),
        "substitutions": words.substitutions,
        "deletions": words.deletions,
        "insertions": words.insertions,
    }
    assert measure(TASK, **columns, **({"weight": copies} if weighted else {})) == pytest.approx(expected)


def test_an_empty_reference():
    agree(measure(TASK, label=["go left", ""], prediction=["go left", "uh"]), {"wer": 0.5, "ser": 0.5})
    agree(measure(TASK, label=[""], prediction=["uh"]), {"wer": None, "cer": None, "insertions": 1, "ser": 1})


def test_nothing_heard():
    agree(measure(TASK, label=["go left"], prediction=[""]), {"wer": 1, "cer": 1, "deletions": 2})


def test_text_without_spaces():
    agree(measure(TASK, label=["今天天气很好"], prediction=["今天天汽很好"]), {"cer": 1 / 6, "wer": 1})


def test_text_is_not_read_as_a_number_or_json():
    agree(
        measure(TASK, label=["7.0", "[noise] go", 12], prediction=["7", "[noise] go", "12"]), {"wer": 1 / 4}
    )


def test_normalize_covers_case_punctuation_and_unicode_forms():
    columns = {"label": ["Cafe\u0301 \u2014 \ufb01ne, OK\uff1f", "?"], "prediction": ["caf\xe9\tfine ok", ""]}
    assert measure(TASK, **columns)["wer"] == 1
    agree(measure(Transcription(normalize=True), **columns), {"wer": 0, "cer": 0, "ser": 0})


@pytest.mark.parametrize("text", ["a" * (MAX_CHARACTERS + 1), ["go"], {"text": "go"}], ids=type)
def test_refused_text(text):
    assert "250,000 characters" in refusal(TASK.label, text)
