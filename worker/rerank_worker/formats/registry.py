"""A client for Confluent's schema registry API, which Apicurio, Karapace and Redpanda also have.

A registry may have contexts, each with ids and subjects of its own. A subject outside the default
context is written `:.CONTEXT:NAME`. Given a bare name, the registry looks through its contexts.
"""

import base64
import http.client
import re
import ssl
import urllib.error
import urllib.request
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from time import monotonic, time
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

import orjson
from pydantic import BaseModel, Field, ValidationError

from rerank_worker.config.formats import Registry
from rerank_worker.config.tls import verifying_context
from rerank_worker.errors import ConfigError, Unavailable
from rerank_worker.formats.framing import Part, SchemaId
from rerank_worker.oauth import ClientCredentials, TokenCache
from rerank_worker.urls import url_opener

_TIMEOUT_S = 5
_DEFAULT_PAUSE_S = 1
_MAX_PAUSE_S = 60
_MAX_BYTES = 16 * 2**20
_CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"
# A plain 404 could come from a wrong URL or a proxy, and must not turn records into dead letters.
_NO_SUCH_THING = (40401, 40402, 40403)
_CONTEXT_PREFIX = re.compile(r":\.[^:]*:")
# With these, a registry or its proxy says that it does not offer a call, or not to this user.
_NOT_OFFERED = (400, 403, 404, 405, 501)


class Registered(NamedTuple):
    """A schema in the registry.

    Attributes:
        id: Its id, which is given only for a subject's version.
        type: AVRO, PROTOBUF or JSON.
        text: Its definition.
        references: The subject and version of each schema that it uses, with the context of each.
    """

    id: int | None
    type: str
    text: str
    references: tuple[tuple[str, int], ...]


class _Reference(BaseModel):
    subject: str
    version: int


class _Answer(BaseModel):
    """What a registry says of a schema. Each call gives only some of these fields."""

    id: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    subject: str | None = None
    type: str | None = Field(None, alias="schemaType")
    text: str | None = Field(None, alias="schema")
    references: list[_Reference] | None = None

    def as_registered(self, subject: str | None) -> Registered:
        """Returns the schema. A reference that names no context is in that of `subject`."""
        context = _context_of(subject or "")
        references = tuple(
            (each.subject if _context_of(each.subject) else context + each.subject, each.version)
            for each in self.references or ()
        )
        return Registered(self.id, self.type or "AVRO", self.text or "", references)


def subject_of(topic: str | None, part: Part) -> str | None:
    """Returns the subject of a topic's keys or values, as Confluent's serializers name it."""
    return f"{topic}-{part}" if topic else None


def connect(settings: Registry) -> RegistryClient | None:
    """Sends nothing yet. Raises `ConfigError` where a password or TLS file cannot be read."""
    return RegistryClient(settings) if settings.url else None


