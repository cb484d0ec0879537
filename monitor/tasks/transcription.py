"""Text against a reference text. Errors are pooled over the window, never averaged by row."""

import unicodedata
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import polars as pl
from rapidfuzz.distance import Levenshtein

from monitor.base import values
from monitor.base.values import Rule
from monitor.tally import Floats, Groups, Terms, means, total, weights
from monitor.tasks import fingerprints, stats
from monitor.tasks.confusion import NO_LABELS
from monitor.tasks.metric import Metric, Values
from monitor.tasks.pairing import Means, Ratio
from monitor.tasks.task import Task

MAX_CHARACTERS = 250_000  # about four hours of speech

EDITS = {
    "substitutions": "Reference words that were heard as another word.",
    "deletions": "Reference words that were left out.",
    "insertions": "Words that were added.",
}
METRICS = (
    Metric("wer", "Word errors over the words in the references.", better="lower"),
    Metric("cer", "Character errors over the characters in the references.", better="lower"),
    Metric("ser", "Share of the texts with a word error.", better="lower"),
    *(Metric(name, what, "count", "lower", interval=False) for name, what in EDITS.items()),
)


class Transcription(Task):
    name: ClassVar = "transcription"

    normalize: bool = False

    @property
    def outputs(self) -> Mapping[str, Rule]:
        return {"prediction": self.label}

    @property
    def label(self) -> Rule:
        def parse(raw: pl.Series) -> pl.Series:
            text = normalized(values.verbatim(raw)) if self.normalize else values.verbatim(raw)
            return values.only(text, text.str.len_chars() <= MAX_CHARACTERS)

        why = values.expects(f"text of at most {MAX_CHARACTERS:,} characters")
        return Rule(parse, why, empty_is_value=True)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return METRICS

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("wer",)

    @property
    def featured(self) -> tuple[str, ...]:
        return *self.headlines, "cer", "ser"

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        return fingerprints.of_outputs(rows[["prediction"]])

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        words, substitutions, deletions, insertions, characters, typos = _counts(rows)
        errors, weight = substitutions + deletions + insertions, weights(rows)
        sums = {
            "substitutions": substitutions,
            "deletions": deletions,
            "insertions": insertions,
            "errors*words": errors * words,
            "typos*characters": typos * characters,
        }
        return means(
            "rows",
            weight,
            errors=errors,
            words=words,
            typos=typos,
            characters=characters,
            wrong=np.sign(errors),
        ) | {name: total(each, weight=weight) for name, each in sums.items()}

    @property
    def means(self) -> tuple[str, ...]:
        return "wer", "cer", "ser"

    def row_means(self, rows: pl.DataFrame) -> Means:
        words, *edits, characters, typos = _counts(rows)
        errors = np.sum(edits, axis=0)
        return {"wer": Ratio(errors, words), "cer": Ratio(typos, characters), "ser": np.sign(errors)}

    def label_metrics(self, tally: Groups) -> Values:
        empty, nothing = "every reference is empty", (~tally.has("rows"), NO_LABELS)
        return {
            "wer": stats.ratio(tally, "errors", "words", "errors*words", "rows", empty).unless(*nothing),
            "cer": stats.ratio(tally, "typos", "characters", "typos*characters", "rows", empty).unless(
                *nothing
            ),
            "ser": stats.mean(tally, "wrong", "rows", NO_LABELS, high=1),
            **{name: stats.finite(tally.amount(name)) for name in EDITS},
        }


def normalized(text: pl.Series) -> pl.Series:
    """Text in Unicode's compatibility form, with no case, no punctuation and single spaces.

    >>> normalized(pl.Series(["  Don't go -- STRAßE №5! "])).item()
    'dont go strasse no5'
    """
    folded = [each and unicodedata.normalize("NFKC", each).casefold() for each in text.to_list()]
    bare = pl.Series(folded, dtype=pl.String).str.replace_all(r"\p{P}+", "")
    return bare.str.replace_all(r"\s{2,}|[^\S ]", " ").str.strip_chars()


def _counts(rows: pl.DataFrame) -> Floats:
    found = np.array(list(map(_compare, rows["label"].to_list(), rows["prediction"].to_list())), float)
    return found.reshape(-1, 6).T


def _compare(reference: str, heard: str) -> tuple[int, int, int, int, int, int]:
    """The reference's words, their three kinds of error, its characters, and their errors."""
    reference, heard = reference.strip(), heard.strip()
    words = reference.split()
    if reference == heard:
        return len(words), 0, 0, 0, len(reference), 0
    edits = [edit[0] for edit in Levenshtein.editops(words, heard.split()).as_list()]
    return (
        len(words),
        edits.count("replace"),
        edits.count("delete"),
        edits.count("insert"),
        len(reference),
        Levenshtein.distance(reference, heard),
    )
