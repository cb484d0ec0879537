"""The `kafka` section of the configuration."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationInfo, model_validator

from monitor.base.settings import SettingError, Settings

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


def _is_url(text: str) -> bool:
    try:
        address = urlsplit(text)
        return bool(address.scheme in ("http", "https") and address.hostname and address.port != 0)
    except ValueError:
        return False


def _web_address(url: SecretStr) -> SecretStr:
    if not _is_url(url.get_secret_value()):
        raise ValueError("write a URL, as in http://localhost:8081 or https://USER:PASSWORD@HOST")
    return url


def _token_address(url: SecretStr) -> SecretStr:
    if not _is_url(text := url.get_secret_value()) or "@" in urlsplit(text).netloc:
        raise ValueError("write a URL with no user or password, as in https://HOST/oauth2/token")
    return url


def _sendable(extensions: dict[str, str]) -> dict[str, str]:
    """RFC 7628, section 3.1."""
    for name, value in extensions.items():
        if name == "auth" or not re.fullmatch("[A-Za-z]+", name):
            raise SettingError(name, problem="an extension's name has only letters, and is not `auth`")
        if not re.fullmatch("[ -~]+", value):
            raise SettingError(name, problem="it should be printable ASCII, and not empty")
    return extensions


def _unreserved(options: dict[str, Any]) -> dict[str, Any]:
    for name in options.keys() & _RESERVED.keys():
        raise ValueError(f"{name} cannot be set: {_RESERVED[name]}")
    return options


def _digits_as_text(given: Any) -> Any:
    return str(given) if type(given) is int else given


File = Annotated[Path, AfterValidator(_located)]
Text = Annotated[str, BeforeValidator(_digits_as_text)]
Secret = Annotated[SecretStr, BeforeValidator(_digits_as_text)]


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
    username: Text
    password: Secret


class OAuth(Settings):
    mechanism: Literal["OAUTHBEARER"]
    token_url: Annotated[SecretStr, AfterValidator(_token_address)]  # its query may hold a key
    client_id: Text
    client_secret: Secret
    scope: Text | None = None
    extensions: Annotated[dict[str, Text], AfterValidator(_sendable)] = Field(default={}, repr=False)

    def __hash__(self) -> int:
        return hash((self.token_url, self.client_id))  # pydantic's own fails on a dict


def _login(given: Any) -> Any:
    """Chosen here, since the errors of a union would be about both kinds."""
    if given is None or isinstance(given, OAuth):
        return given
    if not isinstance(given, dict):
        return Sasl.model_validate(given)
    mechanism, with_password = given.get("mechanism", "PLAIN"), get_args(Sasl.__annotations__["mechanism"])
    if mechanism == "OAUTHBEARER":
        for name in given:
            if name in Sasl.model_fields.keys() - OAuth.model_fields.keys():
                raise SettingError(name, problem="OAUTHBEARER takes client_id and client_secret instead")
        return OAuth.model_validate(given)
    if mechanism not in with_password:
        raise SettingError("mechanism", problem=f"it should be {', '.join(with_password)} or OAUTHBEARER")
    for name in given:
        if name in OAuth.model_fields.keys() - Sasl.model_fields.keys():
            raise SettingError(name, problem="it needs `mechanism: OAUTHBEARER`")
    return Sasl.model_validate(given)


class KafkaSettings(Settings):
    bootstrap_servers: Annotated[tuple[str, ...], BeforeValidator(_servers)] = ("localhost:9092",)
    start: Literal["earliest", "latest"] = "earliest"
    on_gap: Literal["stop", "skip"] = "stop"
    group_id: Annotated[str, BeforeValidator(_digits_as_text), Field(min_length=1)] | None = None
    tls: Annotated[
        Tls | None, BeforeValidator(lambda on: {True: {}, False: None}[on] if type(on) is bool else on)
    ] = None
    sasl: Annotated[Sasl | OAuth | None, BeforeValidator(_login)] = None
    schema_registry: Annotated[SecretStr, AfterValidator(_web_address)] | None = None  # may hold a password
    options: Annotated[dict[str, Any], AfterValidator(_unreserved)] = Field(default={}, repr=False)
