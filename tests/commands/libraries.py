"""What scikit-learn, NumPy, pandas and Polars make of tiny models, and the usual ways to save it."""

from dataclasses import dataclass, field

import jiwer
import numpy as np
import pandas as pd
import polars as pl
from sklearn import metrics
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import make_blobs, make_multilabel_classification
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.preprocessing import LabelBinarizer, LabelEncoder, MultiLabelBinarizer
from sklearn.tree import DecisionTreeClassifier

from tests.tasks.oracles import coco_eval, trec_eval

ROWS = 60


def _savetxt(frame, path, delimiter):
    np.savetxt(path, frame.to_numpy(float), delimiter=delimiter, header=delimiter.join(frame))


# Each writes the file, or else gives a table for `monitor.evaluate`.
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv with index": lambda frame, path: frame.to_csv(path),
    "json lines": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json records": lambda frame, path: frame.to_json(path, orient="records"),
    "json columns": lambda frame, path: frame.to_json(path),
    "json index": lambda frame, path: frame.to_json(path, orient="index"),
    "json split": lambda frame, path: frame.to_json(path, orient="split"),
    "json table": lambda frame, path: frame.to_json(path, orient="table"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "pandas": lambda frame, path: frame,
    "polars": lambda frame, path: pl.from_pandas(frame),
    "polars csv": lambda frame, path: pl.from_pandas(frame).write_csv(path),
    "polars json": lambda frame, path: pl.from_pandas(frame).write_json(path),
    "polars ndjson": lambda frame, path: pl.from_pandas(frame).write_ndjson(path),
    "polars parquet": lambda frame, path: pl.from_pandas(frame).write_parquet(path),
    "savetxt": lambda frame, path: _savetxt(frame, path, " "),
    "savetxt commas": lambda frame, path: _savetxt(frame, path, ","),
}
PRINTED = ("csv", "json lines", "pandas")  # for what Arrow has no type for
NESTED = (*PRINTED, "parquet", "polars ndjson")
FLAT = (*NESTED, "polars csv")
NUMBERS = (*FLAT, "savetxt commas")


@dataclass
class Case:
    """With `settings`, the columns give `right` and no warning. If there is something that it `says`, they
    are refused or warned of in those words, and give `right` only with `mend`, if anything mends them."""

    task: str
    columns: dict
    right: dict | None = None
    settings: dict = field(default_factory=dict)
    says: str = ""
    mend: dict | None = None
    writers: tuple = NESTED
    init: bool = True  # whether the columns and their names show all that `init` must know

    @property
    def frame(self):
        """As after `train_test_split`, the index is shuffled and has gaps."""
        columns = {name: list(each) if np.ndim(each[0]) else each for name, each in self.columns.items()}
        frame = pd.DataFrame(columns)
        return frame.set_axis(np.random.default_rng(0).permutation(len(frame)) * 3 + 1)


def fields(**named):
    return {"fields": named}


def wide(prefix, table, names):
    """A column for each class, and the field that names them."""
    columns = {f"{prefix}_{name}": each for name, each in zip(names, np.asarray(table).T, strict=True)}
    return columns, dict(zip(map(str, names), columns, strict=True))


def lists(rows):
    return [np.asarray(row).tolist() for row in rows]


def of_binary(y, predicted, score=None, probability=True):
    right = {"labelled": len(y), "f1": metrics.f1_score(y, predicted)}
    if score is not None:
        right["roc_auc"] = metrics.roc_auc_score(y, score)
    return right | (
        {"brier": metrics.brier_score_loss(y, score)} if score is not None and probability else {}
    )


def of_multiclass(y, predicted, proba=None):
    right = {"labelled": len(y), "f1_macro": metrics.f1_score(y, predicted, average="macro")}
    return right | ({} if proba is None else {"log_loss": metrics.log_loss(y, proba)})


def of_multilabel(y, predicted, proba=None):
    right = {
        "accuracy": metrics.accuracy_score(y, predicted),
        "hamming_loss": metrics.hamming_loss(y, predicted),
        "f1_macro": metrics.f1_score(y, predicted, average="macro"),
    }
    return right | ({} if proba is None else {"map": metrics.average_precision_score(y, proba)})


