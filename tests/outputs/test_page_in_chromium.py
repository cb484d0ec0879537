"""An incident, worked out on the page as somebody who was paged would."""

import re
from datetime import UTC, datetime

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import recall_score, roc_auc_score

from monitor.daemon.web.http import Server
from tests.engine.driver import Driver
from tests.outputs.pages import DAY, HOUR, NOW, START, Site, incident, loans, records

ODD = 'a&b=c#d "e" <i>+%41'


def sorter():
    """In one shop, the class ODD is taken for another."""
    rng, check = (
        np.random.default_rng(0),
        {"metric": "class_recall", "class": ODD, "min": 0.6, "dimension": "shop"},
    )
    driver = Driver(task="multiclass", label_wait="1h", segments=["shop"], windows=["1d"], checks=[check])
    label, shop = rng.choice([ODD, "b", "c"], 900), rng.choice([ODD, *map(str, range(2))], 900)
    prediction = np.where((label == ODD) & (shop == ODD) & (rng.random(900) < 0.8), "b", label)
    columns = {"id": np.arange(900), "ts": NOW - 60 * np.arange(1, 901), "shop": shop}
    driver.send(*records(columns | {"label": label, "prediction": prediction}))
    driver.advance(NOW)
    return driver, recall_score(label[shop == ODD] == ODD, prediction[shop == ODD] == ODD)


def plain(label_ids="", checks=({"metric": "mae", "max": 5},)):
    driver = Driver(
        task="regression", label_wait="1h", windows=["6h", "1d"], default_checks=False, checks=checks
    )
    driver.send(*({"id": str(i), "ts": NOW - 60 * i - 1, "prediction": i % 7} for i in range(100)))
    driver.send(*({"id": f"{label_ids}{i}", "ts": NOW - 60 * i - 1, "label": i % 5} for i in range(100)))
    driver.advance(NOW)
    return driver


@pytest.fixture(scope="module")
def url():
    site = Site(fine=plain(), unmatched=plain("x"), **{ODD: sorter()[0]}, loans=incident())
    with Server(("127.0.0.1", 0), {"/": site}) as server:
        yield server.url


@pytest.fixture
def tab(browser):
    with browser.new_page() as opened:
        complaints = []
        opened.on("pageerror", lambda error: complaints.append(error))
        yield opened
        assert complaints == []


def auc(country, end=NOW, size=DAY):
    rows = loans()
    own = (rows["country"] == country) & (rows["ts"] >= end - size) & (rows["ts"] < end)
    return roc_auc_score(rows["label"][own], rows["score"][own])


def test_from_the_overview_to_the_segment_its_bound_its_date_and_its_cause(tab, url):
    tab.goto(url)
    expect(tab).to_have_title("(2 failing) model quality")
    expect(tab.locator("#overview h2 a")).to_have_text(["loans", ODD, "unmatched", "fine"])
    marks = tab.locator("#overview .mark").evaluate_all("all => all.map(it => it.ariaLabel)")
    assert marks == ["failing", "failing", "cannot be judged", "passing"]
    expect(tab.locator("#overview li").nth(2)).to_contain_text("100.0% of the labels match no prediction")

    tab.get_by_role("link", name="loans").click()
    reasons = tab.locator("#checks .critical .why")
    expect(reasons).to_have_text([re.compile("country = PL"), re.compile("country = DE")])
    assert "each_country" not in tab.locator("#chart").inner_text()  # it is no bound for the whole population
    reasons.nth(1).get_by_role("link").click()

    expect(tab.locator("#chart h2")).to_contain_text("roc_auc for country = DE")
    assert float(tab.locator("#chart .now > b").inner_text()) == pytest.approx(auc("DE"), abs=0.001)
    expect(tab.locator("#chart .bound")).to_have_text("bound 0.780 (each_country: roc_auc at least 0.78)")
    bound, dot = (tab.locator(f"#chart {each}").bounding_box() for each in (".line.limit", ".dot.arrived"))
    assert dot["y"] > bound["y"]
    began = max(end for end in range(START + DAY, NOW, HOUR) if auc("DE", end) >= 0.78) + HOUR
    expect(reasons.nth(1)).to_contain_text(f"Since {datetime.fromtimestamp(began, UTC):%Y-%m-%d %H:%M}:")
    expect(tab.locator("#chart .since")).to_be_visible()
    expect(tab.locator("#causes .causes li").first).to_contain_text("income is missing in")
    expect(tab.locator("#causes .inputs h4")).to_have_text([re.compile("income"), re.compile("unused")])

    shown = tab.locator("#chart").inner_html()
    tab.goto(tab.url)
    assert tab.locator("#chart").inner_html() == shown


