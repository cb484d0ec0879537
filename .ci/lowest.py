"""Print, as constraints for pip, the lowest version that pyproject.toml allows of each runtime dependency."""

import re
import tomllib
from pathlib import Path


def pin(requirement: str) -> str:
    """Constraints may name no extras, and need no markers: they install nothing."""
    found = re.match(r"([\w.-]+)(?:\[.*?\])?>=([\d.]+)", requirement)
    if not found:
        raise SystemExit(f"pyproject.toml: `{requirement}` needs a lower bound, as in name>=1.2")
    return f"{found[1]}=={found[2]}"


project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
print(*map(pin, project["dependencies"] + extras["demo"] + extras["postgres"]), sep="\n")
