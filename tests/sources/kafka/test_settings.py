import pytest

from monitor.base.errors import InputError
from monitor.config import load_config

MODELS = "models: {m: {task: binary, predictions: p, label_wait: 1h}}\n"


def load(tmp_path, kafka):
    (file := tmp_path / "monitor.yaml").write_text(f"{MODELS}kafka: {kafka}\n")
    return load_config(file)


@pytest.mark.parametrize(
    ("kafka", "named"),
    [
        ("{sasl: {password: hunter2}}", "kafka.sasl.username"),
        ("{sasl: {username: a, password: [hunter2]}}", "kafka.sasl.password"),
        ("{sasl: {username: a, pasword: hunter2}}", "'password'"),
        ("{sasl: 'a:hunter2'}", "kafka.sasl"),
        ("{sasl: {username: a, password: 'hunter2}}", "not valid YAML"),
        ("{sasl: {username: a, password: *hunter2}}", "not valid YAML"),
        ("{bootstrap_servers: 'a:hunter2@host:9092'}", "kafka.bootstrap_servers"),
        ("{schema_registry: 'http://a:hunter2/x@host'}", "kafka.schema_registry"),
        ("{options: {ssl_password: hunter2, isolation_level: read_uncommitted}}", "isolation_level"),
    ],
)
def test_an_error_names_the_setting_and_not_the_secret(tmp_path, kafka, named):
    with pytest.raises(InputError, match=named) as failure:
        load(tmp_path, kafka)
    assert "hunter2" not in str(failure.value)


def test_printing_a_configuration_shows_no_secret(tmp_path):
    secrets = "sasl: {username: a, password: hunter2}, options: {ssl_password: hunter2}"
    config = load(tmp_path, f"{{{secrets}, schema_registry: 'http://a:hunter2@host'}}")
    assert config.kafka.sasl.password.get_secret_value() == "hunter2"
    assert "hunter2" not in repr(config)
