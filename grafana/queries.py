"""PromQL that gives each reading once, however many replicas serve it. It needs no recording rule."""

from monitor.daemon.web.gauges import CLOCK
from monitor.outputs.prometheus import gauge

WHOLE = 'dimension="all"'
HERE = 'model="$model", window="$window"'
REFERENCE = 'model="$model", view="reference"'


def once(series: str, by: str = "", offset: str = "") -> str:
    """Replicas agree, apart from one that is catching up: it shows the past, and is left out."""
    clock = CLOCK.name + offset
    behind = f"{clock} + 300 < on (job, model) group_left () max by (job, model) ({clock})"
    return f"max by ({by}) ({series} unless on (instance, model) ({behind}))"


def reading(metric: str, *matchers: str, by: str = "", offset: str = "") -> str:
    return once(f"{gauge(metric)}{{{', '.join(matchers)}}}{offset}", by, offset)


def labelled(query: str, **labels: str) -> str:
    for name, value in labels.items():
        query = f'label_replace({query}, "{name}", "{value}", "", "")'
    return query
