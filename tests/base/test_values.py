import math
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from monitor.base import values
from monitor.base.values import series


def micros(*parts, zone=UTC):
    return (datetime(*parts, tzinfo=zone) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (7, "7"),
        (7.0, "7"),
        (" 7.00 ", "7"),
        ("007", "007"),
        ("007.0", "007.0"),
        (2**63 + 1, "9223372036854775809"),
        (Decimal("7.50"), "7.5"),
        ("TRUE", "true"),
        ("NA", "NA"),
        ("\ufeff New\u00a0York\u200b", "New York"),
        ("O\u0308sterreich", "Österreich"),
        (b"key", "key"),
        (b"\xff", None),
        ("a\0", None),
        ("x" * 1001, None),
        pytest.param(10**4000, None, id="huge"),
        (math.nan, None),
        ([1], None),
    ],
)
def test_text(value, expected):
    assert values.text(series([value])).to_list() == [expected]


def test_numbers_are_finite_and_zero_has_one_sign():
    parsed = values.number(series([" 1e3 ", "-0", "NaN", "inf", "1e999", 10**400, "1,5", "1_0", True, [1]]))
    assert parsed.to_list() == [1000, 0, *[None] * 8]
    assert math.copysign(1, parsed[1]) == 1


def test_truths():
    raw = series([1, 0.0, "Yes", "no", "TRUE", False, "1.0", 2, "y", None])
    assert values.truth(raw).to_list() == [True, False, True, False, True, False, True, None, None, None]


@pytest.mark.parametrize(
    "value",
    [
        1709294400,
        1709294400.0,
        "1709294400000",
        1709294400_000_000,
        1709294400_000_000_999,
        "1709294400000000999",
        "2024-03-01T12:00:00Z",
        "2024-03-01t12:00:00.0000009z",
        "2024-03-01 17:30:00+0530",
        "2024-03-01 12:00:00 UTC",
        "2024-03-01T13:00",
        datetime(2024, 3, 1, 13),
    ],
)
def test_each_way_to_write_a_time(value):
    assert values.one_time(value, "Europe/Berlin") == micros(2024, 3, 1, 12)


@pytest.mark.parametrize(
    ("other", "stamp"),
    [(10**11 - 1, (10**11 - 1) * 10**6), (10**11, 10**14), (10**14, 10**14), (None, None)],
)
def test_one_stamp_among_milliseconds_keeps_its_own_unit(other, stamp):
    assert values.time(pl.Series([1709290800123, other])).to_list() == [1709290800123000, stamp]


def test_a_time_format_leaves_room_for_the_standard_forms():
    raw = series(["01/02/2024", "2024-02-01", 1706745600, "31/02/2024"])
    assert values.time(raw, "UTC", "%d/%m/%Y").to_list() == [*[micros(2024, 2, 1)] * 3, None]


@pytest.mark.parametrize("kind", [int, str])
def test_a_bad_date_of_digits_is_no_epoch_number(kind):
    raw = series([kind(20240201), kind(20241341)])
    assert values.time(raw, "UTC", "%Y%m%d").to_list() == [micros(2024, 2, 1), None]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Australia/Lord_Howe", "America/St_Johns"])
def test_typed_and_written_local_times_agree_with_zoneinfo_across_clock_changes(zone):
    days = [datetime(2019, 3, 10), datetime(2019, 11, 3), datetime(2019, 10, 6), datetime(2005, 4, 3)]
    moments = [day + timedelta(seconds=second) for day in days for second in range(0, 4 * 3600, 23)]
    expected = [micros(*moment.timetuple()[:6], zone=ZoneInfo(zone)) for moment in moments]
    for raw in (pl.Series(moments), pl.Series(moments).dt.cast_time_unit("ns"), pl.Series(map(str, moments))):
        assert values.time(raw, zone).to_list() == expected


