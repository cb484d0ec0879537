import math
from collections import Counter

import numpy as np
import polars as pl
import pytest

from monitor.tally import EMPTY, Groups, at, count, gather, histogram, merge, sample, total, weighed, words
from monitor.tally.arrays import collapse, distinct
from monitor.tally.codec import decode, encode
from monitor.tally.table import Kind, Series, Tally


def generated(seed, size=300):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "pane": rng.integers(-3, 3, size) * 10**15,
            "segment": rng.choice(["DE", "FR", "日本", ""], size),
            "class": rng.choice(list("abcdefgh"), size),
            "value": rng.normal(size=size) * 10.0 ** rng.integers(-20, 20, size),
            "weight": rng.integers(0, 10**6, size) / 1000,
            "id": rng.integers(0, 100, size).astype(str),
        }
    )


def tally(rows, sign=None, bits=10):
    value, weight, classes = rows["value"].to_numpy(), rows["weight"].to_numpy(), words(rows["class"])
    terms = {
        "rows": count(classes),
        "sum": total(value, classes),
        "values": histogram(value, bits),
        **weighed("weight", classes, weight=weight),
        **at(np.flatnonzero(value > 1e18), {"rare": count()}),
    }
    return gather(terms, [rows["pane"].to_numpy()], [words(rows["segment"])], sign)


def whole(grouped):
    return one_group(merge([merge([grouped.pooled()]).pooled()]))


def one_group(ungrouped):
    series = {
        name: each._replace(keys=np.insert(each.keys, 0, 0, axis=0))
        for name, each in ungrouped.series.items()
    }
    return Groups(Tally(ungrouped.words, series), 1)


def same(a, b):
    return encode(merge([a])) == encode(merge([b]))


@pytest.mark.parametrize("seed", range(5))
def test_order_and_batching_change_no_byte(seed):
    rows = generated(seed)
    batches = rows.sample(fraction=1, shuffle=True, seed=seed).iter_slices(1 + 17 * seed)
    assert same(merge(map(tally, batches)), tally(rows))


@pytest.mark.parametrize("last", [(20_000, 1), (20_000, 0), (19_999, 1), (-1, 1)])
def test_a_large_loose_tally_is_put_in_order_however_little_is_amiss(last):
    cells = [*((key, 1) for key in range(20_000)), last]
    keys, n = np.array(cells).T[:, None]
    found = merge([Tally((), {"rows": Series(Kind("count"), 0, keys, n)}, loose=True)]).series["rows"]
    expected = sorted(Counter(key for key, counts in cells if counts).items())
    assert list(zip(found.keys[0], found.n[0], strict=True)) == expected


def test_subtracting_leaves_no_trace():
    rows = generated(1)
    kept, gone = rows.filter(pl.col("class") < "e"), rows.filter(pl.col("class") >= "e")
    assert same(merge([tally(rows), -tally(gone)]), tally(kept))
    assert same(tally(pl.concat([rows, gone]), np.repeat([1, -1], [len(rows), len(gone)])), tally(kept))
    assert not merge([tally(rows), -tally(rows)])


def test_amounts_are_those_of_the_rows():
    rows = generated(2)
    found = whole(tally(rows))
    assert found.amount("sum") == math.fsum(rows["value"])
    assert found.amount("weight") == pytest.approx(math.fsum(rows["weight"]), rel=1e-15)
    assert found.amount("rare") == (rows["value"] > 1e18).sum()
    for name, part in rows.group_by("class"):
        assert found.counts("rows")[name] == len(part)
        assert found.counts("sum")[name] == math.fsum(part["value"])
        _, squares = found.table("weight").at(found.each_with(name))
        assert squares == math.fsum(each * each for each in part["weight"])


