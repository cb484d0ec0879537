import json
from urllib.parse import urlencode

import yaml

from tests.services import Process, free_port, get


class Prometheus(Process):
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        super().__init__(folder / "prometheus.log")
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.moment = None  # if set, queries are about that time, not the present

    def start(self, *targets, **settings):
        """Scrape each HOST:PORT every second. `settings` go into the configuration file as they are."""
        job = {"job_name": "monitor", "static_configs": [{"targets": list(targets)}]}
        every = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config = self.folder / "prometheus.yml"
        config.write_text(yaml.safe_dump({"global": every, "scrape_configs": [job], **settings}))
        storage = f"--storage.tsdb.path={self.folder / 'data'}"
        self.launch(
            ["prometheus", f"--config.file={config}", storage, f"--web.listen-address={self.address}"]
        )
        self.wait_until(lambda: get(f"http://{self.address}/-/ready")[0] == 200)

    def query(self, expression):
        """The labels and value of each series."""
        query = {"query": expression} | ({"time": self.moment} if self.moment else {})
        status, text = get(f"http://{self.address}/api/v1/query?{urlencode(query)}")
        assert status == 200, text
        return [
            (series["metric"], float(series["value"][1])) for series in json.loads(text)["data"]["result"]
        ]
