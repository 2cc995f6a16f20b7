"""OAUTHBEARER tokens for aiokafka, which asks for one on every connection."""

import asyncio
import threading
import time
from importlib.util import find_spec

from aiokafka.abc import AbstractTokenProvider

from rerank_worker.config.kafka import Kafka
from rerank_worker.errors import ConfigError
from rerank_worker.kafka.client.credentials import read_secret, sasl_password
from rerank_worker.kafka.client.token_sources import ClientCredentials, MskIam

Source = ClientCredentials | MskIam

# The share of a token's life after which it is renewed, as in Kafka's Java client.
_RENEW_AFTER = 0.8
# aiokafka reconnects ten times a second, and a server that is failing should be spared that.
_RETRY_AFTER_S = 1


class TokenCache:
    """One source's token. Callers that come during a request wait for it and share the answer."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._value = self._failure = ""
        self._renew_at = self._expires_at = 0.0

    def get(self) -> str:
        with self._lock:
            if time.time() >= self._renew_at:
                self._renew()
            if self._failure and time.time() >= self._expires_at:
                raise ConnectionError(self._failure)
            return self._value

    def _renew(self) -> None:
        asked_at = time.time()  # not the monotonic clock, which stops while a machine sleeps
        try:
            self._value, lifetime_s = self._source.fetch()
        except ConnectionError as error:
            self._failure, wait_s = str(error), 0.0
        else:
            self._failure, wait_s = "", lifetime_s * _RENEW_AFTER
            self._expires_at = asked_at + lifetime_s
        self._renew_at = max(asked_at + wait_s, time.time() + _RETRY_AFTER_S)


# Shared by all the clients of the process, whichever thread and event loop they run on.
_caches: dict[Source, TokenCache] = {}


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, kafka: Kafka) -> None:
        if kafka.sasl_aws_region and not find_spec("aws_msk_iam_sasl_signer"):
            raise ConfigError("AWS_MSK_IAM needs an extra: pip install 'rerank-worker[aws]'")
        self._kafka = kafka

    async def token(self) -> str:
        if self._kafka.sasl_token_file:
            return read_secret(self._kafka.sasl_token_file, "sasl_token_file")
        source = _source(self._kafka)
        return await asyncio.to_thread(_caches.setdefault(source, TokenCache(source)).get)

    def extensions(self) -> dict[str, str]:
        return self._kafka.extensions


def forget_token(kafka: Kafka) -> None:
    """A token that a broker refuses may have been revoked, so the next client asks for another."""
    _caches.pop(_source(kafka), None)


def _source(kafka: Kafka) -> Source:
    if kafka.sasl_aws_region:
        return MskIam(kafka.sasl_aws_region)
    url, client_id = kafka.sasl_token_url or "", kafka.sasl_username or ""
    return ClientCredentials(url, client_id, sasl_password(kafka), kafka.sasl_token_scope)
