"""Every habit of a locale, a spreadsheet and a person at once, drawn at random."""

import csv
import gzip
import io
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

from monitor.base import values
from monitor.base.errors import InputError
from monitor.sources.files import Wanted, read_files

RULES = {"made_at": values.time, "unit_price": values.number, "city": values.text}
WANTED = Wanted(frozenset(RULES), frozenset({"unit_price"}), frozenset({"made_at"}))
HEADERS = [list(RULES), ["Made At", "Unit Price", "City"], ["MADE-AT", " unitPrice ", "CITY"]]
MARKS = [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u00a0")]
DATES = ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%b %d, %Y %H:%M"]
CITIES = ["Köln", "São Paulo", "Washington, D.C.", 'The "City"', "a;b|c", "NA"]


def export(rng, rows):
    (decimal, thousands), dates, digits = rng.choice(MARKS), rng.choice(DATES), rng.choice([3, 4])
    marks = str.maketrans({".": decimal, ",": thousands})
    above = rng.choices([[], ["Prices, March; draft"], ["Exported", "2024-03-31"]], k=rng.randrange(3))
    lines = [*above, rng.choice(HEADERS)]
    for moment, price, city in rows:
        cells = [f"{moment:{dates}}", f"{price:,.{digits}f}".translate(marks), city]
        lines += [cells, *[[]] * (rng.random() < 0.1)]
    csv.writer(
        buffer := io.StringIO(),
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    ).writerows(lines)
    content = buffer.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(content) if rng.random() < 0.2 else content


def test_a_file_is_read_rightly_or_the_setting_that_decides_is_named(tmp_path):
    rng, path, outcomes = random.Random(1), tmp_path / "export", Counter()
    for _ in range(100):
        rows = [
            (
                datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(500_000)),
                round(rng.uniform(-1, 1) * 10 ** rng.randrange(7), 3),
                rng.choice(CITIES),
            )
            for _ in range(rng.randrange(1, 6))
        ]
        path.write_bytes(content := export(rng, rows))
        try:
            [batch] = read_files(path, WANTED)
        except InputError as error:
            outcomes[next(each for each in ("`decimal`", "`time_format`") if each in str(error))] += 1
            continue
        found = zip(*(rule(batch.column(name)) for name, rule in RULES.items()), strict=True)
        assert list(found) == [(moment.timestamp() * 1e6, *rest) for moment, *rest in rows], content
        outcomes["read"] += 1
    assert outcomes["read"] > 80
    assert len(outcomes) == 3
