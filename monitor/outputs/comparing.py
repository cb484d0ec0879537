"""How every output words a comparison with a baseline, and the gate's verdict."""

from collections.abc import Iterator

from monitor.analysis.gate import Gate
from monitor.analysis.readings import Contrast, Difference
from monitor.base.figures import counted, number
from monitor.outputs.wording import interval, watched

MOST_LINES = 40
_MOST_PLACES = 10


def title(of: Contrast) -> str:
    return f"Against the baseline, {of.dimension} = {of.baseline}"


def heads(of: Contrast) -> list[str]:
    return [of.dimension, "metric", "value", "baseline", "difference", "95% interval", "ratio", "rows", ""]


def cells(of: Difference) -> list[str]:
    sides = number(of.value), number(of.baseline)
    numbers = signed(of.difference), interval(of.lower, of.upper, signed), number(of.relative), f"{of.rows:,}"
    return [
        of.who,
        watched(of.metric, of.class_),
        *sides,
        *numbers,
        f"{of.reason}{of.clearly and ', '}{of.clearly}",
    ]


def signed(value: float | None) -> str:
    """
    >>> signed(0.0105), signed(-2.0), signed(0.0), signed(-0.00043)
    ('+0.0105', '-2', '0', '-0.0004')
    """
    if value and 1e-6 <= abs(value) < 1e-3:
        return f"{value:+.{4 if abs(value) >= 1e-4 else 7}f}".rstrip("0")
    return "+" * ((value or 0) > 0) + number(value)


def remarks(of: Contrast) -> list[str]:
    """What to know beside the table."""
    found = [f"No difference is called clear: {of.doubt}."] * bool(of.doubt)
    if not of.differences:
        found.append(f"No other {of.dimension} has predictions.")
    if (more := len(of.differences) - MOST_LINES) > 0:
        found.append(f"The worst come first, and {more:,} more lines are left out.")
    if any(each.paired for each in of.differences):
        found.append("A paired line has both values on the ids that both versions answered.")
    if of.pooled:
        found.append(
            "Figures for the whole population, and for its other segments, pool the versions' answers."
        )
    return found


def places(of: Contrast) -> list[str]:
    """Where a version is clearly worse."""
    found = [f"{each.who} is clearly worse for {each.where}: {sentence(each, of)}" for each in of.worse_in]
    more = len(found) - _MOST_PLACES
    return found[:_MOST_PLACES] + [f"And in {counted(more, 'more segment')}."] * (more > 0)


def sentence(of: Difference, contrast: Contrast) -> str:
    name = watched(of.metric, of.class_)
    if of.difference is None:
        return f"{name} cannot be compared: {of.reason}."
    within = "" if of.lower is None else f" (95%: {interval(of.lower, of.upper, signed)})"
    sample = (
        f"paired on {counted(of.rows, 'id')}"
        if of.paired
        else f"unpaired, with {of.rows:,} rows on the smaller side"
    )
    return (
        f"{name} is {number(of.value)}, against {number(of.baseline)} for {contrast.baseline}: "
        f"a difference of {signed(of.difference)}{within}, {sample}."
    )


def verdict(of: Gate) -> tuple[str, str]:
    """The claim, and what supports it."""
    who, whom = of.headline.who, of.contrast.baseline
    margin = "the margin" + ("" if of.margin is None else f" of {of.margin:.4g}")
    support = " ".join([sentence(of.headline, of.contrast), *_untested(of)])
    if of.verdict == "checks":
        checks = f"{counted(len(of.checks), 'check')} failed or could not be judged: {', '.join(of.checks)}"
        return f"{who} does not pass: it is within {margin}, but {checks}.", support
    if of.verdict == "pass":
        how = {"better": f"better than {whom}", "worse": f"worse than {whom}, but within {margin}"}
        return (
            f"{who} passes: it is {how.get(of.headline.clearly, f'no worse than {whom}, within {margin}')}.",
            support,
        )
    if of.verdict == "worse":
        return f"{who} fails: it is worse than {whom} by more than {margin}.", support
    if of.contrast.doubt:
        support += f" But {of.contrast.doubt}."
    elif of.more_labels:
        scaled = "" if of.headline.paired else " on the smaller side, and the same share more on the other,"
        support += f" About {of.more_labels:,} more labels{scaled} would likely tell."
    elif of.headline.lower is not None:
        support += " It is so near the margin that no likely number of labels would tell."
    return (
        f"{who} does not pass: the data cannot tell if it is worse than {whom} by more than {margin}.",
        support,
    )


def _untested(of: Gate) -> Iterator[str]:
    who, whom = of.headline.who, of.contrast.baseline
    if of.answered:
        yield (
            f"Beware: {who} answered only {of.answered[0]:,} of the {of.answered[1]:,} labelled ids that "
            f"{whom} did. This says nothing of the rest."
        )
    if places := of.unanswered:
        more = f"; and {len(places) - _MOST_PLACES:,} more" * (len(places) > _MOST_PLACES)
        yield f"Beware: {who} has no labelled predictions for {'; '.join(places[:_MOST_PLACES])}{more}."
