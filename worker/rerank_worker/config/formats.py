"""How records are written on the topics: `[input]`, `[output]` and `[registry]`."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from rerank_schemas import CandidateList
from rerank_schemas.candidates import CANDIDATE_FIELDS
from rerank_worker.config.section import Section

KEYED_FIELDS = ("attributes", "objectives")  # whose keys can be mapped one by one


def _flat(fields: object) -> object:
    """TOML reads `attributes.author = ...`, with no quotes, as a table."""
    if not isinstance(fields, dict):
        return fields
    flat: dict[str, object] = {}
    for name, path in fields.items():
        is_table = name in KEYED_FIELDS and isinstance(path, dict)
        flat |= {f"{name}.{key}": path[key] for key in path} if is_table else {name: path}
    return flat


FieldPaths = Annotated[dict[str, str], BeforeValidator(_flat)]


class Encoding(Section):
    """The wire format of a topic's records."""

    model_config = ConfigDict(serialize_by_alias=True)

    format: Literal["json", "avro", "protobuf"] = "json"
    schema_file: Path | None = Field(None, alias="schema")  # pydantic has a `schema` of its own
    message: str | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.format == "protobuf" and not (self.schema_file and self.message):
            raise ValueError('format = "protobuf" needs schema and message')
        if self.format != "protobuf" and self.message:
            raise ValueError('message needs format = "protobuf"')
        if self.format == "json" and self.schema_file:
            raise ValueError('schema needs format = "avro" or "protobuf"')
        return self


class Input(Encoding):
    fields: FieldPaths = {}
    max_age_ms: PositiveInt | None = None

    @field_validator("fields")
    @classmethod
    def _paths_fit(cls, fields: dict[str, str]) -> dict[str, str]:
        for name in fields.keys() - {*CandidateList.model_fields, *CANDIDATE_FIELDS}:
            owner, _, key = name.partition(".")
            if owner not in KEYED_FIELDS or not key:
                raise ValueError(f"{name} is not a field of an event or a candidate")
        for level in (CandidateList.model_fields, CANDIDATE_FIELDS):
            sent = [fields[name] for name in level if name in fields]
            if repeated := next((key for key in sent if sent.count(key) > 1), None):
                raise ValueError(f"two fields are read from {repeated}")
        return fields


class Output(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    shape: Literal["list", "input"] = "list"
    registers: bool = Field(False, alias="register")  # every abstract class has a `register`


class Registry(Section):
    """A schema registry that has Confluent's REST API."""

    url: str | None = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    ssl_ca_file: Path | None = None
    ssl_cert_file: Path | None = None
    ssl_key_file: Path | None = None

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if "@" in url:
            raise ValueError("give the credentials as username and password, not in the URL")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or "," in url:
            raise ValueError("should be one URL, such as http://localhost:8081")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.url and any(value for _, value in self):
            raise ValueError("needs a url")
        if self.password and self.password_file:
            raise ValueError("set password or password_file, not both")
        if bool(self.username) != bool(self.password or self.password_file):
            raise ValueError("username goes with a password or a password_file")
        if self.ssl_key_file and not self.ssl_cert_file:
            raise ValueError("ssl_key_file needs ssl_cert_file")
        if (self.ssl_ca_file or self.ssl_cert_file) and urlsplit(self.url).scheme != "https":
            raise ValueError("TLS files need an https url")
        return self
