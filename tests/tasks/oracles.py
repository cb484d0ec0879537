"""Events in the forms that pytrec_eval and pycocotools take, and their answers under our names."""

import contextlib
import io

import numpy as np
import pytrec_eval
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

TREC = {"ndcg": "ndcg_cut", "hit_rate": "success", "precision": "P", "recall": "recall", "map": "map_cut"}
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


def coco_eval(prediction, label):
    def annotations(images):
        boxes = ((image, box) for image, boxes in enumerate(images) for box in boxes)
        return [
            {"id": number, "image_id": image, "bbox": box["box"], "category_id": box["class"]}
            | {"iscrowd": int(box.get("crowd", 0)), "area": box.get("area"), "score": box.get("score")}
            for number, (image, box) in enumerate(boxes, 1)
        ]

    classes = sorted({box["class"] for boxes in (*prediction, *label) for box in boxes})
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
