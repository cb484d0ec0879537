"""The daemon's own health, declared once. The counters are kept in the state, and survive a restart."""

from typing import Literal, NamedTuple


class Gauge(NamedTuple):
    name: str
    help: str
    labels: tuple[str, ...] = ()
    type: Literal["gauge", "counter"] = "gauge"


EVENTS = Gauge(
    "monitor_events_total", "Events read, by what became of them.", ("model", "outcome"), "counter"
)
REJECTIONS = Gauge("monitor_rejections_total", "Events rejected, by reason.", ("model", "reason"), "counter")
GAPS = Gauge(
    "monitor_gaps_total", "Times that records that could not be read were skipped.", ("model",), "counter"
)
LAG = Gauge(
    "monitor_lag_records",
    "Records that the model has yet to read, those behind an open transaction included.",
    ("model", "topic"),
)
CLOCK = Gauge("monitor_clock_timestamp_seconds", "The model's clock: the time of its readings.", ("model",))
CLOCK_DELAY = Gauge(
    "monitor_clock_delay_seconds",
    "How far the model's clock is behind the wall clock, or with `clock: events` behind its newest event.",
    ("model",),
)
READY = Gauge("monitor_ready", "1 while the readings cover what the topics held seconds ago.", ("model",))
PAUSED = Gauge(
    "monitor_paused", "1 while the model stands still for this cause of its own.", ("model", "cause")
)
REBUILDING = Gauge("monitor_rebuilding", "1 while the model is being rebuilt from its topics.", ("model",))
FILLING = Gauge(
    "monitor_filling", "1 while a change of settings leaves some readings incomplete.", ("model",)
)
WARNINGS = Gauge(
    "monitor_warnings", "Things that look wrong with the set-up. The log names them.", ("model",)
)
KAFKA_UP = Gauge("monitor_kafka_up", "1 if Kafka answered when it was last asked.")
STATE_SIZE = Gauge("monitor_state_size_bytes", "Size of the state on disk.")
LAST_TURN = Gauge("monitor_last_turn_timestamp_seconds", "When the loop last finished a turn.")
RELOAD_OK = Gauge("monitor_config_last_reload_successful", "0 while the last reload stands refused.")
RELOADED = Gauge(
    "monitor_config_last_reload_success_timestamp_seconds", "When the configuration in force was taken."
)
MODEL = Gauge(
    "monitor_model_info",
    "Always 1. The labels give the model's task, and the metric to look at first.",
    ("model", "task", "headline"),
)
BUILD = Gauge("monitor_build_info", "Always 1. The label gives the version.", ("version",))

GAUGES = tuple(declared for declared in list(globals().values()) if isinstance(declared, Gauge))
