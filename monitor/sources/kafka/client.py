"""What the consumer and the producer share: kafka-python's settings, and the causes of its failures."""

import ssl
from collections.abc import Mapping
from typing import Any
from weakref import WeakSet

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import Cancelled, KafkaTimeoutError, NodeNotReadyError, RequestTimedOutError
from kafka.net import KafkaConnectionManager, KafkaNetClient, NetworkSelector

from monitor.base.errors import InputError, suggest
from monitor.base.https import trusting
from monitor.sources.kafka.oauth import NoToken, shared_tokens
from monitor.sources.kafka.settings import KafkaSettings, OAuth, Sasl, Tls

_CONSEQUENCES = (KafkaTimeoutError, RequestTimedOutError, NodeNotReadyError, Cancelled)


class Unavailable(Exception):
    """Kafka or the schema registry cannot serve us now. Waiting may mend it, and nothing is lost."""


def client_options(settings: KafkaSettings, known: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """The arguments for a client that knows the options in `known`."""
    valid = KafkaConsumer.DEFAULT_CONFIG.keys() | KafkaProducer.DEFAULT_CONFIG.keys()
    for name in sorted(settings.options.keys() - valid):
        raise InputError(
            f"kafka.options.{name}: kafka-python has no such setting. {suggest(name, sorted(valid))}"
        )
    options = {
        "bootstrap_servers": list(settings.bootstrap_servers),
        "client_id": "model-quality-monitor",
        "security_protocol": ("SASL_" if settings.sasl else "") + ("SSL" if settings.tls else "PLAINTEXT"),
        "metrics_enabled": False,
        "reconnect_backoff_max_ms": 2000,
        **defaults,
    }
    if settings.tls:
        options["ssl_context"] = _context(settings.tls, settings.options)
    if settings.sasl:
        options["sasl_mechanism"] = settings.sasl.mechanism
    if isinstance(settings.sasl, OAuth):
        options["sasl_oauth_token_provider"] = shared_tokens(settings.sasl)
    elif settings.sasl:
        options["sasl_plain_username"] = settings.sasl.username
        options["sasl_plain_password"] = settings.sasl.password.get_secret_value()
    options = {name: value for name, value in (options | settings.options).items() if name in known}
    if isinstance(options.get("api_version"), list):
        options["api_version"] = tuple(options["api_version"])
    return options


def _context(tls: Tls, options: Mapping[str, Any]) -> ssl.SSLContext:
    """Built here, so that a bad file is an error at the start rather than a connection that keeps failing."""
    setting = "ca_file"
    try:
        context = trusting(tls.ca_file)
        context.check_hostname = bool(options.get("ssl_check_hostname", True))
        if tls.cert_file:
            setting = "cert_file" if not tls.key_file or not tls.cert_file.is_file() else "key_file"
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, str(options.get("ssl_password", "")))
        if revoked := options.get("ssl_crlfile"):
            context.load_verify_locations(revoked)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    except OSError as error:
        raise InputError(
            f"kafka.tls.{setting}: cannot use {getattr(tls, setting)}: {error.strerror}. "
            "Give PEM files, and for an encrypted key set kafka.options.ssl_password."
        ) from None
    return context


class Causes:
    """kafka-python raises bare timeouts when its connections fail. This keeps why the last one did."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._last: Exception | None = None
        self._servers = ",".join(settings.bootstrap_servers)
        secret = [value for name, value in settings.options.items() if "password" in name or "url" in name]
        secret += [settings.sasl.password.get_secret_value()] if isinstance(settings.sasl, Sasl) else []
        self._secrets = [str(value) for value in secret if value]

    def client(self, **options: Any) -> Any:
        """For kafka-python's option `kafka_client`."""
        network = NetworkSelector(**options)
        return KafkaNetClient(network, Manager(network, self, options))

    def note(self, error: Exception) -> None:
        if not isinstance(error, _CONSEQUENCES):
            self._last = error

    def forget(self) -> None:
        self._last = None

    def explain(self, error: Exception) -> str:
        error = self._last if self._last and isinstance(error, _CONSEQUENCES) else error
        cause = str(error)
        if isinstance(error, NoToken):
            return f"Kafka at {self._servers}: {cause}"
        if any(sign in cause for sign in ("disconnected", "reset by peer", "Authentication", "ALERT")):
            cause += " (a broker hangs up like this if kafka.tls or kafka.sasl is wrong or missing)"
        if "ECONNREFUSED" in cause:
            cause += " (nothing listens there: check the broker, and kafka.bootstrap_servers)"
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return f"Kafka at {self._servers}: {cause.replace('KafkaConnectionError: ', '')}"


class Manager(KafkaConnectionManager):  # type: ignore[misc]
    """Tells `causes` why each of its connections was lost."""

    def __init__(self, network: Any, causes: Causes, options: Mapping[str, Any]) -> None:
        super().__init__(network, **options)
        self._causes, self._watched = causes, WeakSet[Any]()

    def get_connection(self, *arguments: Any, **options: Any) -> Any:
        connection = super().get_connection(*arguments, **options)
        if connection not in self._watched:
            self._watched.add(connection)
            connection.close_future.add_errback(self._causes.note)
        return connection