def of_regression(y, predicted):
    return {"mae": metrics.mean_absolute_error(y, predicted), "r2": metrics.r2_score(y, predicted)}


def of_clustering(y, predicted, points):
    return {
        "ari": metrics.adjusted_rand_score(y, predicted),
        "silhouette": metrics.silhouette_score(points, predicted),
    }


def of_ranking(ranked, relevant):
    grades = [each if isinstance(each, dict) else dict.fromkeys(each, 1) for each in relevant]
    judged = [{str(item): int(grade) for item, grade in each.items()} for each in grades]
    return trec_eval([list(map(str, each)) for each in ranked], judged, [10])


KNOWN = np.arange(ROWS) % 7 != 3  # the rows whose label has come


def binary():
    x, y = make_blobs(ROWS, centers=2, cluster_std=3, random_state=0)
    model, names = LogisticRegression().fit(x, y), np.array(["ok", "fraud"])
    predicted, proba, margin = model.predict(x), model.predict_proba(x), model.decision_function(x)
    score = proba[:, 1]
    right, ranks = of_binary(y, predicted, score), of_binary(y, predicted, margin, probability=False)
    partly = of_binary(y[KNOWN], predicted[KNOWN], score[KNOWN])
    both = {"score": score, "prediction": predicted, "label": y}
    yield "predict and predict_proba", Case("binary", both, right, writers=tuple(WRITERS))
    for dtype in ("float32", "Float32", "float[pyarrow]"):
        columns = {"score": pd.array(score, dtype), "label": pd.array(y, dtype)}
        yield dtype, Case("binary", columns, right, writers=FLAT)
    half = {"score": np.float16([0.1, 0.1, 0.05, 0.7]), "label": [1, 0, 0, 1]}
    at_threshold = of_binary(half["label"], half["score"] >= 0.1)
    yield (
        "float16",
        Case(
            "binary",
            half,
            at_threshold,
            {"threshold": 0.1},
            writers=("csv", "parquet", "pandas", "polars"),
            init=False,
        ),
    )
    for dtype in ("float64", "Int64", "boolean", "category", "object"):
        label = pd.Series(y.astype(bool) if dtype == "object" else y).astype(dtype).where(KNOWN)
        writers = NUMBERS if dtype == "float64" else FLAT
        yield f"{dtype} labels with gaps", Case("binary", both | {"label": label}, partly, writers=writers)
    named = {"score": score, "prediction": pd.Categorical(names[predicted]), "label": names[y]}
    yield "names", Case("binary", named, right, says="`positive`", mend={"positive": "fraud"}, writers=FLAT)
    yield (
        "the column of the other class",
        Case("binary", named | {"score": proba[:, 0]}, None, {"positive": "fraud"}, "`fields.score`"),
    )
    yield (
        "encoded predictions",
        Case("binary", named | {"prediction": predicted}, None, {"positive": "fraud"}, "spelt.*`positive`"),
    )
    yield (
        "probabilities as predictions",
        Case(
            "binary",
            {"prediction": score, "label": y},
            right,
            says="score=prediction|`fields.score`",
            mend=fields(score="prediction"),
        ),
    )
    yield (
        "both probabilities",
        Case(
            "binary", both | {"score": proba}, right, says="`fields`.*score.1", mend=fields(score="score.1")
        ),
    )
    yield (
        "the highest probability",
        Case(
            "binary",
            both | {"score": proba.max(1)},
            right,
            says="`confidence: true`",
            mend={"confidence": True},
        ),
    )
    yield (
        "decision_function",
        Case(
            "binary",
            {"score": margin, "label": y},
            ranks,
            says="`probabilities: false`.*`threshold`",
            mend={"probabilities": False, "threshold": 0},
            writers=NUMBERS,
        ),
    )
    yield (
        "LabelBinarizer",
        Case(
            "binary",
            both | {"label": LabelBinarizer().fit_transform(y)},
            right,
            says="`fields`.*label.0",
            mend=fields(label="label.0"),
            init=False,
        ),
    )
    outliers = IsolationForest(n_estimators=5, random_state=0).fit_predict(x)
    yield (
        "IsolationForest",
        Case(
            "binary",
            {"prediction": outliers, "label": 1 - 2 * y},
            of_binary(y, outliers == -1),
            says="`positive`",
            mend={"positive": -1},
            writers=NUMBERS,
            init=False,
        ),
    )


