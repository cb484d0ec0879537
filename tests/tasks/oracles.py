"""Events in the forms that pytrec_eval and pycocotools take, and their answers under our names."""

import contextlib
import io
import json

import numpy as np
import pytrec_eval
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

TREC = {"ndcg": "ndcg_cut", "hit_rate": "success", "precision": "P", "recall": "recall", "map": "map_cut"}
COCO_KEYS = {"box": "bbox", "class": "category_id", "crowd": "iscrowd"}
COCO_STATS = {"map": 0, "map_iou50": 1, "map_iou75": 2, "map_small": 3, "map_medium": 4, "map_large": 5}


def trec_eval(prediction, label, cuts, weight=None):
    names = {f"{ours}_at_{k}": f"{theirs}_{k}" for ours, theirs in TREC.items() for k in cuts}
    names |= {"map": "map", "mrr": "recip_rank"}
    measures = {f"{each}.{','.join(map(str, cuts))}" for each in TREC.values()} | {"map", "recip_rank"}
    judged = {str(query): grades for query, grades in enumerate(label)}
    run = {str(query): {item: -rank for rank, item in enumerate(row)} for query, row in enumerate(prediction)}
    found = pytrec_eval.RelevanceEvaluator(judged, measures).evaluate(run)
    return {
        ours: np.average([found[query][theirs] for query in run], weights=weight)
        for ours, theirs in names.items()
    }


def coco_images(folder):
    """COCO's own records, as a list for each image in order of its id."""
    true = json.loads((folder / "instances_val2014_100.json").read_text())
    found = json.loads((folder / "instances_val2014_fakebbox100_results.json").read_text())
    images = sorted(image["id"] for image in true["images"])
    return {
        name: [[box for box in boxes if box["image_id"] == image] for image in images]
        for name, boxes in {"prediction": found, "label": true["annotations"]}.items()
    }


def coco_eval(prediction, label):
    def annotations(images):
        boxes = ((image, box) for image, boxes in enumerate(images) for box in boxes)
        return [
            {"iscrowd": 0}
            | {COCO_KEYS.get(key, key): value for key, value in box.items() if key != "segmentation"}
            | {"id": number, "image_id": image}
            for number, (image, box) in enumerate(boxes, 1)
        ]

    classes = sorted({box["category_id"] for box in annotations([*prediction, *label])})
    with contextlib.redirect_stdout(io.StringIO()):
        true = COCO()
        true.dataset = {
            "info": {},
            "images": [{"id": image} for image in range(len(label))],
            "categories": [{"id": name} for name in classes],
            "annotations": annotations(label),
        }
        true.createIndex()
        judge = COCOeval(true, true.loadRes(annotations(prediction)), "bbox")
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    found = {name: judge.stats[place] for name, place in (COCO_STATS | {"mar_100": 8}).items()}
    for place, name in enumerate(classes):
        found["class_average_precision", str(name)] = judge.eval["precision"][:, :, place, 0, -1].mean()
    return {key: None if value < 0 else float(value) for key, value in found.items()}