def test_panes_come_apart_and_together():
    rows = generated(3)
    everything = tally(rows)
    assert everything.leading() == sorted(set(rows["pane"]))
    assert same(everything.between(0, 2 * 10**15), tally(rows.filter(pl.col("pane").is_in([0, 10**15]))))
    for pane, part in everything.split().items():
        assert same(part, tally(rows.filter(pane=pane)).pooled())
    grain = 2 * 10**15
    assert same(everything.floored(grain), tally(rows.with_columns(pl.col("pane") // grain * grain)))


@pytest.mark.parametrize(("stored", "wanted"), [(52, 10), (10, 3), (10, 10)])
def test_cutting_bits_later_is_the_same_as_at_first(stored, wanted):
    rows = generated(4).with_columns(value=pl.col("value") % 1.5)
    assert same(tally(rows, bits=stored).rebinned(wanted, ["values"]), tally(rows, bits=wanted))


def test_a_sample_keeps_the_lowest_hashes_however_it_was_merged():
    def sampled(rows, keep):
        terms = {"ids": sample(rows["id"], keep, rows["id"])}
        return gather(terms, [rows["pane"].to_numpy()], [words(rows["segment"])])

    def by_hash(grouped):
        found = whole(grouped)
        cells = found.histogram("ids")
        return sorted(zip(cells.bins.tolist(), (found.words[code] for code in cells.classes[0]), strict=True))

    rows = generated(5)
    everyone = by_hash(sampled(rows, 1000))
    assert {name for _, name in everyone} == set(rows["id"])
    assert by_hash(merge(sampled(part, 5) for part in rows.iter_slices(7))) == everyone[:5]


@pytest.mark.parametrize("seed", range(3))
def test_bytes_round_trip(seed):
    original = tally(generated(seed), np.random.default_rng(seed).choice([-1, 1], 300))
    copy = decode(encode(original))
    assert copy.words == original.words
    assert copy.series.keys() == original.series.keys()
    for name, series in original.series.items():
        assert copy.series[name][:2] == series[:2]
        np.testing.assert_array_equal(copy.series[name].keys, series.keys)
        np.testing.assert_array_equal(copy.series[name].n, series.n)
    assert not decode(encode(EMPTY))


def test_stored_bytes_still_open():
    header = b'[["a","b"],{"rows":[["count",null,null],1,2,[[[0,0],[1,0]],[[3],[2]]]]}]'
    body = bytes([0, 1]) + (0).to_bytes(2, "little") + (497).to_bytes(2, "little")
    found = decode(len(header).to_bytes(4, "little") + header + body)
    assert one_group(found).counts("rows") == {("a",): 3, ("b",): 500}


@pytest.mark.parametrize("span", [3, 2**20, 2**63 - 1])
def test_keys_of_any_width_collapse(span):
    rng = np.random.default_rng(1)
    keys = rng.choice(rng.integers(-span, span, 6), (4, 500))
    found, n = collapse(keys, np.ones((1, 500), np.int64))
    expected = sorted(Counter(map(tuple, keys.T.tolist())).items())
    assert list(zip(map(tuple, found.T.tolist()), n[0].tolist(), strict=True)) == expected


@pytest.mark.parametrize("seed", range(20))
def test_wide_keys_that_differ_only_in_their_last_bits_stay_apart(seed):
    rng = np.random.default_rng(seed)
    spans = [2**63 - 9, *rng.choice([1, 1000, 2**30, 2**51, 2**62], seed % 4).tolist()]
    keys = np.stack([rng.choice(rng.integers(-span, span, 1 + 3 ** (seed % 7)), 900) for span in spans])
    keys = rng.permutation(keys + rng.integers(0, 1 + seed % 3, keys.shape))
    columns = list(map(tuple, keys.T.tolist()))
    found, n = collapse(keys, np.ones((1, 900), np.int64))
    assert list(zip(map(tuple, found.T.tolist()), n[0], strict=True)) == sorted(Counter(columns).items())
    unique, index = distinct(keys)
    assert (unique.tolist(), unique[:, index].tolist()) == (found.tolist(), keys.tolist())


@pytest.mark.parametrize("bins", [[5, 5], [-128, 128], [0, 2**32], [-(2**63), 2**63 - 1]])
def test_keys_of_any_width_are_stored(bins):
    stored = Tally((), {"rows": Series(Kind("count"), 0, np.array([bins]), np.array([bins[::-1]]))})
    found = decode(encode(stored)).series["rows"]
    assert (found.keys.tolist(), found.n.tolist()) == ([bins], [bins[::-1]])