def multiclass():
    x, y = make_blobs(ROWS, centers=3, cluster_std=1.5, random_state=0)
    names = np.array(["bird", "cat", "guinea pig"])
    model = LogisticRegression().fit(x, y)
    predicted, proba, classes = model.predict(x), model.predict_proba(x), {"classes": names.tolist()}
    right, scored = of_multiclass(y, predicted), of_multiclass(y, predicted, proba)
    named, coded = {"prediction": names[predicted], "label": names[y]}, {"prediction": predicted, "label": y}
    yield "names", Case("multiclass", named, right, writers=FLAT)
    gaps = {"prediction": predicted, "label": np.where(KNOWN, y, np.nan)}
    partly = of_multiclass(y[KNOWN], predicted[KNOWN])
    yield "integers with gaps", Case("multiclass", gaps, partly, writers=NUMBERS)
    gaps = named | {"label": pd.Series(names[y], dtype="category").where(KNOWN)}
    yield "categories with gaps", Case("multiclass", gaps, partly, writers=FLAT)
    yield (
        "NaN for a prediction",
        Case(
            "multiclass",
            coded | {"prediction": np.where(KNOWN, predicted, np.nan)},
            says="(?i)'?nan'? is not a class",
            writers=("savetxt commas",),
        ),
    )
    languages = np.array(["eng", "nan", "zho"])
    columns = {"prediction": languages[predicted], "label": languages[y]}
    yield (
        "a class called nan",
        Case(
            "multiclass",
            columns,
            right,
            says="`classes`",
            mend={"classes": languages.tolist()},
            writers=("csv", "parquet"),
            init=False,
        ),
    )
    columns, by_class = wide("proba", proba, range(3))
    yield (
        "a column for each number",
        Case("multiclass", columns | coded, scored, fields(scores=by_class), writers=NUMBERS),
    )
    columns, by_class = wide("proba", proba.astype("float32"), names)
    yield "a column for each name", Case("multiclass", columns | named, scored, fields(scores=by_class))
    for name, rows in {"arrays": proba, "lists of scalars": list(map(list, proba.astype("float32")))}.items():
        yield name, Case("multiclass", named | {"scores": rows}, scored, says="`classes`", mend=classes)
    maps = [dict(zip(names, row, strict=True)) for row in proba]
    yield "maps", Case("multiclass", {"scores": maps, "label": names[y]}, scored)
    pairs = [list(zip(names, row, strict=True)) for row in proba]
    yield (
        "pairs",
        Case("multiclass", {"scores": pairs, "label": names[y]}, scored, writers=PRINTED, init=False),
    )
    yield (
        "classes in another order",
        Case(
            "multiclass",
            named | {"scores": proba},
            scored,
            {"classes": names[::-1].tolist()},
            "`classes`",
            classes,
            writers=("csv",),
        ),
    )
    yield (
        "decision_function",
        Case(
            "multiclass",
            named | {"scores": model.decision_function(x)},
            right,
            classes,
            "from 0 to 1.*`fields.scores`",
            fields(scores=None),
        ),
    )
    yield (
        "probabilities as predictions",
        Case(
            "multiclass",
            {"prediction": proba, "label": y},
            scored,
            says="`fields.scores`",
            mend=fields(scores="prediction") | {"classes": [0, 1, 2]},
        ),
    )
    encoded = named | {"prediction": LabelEncoder().fit_transform(names[predicted])}
    yield "LabelEncoder", Case("multiclass", encoded, says="share no class", writers=("csv", "parquet"))
    dummies, by_class = wide("label", pd.get_dummies(names[y]), names)
    yield (
        "get_dummies",
        Case(
            "multiclass",
            {"prediction": names[predicted]} | dummies,
            right,
            fields(label=by_class),
            writers=FLAT,
        ),
    )
    for name, hot in {
        "LabelBinarizer": LabelBinarizer().fit_transform(y),
        "rows of get_dummies": list(map(list, pd.get_dummies(y).to_numpy())),
    }.items():
        yield name, Case("multiclass", named | {"label": hot}, right, says="`classes`", mend=classes)
    yield (
        "a column vector",
        Case(
            "multiclass",
            named | {"prediction": names[predicted][:, None]},
            right,
            says="prediction.0|share no class",
            mend=fields(prediction="prediction.0"),
            init=False,
        ),
    )
    binned = {name: pd.cut(each, [-1, 0, 1, 2]) for name, each in coded.items()}
    yield "cut", Case("multiclass", binned, right, writers=("csv", "pandas"))


