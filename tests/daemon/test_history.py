import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from monitor.analysis.history import Subject, history, timelines_of
from monitor.base.settings import SECOND
from monitor.daemon.nowcasts import keep_nowcast
from tests.engine.driver import Driver

HOUR, START = 3600, 1_700_000_000
ON_THE_HOUR = START // HOUR * HOUR
STRIDE = 60  # hours between turns


@pytest.fixture(autouse=True)
def _few_points(monkeypatch):
    monkeypatch.setattr("monitor.analysis.history._POINTS", 12)


def lived(hours, **settings):
    """A model that took two versions' events in turns, so that its old panes were folded and dropped."""
    driver = Driver(
        task="binary", label_wait="2h", windows=["1h", "1d"], segments=["shop"], score_bits=52, **settings
    )
    rng, size = np.random.default_rng(0), hours * 20
    ts, score = START + np.sort(rng.integers(0, hours * HOUR, size)), rng.random(size)
    label, came = rng.random(size) < score, ts + rng.integers(0, HOUR, size)
    for start in range(START, START + hours * HOUR, STRIDE * HOUR):
        made, labelled = (
            np.flatnonzero((start <= at) & (at < start + STRIDE * HOUR)).tolist() for at in (ts, came)
        )
        driver.send(
            *({"id": i, "ts": int(ts[i]), "score": score[i], "shop": i % 3, "version": i % 2} for i in made),
            *({"id": i, "ts": int(came[i]), "label": bool(label[i])} for i in labelled),
        )
        driver.read(start + STRIDE * HOUR)
    return driver, {"settled": ts, "recent": ts, "arrived": came}, score, label


def past(driver, window, *subject):
    subjects = [Subject(*subject)]
    frozen = driver.model.frozen(timelines_of(subjects, driver.settings))
    return history(frozen, driver.settings.windows[window], subjects)[subjects[0]]


def test_each_point_is_what_its_window_held_even_where_the_panes_are_coarse_or_nearly_gone():
    driver, stamps, score, label = lived(240)
    driver.restart()
    for window, size, reach in ((0, HOUR, 24 * HOUR), (1, 24 * HOUR, 6 * 24 * HOUR)):

        def held(view, point, size=size):
            return (point.at / SECOND - size <= stamps[view]) & (stamps[view] < point.at / SECOND)

        counts = past(driver, window, "recent", "predictions")
        assert counts[-1].at - counts[0].at >= reach * SECOND
        assert [point.value for point in counts] == [held("recent", point).sum() for point in counts]
        for view in ("arrived", "settled"):
            for point in past(driver, window, view, "roc_auc")[::2]:
                rows = held(view, point)
                assert point.value == pytest.approx(roc_auc_score(label[rows], score[rows]))
                assert point.lower < point.value <= point.upper
        assert past(driver, window, "settled", "roc_auc")[-1].at <= driver.model.horizon
    for point in past(driver, 1, "arrived", "roc_auc", "shop", "2"):
        rows = held("arrived", point) & (np.arange(len(score)) % 3 == 2)
        assert point.value == pytest.approx(roc_auc_score(label[rows], score[rows]))


def test_a_copy_stays_as_it_was_while_the_model_goes_on():
    driver, *_ = lived(60, views=["arrived"])
    subjects, window = [Subject("arrived", "labelled")], driver.settings.longest
    frozen = driver.model.frozen(timelines_of(subjects, driver.settings))
    *_, before = past(driver, 1, *subjects[0])
    driver.send({"id": "slow", "ts": before.at / SECOND - 1, "score": 0.5, "label": 1})
    assert past(driver, 1, *subjects[0])[-1].value == before.value + 1
    driver.advance(START + 1000 * HOUR)
    assert history(frozen, window, subjects)[subjects[0]][-1] == before


def test_the_nowcast_is_kept_as_it_was_said_although_later_labels_disagree_and_the_daemon_restarts():
    driver = Driver(task="binary", label_wait="1h", grace="5m", windows=["1h"], default_label=0)
    rng, before, said = np.random.default_rng(0), driver.model.read(), {}
    for end in range(ON_THE_HOUR, ON_THE_HOUR + 5 * HOUR, HOUR):
        ts, score = rng.integers(end - HOUR, end, 300).tolist(), rng.random(300).tolist()
        driver.send(
            *({"id": f"{end}-{i}", "ts": ts[i], "score": score[i]} for i in range(300)),
            *(
                {"id": f"{end}-{i}", "ts": ts[i] + 60, "label": 1}
                for i in range(300)
                if rng.random() < score[i]
            ),
        )
        said[end * SECOND] = driver.value(end, "roc_auc", "nowcast")
        keep_nowcast(driver.model, before, before := driver.model.read())
    driver.send(*({"id": f"{end - HOUR}-{i}", "ts": end - HOUR, "label": 1} for i in range(150)))
    driver.restart()
    said.popitem()  # its window is still the current one
    assert {point.at: point.value for point in past(driver, 0, "nowcast", "roc_auc")} == said
    assert said[(end - HOUR) * SECOND] > 0.7
