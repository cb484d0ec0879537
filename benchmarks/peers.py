"""What one would write without the monitor. Each is run as a process of its own.

python -m benchmarks.peers poll|river BROKER PREDICTIONS LABELS RECORDS   # prints its loop's CPU seconds
python -m benchmarks.peers pandas|polars|evidently FILE
"""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta


def polled(broker: str, topics: list[str], records: int) -> Iterator[list]:
    from kafka import KafkaConsumer, TopicPartition

    consumer = KafkaConsumer(bootstrap_servers=broker, enable_auto_commit=False, max_poll_records=5000)
    consumer.assign(
        [TopicPartition(topic, each) for topic in topics for each in consumer.partitions_for_topic(topic)]
    )
    consumer.seek_to_beginning()
    started = time.process_time()
    while records > 0:
        for batch in consumer.poll(timeout_ms=100).values():
            records -= len(batch)
            yield batch
    print(time.process_time() - started)


def poll(broker: str, predictions: str, labels: str, records: str) -> None:
    for _ in polled(broker, [predictions, labels], int(records)):
        pass


def river(broker: str, predictions: str, labels: str, records: str) -> None:
    """One rolling confusion matrix for each window and segment. No AUC, drift, checks or durable state."""
    from river import metrics, utils

    periods = timedelta(hours=1), timedelta(days=1)
    windows = defaultdict(
        lambda: [utils.TimeRolling(metrics.ConfusionMatrix, period=each) for each in periods]
    )
    waiting = {}
    for batch in polled(broker, [predictions, labels], int(records)):
        for record in batch:
            event = json.loads(record.value)
            if (partner := waiting.pop(event["id"], None)) is None:
                waiting[event["id"]] = event
                continue
            at, both = datetime.fromtimestamp(max(event["ts"], partner["ts"]) / 1000), event | partner
            for segment in ("all", both["country"], both["device"]):
                for window in windows[segment]:
                    window.update(bool(both["label"]), both["score"] >= 0.5, t=at)


def pandas(file: str) -> None:
    import pandas as pd
    from sklearn import metrics

    def judge(rows: pd.DataFrame) -> list[float]:
        label, score = rows["label"], rows["score"]
        at_threshold = metrics.precision_recall_fscore_support(label, score >= 0.5, average="binary")[:3]
        return [
            *at_threshold,
            metrics.roc_auc_score(label, score),
            metrics.average_precision_score(label, score),
        ]

    rows = pd.read_parquet(file, columns=["ts", "score", "country", "label"])
    rows["day"] = pd.to_datetime(rows["ts"], unit="ms").dt.floor("D")
    print(len([judge(group) for keys in (["day"], ["day", "country"]) for _, group in rows.groupby(keys)]))


def polars(file: str) -> None:
    """One query for five of the metrics. Scores are taken to be distinct."""
    import polars as pl

    label, said = pl.col("label") == 1, pl.col("score") >= 0.5
    hits, positives, negatives = (label & said).sum(), label.sum(), (~label).sum()
    metrics = {
        "precision": hits / said.sum(),
        "recall": hits / positives,
        "f1": 2 * hits / (said.sum() + positives),
        "auc": label.cum_sum().filter(~label).cast(float).sum() / positives / negatives,
        "ap": (label.cum_sum() / pl.col("label").cum_count()).filter(label).sum() / positives,
    }
    rows = pl.scan_parquet(file).select("score", "country", "label", day=pl.col("ts") // 86_400_000)
    rows = rows.sort("score", descending=True).collect()
    print(sum(len(rows.group_by(keys).agg(**metrics)) for keys in (["day"], ["day", "country"])))


def evidently(file: str) -> None:
    """Its preset for drift, on the inputs alone: the second half of the rows against the first."""
    import pandas as pd
    from evidently import Report
    from evidently.presets import DataDriftPreset

    rows = pd.read_parquet(file, columns=[f"x{number}" for number in range(20)])
    half = len(rows) // 2
    print(len(Report([DataDriftPreset()]).run(rows[half:], rows[:half]).dict()["metrics"]))


if __name__ == "__main__":
    {each.__name__: each for each in (poll, river, pandas, polars, evidently)}[sys.argv[1]](*sys.argv[2:])