def multilabel():
    x, y = make_multilabel_classification(ROWS, n_features=6, n_classes=4, random_state=0)
    names = ["art", "film noir", "sci-fi", "war"]
    model, binarizer = (
        MultiOutputClassifier(LogisticRegression()).fit(x, y),
        MultiLabelBinarizer().fit([names]),
    )
    predicted, pairs = model.predict(x), np.stack(model.predict_proba(x), axis=1)
    proba = pairs[:, :, 1]
    right, scored = of_multilabel(y, predicted), of_multilabel(y, predicted, proba)

    def both(spell):
        return {"prediction": spell(predicted), "label": spell(y)}

    spellings = {
        "multi-hot": lambda hot: hot,
        "multi-hot floats": lambda hot: hot.astype("float32"),
        "multi-hot booleans": lambda hot: hot > 0,
        "lists of boolean scalars": lambda hot: list(map(list, hot > 0)),
        "inverse_transform": binarizer.inverse_transform,
        "sets": lambda hot: list(map(set, binarizer.inverse_transform(hot))),
        "arrays of names": lambda hot: [binarizer.classes_[row > 0] for row in hot],
        "flatnonzero": lambda hot: list(map(np.flatnonzero, hot)),
        "records": lambda hot: pd.DataFrame(hot, columns=names).to_dict("records"),
    }
    for name, spell in spellings.items():
        yield name, Case("multilabel", both(spell), right)
    yield "predict_proba", Case("multilabel", {"scores": proba, "label": y}, scored)
    by_name = {"scores": proba, "label": binarizer.inverse_transform(y)}
    yield "scores and names", Case("multilabel", by_name, scored, says="`classes`", mend={"classes": names})
    yield (
        "both probabilities of each output",
        Case(
            "multilabel",
            {"scores": lists(pairs), "label": y},
            scored,
            says="`fields.scores`.*0.1",
            mend=fields(scores={str(place): f"scores.{place}.1" for place in range(4)}),
            init=False,
        ),
    )
    yield (
        "probabilities as predictions",
        Case(
            "multilabel",
            {"prediction": proba, "label": y},
            scored,
            says="`fields.scores`",
            mend=fields(scores="prediction"),
        ),
    )
    (scores, of_scores), (labels, of_labels) = wide("proba", proba, names), wide("label", y, names)
    columns = fields(scores=of_scores, label=of_labels)
    yield "a column for each class", Case("multilabel", scores | labels, scored, columns, writers=NUMBERS)
    gaps = {name: np.where(KNOWN, each, np.nan) for name, each in labels.items()}
    partly = of_multilabel(y[KNOWN], predicted[KNOWN], proba[KNOWN])
    yield "columns with gaps", Case("multilabel", scores | gaps, partly, columns, writers=NUMBERS)
    yield (
        "two outputs",
        Case(
            "multilabel",
            both(lambda hot: hot[:, :2]),
            of_multilabel(y[:, :2], predicted[:, :2]),
            says="`multi_hot`",
            mend={"multi_hot": True},
        ),
    )
    yield "signs", Case("multilabel", both(lambda hot: 2 * hot - 1), says="1 or 0.*`multi_hot")
    grades = y * (1 + (x[:, :4] % 2).astype(int))
    several = DecisionTreeClassifier(max_depth=3, random_state=0).fit(x, grades).predict(x)
    yield (
        "outputs of three classes",
        Case("multilabel", {"prediction": several, "label": grades}, says="1 or 0.*`multi_hot"),
    )


def regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 2))
    y = (1000 * x + rng.normal(5000, 300, x.shape)).round()
    both = LinearRegression().fit(x, y).predict(x)
    predicted, y = both[:, 0], y[:, 0]
    right = of_regression(y, predicted)
    yield "predict", Case("regression", {"prediction": predicted, "label": y}, right, writers=NUMBERS)
    gaps = {"prediction": predicted.astype("float32"), "label": pd.Series(y, dtype="Int64").where(KNOWN)}
    yield "gaps", Case("regression", gaps, of_regression(y[KNOWN], predicted[KNOWN]), writers=FLAT)
    for name, rows in {"a column vector": both[:, :1], "two outputs": both}.items():
        columns, first = {"prediction": rows, "label": y}, fields(prediction="prediction.0")
        yield name, Case("regression", columns, right, says="`fields`.*prediction.0", mend=first)


def ranking():
    rng = np.random.default_rng(0)
    grades = rng.integers(1, 4, (ROWS, 30)) * (rng.random((ROWS, 30)) < 0.2)
    grades[np.arange(ROWS), rng.integers(30, size=ROWS)] = 1
    scores, items = grades / 4 + rng.random(grades.shape), np.array([f"sku-{each}" for each in range(30)])
    order, relevant = np.argsort(-scores), list(map(np.flatnonzero, grades))
    right, named = of_ranking(order, relevant), [items[each] for each in relevant]
    yield "argsort", Case("ranking", {"prediction": order, "label": relevant}, right)
    yield "arrays of names", Case("ranking", {"prediction": items[order], "label": named}, right)
    clicks = np.where(KNOWN, grades.argmax(1), np.nan)
    partly = of_ranking(order[KNOWN], grades.argmax(1)[KNOWN, None])
    yield (
        "a click or NaN",
        Case("ranking", {"prediction": order, "label": clicks}, partly, {"default_label": None}, init=False),
    )
    columns, by_place = wide("top", order[:, :3], range(3))
    yield (
        "a column for each place",
        Case(
            "ranking",
            columns | {"label": grades.argmax(1)},
            of_ranking(order[:, :3], grades.argmax(1)[:, None]),
            fields(prediction=list(by_place.values())),
            writers=NUMBERS,
            init=False,
        ),
    )
    maps = {
        "prediction": pd.DataFrame(scores, columns=items).to_dict("records"),
        "label": [pd.Series(row, items)[row > 0].to_dict() for row in grades],
    }
    graded = {"ndcg_at_10": metrics.ndcg_score(2**grades - 1, scores, k=10)}
    yield "maps", Case("ranking", maps, graded, init=False)

    def records(**numbers):
        tables = (
            pd.DataFrame({"item": items} | {name: each[row] for name, each in numbers.items()})
            for row in range(ROWS)
        )
        found = [each.iloc[best].to_dict("records") for each, best in zip(tables, order, strict=True)]
        return {"prediction": found, "label": named}

    yield "records with a score", Case("ranking", records(score=scores), right)
    ranks, by_item = order.argsort() + 1, fields(prediction="prediction.item")
    for name, columns in {
        "records with a rank": records(rank=ranks),
        "records with a distance": records(distance=2 - scores),
        "records with more": records(score=scores, rank=ranks),
    }.items():
        yield (
            name,
            Case("ranking", columns, right, says="`fields`.*prediction.item", mend=by_item, init=False),
        )
    yield "what ndcg_score takes", Case("ranking", {"prediction": scores, "label": grades}, says="Give the")
    yield (
        "grades by place",
        Case("ranking", {"prediction": order, "label": grades}, says="grades with no items"),
    )
    dense = rng.integers(1, 6, (ROWS, 8))
    yield (
        "stars by place",
        Case("ranking", {"prediction": np.argsort(-dense), "label": dense}, says="grades with no items"),
    )
    long = {"prediction": np.tile(np.arange(1001), (3, 1)), "label": [1, 2, 3]}
    yield "an array that NumPy cuts short", Case("ranking", long, says="leaves items out", writers=("csv",))


