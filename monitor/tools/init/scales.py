"""The settings that follow from where a sample's numbers lie."""

from collections.abc import Sequence

import numpy as np

from monitor.base import values
from monitor.tools.init.draft import Guess
from monitor.tools.init.profile import Column

_TELLING = 20  # values
# The usual ends of a scale, and how many ratings it takes to believe that none lies above it.
_TOPS = {1: 0, 2: 30, 3: 30, 4: 100, 5: 0, 6: 100, 7: 100, 10: 0, 100: 0}


def threshold(score: Column) -> Guess | None:
    """One that has scores on both sides. None where the default will do."""
    found = score.numbers.to_numpy()
    if len(set(found)) < 2:
        return None
    low, high, mean = found.min(), found.max(), float(found.mean())
    if score.is_probability and (low < 0.5 <= high or len(found) < _TELLING / 2):
        return None
    usual = [0, *([50] if low >= 0 and high <= 100 else [])]
    chosen = next((each for each in (*usual, float(f"{mean:.3g}")) if low < each < high), mean)
    return Guess(chosen, f"CHECK: only a guess, among scores from {low:.4g} to {high:.4g}")


def rating_scale(label: Column) -> Guess:
    if label.is_thumbs:
        return Guess([0, 1], f"the ratings are thumbs: {', '.join(map(values.shown, label.classes[:2]))}")
    found = label.numbers.to_numpy()
    # A stray code, such as 99 for "no answer", is to be rejected and not to stretch the scale.
    low, high = np.quantile(found, 0.01, method="lower"), np.quantile(found, 0.99, method="higher")
    reach = max(high, -low, 10 * (label.says("nps") > 0), 5 * (label.says("stars", "star") > 0))
    tops = (top for top, least in _TOPS.items() if top >= reach and len(found) >= least)
    top = next(tops, float(reach))
    bottom = -top if low < 0 and -low >= top / 2 else 1 if found.min() >= 1 and 1 < top < 10 else 0
    is_sure = label.says("nps") or (len(found) >= _TELLING and (low, high) == (bottom, top))
    why = f"the sample's ratings run from {found.min():g} to {found.max():g}"
    return Guess([bottom, top], why if is_sure else f"CHECK: {why}")


def box_format(columns: Sequence[Column]) -> Guess:
    """A second corner lies beyond the first. A width and height do so only now and then."""
    items = [item for each in columns for cell in each.nested for item in cell if isinstance(item, dict)]
    boxes = [item.get("box") or item.get("bbox") for item in items]
    numbers = [number for box in boxes if isinstance(box, list) and len(box) == 4 for number in box]
    found = values.number(values.series(numbers)).to_numpy().reshape(-1, 4)
    if not len(found):
        return Guess("xywh", "CHECK: the sample has no box. For two corners, write xyxy")
    beyond = int((found[:, 2:] >= found[:, :2]).all(axis=1).sum())
    why = f"in {beyond:,} of {len(found):,} boxes the last two numbers are beyond the first two"
    if beyond >= 0.95 * len(found):
        is_sure = beyond == len(found) >= _TELLING
        return Guess("xyxy", f"two corners: {why}" if is_sure else f"CHECK: two corners, or else xywh: {why}")
    if np.nanmax(found) <= 1:
        return Guess(
            "xywh", f"CHECK: x and y must be a corner, not YOLO's centre. No second corner: only {why}"
        )
    return Guess("xywh", f"a corner, a width and a height: only {why}")
