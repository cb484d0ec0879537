"""How often `explain` names the right cause of a staged incident, and how often it names one with none.

python -m benchmarks.causes DATA [SEEDS [KIND ...]]

DATA holds taxis/taxis.csv (New York trips, from seaborn-data) and car_loan/car_loan.parquet (NannyML's). A
model is trained on half of each set's rows. A run is 30 days of rows drawn from the other half, with the
incident in the last ten. An input that the model does not use drifts from the same day in every run.
An incident that did no harm is not counted.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import f1_score, mean_absolute_error, roc_auc_score

import monitor

ROWS, DAY, START = 30_000, 86_400, 1_767_225_600
LATE = pl.col("ts") >= START + 20 * DAY


@dataclass
class Scene:
    task: str
    rows: pl.DataFrame  # the inputs, and `label`
    numbers: list[str]  # those that the model leans on
    category: str
    slices: dict[str, pl.Expr]  # by input: rows whose outcomes can change
    hard: tuple[str, pl.Expr]  # rows that the model has always done worse on

    def __post_init__(self) -> None:
        self.inputs = self.rows.drop("label").columns
        self.known = {
            name: self.rows[name].unique().drop_nulls().sort()
            for name in self.rows.select(pl.col(pl.String)).columns
        }
        training, self.rows = self.rows.sample(fraction=1, shuffle=True, seed=0).iter_slices(
            -(-len(self.rows) // 2)
        )
        kind = HistGradientBoostingRegressor if self.task == "regression" else HistGradientBoostingClassifier
        self.model = kind(max_iter=40, max_depth=4, learning_rate=0.2, random_state=0)
        self.model.fit(self.matrix(training), training["label"].to_numpy())

    def matrix(self, rows: pl.DataFrame) -> np.ndarray:
        """As a careless service would: what is missing or unknown becomes 0."""
        codes = (
            pl.col(name).cast(pl.Enum(known), strict=False).to_physical()
            for name, known in self.known.items()
        )
        return rows.with_columns(codes).select(self.inputs).cast(pl.Float64).fill_null(0).to_numpy()

    def is_harmed(self, rows: pl.DataFrame) -> bool:
        """By scikit-learn: a fall of the headline metric by 0.01, or a rise of the error by 5%."""
        metric = {
            "binary": roc_auc_score,
            "multiclass": partial(f1_score, average="macro"),
            "regression": mean_absolute_error,
        }
        early, late = (
            metric[self.task](each["label"], each[:, -1]) for each in (rows.filter(~LATE), rows.filter(LATE))
        )
        return late > 1.05 * early if self.task == "regression" else late < early - 0.01

    def answered(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.task == "binary":
            return rows.with_columns(score=self.model.predict_proba(self.matrix(rows))[:, 1])
        return rows.with_columns(prediction=self.model.predict(self.matrix(rows)))


def scenes(data: Path) -> dict[str, Scene]:
    trips = pl.read_csv(data / "taxis/taxis.csv", try_parse_dates=True).select(
        "distance",
        "passengers",
        "color",
        "payment",
        borough="pickup_borough",
        minutes=(pl.col("dropoff") - pl.col("pickup")).dt.total_seconds() / 60,
        hour=pl.col("pickup").dt.hour(),
        label="fare",
    )
    loans = pl.read_parquet(data / "car_loan/car_loan.parquet").head(50_000)
    loans = loans.drop("id", "timestamp", "y_pred", "y_pred_proba").rename({"repaid": "label"})
    of_trips = {
        "borough": pl.col("borough") == "Queens",
        "hour": pl.col("hour") >= 20,
        "payment": pl.col("payment") == "cash",
    }
    of_loans = {
        "size_of_downpayment": pl.col("size_of_downpayment") == "10%",
        "driver_tenure": pl.col("driver_tenure") < 2,
    }
    tipped = trips.with_columns(label=pl.sum_horizontal(pl.col("label") > 7, pl.col("label") > 14))
    return {
        "taxi fares": Scene(
            "regression",
            trips,
            ["distance", "minutes"],
            "borough",
            of_trips,
            ("distance", pl.col("distance") > 8),
        ),
        "fare classes": Scene(
            "multiclass",
            tipped,
            ["distance", "minutes"],
            "borough",
            of_trips,
            ("distance", pl.col("distance").is_between(1.2, 1.7)),
        ),
        "loans": Scene(
            "binary",
            loans,
            ["car_value", "debt_to_income_ratio"],
            "salary_range",
            of_loans,
            ("debt_to_income_ratio", pl.col("debt_to_income_ratio") < 0.53),
        ),
    }


Staged = tuple[pl.DataFrame, str | None]  # the rows, and the input to blame


def some(rows: pl.DataFrame, rng: np.random.Generator) -> pl.Expr:
    """From a fifth of the late rows to all of them."""
    return LATE & pl.Series(rng.random(len(rows)) < rng.choice([0.2, 0.4, 0.7, 1]))


def missing(scene: Scene, rows: pl.DataFrame, rng: np.random.Generator) -> Staged:
    name = str(rng.choice(scene.numbers))
    return rows.with_columns(pl.when(~some(rows, rng)).then(name)), name


def unit(scene: Scene, rows: pl.DataFrame, rng: np.random.Generator) -> Staged:
    name, factor = str(rng.choice(scene.numbers)), rng.choice([0.01, 60, 1000])
    return rows.with_columns(pl.col(name) * pl.when(some(rows, rng)).then(factor).otherwise(1)), name


def category(scene: Scene, rows: pl.DataFrame, rng: np.random.Generator) -> Staged:
    """Its rows' outcomes follow other rules than the model has learnt."""
    new, name = LATE & pl.Series(rng.random(len(rows)) < rng.choice([0.05, 0.15, 0.3])), scene.category
    return shuffled(rows, new, rng).with_columns(
        pl.when(new).then(pl.lit("new")).otherwise(name).alias(name)
    ), name


