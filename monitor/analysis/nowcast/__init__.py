"""The nowcast: what `recent` is expected to settle at. docs/nowcast.md gives the method and its limits."""

from monitor.analysis.nowcast.evidence import ALONE, MOSTLY, newest_parts
from monitor.analysis.nowcast.scores import FromScores
from monitor.analysis.nowcast.view import Nowcaster

__all__ = ["ALONE", "MOSTLY", "FromScores", "Nowcaster", "newest_parts"]