class RegistryClient:
    """Every call waits for the registry, and raises `Unavailable` unless it gets a clear answer."""

    def __init__(self, settings: Registry) -> None:
        self._settings = settings
        self._opener = url_opener(_tls(settings))
        self._tokens: dict[ClientCredentials, TokenCache] = {}
        # After HTTP 429, nothing is sent before this time.
        self._paused_until = 0.0
        if settings.password_file:
            _read_password(settings.password_file, ConfigError)

    def by_id(self, schema_id: SchemaId, subject: str | None = None) -> Registered | None:
        """Returns the schema that has this id in the context where `subject` has it.

        If no such subject has it, the id is one of the default context, or of that in the URL.
        """
        if isinstance(schema_id, UUID):
            return self._by_guid(schema_id, subject)
        # Some registries answer an id that none could have with an error of another kind.
        if not 0 < schema_id < 2**31:
            return None
        path = f"/schemas/ids/{schema_id}"
        if subject:
            query = f"?subject={quote(subject, safe='')}"
            if answer := self._schema(path + query):
                if answer.references and not answer.subject:
                    answer.subject = self._subject_at(f"{path}/versions{query}&deleted=true")
                return answer.as_registered(answer.subject)
        # Not every registry falls back on this by itself.
        answer = self._schema(path)
        return answer.as_registered(answer.subject) if answer else None

    def by_subject(self, subject: str, version: int | None = None) -> Registered | None:
        """Returns a version of a subject, or else its latest."""
        # A schema may still refer to a version that has been soft-deleted.
        which = "latest" if version is None else f"{version}?deleted=true"
        answer = self._schema(f"{_versions_path(subject)}/{which}")
        if not answer:
            return None
        return answer.as_registered(subject if _context_of(subject) else answer.subject)

    def register_json(self, subject: str, schema: dict[str, Any]) -> int:
        body = orjson.dumps({"schemaType": "JSON", "schema": orjson.dumps(schema).decode()})
        answer = self._call(_versions_path(subject), body)
        if not answer or answer.id is None:
            raise self._unavailable(f"gave no id for {subject}")
        return answer.id

    def check(self) -> None:
        """Asks for a schema, which shows whether the URL and the credentials are right."""
        self.by_id(1)

    def _by_guid(self, guid: UUID, subject: str | None) -> Registered | None:
        """A GUID is the same in every context, but the schemas that it refers to may not be."""
        answer = self._schema(f"/schemas/guids/{guid}")
        if not answer:
            return None
        if subject and answer.references:
            answer.subject = self._subject_at(f"{_versions_path(subject)}/latest") or answer.subject
        return answer.as_registered(answer.subject)

    def _subject_at(self, path: str) -> str | None:
        """Returns the full name of the first subject in an answer, if the registry will say."""
        status, answer = self._ask(path)
        if status != 200 and status not in _NOT_OFFERED:
            raise self._refusal(path, status)
        match answer:
            case {"subject": str(subject)} | [{"subject": str(subject)}, *_]:
                return subject
        return None

    def _schema(self, path: str) -> _Answer | None:
        answer = self._call(path)
        if answer and answer.text is None:
            raise self._unavailable(f"gave no schema for {path}")
        return answer

    def _call(self, path: str, body: bytes | None = None) -> _Answer | None:
        """Returns the answer, or None where the registry says that it has no such thing."""
        status, answer = self._ask(path, body)
        if status == 200:
            with suppress(ValidationError):
                return _Answer.model_validate(answer)
        error_code = answer.get("error_code") if isinstance(answer, dict) else None
        if status == 404 and error_code in _NO_SUCH_THING:
            return None
        raise self._refusal(path, status)

    def _ask(self, path: str, body: bytes | None = None) -> tuple[int, Any]:
        """Returns the status of the response, and its JSON or else None."""
        headers = {"Accept": f"{_CONTENT_TYPE}, application/json", "Content-Type": _CONTENT_TYPE}
        request = urllib.request.Request(f"{self._settings.url}{path}", body, headers)
        if monotonic() < self._paused_until:
            raise self._unavailable("has asked for fewer requests")
        for name, value in self._credentials().items():
            request.add_unredirected_header(name, value)
        try:
            status, answer = self._send(request)
        except OSError as error:
            reason = getattr(error, "reason", error)
            raise self._unavailable(f"does not answer: {reason}") from None
        except (http.client.HTTPException, UnicodeError) as error:
            # Its text may be the server's own. A URL that cannot be encoded is a UnicodeError.
            raise self._unavailable(f"does not answer: {type(error).__name__}") from None
        if status == 401:
            # The token may have been revoked.
            self._tokens.clear()
        return status, answer

    def _send(self, request: urllib.request.Request) -> tuple[int, Any]:
        try:
            response = self._opener.open(request, timeout=_TIMEOUT_S)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            if response.status == 429:
                self._paused_until = monotonic() + _pause_s(response.headers.get("Retry-After", ""))
            try:
                return response.status, orjson.loads(response.read(_MAX_BYTES))
            except orjson.JSONDecodeError:
                return response.status, None

    def _credentials(self) -> dict[str, str]:
        """Returns the headers that say who is asking."""
        settings = self._settings
        if not settings.username:
            return {}
        password = settings.password.get_secret_value() if settings.password else ""
        if settings.password_file:
            # The file is read each time, so that a rotated password needs no restart.
            password = _read_password(settings.password_file, Unavailable)
        username = settings.username.strip()
        if not settings.token_url:
            pair = f"{username}:{password.strip()}"
            return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
        source = ClientCredentials(
            setting="registry.token_url",
            url=settings.token_url,
            client_id=username,
            secret=password.strip(),
            scope=settings.token_scope,
        )
        headers = {
            "Authorization": f"Bearer {self._token(source)}",
            "target-sr-cluster": settings.logical_cluster,
            "Confluent-Identity-Pool-Id": settings.identity_pool_id,
        }
        return {name: value for name, value in headers.items() if value}

    def _token(self, source: ClientCredentials) -> str:
        try:
            token = self._tokens.setdefault(source, TokenCache(source)).get()
        except ConnectionError as error:
            raise Unavailable(str(error)) from None
        # `http.client` would refuse such a header with an error that quotes it.
        if not (token.isascii() and token.isprintable()):
            raise Unavailable("registry.token_url gave a token that cannot be sent in a header")
        return token

    def _refusal(self, path: str, status: int) -> Unavailable:
        meaning = _MEANINGS.get(status, "is not a registry's answer")
        return self._unavailable(f"answered {path} with HTTP {status}, which {meaning}")

    def _unavailable(self, problem: str) -> Unavailable:
        return Unavailable(f"the schema registry at {self._settings.url} {problem}")


_MEANINGS = {
    401: "refuses registry.username and its password",
    403: "refuses this user access",
    409: "means that the subject has a schema that ours is not compatible with",
    422: "refuses the schema",
    429: "asks for fewer requests",
} | dict.fromkeys(range(500, 600), "is a fault of the server")


def _context_of(subject: str) -> str:
    """Returns the prefix that names a subject's context, or "" if it has none."""
    prefix = _CONTEXT_PREFIX.match(subject)
    return prefix[0] if prefix else ""


def _versions_path(subject: str) -> str:
    return f"/subjects/{quote(subject, safe='')}/versions"


def _pause_s(retry_after: str) -> float:
    """Returns how long to send nothing, given a `Retry-After` of seconds, a date or nothing."""
    if retry_after.isascii() and retry_after.isdigit():
        return min(float(retry_after), _MAX_PAUSE_S)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return min(max(mktime_tz(date) - time(), _DEFAULT_PAUSE_S), _MAX_PAUSE_S)
    return _DEFAULT_PAUSE_S


def _read_password(path: Path, failure: type[Exception]) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "not UTF-8")
        raise failure(f"registry.password_file: cannot read {path}: {reason}") from None


def _tls(settings: Registry) -> ssl.SSLContext:
    try:
        context = verifying_context(settings.ssl_ca_file)
        if settings.ssl_cert_file:
            context.load_cert_chain(settings.ssl_cert_file, settings.ssl_key_file, password="")
    except OSError as error:
        raise ConfigError(f"registry: cannot load the TLS files: {error.strerror}") from None
    return context
