"""The rules' unit tests, for promtool. Each series has a sample a minute, and `a` and `b` are replicas."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy" / "prometheus"
RULES = [
    rule for group in yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"] for rule in group["rules"]
]
ALERTS = [rule for rule in RULES if "alert" in rule]


class Case(NamedTuple):
    name: str
    series: dict[str, str]  # in place of the healthy ones
    firing: dict[int, list[dict[str, str]]]  # by minute: all the alerts that fire, of any rule


def check(name, severity, instance):
    place = 'view="arrived", window="1d", dimension="country", segment="DE"'
    return f'model_check_failing{{check="{name}", severity="{severity}", {place}, {of(instance)}}}'


def of(instance):
    return f'job="monitor", instance="{instance}", model="m"'


def both(series, values):
    """`series` is a name, or a function of the instance."""
    return {series(each) if callable(series) else f"{series}{{{of(each)}}}": values for each in "ab"}


def up(instance):
    return f'up{{job="monitor", instance="{instance}"}}'


def events(outcome):
    return lambda instance: f'monitor_events_total{{outcome="{outcome}", {of(instance)}}}'


def recall(instance):
    return check("recall", "critical", instance)


def drop(instance):
    return check("quality_drop", "warning", instance)


def quiet(instance):
    return check("feed_quiet", "warning", instance)


def undefined(name, severity):
    return lambda instance: f'model_check_undefined{{check="{name}", severity="{severity}", {of(instance)}}}'


def paused(cause):
    return lambda instance: f'monitor_paused{{cause="{cause}", {of(instance)}}}'


def incomplete(instance):
    return f'model_window_incomplete{{view="settled", window="1d", {of(instance)}}}'


CLOCK, READY, LAG = "monitor_clock_timestamp_seconds", "monitor_ready", "monitor_lag_records"
DELAY = "monitor_clock_delay_seconds"
HEALTHY = {
    **both(up, "1x200"),
    **both(READY, "1x200"),
    **both(CLOCK, "100000+60x200"),
    **both(DELAY, "1x200"),
    **both(LAG, "40x200"),
    **both(events("used"), "0+100x200"),
    **both(events("rejected"), "0x200"),
    **both(events("delayed"), "0x200"),
    **both("monitor_gaps_total", "0x200"),
    **both("monitor_warnings", "0x200"),
    **both(paused("gap"), "0x200"),
    **both(incomplete, "0x200"),
    **both(undefined("recall", "critical"), "0x200"),
    **both(recall, "0x200"),
    **both(drop, "0x200"),
    **both(quiet, "0x200"),
}
BAD = "0x9 1x29 0x160"  # from minute 10, and over at minute 40
OFF = "1x9 0x29 1x160"


def alert(name, severity, **labels):
    return [{"alertname": name, "severity": severity, "job": "monitor", **labels}]


def failing(name, severity):
    place = {"view": "arrived", "window": "1d", "dimension": "country", "segment": "DE"}
    return alert("ModelCheckFailing", severity, model="m", check=name, **place)


def episode(fires, resolves, alerts):
    return {fires - 1: [], fires: alerts, resolves - 1: alerts, resolves: []}


RECALL, STOPPED = failing("recall", "critical"), alert("MonitorClockStopped", "critical", model="m")
GAP = alert("MonitorGapSkipped", "warning", model="m")
NEVER = {minute: [] for minute in (0, 15, 25, 39, 60)}
CASES = [
    Case("healthy", {}, NEVER),
    Case("a critical check", both(recall, BAD), episode(15, 50, RECALL)),
    Case("any other check", both(drop, BAD), episode(25, 50, failing("quality_drop", "warning"))),
    Case("a wobble", both(recall, "0x9 1x4 0 1x4 0x100"), {14: [], 15: [], 20: [], 21: []}),
    Case(
        "a check that can no longer be judged",
        both(recall, "0x9 stale _x49 0x100") | both(undefined("recall", "critical"), "0x9 1x50 0x100"),
        episode(40, 61, alert("ModelCheckUndefined", "warning", model="m", check="recall")),
    ),
    Case(
        "a check of a young model", both(recall, "_") | both(undefined("recall", "critical"), "1x200"), NEVER
    ),
    Case(
        "a check that was removed",
        both(recall, "0x9 stale") | both(undefined("recall", "critical"), "0x9 stale"),
        NEVER,
    ),
    Case(
        "lost events",
        both(incomplete, BAD),
        episode(12, 40, alert("ModelFeedIncomplete", "warning", model="m")),
    ),
    Case(
        "lost events that silence a critical check",
        both(incomplete, BAD) | both(undefined("recall", "critical"), BAD),
        episode(12, 40, alert("ModelFeedIncomplete", "critical", model="m")),
    ),
    Case(
        "every event delayed",
        both(events("used"), "0x200") | both(events("delayed"), "0x9 500x190"),
        episode(25, 70, alert("MonitorDelayedEvents", "warning", model="m")),
    ),
    Case("a few delayed events", both(events("delayed"), "0+5x200"), NEVER),
    Case("a gap", both("monitor_gaps_total", "0x9 1x190"), episode(11, 70, GAP)),
    Case(
        "a second gap, after a long stop",
        both("monitor_gaps_total", "1 stale _x97 2x100"),
        episode(100, 159, GAP),
    ),
    Case(
        "a warning",
        both("monitor_warnings", BAD),
        episode(25, 40, alert("MonitorWarnings", "warning", model="m")),
    ),
    Case(
        "a reload that one replica refuses",
        {'monitor_config_last_reload_successful{job="monitor", instance="b"}': OFF},
        episode(15, 40, alert("MonitorReloadFailed", "warning")),
    ),
    Case(
        "a model that is paused in one replica",
        {paused("gap")("b"): BAD, f"{CLOCK}{{{of('b')}}}": "100000x200"},
        episode(12, 40, alert("MonitorModelPaused", "warning", model="m", cause="gap")),
    ),
    Case("one transaction after another", both(paused("open_transaction"), "1x200"), NEVER),
    Case(
        "a restart in an incident", both(recall, "1x19 stale _x4 1x100"), dict.fromkeys((19, 24, 27), RECALL)
    ),
    Case(
        "a replica that replays an old incident",
        {recall("b"): BAD, f"{CLOCK}{{{of('b')}}}": "0+600x200", events("rejected")("b"): "0+50x200"},
        NEVER,
    ),
    Case("a quiet feed", both(quiet, BAD), episode(12, 50, alert("ModelFeedQuiet", "critical", model="m"))),
    Case(
        "drift in the features",
        both(lambda instance: check("feature_drift", "warning", instance), BAD),
        episode(25, 50, alert("ModelFeatureDrift", "info", model="m")),
    ),
    Case(
        "drift that can no longer be judged", both(undefined("feature_drift", "warning"), "0x9 1x190"), NEVER
    ),
    Case("down", both(up, OFF), episode(15, 40, alert("MonitorDown", "critical"))),
    Case("absent", both(up, "1x9 stale _x29 1x100"), episode(15, 40, alert("MonitorAbsent", "critical"))),
    Case("no data at all", dict.fromkeys(HEALTHY, "_"), {4: [], 5: alert("MonitorAbsent", "critical")}),
    Case(
        "a replica down",
        {up("b"): OFF},
        episode(25, 40, alert("MonitorReplicaDown", "warning", instance="b")),
    ),
    Case(
        "a stopped clock",  # it last moves at minute 5, which leaves the range of five minutes at minute 10
        both(READY, OFF) | both(CLOCK, "100000+60x5 100300x33 102400+60x100"),
        episode(15, 40, STOPPED),
    ),
    Case("a clock that never started", both(READY, "0x200") | both(CLOCK, "_"), {4: [], 5: STOPPED}),
    Case("a clock of events, at rest", both(CLOCK, "100000x200"), NEVER),
    Case("one stopped replica", {f"{READY}{{{of('b')}}}": OFF, f"{CLOCK}{{{of('b')}}}": "100000x200"}, NEVER),
    Case(
        "lag",
        both(READY, OFF) | both(DELAY, "1x9 601x29 1x100"),
        episode(25, 40, alert("MonitorLagging", "warning", model="m")),
    ),
    Case("one replica lags", {f"{DELAY}{{{of('b')}}}": "9000x200"}, NEVER),
    Case(
        "rejections",
        both(events("rejected"), "0x9 500x190"),
        episode(25, 70, alert("MonitorRejections", "warning", model="m")),
    ),
    Case("a few rejections in many events", both(events("rejected"), "0+1x200"), NEVER),
    Case(
        "three rejections, which two replicas do not make six",
        both(events("used"), "0+1x200") | both(events("rejected"), "0x9 3x190"),
        NEVER,
    ),
]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unit_test(case):
    def sample(labels):
        text = ", ".join(f'{name}="{value}"' for name, value in {**labels, "alertstate": "firing"}.items())
        return {"labels": f"ALERTS{{{text}}}", "value": 1}

    return {
        "name": case.name,
        "interval": "1m",
        "input_series": [
            {"series": name, "values": values} for name, values in (HEALTHY | case.series).items()
        ],
        "promql_expr_test": [
            {
                "expr": 'ALERTS{alertstate="firing"}',
                "eval_time": f"{at}m",
                "exp_samples": list(map(sample, alerts)),
            }
            for at, alerts in case.firing.items()
        ],
    }


@pytest.fixture
def promtool_test(program, tmp_path):
    def test(unit):
        (tmp_path / "test.yml").write_text(
            yaml.safe_dump({"rule_files": [str(FOLDER / "rules.yml")], "tests": [unit]})
        )
        run(program("promtool"), "test", "rules", tmp_path / "test.yml")

    return test


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_an_alert_fires_once_at_its_hold_time_and_resolves(promtool_test, case):
    promtool_test(unit_test(case))


@pytest.mark.parametrize(("value", "told"), [(0, ""), (1, "The estimate is mostly from scores. ")])
def test_the_message_says_when_a_nowcast_is_from_scores(promtool_test, value, told):
    place = 'view="nowcast", window="1d", dimension="country", segment="DE"'
    series = both(lambda each: recall(each).replace("arrived", "nowcast"), BAD)
    series |= both(lambda each: f"model_nowcast_from_scores{{{place}, {of(each)}}}", f"{value}x200")
    annotations = {
        "summary": "m fails the check recall for country = DE",
        "description": f"In the view nowcast, window 1d. {told}"
        "The daemon's page gives the value, the bound, the date and the causes.",
        "runbook_url": "docs/runbook.md#modelcheckfailing",
        "page_url": "http://a/?model=m&check=recall&segment=DE",
    }
    expected = [{"exp_labels": RECALL[0] | {"view": "nowcast"}, "exp_annotations": annotations}]
    alerts = [{"alertname": "ModelCheckFailing", "eval_time": "15m", "exp_alerts": expected}]
    promtool_test(unit_test(Case("message", series, {})) | {"alert_rule_test": alerts})


def test_the_message_names_the_model_the_check_and_the_segment(promtool_test):
    annotations = {
        "summary": "m fails the check recall for country = DE",
        "description": "In the view arrived, window 1d. "
        "The daemon's page gives the value, the bound, the date and the causes.",
        "runbook_url": "docs/runbook.md#modelcheckfailing",
        "page_url": "http://a/?model=m&check=recall&segment=DE",
    }
    expected = [{"exp_labels": RECALL[0], "exp_annotations": annotations}]
    told = {"alertname": "ModelCheckFailing", "eval_time": "15m", "exp_alerts": expected}
    promtool_test(unit_test(Case("message", both(recall, BAD), {})) | {"alert_rule_test": [told]})


def test_the_configurations_pass_their_programs_checks(program):
    run(program("promtool"), "check", "config", "--lint=all", "--lint-fatal", FOLDER / "prometheus.yml")
    routed = [program("amtool"), "config", "routes", "test", f"--config.file={FOLDER / 'alertmanager.yml'}"]
    receivers = {"critical": "page", "warning": "ticket", "info": "notice"}
    assert {each: run(*routed, f"severity={each}").strip() for each in receivers} == receivers


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_every_alert_has_a_hold_time_a_summary_a_runbook_section_and_a_case(rule):
    assert rule["for"]
    assert rule["annotations"]["summary"]
    page, anchor = rule["annotations"]["runbook_url"].split("#")
    assert anchor == rule["alert"].lower()
    assert rule["alert"] in re.findall(r"^## (.*)", (ROOT / page).read_text(), re.MULTILINE)
    fired = [each for case in CASES for alerts in case.firing.values() for each in alerts]
    assert (rule["alert"], rule["labels"]["severity"]) in {
        (each["alertname"], each["severity"]) for each in fired
    }
