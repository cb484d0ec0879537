import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.services import Process, free_port, get


class Alertmanager(Process):
    """An Alertmanager whose receivers all post, at once, to a webhook of its own."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        super().__init__(folder / "alertmanager.log")
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.delivered = delivered = []  # each alert, with its receiver

        class Webhook(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                delivered.extend(alert | {"receiver": message["receiver"]} for alert in message["alerts"])
                self.send_response(200)
                self.end_headers()

        self._webhook = ThreadingHTTPServer(("127.0.0.1", 0), Webhook)
        threading.Thread(target=self._webhook.serve_forever, daemon=True).start()

    def start(self, config_file):
        config = yaml.safe_load(config_file.read_text())
        config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{self._webhook.server_port}/"}]
        (self.folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
        flags = ["--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address="]
        self.launch(
            ["prometheus-alertmanager", *flags, f"--web.listen-address={self.address}"], cwd=self.folder
        )
        self.wait_until(lambda: get(f"http://{self.address}/-/ready")[0] == 200)

    def kill(self):
        super().kill()
        self._webhook.shutdown()
        self._webhook.server_close()
