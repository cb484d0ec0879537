"""Made-up logs of any task, in which the labels of one country stop fitting on a known day."""

import html
import json
import re
from datetime import UTC, datetime

import numpy as np
from typer.testing import CliRunner

from monitor.commands import app
from tests.tasks import generated, oracles

DAY = 86_400
START = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp())
CAR_LOAN = {  # whether each input drifts
    "car_value": True,
    "salary_range": True,
    "loan_length": True,
    "repaid_loan_on_prev_car": True,
    "debt_to_income_ratio": False,
    "size_of_downpayment": False,
    "driver_tenure": False,
}


def events(task, size=3000, days=15, broken_from=10, seed=0, countries=("DE", "FR", "US")):
    """One record for each prediction and its label. The first of the countries breaks."""
    rng = np.random.default_rng(seed)
    columns = getattr(generated, task)(rng, size)
    ts = START + np.arange(size) * (days * DAY / size)
    country = rng.integers(0, len(countries), size)
    broken = np.flatnonzero((country == 0) & (ts >= START + broken_from * DAY))
    labels = list(columns["label"])
    for row, other in zip(broken, rng.permutation(broken), strict=True):
        columns["label"][row] = labels[other] // 2 if task == "feedback" else labels[other]
        if task == "signals":
            columns["score"][row] /= 2
    columns |= {
        "id": range(size),
        "ts": ts.round().tolist(),
        "country": [countries[each] for each in country],
        "device": rng.choice(["ios", "android", "web"], size).tolist(),
    }
    if task not in ("feedback", "signals"):
        columns["answered"] = (ts + rng.gamma(2, DAY / 8, size)).round().tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def rescaled(size=3000, days=15, broken_from=10, seed=0):
    """From a day on, income comes by the month. Every score falls, and their order stays."""
    rng = np.random.default_rng(seed)
    day, yearly = np.arange(size) * days / size, rng.lognormal(10.8, 0.5, size)
    income = np.where(day < broken_from, yearly, yearly / 12)
    score, chance = (1 / (1 + (50_000 / each) ** 3) for each in (income, yearly))
    columns = {"ts": START + day * DAY, "income": income, "score": score, "label": rng.random(size) < chance}
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(each.tolist() for each in columns.values()), strict=True)
    ]


def coco_days(folder, seed, days=5):
    """COCO's images in a random order, so that nothing changes. An image's boxes are far from independent."""
    images = oracles.coco_images(folder)
    kept = {"bbox": "box", "category_id": "class", "score": "score"}
    return [
        {"ts": START + place * days * DAY // 100}
        | {
            name: [{kept[key]: box[key] for key in kept if key in box} for box in boxes[image]]
            for name, boxes in images.items()
        }
        for place, image in enumerate(np.random.default_rng(seed).permutation(100))
    ]


def report(folder, task, records, *flags, command="evaluate", status=0):
    """Run the command on the records, and give the path of its report."""
    source, output = folder / "events.jsonl", folder / "report.html"
    source.write_text("".join(json.dumps(each) + "\n" for each in records))
    given = [each for name in ("country", "device") if name in records[0] for each in ("--segment", name)]
    given += ["--field", "label_ts=answered"] if "answered" in records[0] else []
    arguments = [command, str(source), "--task", task, *given, *flags, "-o", str(output)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return output


def findings(path):
    """Each finding as one line of text."""
    found = re.findall(r"<p><strong>(.*?)</strong>(.*?)</p>", path.read_text(encoding="utf-8"))
    return [html.unescape(claim + support) for claim, support in found]


def problems(path):
    return marked(path, "bad")


def marked(path, wanted):
    """The findings of one tone."""
    tones = re.findall(r'<li class="(\w+)">\s*<span class="tone">', path.read_text(encoding="utf-8"))
    return [each for tone, each in zip(tones, findings(path), strict=True) if tone == wanted]


def tables(path, title):
    """The rows of a card's table, as texts."""
    table = path.read_text(encoding="utf-8").split(f">{title}<")[1].split("</table>")[0]
    rows = (re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row, re.S) for row in table.split("<tr")[1:])
    return [[html.unescape(cell.strip()) for cell in row] for row in rows]


def figures(path):
    """Each chart's traces by name, by the chart's title. An interval's band gives way to its line."""
    pattern = r'aria-label="([^"]*)"></div>\s*<script type="application/json">(.*?)</script>'
    return {
        html.unescape(title): {trace.get("name"): trace for trace in json.loads(figure)["data"]}
        for title, figure in re.findall(pattern, path.read_text(encoding="utf-8"))
    }