def clustering():
    x, y = make_blobs(ROWS, n_features=3, random_state=0, cluster_std=2)
    for model in (KMeans(3, n_init=1, random_state=0), DBSCAN(2.5)):
        found = model.fit_predict(x)
        columns = {"cluster": found, "features": x.astype("float32"), "label": y}
        right = of_clustering(y, found, x)
        yield type(model).__name__, Case("clustering", columns, right, fields(prediction="cluster"))
    columns, by_place = wide("x", x, range(3))
    named = fields(prediction="cluster", features=list(by_place.values()))
    yield (
        "a column for each feature",
        Case(
            "clustering", columns | {"cluster": found, "label": y}, right, named, writers=NUMBERS, init=False
        ),
    )


def detection():
    rng = np.random.default_rng(0)
    true = [rng.uniform(20, 200, (size, 4)).astype("float32") for size in rng.integers(0, 4, 24)]
    found = [each + rng.normal(0, 6, each.shape).astype("float32") for each in true]
    classes = [rng.integers(1, 3, len(each)) for each in true]
    scores = [rng.random(len(each), "float32") for each in true]

    def records(**columns):
        images = zip(*columns.values(), strict=True)
        return [
            [dict(zip(columns, box, strict=True)) for box in zip(*image, strict=True)] for image in images
        ]

    def both(spell):
        return {
            "prediction": records(box=spell(found), score=spell(scores), **{"class": spell(classes)}),
            "label": records(box=spell(true), **{"class": spell(classes)}),
        }

    plain = both(lists)
    with_areas = [[box | {"area": np.prod(box["box"][2:])} for box in image] for image in plain["label"]]
    right = {"map": coco_eval(plain["prediction"], with_areas)["map"]}
    yield "records of arrays", Case("detection", both(lambda each: each), right)
    arrays = {name: [np.array(image, object) for image in each] for name, each in both(list).items()}
    yield "arrays of records", Case("detection", arrays, right, writers=PRINTED)
    columns = {"boxes": found, "scores": scores, "classes": classes, "true_boxes": true}
    named = fields(
        prediction={"box": "boxes", "score": "scores", "class": "classes"},
        label={"box": "true_boxes", "class": "classes"},
    )
    yield "a column for each key", Case("detection", columns, right, named, writers=PRINTED, init=False)
    listed = {name: lists(each) for name, each in columns.items()}
    yield "lists for each key", Case("detection", listed, right, named, init=False)
    rows = [np.column_stack(each) for each in zip(found, scores, classes, strict=True)]
    yield (
        "rows of six numbers",
        Case("detection", plain | {"prediction": rows}, says="`fields`.*box: ", writers=PRINTED),
    )


def transcription():
    said = ['she said "no", twice', "NA", "007", "one\ntwo three", "c:\\", "[noise]", "None", "nan", "1,5"]
    heard = ['she said "go", twice', "NA", "7", "one\ntwo", "c:\\", "[noise]", "", "nan", "1.5"]
    right = {"labelled": len(said), "cer": jiwer.cer(said, heard)}
    columns = {"prediction": heard, "label": said}
    yield "awkward text", Case("transcription", columns, right, writers=FLAT, init=False)


def feedback():
    stars = np.random.default_rng(0).integers(1, 6, ROWS)
    right, scale = {"mean_rating": stars[KNOWN].mean()}, {"scale": [1, 5]}
    for dtype in ("float64", "Int8", "category"):
        columns = {"user": np.arange(ROWS), "label": pd.Series(stars, dtype=dtype).where(KNOWN)}
        writers = NUMBERS if dtype == "float64" else FLAT
        yield dtype, Case("feedback", columns, right, says="`scale", mend=scale, writers=writers, init=False)


TASKS = binary, multiclass, multilabel, regression, ranking, clustering, detection, transcription, feedback
CASES = {f"{each.__name__}: {name}": case for each in TASKS for name, case in each()}
