"""The report as an object, for Python and Jupyter."""

from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from monitor.base.errors import InputError
from monitor.base.terminal import printable
from monitor.outputs import tables
from monitor.outputs.report import Contents, page, write
from monitor.outputs.report.parts import MARKS

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_COLUMNS = dict.fromkeys(("mark", "claim", "support", "dimension", "segment"), pl.String)
_FRAME = "box-sizing: border-box; width: 100%; height: 720px; border: 1px solid #8884; resize: vertical"
_SHOWN = 5  # findings in the repr


class Report:
    """What `report` found. It shows itself in Jupyter. `findings` and `readings` are tables."""

    def __init__(self, contents: Contents, readings: pl.DataFrame) -> None:
        self._contents = contents
        self.readings = readings
        rows = [
            (MARKS[each.tone], each.claim, each.support, *next(iter(each.segments), (None, None)))
            for each in contents.findings
        ]
        self.findings = pl.DataFrame(rows, _COLUMNS, orient="row")

    @cached_property
    def charts(self) -> "dict[str, Figure]":
        """Plotly figures by title, in the report's order. Changing one does not change the report."""
        from monitor.outputs.report import figures  # Plotly's classes are slow to load

        return figures.by_title(
            card for each in self._contents.sections for card in each.cards if card.figure
        )

    def save(self, path: str | Path) -> None:
        """Write the file that `monitor evaluate -o` would."""
        target = Path(path).expanduser()
        if target.suffix.lower() != ".html":
            raise InputError(f"save: {path} must end in .html.")
        tables.check_target(target, "save", ())
        write(self._contents, target)

    def __repr__(self) -> str:
        found = self._contents.findings
        lines = [f"{self._contents.model}: {', '.join(self._contents.facts)}"]
        lines += [f"{MARKS[each.tone]}: {each.claim}" for each in found[:_SHOWN]]
        lines += [f"... and {len(found) - _SHOWN:,} more in .findings"] * (len(found) > _SHOWN)
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        """With no `allow-same-origin`, the report's scripts cannot reach the notebook or its server."""
        return (
            f'<iframe title="Model quality report" sandbox="allow-scripts allow-downloads" style="{_FRAME}" '
            f'srcdoc="{escape(page(self._contents))}">{escape(repr(self))}</iframe>'
        )
