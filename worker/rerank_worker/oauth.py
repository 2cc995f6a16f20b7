"""OAuth tokens, for Kafka and for the schema registry.

Failures are `ConnectionError`s, which aiokafka takes for a failed connection and tries again.
"""

import base64
import threading
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any, NamedTuple, Protocol
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

import orjson
from pydantic import BaseModel, ValidationError

from rerank_worker.config.tls import verifying_context
from rerank_worker.urls import url_opener

_TIMEOUT_S = 5
_MAX_RESPONSE_BYTES = 2**20
_MAX_MESSAGE_LENGTH = 400
# The life of a token whose expiry is stated neither beside it nor in it.
_UNSTATED_LIFETIME_S = 60
# The share of a token's life after which it is renewed, as in Kafka's Java client.
_RENEW_AFTER = 0.8
# aiokafka reconnects ten times a second, and a server that is failing should be spared that.
_RETRY_AFTER_S = 1


class Token(NamedTuple):
    value: str
    lifetime_s: float


class TokenSource(Protocol):
    def fetch(self) -> Token: ...


class _Grant(BaseModel):
    """The body of a token endpoint's successful response."""

    access_token: str
    expires_in: float | None = None


@dataclass(frozen=True)
class ClientCredentials:
    """A source of tokens that uses OAuth's client credentials grant (RFC 6749, section 4.4).

    `setting` is the name of the one that gave the URL, for error messages.
    """

    setting: str
    url: str
    client_id: str
    secret: str = field(repr=False)
    scope: str | None

    def fetch(self) -> Token:
        try:
            grant = _Grant.model_validate_json(self._post())
        except HTTPError as error:
            raise self._failure(f"{error}{_stated_reason(error)}") from None
        except (OSError, HTTPException) as error:
            raise self._failure(str(error)) from None
        except ValidationError:
            raise self._failure("its answer is not JSON with an access_token") from None
        lifetime_s = grant.expires_in or _jwt_lifetime_s(grant.access_token)
        return Token(grant.access_token, lifetime_s)

    def _post(self) -> bytes:
        """Asks the endpoint for a token, and returns the body of its response."""
        form = {"grant_type": "client_credentials"}
        if self.scope:
            form["scope"] = self.scope
        request = urllib.request.Request(self.url, urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {self._basic_credentials}")
        with url_opener(verifying_context()).open(request, timeout=_TIMEOUT_S) as response:
            return bytes(response.read(_MAX_RESPONSE_BYTES))

    @property
    def _basic_credentials(self) -> str:
        """Returns the id and the secret as HTTP's Basic authentication encodes them."""
        pair = f"{quote_plus(self.client_id)}:{quote_plus(self.secret)}"
        return base64.b64encode(pair.encode()).decode()

    def _failure(self, reason: str) -> ConnectionError:
        """Returns the error to raise, with the secret masked, as some servers quote a request."""
        spellings = (self._basic_credentials.rstrip("="), quote_plus(self.secret), self.secret)
        for spelling in spellings:
            if spelling:
                reason = reason.replace(spelling, "***")
        return ConnectionError(f"{self.setting} gave no token: {one_line(reason)}")


class TokenCache:
    """A cache of one source's token. Callers that come during a renewal share its answer."""

    def __init__(self, source: TokenSource) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._token = ""
        # Why the latest renewal failed, if it did.
        self._failure = ""
        # These are by the wall clock, as the monotonic one stops while a machine sleeps.
        self._renew_at = 0.0
        self._expires_at = 0.0

    def get(self) -> str:
        """Returns the token, renewing it if that is due.

        While renewals fail, the old token is used until it expires. Then `ConnectionError` is
        raised.
        """
        with self._lock:
            if time.time() >= self._renew_at:
                self._renew()
            if self._failure and time.time() >= self._expires_at:
                raise ConnectionError(self._failure)
            return self._token

    def _renew(self) -> None:
        asked_at = time.time()
        try:
            self._token, lifetime_s = self._source.fetch()
        except ConnectionError as error:
            self._failure = str(error)
            wait_s = 0.0
        else:
            self._failure = ""
            wait_s = lifetime_s * _RENEW_AFTER
            self._expires_at = asked_at + lifetime_s
        self._renew_at = max(asked_at + wait_s, time.time() + _RETRY_AFTER_S)


def _stated_reason(error: HTTPError) -> str:
    """Returns OAuth's two error fields from a response, each after a colon.

    The rest of the body might hold anything, so it is never shown.
    """
    with error, suppress(OSError, HTTPException, ValueError, AttributeError):
        body: Any = orjson.loads(error.read(_MAX_RESPONSE_BYTES))
        parts = (body.get("error"), body.get("error_description"))
        return "".join(f": {part}" for part in parts if isinstance(part, str))
    return ""


def _jwt_lifetime_s(token: str) -> float:
    """Returns the seconds until a JWT expires, or a default for any other token."""
    with suppress(ValueError, LookupError, TypeError):
        _header, payload, *_ = token.split(".")
        # A JWT leaves out base64's padding, and the decoder ignores any that is spare.
        claims = orjson.loads(base64.urlsafe_b64decode(payload + "=="))
        return float(claims["exp"]) - time.time()
    return _UNSTATED_LIFETIME_S


def one_line(text: str) -> str:
    """Returns the start of `text`, with a space for each character that cannot be printed."""
    return "".join(char if char.isprintable() else " " for char in text[:_MAX_MESSAGE_LENGTH])
