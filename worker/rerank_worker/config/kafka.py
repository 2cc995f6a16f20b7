"""Where the worker connects, reads and writes."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from rerank_worker.config.section import Section

TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
_TOPIC_PATTERN = re.compile(r"[A-Za-z0-9._*?\[\]!-]+")
_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?")

_TOKEN_URL = re.compile(rf"https?://{_ADDRESS.pattern}(?:[/?][!-~]*)?", re.ASCII)
_EXTENSION = re.compile(r"(?!auth *=)[A-Za-z]+ *= *[!-~][ -~]*")  # RFC 7628, section 3.1


def _split(names: str | tuple[str, ...]) -> tuple[str, ...]:
    """A list of names, or one string of them with commas, as the environment gives it."""
    each = names.split(",") if isinstance(names, str) else names
    return tuple(dict.fromkeys(name.strip() for name in each if name.strip()))


def _topic_name(name: str) -> str:
    if not TOPIC_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a topic name: use letters, digits, '.', '_' and '-'")
    return name


def _instance_id(name: str) -> str:
    if not TOPIC_NAME.fullmatch(name):  # brokers hold it to the rule for topics
        raise ValueError("use up to 249 letters, digits, '.', '_' and '-'")
    return name


def _start(start: object) -> object:
    if isinstance(start, str):
        if (word := start.strip().lower()) in ("earliest", "latest"):
            return word
        with suppress(ValueError):
            start = datetime.fromisoformat(word.upper())
    if not isinstance(start, datetime) or not start.tzinfo or start.timestamp() < 0:
        raise ValueError("expected earliest, latest, or a time with its zone: 2026-03-01T09:00:00Z")
    if start > datetime.now(UTC):
        raise ValueError("is in the future")
    return start


# A Kubernetes secret made from a file brings the file's last newline into the environment.
_Trimmed = BeforeValidator(lambda value: value.rstrip("\r\n") if isinstance(value, str) else value)
_Line = Annotated[str, _Trimmed]
_Secret = Annotated[SecretStr, _Trimmed]
_UpperCase = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
_Joined = BeforeValidator(
    lambda value: ",".join(map(str, value)) if isinstance(value, list) else value
)
_Protocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
_Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
TopicName = Annotated[str, AfterValidator(_topic_name)]


class Kafka(Section):
    bootstrap_servers: Annotated[str, _Joined] = "localhost:9092"
    group_id: str = Field("rerank-worker", min_length=1)
    guarantee: Literal["at_least_once", "exactly_once"] = "at_least_once"
    start_from: Annotated[Literal["earliest", "latest"] | datetime, BeforeValidator(_start)] = (
        "earliest"
    )
    session_timeout_ms: int = Field(30_000, ge=1000, le=1_800_000)
    compression: Literal["none", "snappy", "zstd"] = "none"
    client_id: _Line = Field("rerank-worker", min_length=1, max_length=249)
    client_rack: _Line | None = Field(None, max_length=249)
    group_instance_id: Annotated[_Line, AfterValidator(_instance_id)] | None = None
    connections_max_idle_ms: int | None = Field(None, ge=1000)
    metadata_max_age_ms: int | None = Field(None, ge=1000)

    security_protocol: Annotated[_Protocol, _UpperCase] = "PLAINTEXT"
    ssl_ca_file: Path | None = None
    ssl_cert_file: Path | None = None
    ssl_key_file: Path | None = None
    ssl_key_password: _Secret | None = None
    sasl_mechanism: Annotated[_Mechanism, _UpperCase] = "PLAIN"
    sasl_username: _Line | None = None
    sasl_password: _Secret | None = None
    sasl_password_file: Path | None = None
    sasl_token_file: Path | None = None
    sasl_token_url: _Line | None = None
    sasl_token_scope: _Line | None = None
    # Not a table, whose keys the environment would put in lower case.
    sasl_extensions: Annotated[str, _Joined] = ""
    sasl_aws_region: _Line | None = Field(None, pattern="^[a-z0-9-]+$")

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_tokens(self) -> bool:
        return self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    @property
    def extensions(self) -> dict[str, str]:
        pairs = (each.split("=", 1) for each in _split(self.sasl_extensions))
        return {name.strip(): value.strip() for name, value in pairs}

    @field_validator("sasl_extensions")
    @classmethod
    def _pairs(cls, extensions: str) -> str:
        if not all(map(_EXTENSION.fullmatch, _split(extensions))):
            raise ValueError("expected name=value, or several with commas; names are letters only")
        return extensions

    @field_validator("sasl_token_url")
    @classmethod
    def _url(cls, url: str | None) -> str | None:
        if url is not None and not _TOKEN_URL.fullmatch(url):
            raise ValueError("expected https://host/path, in ASCII and with no user or password")
        return url

    @field_validator("bootstrap_servers")
    @classmethod
    def _addresses(cls, servers: str) -> str:
        matches = [_ADDRESS.fullmatch(address) for address in _split(servers)]
        if not matches or not all(match and int(match[1] or 0) < 2**16 for match in matches):
            raise ValueError("expected host:port, or several with commas between them")
        return ",".join(_split(servers))

    @model_validator(mode="after")
    def _security_is_whole(self) -> Self:
        given = sorted(self.model_dump(exclude_defaults=True))
        for prefix, used in ("ssl_", self.uses_tls), ("sasl_", self.uses_sasl):
            if not used and (unused := [name for name in given if name.startswith(prefix)]):
                raise ValueError(
                    f"{unused[0]} is set, but security_protocol is {self.security_protocol}"
                )
        if (self.ssl_key_file or self.ssl_key_password) and not self.ssl_cert_file:
            raise ValueError("a client key needs ssl_cert_file")
        if self.sasl_extensions and self.sasl_mechanism != "OAUTHBEARER":
            raise ValueError("sasl_extensions needs sasl_mechanism OAUTHBEARER")
        if self.sasl_aws_region or self.sasl_mechanism == "AWS_MSK_IAM":
            self._check_aws({name for name in given if name.startswith("sasl_")})
        elif self.uses_sasl:
            self._check_credentials()
        return self

    def _check_aws(self, given: set[str]) -> None:
        if self.sasl_mechanism != "AWS_MSK_IAM" or given != {"sasl_mechanism", "sasl_aws_region"}:
            raise ValueError(
                "AWS_MSK_IAM, and no other sasl_mechanism, "
                "takes sasl_aws_region, and no other sasl_ setting"
            )

    def _check_credentials(self) -> None:
        token_sources = bool(self.sasl_token_file) + bool(self.sasl_token_url)
        if token_sources != (self.sasl_mechanism == "OAUTHBEARER"):
            raise ValueError(
                "OAUTHBEARER, and no other sasl_mechanism, "
                "takes either sasl_token_file or sasl_token_url"
            )
        passwords = bool(self.sasl_password) + bool(self.sasl_password_file)
        if not self.sasl_token_file and not (self.sasl_username and passwords == 1):
            raise ValueError(
                f"{self.sasl_mechanism} needs sasl_username, "
                "and either sasl_password or sasl_password_file"
            )


class Topics(Section):
    input: str | tuple[str, ...] = "candidate-lists"
    output: TopicName = "diversified-lists"
    metrics: str = "rerank-metrics"
    dead_letters: TopicName = "rerank-dead-letters"
    reply_to: str | tuple[str, ...] = ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return _split(self.input)

    @property
    def reply_patterns(self) -> tuple[str, ...]:
        return _split(self.reply_to)

    @property
    def names(self) -> tuple[str, ...]:
        """Every topic that must exist."""
        return tuple(filter(None, (*self.inputs, self.output, self.metrics, self.dead_letters)))

    @model_validator(mode="after")
    def _names_are_usable(self) -> Self:
        if not self.inputs:
            raise ValueError("input names no topic")
        for name in self.names:
            if self.names.count(_topic_name(name)) > 1:
                raise ValueError(f"{name!r} is given two jobs; each needs a topic of its own")
        for pattern in self.reply_patterns:
            if not _TOPIC_PATTERN.fullmatch(pattern):
                raise ValueError(f"reply_to: {pattern!r} is not a pattern such as 'replies-*'")
        return self
