import json

import pytest
from kafka import KafkaConsumer

from monitor.base.errors import InputError
from monitor.config import load_config
from monitor.sources.kafka.client import client_options

MODELS = "models: {m: {task: binary, predictions: p, label_wait: 1h}}\n"
OAUTH = {
    "mechanism": "OAUTHBEARER",
    "token_url": "https://host/token?key=hunter2",
    "client_id": 12,
    "client_secret": "hunter2",
}


def load(tmp_path, kafka):
    (file := tmp_path / "monitor.yaml").write_text(f"{MODELS}kafka: {kafka}\n")
    return load_config(file)


def oauth(**changes):
    return json.dumps({"sasl": {name: value for name, value in (OAUTH | changes).items() if value}})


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
        (oauth(token_url=None), "kafka.sasl.token_url: it is required"),
        (oauth(client_id=None), "kafka.sasl.client_id: it is required"),
        (oauth(client_secret=None), "kafka.sasl.client_secret: it is required"),
        (oauth(client_secret=["hunter2"]), "kafka.sasl.client_secret: "),
        (oauth(token_url="host/hunter2"), "kafka.sasl.token_url: write a URL"),
        (oauth(token_url="https://a:hunter2@host"), "kafka.sasl.token_url: .* no user or password"),
        (oauth(password="hunter2"), "kafka.sasl.password: OAUTHBEARER takes client_id and client_secret"),
        (oauth(mechanism=None), "kafka.sasl.token_url: it needs `mechanism: OAUTHBEARER`"),
        (oauth(mechanism="OAUTH"), "kafka.sasl.mechanism: .*SCRAM-SHA-512 or OAUTHBEARER"),
        (oauth(scopes="kafka"), "Did you mean 'scope'"),
        (oauth(extensions={"auth": "hunter2"}), "kafka.sasl.extensions.auth: "),
        (oauth(extensions={"pool_id": "a"}), "kafka.sasl.extensions.pool_id: .* only letters"),
        (oauth(extensions={"pool": "hunter2\x01"}), "kafka.sasl.extensions.pool: .* printable"),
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
    assert "hunter2" not in repr(load(tmp_path, oauth()))


def test_a_mechanism_may_be_given_in_the_options(tmp_path):
    given = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}
    settings = load(tmp_path, json.dumps({"options": given})).kafka
    assert given.items() <= client_options(settings, KafkaConsumer.DEFAULT_CONFIG).items()
