"""A program that uses `monitor` as a library keeps its own logging and hooks."""

import subprocess
import sys

HOST = """
import atexit, codecs, logging, pkgutil, signal, socket, sys, threading, warnings
from importlib import import_module
from pathlib import Path

# What these do when they are imported is their own affair.
import kafka, numpy, plotly.tools, polars, pyarrow, river.metrics, scipy.stats

logging.basicConfig(level=logging.INFO)
for name in ("kafka", "monitor", "waitress"):
    logging.getLogger(name).addHandler(logging.NullHandler())

def hooks():
    loggers = map(logging.getLogger, ("", "kafka", "monitor", "py.warnings", "waitress", "waitress.queue"))
    return {
        "loggers": [(each.handlers[:], each.filters[:], each.level, each.propagate) for each in loggers],
        "exceptions": (sys.excepthook, sys.unraisablehook, threading.excepthook),
        "signals": [signal.getsignal(each) for each in signal.valid_signals()],
        "warnings": (warnings.filters[:], warnings.showwarning),
    }

def watched(register):
    def call(*arguments, **options):
        assert not sys._getframe(1).f_globals["__name__"].startswith("monitor"), register
        return register(*arguments, **options)
    return call

atexit.register, codecs.register_error = watched(atexit.register), watched(codecs.register_error)
before = hooks()

import monitor
for module in pkgutil.walk_packages(monitor.__path__, "monitor."):
    if not module.name.startswith(("monitor.__main__", "monitor.offline.spark.", "monitor.tools.demo")):
        import_module(module.name)

Path("events.csv").write_bytes("id,ts,prediction,label,city\\n1,10,3,4,São Tomé\\n".encode("cp1252"))
monitor.evaluate("events.csv", task="regression")
monitor.replay("events.csv", task="regression", settings={"label_wait": "1m"})

from monitor.config import load_config
from monitor.daemon.serve import serve

stop = threading.Event()
logging.getLogger("kafka").handlers[-1].handle = lambda record: stop.set()  # the host hears kafka-python
with socket.socket() as refusing:
    refusing.bind(("127.0.0.1", 0))
    Path("monitor.yaml").write_text(f'''
        listen: 127.0.0.1:0
        kafka:
          bootstrap_servers: 127.0.0.1:{refusing.getsockname()[1]}
          options: {{bootstrap_timeout_ms: 100}}
        models: {{m: {{task: regression, predictions: events, label_wait: 1m}}}}
    ''')
    serve(load_config("monitor.yaml"), stop, [], False)

for name, now in hooks().items():
    assert now == before[name], (name, before[name], now)
"""


def test_the_hosts_handlers_and_hooks_are_untouched(tmp_path):
    host = subprocess.run(
        [sys.executable, "-c", HOST], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert host.returncode == 0, host.stderr
