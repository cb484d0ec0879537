"""`evaluate` and `replay` on Apache Spark. Only the modules inside this package need pyspark."""

import contextlib
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

from monitor.base.errors import InputError
from monitor.base.settings import listed
from monitor.offline.inputs import Reader, read_here


@contextlib.contextmanager
def reader(spark: Any, *sources: Any) -> Iterator[Reader]:
    """`spark` is a master or a session. A DataFrame among the sources brings its own."""
    if not is_asked(spark, *sources):
        yield read_here
        return
    if not (find_spec("pyspark") and find_spec("pyarrow")):
        raise InputError("--spark needs the extra `spark`. In a clone of the project: pip install '.[spark]'")
    from monitor.offline.spark import reading, session

    with session.opened(_frames(sources)[0].sparkSession if spark is None else spark) as running:
        yield partial(reading.read, running)


def is_asked(spark: Any, *sources: Any) -> bool:
    return spark is not None or bool(_frames(sources))


def _frames(sources: tuple[Any, ...]) -> list[Any]:
    return [each for source in sources for each in listed(source) if is_frame(each)]


def is_frame(source: Any) -> bool:
    kind = type(source)
    return kind.__name__ == "DataFrame" and kind.__module__.startswith("pyspark.sql")