def test_typed_times_out_of_range_are_refused():
    for dtype in (pl.Datetime("ms"), pl.Datetime("us"), pl.Datetime("ms", "UTC")):
        raw = pl.Series([2**62, -(2**62), None]).cast(dtype)
        assert values.time(raw, "Asia/Tokyo").null_count() == values.text(raw).null_count() == 3
    assert values.time(pl.Series([date(2024, 3, 1)]), "Asia/Tokyo").item() == micros(2024, 2, 29, 15)


def test_nested_values_are_the_same_from_json_python_and_structs():
    expected = [{"a": 1}, {"it's": 2}]
    for raw in (
        series(expected),
        pl.Series(['{"a": 1}', '{"it\'s": 2}']),
        pl.Series(map(str, expected)),
        pl.Series([{"a": 1, "it's": None}, {"a": None, "it's": 2}]),
    ):
        assert values.objects(raw) == expected


PIECES = [
    *"0179.-+eE_TZ: \t\0\x1c\u00a0\u200b\u0663é'\"[]{},\\",
    "e\u0301",
    "True",
    "FALSE",
    "yes",
    "nan",
    ".0",
    "00",
]


def odd_time(rng):
    parts = [
        ["2024", "1969", "0001", "9999", "0000", "1700"],
        ["-02-29", "-12-31", "-02-30", "-1-1", "-13-01"],
        ["T", " ", "t", "  "],
        ["00:00:00", "23:59:59", "23:59:60", "24:00:00", "1:02:03", "12:30"],
        ["", "", ".5", ".123456789", ".9999999", ".1234567891", ",5", "."],
        ["", "", "Z", "+05:30", "-23:59", "+24:00", "-00:00", "+01", " UTC"],
    ]
    return "".join(rng.choice(each[:2] if rng.random() < 0.5 else each) for each in parts)


def odd_value(rng):
    makers = [
        lambda: "".join(rng.choices(PIECES, k=rng.randrange(5))),
        lambda: odd_time(rng),
        lambda: rng.choice([1, -1]) * rng.randrange(10 ** rng.randrange(1, 24)),
        lambda: rng.uniform(-1, 1) * 10 ** rng.randrange(-5, 25),
        lambda: float(rng.randrange(3)),
        lambda: rng.choice(
            [None, True, math.nan, -math.inf, -0.0, [], [1], {"a": 1}, b"1", "\ud800", -(2**63)]
        ),
    ]
    return rng.choice(makers)()


@pytest.mark.parametrize("rule", [values.text, values.number, values.truth, values.time, values.blank])
def test_no_row_depends_on_its_neighbours(rule):
    rng = random.Random(1)
    found = [odd_value(rng) for _ in range(400)]
    assert rule(series(found)).to_list() == [rule(series([value])).item() for value in found]


@pytest.mark.parametrize(
    ("rule", "one"), [(values.text, values.one_text), (values.number, values.one_number)]
)
def test_single_values_follow_the_columns_rule(rule, one):
    def attempt(value):
        try:
            return one(value)
        except ValueError:
            return None

    rng = random.Random(2)
    found = [odd_value(rng) for _ in range(20_000)]
    assert rule(series(found)).to_list() == [attempt(value) for value in found]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_times_are_the_same_in_large_and_small_batches(zone):
    rng = random.Random(3)
    raw = pl.Series([odd_time(rng) for _ in range(6000)])
    small = [values.time(raw.slice(start, 500), zone) for start in range(0, len(raw), 500)]
    assert 0 < small[0].null_count() < 500
    assert values.time(raw, zone).to_list() == pl.concat(small).to_list()


def test_a_cell_that_is_no_list_or_map_stays_as_it_is():
    rng = random.Random(4)
    cells = [rng.choice("[{") + "".join(rng.choices(PIECES, k=6)) for _ in range(5000)] + ["[" * 100_000]
    for cell, value in zip(cells, values.objects(pl.Series(cells)), strict=True):
        assert value == cell or type(value) in (list, dict)
