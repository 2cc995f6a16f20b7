"""The options that every aiokafka client needs to reach the cluster."""

import asyncio
import base64
import ssl
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

import orjson
from aiokafka.abc import AbstractTokenProvider

from rerank_worker.config.kafka import Kafka
from rerank_worker.errors import ConfigError


def client_options(kafka: Kafka) -> dict[str, Any]:
    """For every client: consumers, producers and plain `AIOKafkaClient`s."""
    ages = {"connections_max_idle_ms", "metadata_max_age_ms"}
    return {
        "bootstrap_servers": kafka.bootstrap_servers,
        **kafka.model_dump(include=ages, exclude_none=True),
        **connection_options(kafka),
    }


def consumer_options(kafka: Kafka, in_group: bool) -> dict[str, Any]:
    """What a consumer takes besides `client_options`.

    `in_group` is for the one consumer that joins the worker's group. Any other that took its
    instance id would push it out.
    """
    return {
        "client_rack": kafka.client_rack,
        "group_instance_id": kafka.group_instance_id if in_group else None,
    }


def connection_options(kafka: Kafka) -> dict[str, Any]:
    """For a bare `create_conn`. Files are read on each call, to pick up rotated secrets."""
    options: dict[str, Any] = {
        "client_id": kafka.client_id,
        "security_protocol": kafka.security_protocol,
    }
    if kafka.uses_tls:
        options["ssl_context"] = _tls_context(kafka)
    if kafka.uses_sasl:
        options["sasl_mechanism"] = kafka.sasl_mechanism
        if kafka.sasl_mechanism == "OAUTHBEARER":
            options["sasl_oauth_token_provider"] = _Tokens(kafka)
        else:
            options["sasl_plain_username"] = kafka.sasl_username
            options["sasl_plain_password"] = _password(kafka)
    return options


def _tls_context(kafka: Kafka) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=kafka.ssl_ca_file)
    except OSError as error:
        raise ConfigError(
            f"kafka.ssl_ca_file: cannot load {kafka.ssl_ca_file}: {error.strerror}"
        ) from None
    if kafka.ssl_cert_file:
        # With no password at all, OpenSSL would prompt for one.
        password = kafka.ssl_key_password.get_secret_value() if kafka.ssl_key_password else ""
        try:
            context.load_cert_chain(kafka.ssl_cert_file, kafka.ssl_key_file, password)
        except OSError as error:
            raise ConfigError(
                f"cannot load the client certificate ({error.strerror}): "
                "check kafka.ssl_cert_file, ssl_key_file and ssl_key_password"
            ) from None
    return context


def _password(kafka: Kafka) -> str:
    if kafka.sasl_password_file:
        return _read_secret(kafka.sasl_password_file, "sasl_password_file")
    return kafka.sasl_password.get_secret_value() if kafka.sasl_password else ""


def _read_secret(path: Path, setting: str) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace").rstrip("\r\n")
    except OSError as error:
        raise ConfigError(f"kafka.{setting}: cannot read {path}: {error.strerror}") from None


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """A fresh token for each connection, from a file or by OAuth's client credentials grant."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka

    async def token(self) -> str:
        if self._kafka.sasl_token_file:
            return _read_secret(self._kafka.sasl_token_file, "sasl_token_file")
        try:
            return await asyncio.to_thread(self._request_token)
        except (OSError, ValueError, KeyError) as error:
            # aiokafka takes an OSError for a failed connection, and tries again.
            raise ConnectionError(f"kafka.sasl_token_url gave no token: {error}") from None

    def _request_token(self) -> str:
        kafka = self._kafka
        form = {"grant_type": "client_credentials"}
        if kafka.sasl_token_scope:
            form["scope"] = kafka.sasl_token_scope
        client = map(urllib.parse.quote_plus, (kafka.sasl_username or "", _password(kafka)))
        credentials = base64.b64encode(":".join(client).encode()).decode()
        body = urllib.parse.urlencode(form).encode()
        request = urllib.request.Request(str(kafka.sasl_token_url), body)
        request.add_unredirected_header("Authorization", f"Basic {credentials}")
        with urllib.request.urlopen(request, timeout=5) as response:
            return str(orjson.loads(response.read())["access_token"])