def test_any_reading_can_be_drawn_and_the_window_stays(tab, url):
    tab.goto(f"{url}/?model=fine&window=6h")
    expect(tab).to_have_title("(2 other models failing) fine · model quality")
    tab.get_by_role("link", name="loans").click()
    expect(tab.locator(".windows [aria-current]")).to_have_text("6h")
    for name, option in (("dimension", "country"), ("view", "recent")):
        with tab.expect_navigation():
            tab.locator(f"select[name={name}]").select_option(option)
    expect(tab.locator("#chart h2")).to_contain_text("roc_auc by country")
    tab.locator("#chart .legend a").first.click()
    expect(tab.locator("#chart h2")).to_contain_text("roc_auc for country = PL")
    assert float(tab.locator("#chart .now > b").inner_text()) == pytest.approx(
        auc("PL", size=6 * HOUR), abs=0.001
    )
    tab.get_by_role("link", name="1d", exact=True).click()
    expect(tab.locator("#chart .now > b")).to_have_text(re.compile(f"{auc('PL'):.2f}"[:-1]))
    tab.locator("#f1 h2 a").click()
    expect(tab.locator("#chart h2")).to_contain_text("f1")


def test_a_class_and_a_segment_keep_their_names_through_links(tab, url):
    tab.goto(url)
    tab.get_by_role("link", name=ODD, exact=True).click()
    recall = f"{sorter()[1]:.3f}"
    expect(tab.locator("#segments th").nth(2)).to_have_text(f"class_recall of {ODD}")
    expect(tab.locator("#segments td").nth(2)).to_have_text(recall)
    tab.locator("#segments td a").first.click()
    expect(tab.locator("#chart h2")).to_contain_text(f"class_recall of {ODD} for shop = {ODD}")
    expect(tab.locator("#chart .now > b")).to_have_text(recall)
    expect(tab.locator("#chart .bound")).to_contain_text("0.600")


def test_an_unknown_model_gets_a_page_that_leads_on(tab, url):
    assert tab.goto(f"{url}/?model=loan").status == 400
    expect(tab.locator(".notice")).to_contain_text("Did you mean 'loans'?")
    tab.get_by_role("link", name="loans").click()
    expect(tab.locator("h1")).to_have_text("loans")


@pytest.mark.parametrize("query", ["", "model=loans&check=each_country", "model=loans&dimension=country"])
def test_on_a_phone_nothing_leaves_the_screen(browser, url, query):
    with browser.new_page(viewport={"width": 340, "height": 700}) as tab:
        tab.goto(f"{url}/?{query}")
        for column in tab.locator("#chart .column").all()[::25]:
            column.hover()
            tip = column.evaluate("it => parseFloat(getComputedStyle(it, '::after').width)")
            assert 0 < tip <= tab.locator("#chart .chart").bounding_box()["width"]
        assert tab.evaluate("() => document.documentElement.scrollWidth") == 340
        assert tab.locator(".card").evaluate_all("all => all.every(it => it.scrollWidth <= it.clientWidth)")


def test_under_a_selection_the_page_says_that_it_is_stale_and_the_title_is_not(tab):
    site = Site(m=plain())
    with Server(("127.0.0.1", 0), {"/": site}) as server:
        tab.clock.install()
        tab.goto(server.url)
        tab.locator("#checks h2").select_text()
        site.drivers["m"].send({"id": "wild", "ts": NOW - 1, "prediction": 1e6, "label": 0})
        site.drivers["m"].advance(NOW)
        site.read()
        tab.clock.fast_forward(3000)
        expect(tab).to_have_title("(1 failing) m · model quality")
        expect(tab.get_by_role("alert")).to_contain_text("Not refreshing while text is selected")
        expect(tab.locator("#checks h2")).to_contain_text("1 passing")
    tab.clock.fast_forward(3000)
    expect(tab.get_by_role("alert")).to_contain_text("does not answer")
    expect(tab).to_have_title("(no answer) (1 failing) m · model quality")
