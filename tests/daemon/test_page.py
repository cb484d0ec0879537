"""The page and `monitor status`, on a daemon that reads a broker."""

import socket
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from monitor.base.errors import InputError, RunError
from monitor.commands import app
from monitor.daemon.asking import listening
from monitor.daemon.web.answers import Answers
from monitor.daemon.web.http import Response, Server
from tests.daemon.scenes import START, Bench, events, model, send
from tests.services import PATIENCE

ODD = 'odd<img src=x onerror="document.title=1">[red]\x1b[2J{{7*7}}'
NOT_TEXT = [b"\xff\x00", b'{"id": "\\ud800", "label": "\\ud800"}']
SPELT = ODD.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def live(embedded, tmp_path_factory):
    """`good` passes its checks. The model named ODD misses every label in a segment of that name."""
    check = {"name": ODD, "metric": "recall", "min": 0.3, "dimension": "country", "severity": "critical"}
    unjudged = {"name": "huge", "metric": "predicted_ratio", "class": 1, "max": 1, "min_labelled": 10**6}
    good, bad = model(embedded, windows=["1h", "6h"], checks=[unjudged]), model(embedded, checks=[check])
    predictions, labels = events(600)
    missed = [
        {"id": f"odd{i}", "ts": START + 35000, "country": ODD, "score": 0.1, "label": 1} for i in range(40)
    ]
    send(embedded, good, predictions, labels)
    send(embedded, bad, [*predictions, *missed, ODD], [*labels, *missed, *NOT_TEXT])
    models = {"good": good, ODD: bad}
    bench = Bench(tmp_path_factory.mktemp("page"), kafka=embedded.settings, models=models, clock="events")
    bench.start().catch_up()
    stop = threading.Event()
    loop = threading.Thread(target=bench.loop.run, args=[stop])
    loop.start()
    with Server(("127.0.0.1", 0), bench.routes) as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "monitor.daemon.web.answers._PATIENCE", PATIENCE
        )  # else it may go out with parts missing
        yield SimpleNamespace(url=server.url, bench=bench, topic=good["predictions"])
    stop.set()
    loop.join()
    bench.database.close()


def status(*arguments):
    return CliRunner().invoke(app, ["status", *arguments], catch_exceptions=False)


def test_status_shows_every_model_keeps_text_as_text_and_exits_1_for_a_failing_check(live):
    result = status(live.url)
    assert result.exit_code == 1
    assert f"country = {SPELT}: recall is 0, below 0.3 (40 labelled)" in result.output
    assert "rejected as malformed" in result.output
    assert "\x1b" not in result.output
    good = status(live.url.removeprefix("http://"), "--model", "good", "--window", "1h")
    [auc] = live.bench.readings(model="good", window="1h", view="arrived", metric="roc_auc", segment="all")
    assert good.exit_code == 0
    assert f"{auc['value']:.4f}   {auc['lower']:.4f} to {auc['upper']:.4f}" in good.output
    assert "FAIL" not in good.output
    strict = status(live.url, "--model", "good", "--strict")
    assert (strict.exit_code, "good: check huge cannot be judged: " in strict.output) == (1, True)


def test_status_says_what_is_wrong_with_its_arguments_or_the_answer(live):
    with pytest.raises(InputError, match=r"no model 'god'\. Did you mean 'good'"):
        status(live.url, "--model", "god")
    with pytest.raises(InputError, match=r"good has no window '2h'\. Choose from: 1h, 6h"):
        status(live.url, "--window", "2h")
    with pytest.raises(InputError, match="write HOST:PORT"):
        status("127.0.0.1:port")
    with Server(("127.0.0.1", 0), {"/": lambda query: Response(b"[1]")}) as other:
        with pytest.raises(RunError, match="not a daemon of this version"):
            status(other.url)
        with pytest.raises(RunError, match="status 404"):
            status(f"{other.url}/elsewhere")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match=r"no daemon answers at .*: Connection refused"):
            status(str(deaf.getsockname()[1]))


