"""Starting Spark, following its jobs, and saying why one failed."""

import contextlib
import os
import re
import shutil
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from monitor.base.errors import InputError, RunError
from monitor.offline.parts import Progress, silently

_ON_THIS_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.log.level": "OFF",  # a failure is told once, by `opened`
}
_ADVICE = {
    r"No module named": "Every worker's PYSPARK_PYTHON needs, from a clone: pip install '.[spark]'",
    r"No FileSystem for scheme|Class \S+FileSystem not found": "Add its connector to spark.jars.packages.",
    r"OutOfMemoryError": "Raise spark.executor.memory, or spark.driver.memory for a local master.",
    r"maxResultSize": "The tallies are too large: lower `score_bits`, or raise that setting.",
}


@contextlib.contextmanager
def opened(spark: Any) -> Iterator[SparkSession]:
    """A session that was running before is left running."""
    try:
        with contextlib.ExitStack() as stack:
            yield _session(spark, stack)
    except (Py4JError, PySparkException, ConnectionError) as error:
        cause = cause_of(error)
        advice = [each for sign, each in _ADVICE.items() if re.search(sign, cause)]
        raise RunError(" ".join([f"Spark failed: {cause}.", *advice])) from error


def _session(spark: Any, stack: contextlib.ExitStack) -> SparkSession:
    if type(spark).__module__.startswith("pyspark.sql.connect") or str(spark).startswith("sc://"):
        raise InputError("--spark: Spark Connect is not supported. Run where there is a SparkContext.")
    if isinstance(spark, SparkSession):
        return spark
    if not isinstance(spark, str) or not re.fullmatch(r"local(-cluster)?(\[.+\])?|yarn|\w+://.+", spark):
        raise InputError(f"--spark: {spark!r} is not a master, as in 'local[*]', yarn or spark://HOST:7077.")
    if running := SparkSession.getActiveSession():
        if (master := running.sparkContext.master) != spark:
            raise InputError(f"--spark: this process already runs Spark on {master}. Name that, or stop it.")
        return running
    return stack.enter_context(started(spark))


def started(master: str) -> SparkSession:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("--spark needs Java 17 or later. Install it, or set JAVA_HOME.")
    builder = SparkSession.builder.master(master).appName("model-quality-monitor")
    builder.config("spark.ui.showConsoleProgress", "false")
    builder.config("spark.executorEnv.POLARS_MAX_THREADS", "1")  # Spark gives a task one core
    if master.startswith("local"):
        builder.config(map=dict(_ON_THIS_MACHINE))
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with warnings.catch_warnings(), contextlib.ExitStack() as after:
        if (
            threading.current_thread() is threading.main_thread()
            and (own := signal.getsignal(signal.SIGINT)) is not None
        ):
            after.callback(signal.signal, signal.SIGINT, own)  # pyspark puts its handler there for good
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # nor do we use it
        return builder.getOrCreate()


def cause_of(error: Exception) -> str:
    """The line that matters among Java's and Python's stack traces."""
    told = re.split(r"\n\tat |\nJVM stacktrace", str(error))[0].strip()
    if "Traceback (most recent call last)" in told:
        return told.splitlines()[-1].rstrip(".")
    return " ".join(re.sub(r"^An error occurred while calling .*\n: ", "", told).split()).rstrip(".")


@contextlib.contextmanager
def followed(spark: SparkSession, stage: str, progress: Progress) -> Iterator[None]:
    """Show how many tasks of the running stages are done."""
    tracker, ended = spark.sparkContext.statusTracker(), threading.Event()

    def follow() -> None:
        while progress is not silently and not ended.wait(0.5):
            stages = [each for each in map(tracker.getStageInfo, tracker.getActiveStageIds()) if each]
            if tasks := sum(each.numTasks for each in stages):
                progress(stage, sum(each.numCompletedTasks for each in stages) / tasks)

    runner = threading.Thread(target=follow, daemon=True)
    runner.start()
    try:
        yield
    finally:
        ended.set()
        runner.join()
