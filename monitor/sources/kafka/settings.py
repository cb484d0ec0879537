"""The `kafka` section of the configuration."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationInfo, model_validator

from monitor.base.settings import Settings

# Each of these would break the promise that a reading depends on the events alone.
_RESERVED = {
    "auto_offset_reset": "use kafka.start and kafka.on_gap",
    "enable_auto_commit": "offsets are kept in the state",
    "isolation_level": "aborted records never count",
    "key_deserializer": "set the topic's format instead",
    "value_deserializer": "set the topic's format instead",
}


def _located(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


def _servers(given: Any) -> Any:
    listed = given.split(",") if isinstance(given, str) else given
    if not isinstance(listed, list | tuple):
        raise ValueError("write HOST:PORT, or a list of them")
    servers = tuple(str(server).strip() for server in listed)
    for server in servers or [""]:
        try:
            address = urlsplit("//" + server.rpartition("://")[2])
            valid = address.hostname and address.port != 0 and not (address.username or address.path)
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("write each server as HOST:PORT, as in localhost:9092")
    return servers


def _web_address(url: SecretStr) -> SecretStr:
    try:
        address = urlsplit(url.get_secret_value())
        valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("write a URL, as in http://localhost:8081 or https://USER:PASSWORD@HOST")
    return url


def _unreserved(options: dict[str, Any]) -> dict[str, Any]:
    for name in options.keys() & _RESERVED.keys():
        raise ValueError(f"{name} cannot be set: {_RESERVED[name]}")
    return options


def _digits_as_text(given: Any) -> Any:
    return str(given) if type(given) is int else given


File = Annotated[Path, AfterValidator(_located)]


class Tls(Settings):
    ca_file: File | None = None  # without one, the system's authorities are trusted
    cert_file: File | None = None
    key_file: File | None = None

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        return self


class Sasl(Settings):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: Annotated[str, BeforeValidator(_digits_as_text)]
    password: Annotated[SecretStr, BeforeValidator(_digits_as_text)]


class KafkaSettings(Settings):
    bootstrap_servers: Annotated[tuple[str, ...], BeforeValidator(_servers)] = ("localhost:9092",)
    start: Literal["earliest", "latest"] = "earliest"
    on_gap: Literal["stop", "skip"] = "stop"
    group_id: Annotated[str, BeforeValidator(_digits_as_text), Field(min_length=1)] | None = None
    tls: Annotated[
        Tls | None, BeforeValidator(lambda on: {True: {}, False: None}[on] if type(on) is bool else on)
    ] = None
    sasl: Sasl | None = None
    schema_registry: Annotated[SecretStr, AfterValidator(_web_address)] | None = None  # may hold a password
    options: Annotated[dict[str, Any], AfterValidator(_unreserved)] = Field(default={}, repr=False)
