"""`monitor send`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from monitor.base.errors import InputError, suggest
from monitor.base.terminal import printable
from monitor.commands import flags


def send(
    predictions: flags.Predictions,
    labels: flags.Labels = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The configuration.")] = Path("monitor.yaml"),
    model: flags.ModelName = None,
) -> None:
    """Write files to a model's topics, in the order of their stamps."""
    from monitor.commands.progress import progress_bar
    from monitor.config import load_config
    from monitor.sources.kafka.producer import Producer
    from monitor.tools import send as sending

    whole = load_config(config)
    if model is None and len(whole.models) > 1:
        raise InputError(f"--model: {config} has several models. {suggest('', whole.models)}")
    if (name := model or next(iter(whole.models))) not in whole.models:
        raise InputError(f"--model: {config} has no model {name!r}. {suggest(name, whole.models)}")
    settings = whole.models[name]
    by_events = whole.clock == "events"
    with sending.gathered(settings, predictions, labels) as outbox:
        messages, oldest = outbox.in_order(), outbox.oldest
        with Producer(whole.kafka) as producer, progress_bar() as progress:
            # A clock made of events follows the newest one that it sees, so none may get far ahead.
            for count in sending.send(messages, producer, settings.grace if by_events else None):
                progress("sending", count / outbox.counts.total())

    lines = [f"sent {count:,} records to {topic}" for topic, count in outbox.counts.items()]
    if outbox.summary.rejected:
        lines += ["The daemon will reject some of them:", *outbox.summary.rejections(5)]
    if not by_events and oldest < settings.horizon(time.time_ns() // 1000):
        lines.append("warning: some events are old enough to be late. For old data, set `clock: events`.")
    print(printable("\n".join(lines)), file=sys.stderr)