def outcomes(scene: Scene, rows: pl.DataFrame, rng: np.random.Generator) -> Staged:
    name = str(rng.choice(list(scene.slices)))
    return shuffled(rows, LATE & scene.slices[name] & pl.Series(rng.random(len(rows)) < 0.5), rng), name


def mix(scene: Scene, rows: pl.DataFrame, rng: np.random.Generator) -> Staged:
    name, hard = scene.hard
    others = scene.rows.filter(hard).sample(len(rows), with_replacement=True, seed=int(rng.integers(2**31)))
    swapped = LATE & pl.Series(rng.random(len(rows)) < 0.7)
    return rows.with_columns(
        pl.when(swapped).then(each).otherwise(each.name).alias(each.name) for each in others
    ), name


def nothing(scene: Scene, rows: pl.DataFrame, rng: np.random.Generator) -> Staged:
    return rows, None


def everywhere(scene: Scene, rows: pl.DataFrame, rng: np.random.Generator) -> Staged:
    return shuffled(rows, LATE & pl.Series(rng.random(len(rows)) < 0.1), rng), "all"


def shuffled(rows: pl.DataFrame, where: pl.Expr, rng: np.random.Generator) -> pl.DataFrame:
    others = pl.col("label").shuffle(int(rng.integers(2**31)))
    return rows.with_columns(pl.when(where).then(others).otherwise("label"))


def runs(
    scene: Scene, incident: Callable[..., Staged], seeds: int
) -> Iterator[tuple[str | None, pl.DataFrame]]:
    for seed in range(100, 100 + seeds):  # the method was tuned on lower ones
        rng = np.random.default_rng(seed)
        rows = scene.rows.sample(ROWS, with_replacement=True, seed=seed)
        rows = rows.with_columns(ts=START + np.sort(rng.integers(30 * DAY, size=ROWS)))
        rows, blamed = incident(
            scene, rows.with_columns(unused=pl.Series(rng.normal(size=ROWS)) + LATE * rng.uniform(1, 2)), rng
        )
        rows = scene.answered(rows)
        if blamed is None or scene.is_harmed(rows):
            yield blamed, monitor.explain(rows, task=scene.task, features=[*scene.inputs, "unused"])


def main(data: str, seeds: str = "20", *kinds: str) -> None:
    staged = scenes(Path(data))
    print("| Incident |", " | ".join(staged), "|\n|" + "---|" * (1 + len(staged)))
    for incident in (missing, unit, category, outcomes, mix, everywhere, nothing):
        if kinds and incident.__name__ not in kinds:
            continue
        right, counted, count = Counter[str](), Counter[str](), int(seeds) * (5 if incident is nothing else 1)
        for name, scene in staged.items():
            for blamed, found in runs(scene, incident, count):
                first = found["dimension"].first()
                right[name] += first == blamed
                counted[name] += 1
                if first != blamed:
                    print(f"  {name}, {blamed}:", *found["sentence"].head(2), sep="\n    ", file=sys.stderr)
        print(
            f"| {incident.__name__} |",
            " | ".join(f"{right[name]} of {counted[name]}" for name in staged),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
