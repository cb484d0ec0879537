"""`monitor demo`."""

import signal
from importlib.util import find_spec
from typing import Annotated

import typer

from monitor.base.errors import InputError


def demo(
    kafka: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Use this broker, on two temporary topics, not the embedded one."
        ),
    ] = None,
    keep_running: Annotated[bool, typer.Option("--keep-running", help="Stay up until Ctrl-C.")] = False,
) -> None:
    """Watch a model break, live, in under a minute."""
    if not (kafka or find_spec("confluent_kafka")):
        raise InputError("The demo needs the extra `demo`. In a clone of the project: pip install '.[demo]'")
    from pydantic import ValidationError

    from monitor.sources.kafka.settings import KafkaSettings
    from monitor.tools import demo as show

    try:
        KafkaSettings.model_validate({"bootstrap_servers": kafka} if kafka else {})
    except ValidationError:
        raise InputError("--kafka: write HOST:PORT, as in localhost:9092") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the daemon ends with us
    try:
        show.demo(kafka, keep_running)
    except KeyboardInterrupt:
        raise typer.Exit from None
