"""What the page and the report share: `theme.css`, the macros in `parts.html`, and how both are rendered."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from monitor.base.figures import figure, number, percent
from monitor.base.terminal import printable
from monitor.outputs import wording


@cache
def environment(package: str) -> Environment:
    """For a package's templates. A user's text goes through the filter `text`."""
    found = Environment(
        loader=ChoiceLoader([PackageLoader(package, ""), PackageLoader(__name__, "")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    found.filters |= {
        "number": number,
        "figure": figure,
        "percent": percent,
        "text": printable,
        "interval": lambda of: wording.interval(of.lower, of.upper, figure),
    }
    found.globals["KINDS"] = wording.KINDS
    return found
