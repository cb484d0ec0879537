"""Reading boxes, and matching detections to true boxes by COCO's rules, for many images at once."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.base import values
from monitor.base.values import Rule
from monitor.tally import Bools, Floats
from monitor.tally.arrays import spread, starts
from monitor.tasks.classes import classes_of
from monitor.tasks.lists import MAX_ITEMS, places

BoxFormat = Literal["xywh", "xyxy"]
Outcomes = NDArray[np.uint8]

MAX_COORDINATE = 1e9
MAX_DETECTIONS = 100  # in one image and class
THRESHOLDS = np.linspace(0.5, 0.95, 10)
SIZES = {"all": (0, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
MISS, HIT, IGNORED = range(3)

_SIDES = ("x", "y", "width", "height")
_AS_COCO = {"box": "bbox", "class": "category_id", "crowd": "iscrowd"}
_BY_KEY = "For a list of each, name them in `fields`, as in {box: boxes, class: labels, score: scores}"
_LOW, _HIGH = np.array(list(SIZES.values())).T


def detections(box_format: BoxFormat) -> Rule:
    def scored(found: dict[str, Any], area: float) -> dict[str, Any]:
        score = values.one_number(_needed(found, "score"))
        if not 0 <= score <= 1:
            raise ValueError("a `score` is not from 0 to 1")
        return {"score": score}

    return _boxes(box_format, scored, {"score": pl.Float64})


def truths(box_format: BoxFormat) -> Rule:
    def described(found: dict[str, Any], area: float) -> dict[str, Any]:
        crowd = found.get("crowd") is not None and values.one_truth(values.one_text(found["crowd"]))
        area = area if found.get("area") is None else values.one_number(found["area"])
        if crowd is None:
            raise ValueError("a `crowd` is not 1/0, true/false or yes/no")
        if area < 0:
            raise ValueError("an `area` is negative")
        return {"crowd": crowd, "area": area}

    return _boxes(box_format, described, {"crowd": pl.Boolean, "area": pl.Float64})


def _boxes(
    box_format: BoxFormat, rest: Callable[[dict[str, Any], float], dict[str, Any]], dtypes: dict[str, Any]
) -> Rule:
    def one(found: Any) -> dict[str, Any]:
        if type(found) is not dict:
            raise ValueError(f"an item is not a map with a `box` and a `class`. {_BY_KEY}")
        found = found | {ours: found.get(its) for ours, its in _AS_COCO.items() if found.get(ours) is None}
        box = _needed(found, "box")
        if type(box) not in (list, tuple) or len(box) != 4:
            raise ValueError(f"a `box` is not a list of four numbers ({box_format})")
        x, y, width, height = numbers = list(map(values.one_number, box))
        if max(map(abs, numbers)) > MAX_COORDINATE:
            raise ValueError(f"a `box` reaches past {MAX_COORDINATE:g}")
        if box_format == "xyxy":
            width, height = width - x, height - y
        if width < 0 or height < 0:
            raise ValueError(f"a `box` has a negative size (`box_format` is {box_format})")
        name = values.one_text(_needed(found, "class"))
        return {"class": name, "x": x, "y": y, "width": width, "height": height} | rest(found, width * height)

    def parse(value: Any) -> list[dict[str, Any]]:
        value = _zipped(value) if type(value) is dict else value
        if type(value) not in (list, tuple):
            raise ValueError("it is not a list of boxes")
        if len(value) > MAX_ITEMS:
            raise ValueError(f"it has more than {MAX_ITEMS:,} boxes")
        return sorted(map(one, value), key=lambda box: tuple(box.values()))

    dtype = pl.List(pl.Struct({"class": pl.String, **dict.fromkeys(_SIDES, pl.Float64), **dtypes}))
    return values.each(parse, dtype, classes=classes_of)


def _zipped(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """The boxes in a map that has a list for each of their keys."""
    given = {key: values.one_object(each) for key, each in columns.items()}
    if given.keys().isdisjoint(("box", "bbox")) or any(type(each) is not list for each in given.values()):
        raise ValueError(f"it is not a list of boxes. {_BY_KEY}")
    if len(set(map(len, given.values()))) > 1:
        raise ValueError("its lists differ in length")
    return [dict(zip(given, box, strict=True)) for box in zip(*given.values(), strict=True)]


def _needed(found: dict[str, Any], key: str) -> Any:
    if found.get(key) is None:
        raise ValueError(f"an item has no `{key}`")
    return found[key]


class Matched(NamedTuple):
    detections: pl.DataFrame  # those that count
    outcome: Outcomes  # by detection, size and threshold: MISS, HIT or IGNORED
    iou: Floats  # by detection: with the box that it hit at the lowest threshold, or 0


def sought(true: pl.DataFrame) -> Bools:
    """By true box and size, whether it is there to be found."""
    crowd: Bools = true["crowd"].to_numpy()
    return _within(true["area"].to_numpy()) & ~crowd[:, None]


def match(found: pl.DataFrame, true: pl.DataFrame) -> Matched:
    """From the highest score down, each detection takes the free box of its class that it overlaps most.

    Both tables are exploded from parsed lists, so they are in order of image, class and coordinates.
    """
    names = pl.Enum(pl.concat([found["class"], true["class"]]).unique().sort())
    group = pl.col("row") * len(names.categories) + pl.col("class").cast(names).to_physical()
    found = found.with_columns(group=group).sort(
        "group", "score", descending=[False, True], maintain_order=True
    )
    found = found.with_columns(turn=places(found["group"].to_numpy())).filter(pl.col("turn") < MAX_DETECTIONS)
    groups, turn = true.select(group).to_series().to_numpy(), found["turn"].to_numpy()
    first, last = (groups.searchsorted(found["group"].to_numpy(), side) for side in ("left", "right"))
    boxes, true_boxes = (each.select(_SIDES).to_numpy() for each in (found, true))
    crowd, wanted = true["crowd"].to_numpy(), sought(true)

    unmatched = np.where(_within(boxes[:, 2] * boxes[:, 3]), MISS, IGNORED).astype(np.uint8)
    outcome = np.repeat(unmatched[:, :, None], len(THRESHOLDS), axis=2)
    overlap, free = np.zeros(len(found)), np.ones((len(true), len(SIZES), len(THRESHOLDS)), bool)
    # Images and classes do not compete, so all of them take their turns together.
    for each in range(turn[first < last].max(initial=-1) + 1):
        playing = np.flatnonzero(turn == each)
        owner, box = spread(first[playing], last[playing])
        iou = _iou(boxes[playing[owner]], true_boxes[box], crowd[box])
        near = np.flatnonzero(iou >= THRESHOLDS[0])
        if not len(near):
            continue
        near = near[np.lexsort((iou[near], owner[near]))]
        detection, box, iou = playing[owner[near]], box[near], iou[near]
        # A pair's merit is its place in that order, raised above all others if the box is sought.
        merit = np.arange(len(near))[:, None, None] + len(near) * wanted[box][:, :, None]
        merit = np.where(free[box] & (iou[:, None, None] >= THRESHOLDS), merit, -1)
        best = np.maximum.reduceat(merit, starts(detection))
        chosen, size, threshold = np.nonzero(best >= 0)
        is_sought, pair = np.divmod(best[chosen, size, threshold], len(near))
        outcome[detection[pair], size, threshold] = np.where(is_sought, HIT, IGNORED)
        free[box[pair], size, threshold] = crowd[box[pair]]
        loosest = pair[(is_sought == 1) & (size == 0) & (threshold == 0)]
        overlap[detection[loosest]] = np.minimum(iou[loosest], 1)
    return Matched(found, outcome, overlap)


def _within(area: Floats) -> Bools:
    inside: Bools = (area[:, None] >= _LOW) & (area[:, None] <= _HIGH)
    return inside


def _iou(found: Floats, true: Floats, crowd: Bools) -> Floats:
    """Intersection over union; for a crowd, over the detection alone."""
    ends = np.minimum(found[:, :2] + found[:, 2:], true[:, :2] + true[:, 2:])
    sides = np.maximum(ends - np.maximum(found[:, :2], true[:, :2]), 0)
    shared, own = sides[:, 0] * sides[:, 1], found[:, 2] * found[:, 3]
    union = np.where(crowd, own, own + true[:, 2] * true[:, 3] - shared)
    iou: Floats = shared / np.where(union > 0, union, np.inf)
    return iou