def test_status_finds_the_address_in_the_configuration(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert listening(None) == "127.0.0.1:9108"
    models = "models: {m: {task: binary, predictions: p, label_wait: 1h}}"
    (tmp_path / "monitor.yaml").write_text(f"{models}\nlisten: '[::]:7'")
    assert listening(None) == "[::1]:7"


def test_a_stalled_loop_does_not_hold_up_the_page(bench, embedded, monkeypatch):
    monkeypatch.setattr("monitor.daemon.web.answers._PATIENCE", 0.01)
    settings = model(embedded)
    send(embedded, settings, *events(100))
    stalled = bench(embedded, settings).start().catch_up()
    assert "country = DE" in stalled.page("/")
    stalled.loop.turn()


def test_however_often_an_answer_is_asked_for_it_takes_a_twentieth_of_a_core(monkeypatch):
    clock = SimpleNamespace(now=0, spent=0)

    def work(_):
        clock.spent += 0.5

    times = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.spent)
    monkeypatch.setattr("monitor.daemon.web.answers.time", times)
    monkeypatch.setattr("monitor.daemon.web.answers._PATIENCE", PATIENCE)
    answers = Answers(SimpleNamespace(ask=lambda question, timeout: question({"m": "model"})))
    for clock.now in range(200):
        answers.ask("m", "key", str, work)()
    assert clock.spent == 200 / 20


def test_in_chromium_it_shows_the_readings_keeps_text_as_text_and_asks_only_the_daemon(browser, live):
    with browser.new_page() as tab:
        asked, complaints = [], []
        tab.on("request", lambda request: asked.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("pageerror", complaints.append)
        tab.goto(f"{live.url}/?model=good")
        tab.get_by_role("link", name="1h", exact=True).click()
        [auc] = live.bench.readings(
            model="good", window="1h", view="arrived", metric="roc_auc", segment="all"
        )
        expect(tab.locator("#chart .now")).to_contain_text(f"{auc['lower']:.3f} to {auc['upper']:.3f}")
        expect(tab.locator("#chart .column").nth(5)).to_be_attached()

        tab.locator("#model-2").click()
        expect(tab).to_have_title(f"(3 failing) {SPELT} · model quality")
        expect(tab.locator("#checks .critical.failing .why")).to_contain_text(
            f"country = {SPELT}: recall is 0"
        )
        expect(tab.locator("#segments td a").first).to_have_text(f"country = {SPELT}")
        expect(tab.locator("#rejected code").filter(has_text="odd")).to_have_text(SPELT)
        assert tab.locator("img").count() == 0
        assert complaints == []
        assert all(url.startswith(f"{live.url}/") for url in asked)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 900), ("light", 340)])
def test_in_chromium_it_fits_the_window_and_its_text_stands_out(browser, live, scheme, width):
    def luminance(colour):
        red, green, blue = (((int(each) / 255 + 0.055) / 1.055) ** 2.4 for each in colour[4:-1].split(","))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    with browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 700}) as tab:
        tab.goto(f"{live.url}/?model=good")
        tab.locator("#model-2").click()
        expect(tab.locator("#rejected")).to_be_visible()
        assert tab.evaluate("() => document.documentElement.scrollWidth") == width
        assert tab.locator(".card").evaluate_all("all => all.every(it => it.scrollWidth <= it.clientWidth)")
        card = luminance(tab.locator("#feeds").evaluate("it => getComputedStyle(it).backgroundColor"))
        assert (card < 0.5) == (scheme == "dark")
        for colour in tab.locator("h2, dt, dd, .tag").evaluate_all(
            "all => all.map(it => getComputedStyle(it).color)"
        ):
            darker, lighter = sorted([card, luminance(colour)])
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5  # WCAG's level AA


def test_in_chromium_it_refreshes_itself_and_says_when_the_daemon_is_gone(browser, live, embedded):
    with browser.new_page() as tab:
        tab.goto(f"{live.url}/?model=good")
        expect(tab.locator("#rejected")).to_have_count(0)
        embedded.send(live.topic, ["not JSON"])
        expect(tab.locator("#rejected code")).to_have_text("not JSON")
        expect(tab.locator("#rejections")).to_be_in_viewport()
        tab.context.set_offline(True)
        expect(tab.get_by_role("alert")).to_contain_text("does not answer")
        tab.context.set_offline(False)
        expect(tab.get_by_role("alert")).to_be_hidden()
