import json
import sys

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.services import Process, free_port, get


class Daemon(Process):
    """`monitor run` in a process of its own, with its configuration and state in one folder."""

    def __init__(self, folder, **config):
        folder.mkdir(exist_ok=True)
        super().__init__(folder / "monitor.log")
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.config = {"listen": self.address, **config}
        self.config_file = folder / "monitor.yaml"
        self.program = [sys.executable, "-m", "monitor"]

    def configure(self):
        self.config_file.write_text(yaml.safe_dump(self.config))
        return self.config_file

    def start(self, *flags, **options):
        self.launch([*self.program, "run", "--config", self.configure(), *flags], cwd=self.folder, **options)
        return self

    def get(self, path):
        return get(f"http://{self.address}{path}")

    def ready(self):
        self.wait_until(lambda: self.get("/readyz")[0] == 200)
        return self

    def readings(self, **wanted):
        """The rows of /api/readings that have the wanted values."""
        status, text = self.get("/api/readings")
        return [row for row in json.loads(text) if wanted.items() <= row.items()] if status == 200 else []

    def gauge(self, name, **labels):
        return gauge(self.get("/metrics")[1], name, **labels)


def gauge(metrics, name, **labels):
    """The sum of the series with this name and these labels, or None if there are none."""
    lines = [line for line in metrics.splitlines() if line.startswith(name)]
    found = [
        sample.value
        for family in text_string_to_metric_families("\n".join(lines))
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(found) if found else None
