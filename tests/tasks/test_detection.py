import numpy as np
import pytest

from monitor.tasks.detection import Detection
from monitor.tasks.lists import MAX_ITEMS
from tests.tasks import generated
from tests.tasks.oracles import coco_eval
from tests.tasks.support import agree, measure, refusal

TASK = Detection(score_bits=52)
CAT = {"box": [0, 0, 10, 10], "class": "cat"}
ELSEWHERE = {"box": [50, 50, 10, 10], "class": "cat"}


@pytest.mark.parametrize(
    ("images", "scene"),
    [
        (60, {"classes": 5}),
        (20, {"boxes": 12, "field": 10}),
        (2, {"boxes": 90, "classes": 1}),
        (2, {"classes": 9}),
    ],
    ids=["ordinary", "overlapping", "past 100 detections", "classes with no boxes"],
)
def test_agrees_with_pycocotools(images, scene):
    columns = generated.detection(np.random.default_rng(1), images, **scene)
    agree(measure(TASK, **columns), coco_eval(**columns))


def test_a_weight_is_so_many_copies():
    rng = np.random.default_rng(2)
    columns, weight = generated.detection(rng, 30), rng.integers(0, 4, 30)
    copied = {name: [each[row] for row in np.arange(30).repeat(weight)] for name, each in columns.items()}
    agree(measure(TASK, **columns, weight=weight), coco_eval(**copied))


def test_no_boxes():
    found = measure(TASK, prediction=[[]], label=[[CAT]])
    agree(found, {"map": 0, "map_small": 0, "map_large": None, "mar_100": 0, "mean_iou": None})
    found = measure(TASK, prediction=[[CAT | {"score": 1}]], label=[[]])
    agree(found, {"map": None, ("class_average_precision", "cat"): None})


def test_corners_and_mean_iou():
    found = measure(
        Detection(box_format="xyxy"),
        prediction=[[{"box": [10, 10, 20, 17.2], "class": 1, "score": 0.9}], [CAT | {"score": 0.5}]],
        label=['[{"box": [10, 10, 20, 20], "class": "1"}]', [CAT]],
    )
    agree(found, {"mean_iou": (0.72 + 1) / 2, "map_iou50": 1, "map_iou75": 0.5, "map": (0.5 + 1) / 2})


@pytest.mark.parametrize("order", [1, -1])
def test_equal_scores_are_one_step_of_the_curve(order):
    found = [CAT | {"score": 0.5}, ELSEWHERE | {"score": 0.5}][::order]
    assert measure(TASK, prediction=[found], label=[[CAT]])["map"] == 0.5


def test_the_order_of_an_images_boxes_changes_nothing():
    columns = generated.detection(np.random.default_rng(3), 10, boxes=12, field=10)
    columns["prediction"] = [[box | {"score": 0.5} for box in boxes] for boxes in columns["prediction"]]
    backwards = {name: [boxes[::-1] for boxes in images] for name, images in columns.items()}
    assert measure(TASK, **backwards) == measure(TASK, **columns)


@pytest.mark.parametrize(
    ("boxes", "why"),
    [
        ([CAT | {"box": [0, 0, -1, 5]}], "negative size"),
        ([CAT | {"box": [0, 0, 5]}], "four numbers"),
        ([CAT | {"box": [0, 0, 5, "wide"]}], "not a finite number"),
        ([CAT | {"box": [0, 0, 5, 1e300]}], "reaches past"),
        ([CAT | {"area": -1}], "`area` is negative"),
        ([CAT | {"crowd": "maybe"}], "`crowd`"),
        ([{"rectangle": [0, 0, 1, 1], "class": 1}], "no `box`"),
        ([[0, 0, 1, 1]], "not a map"),
        (CAT, "not a list"),
        ([CAT] * (MAX_ITEMS + 1), "more than 10,000"),
    ],
)
def test_refused_labels(boxes, why):
    assert why in refusal(TASK.label, boxes)


@pytest.mark.parametrize(("box", "why"), [(CAT, "no `score`"), (CAT | {"score": 2}, "from 0 to 1")])
def test_refused_detections(box, why):
    assert why in refusal(TASK.outputs["prediction"], [box])
