"""The broker that `--kafka` names."""

import json
from pathlib import Path

from monitor.base import yaml_file
from monitor.base.errors import InputError
from monitor.config import validated
from monitor.sources.kafka.settings import KafkaSettings


def broker_at(given: str) -> tuple[KafkaSettings, str]:
    """Its settings, and their section of a configuration as it was written, with its variables."""
    if Path(given).is_file():
        document = yaml_file.read(Path(given), only=("kafka",))
        if ("kafka",) not in document.lines:
            raise InputError(f"--kafka: {given} has no `kafka` section.")
        first = document.lines["kafka",]
        later = [line - 1 for path, line in document.lines.items() if len(path) == 1 and line > first]
        section = "\n".join(document.text.splitlines()[first - 1 : min(later, default=None)]).rstrip()
    else:
        document = yaml_file.Document({"kafka": {"bootstrap_servers": given}})
        section = f"kafka:\n  bootstrap_servers: {json.dumps(given)}"
    document.data = {"kafka": document.data["kafka"], "models": {"any": {"task": "binary"}}}
    return validated(document).kafka, section
