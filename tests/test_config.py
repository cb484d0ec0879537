import pytest

from monitor.base.errors import InputError
from monitor.base.settings import DAY, HOUR
from monitor.config import load_config, model_config

MODEL = "models:\n  fraud:\n    task: binary\n    predictions: scores\n    label_wait: 7d\n"


@pytest.fixture
def load(tmp_path):
    def written(text):
        (tmp_path / "monitor.yaml").write_text(text)
        return load_config(tmp_path / "monitor.yaml")

    return written


def test_defaults(load, tmp_path):
    config = load(MODEL)
    model = config.models["fraud"]
    assert (config.state, config.listen, config.clock) == (tmp_path / "state", ("127.0.0.1", 9108), "wall")
    assert (config.kafka.start, config.kafka.on_gap) == ("earliest", "stop")
    assert (model.label_wait, model.grace, [each.size for each in model.windows]) == (
        7 * DAY,
        HOUR,
        [HOUR, DAY],
    )
    assert (model.task.threshold, model.task.score_bits) == (0.5, 10)
    assert (model.limits.segments, model.limits.classes, model.export.segments) == (200, 1000, 20)


def test_variables_expand_and_paths_start_at_the_file(load, tmp_path, monkeypatch):
    monkeypatch.setenv("NAME", "a: b")
    assert (
        load(MODEL + "    reference: ${NAME}.reference").models["fraud"].reference
        == tmp_path / "a: b.reference"
    )


def test_class_names_survive_yaml(load):
    text = MODEL.replace("binary", "multiclass") + "    classes: [no, 007, 1.10, on, 1e3]"
    assert load(text).models["fraud"].task.classes == ("no", "007", "1.10", "on", "1e3")


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        (
            "treshold: 0.4",
            "line 6: models.fraud.treshold: there is no such setting. Did you mean 'threshold'?",
        ),
        ("grace: 5", "models.fraud.grace: 5 is not a duration"),
        ("label_wait: 1d", "models.fraud.label_wait: it is given twice"),
        ("windows: [1d, 24h]", "two windows have the same size"),
        ("timezone: Europe/Berln", "Did you mean 'Europe/Berlin'?"),
        (
            "fields: {scor: p}",
            "models.fraud.fields.scor: a binary model has no such field. Did you mean 'score'?",
        ),
        ("fields: {label: {value: 1}}", "a constant label needs a source of its own"),
        ("default_label: maybe", "models.fraud.default_label: 'maybe' is not 1/0"),
        ("segments: [{field: amount, edges: [5, 1]}]", "from the lowest to the highest"),
        ("reference: {from: 2026-02-01, to: 2026-01-01}", "`from` must be before `to`"),
        ("labels: ${NO_SUCH_VARIABLE}", "the environment variable NO_SUCH_VARIABLE is not set"),
        ("labels: {topic: truth, format: avro}", "kafka.schema_registry: it is required"),
        ("checks: [{metric: recal, min: 1}]", "checks[0].metric: a binary model has no metric 'recal'."),
        ("checks: [{metric: recall}]", "give one of min, max, max_drop and max_rise"),
        ("checks: [{metric: recall, min: 1, window: 2h}]", "checks[0].window: the model has no such window"),
        (
            "checks: [{metric: recall, min: 1, dimension: city}]",
            "checks[0].dimension: recall has no dimension",
        ),
        ("checks: [{metric: label_ratio, min: 1, class: cat}]", "checks[0].class: there is no class 'cat'"),
        ("windows: [1h", "this is not valid YAML"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(load, setting, said):
    with pytest.raises(InputError) as raised:
        load(f"{MODEL}    {setting}\n")
    assert said in str(raised.value)
    assert "monitor.yaml" in str(raised.value)


@pytest.mark.parametrize("setting", ["task", "predictions", "label_wait"])
def test_required_settings(load, setting):
    with pytest.raises(InputError, match=rf"models\.fraud\.{setting}: it is required"):
        load("".join(line for line in MODEL.splitlines(keepends=True) if setting not in line))


@pytest.mark.parametrize(
    ("change", "shapes_state"),
    [
        ({"checks": [{"metric": "f1", "min": 0.5}], "export": {"segments": 3}}, False),
        ({"costs": {"fn": 1, "fp": 2}, "beta": 2}, False),
        ({"windows": ["24h", "60m"], "grace": "60m", "threshold": 0.5}, False),
        ({"encoding": "cp1250"}, False),
        ({"threshold": 0.6}, True),
        ({"segments": ["country"]}, True),
        ({"default_label": 0}, True),
        ({"predictions": {"topic": "scores", "where": {"env": "prod"}}}, True),
    ],
)
def test_the_fingerprint_changes_only_with_what_shapes_the_state(change, shapes_state):
    base = {"task": "binary", "predictions": "scores", "label_wait": "1d"}
    assert (model_config(base | change).fingerprint() != model_config(base).fingerprint()) == shapes_state
