"""Segments against their baselines."""

from collections.abc import Iterator

from monitor.analysis.readings import Contrast
from monitor.engine.segments import VERSION, Segment
from monitor.outputs import comparing
from monitor.outputs.report.parts import Card, Finding, Line, Table, Tone
from monitor.outputs.report.results import Results

_TONES: dict[str, Tone] = {"worse": "bad", "better": "good", "": "plain"}
_MOST_TOLD = 3  # of a dimension's segments


def verdict(results: Results) -> Iterator[Finding]:
    if gate := results.gate:
        yield Finding("good" if gate.verdict == "pass" else "bad", *comparing.verdict(gate))


def findings(results: Results) -> Iterator[Finding]:
    for contrast in results.contrasts:
        if not (results.gate and contrast.dimension == VERSION):
            yield from _of_headlines(results, contrast)
        if places := comparing.places(contrast):
            claim, _, support = places[0].partition(f"{contrast.worse_in[0].where}: ")
            named = [Segment(*each[:2]) for each in contrast.worse_in[:_MOST_TOLD]]
            yield Finding(
                "warning",
                f"{claim}{contrast.worse_in[0].where}{', and elsewhere' * (len(places) > 1)}.",
                " ".join([support, *places[1:_MOST_TOLD]]),
                named,
            )
        if contrast.pooled:
            claim = "The whole population pools several versions' answers to the same ids."
            yield Finding(
                "plain", claim, f"The figures just below are those of the baseline, {contrast.baseline}."
            )


def _of_headlines(results: Results, contrast: Contrast) -> Iterator[Finding]:
    headlines = [each for each in contrast.differences if each.metric == contrast.differences[0].metric]
    is_version, baseline = contrast.dimension == VERSION, contrast.baseline
    for each in [each for each in headlines if is_version or each.clearly][:_MOST_TOLD]:
        who = each.who if is_version else f"{contrast.dimension} = {each.who}"
        how = f"is clearly {each.clearly} than" if each.clearly else "shows no clear difference from"
        tone = "warning" if each.clearly == "worse" and not is_version else _TONES[each.clearly]
        support = comparing.sentence(each, contrast)
        yield Finding(tone, f"{who} {how} the baseline, {baseline}{_when(results, contrast)}.", support)


def cards(results: Results) -> Iterator[Card]:
    for contrast in results.contrasts:
        lines = [
            Line(comparing.cells(each), _TONES[each.clearly])
            for each in contrast.differences[: comparing.MOST_LINES]
        ]
        caption = " ".join(
            ["Worse and better allow for the number of segments.", *comparing.remarks(contrast)]
        )
        table = Table(comparing.heads(contrast), lines, (0, 1, 5, 8))
        yield Card(comparing.title(contrast) + _when(results, contrast), caption, table=table, wide=True)
        if contrast.worse_in:
            lines = [Line([each.where, *comparing.cells(each)], "bad") for each in contrast.worse_in]
            table = Table(["segment", *comparing.heads(contrast)], lines, (0, 1, 2, 6, 9))
            yield Card(
                "Where it is worse",
                "Each version against the baseline in the same segment.",
                table=table,
                wide=True,
            )


def _when(results: Results, contrast: Contrast) -> str:
    span = results.periods.span(*results.shared_periods) if contrast.dimension == VERSION else ""
    return span and f",{span}"
