"""The headers of an answer, made from those of its request."""

from collections.abc import Sequence
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from rerank_worker.formats.framing import Header

# These describe the request's body, and would mislead whoever reads a body of another kind.
_OF_THE_BODY = frozenset(
    name.lower()
    for name in (
        *("__TypeId__", "__ContentTypeId__", "__KeyTypeId__"),  # Spring for Apache Kafka
        *("json__TypeId__", "json__ContentTypeId__", "json__KeyTypeId__", "json_resolvableType"),
        "spring.kafka.serialization.selector",
        "spring.message.value.type",
        "__value_schema_id",
        *("content-type", "contentType", "content-encoding", "content-length"),
        *("ce_datacontenttype", "ce_dataschema"),
    )
)
_APICURIO = "apicurio.value."
_VERDICT = ("rerank.outcome", "rerank.error.code", "rerank.error.message")
_FACTS = ("profile", "experiment", "variant", "config_version")
_OURS = frozenset((*_VERDICT, "rerank.warnings", *(f"rerank.{fact}" for fact in _FACTS)))
_SOURCE = b"/rerank-worker"


def for_another_body(headers: Sequence[Header], event_type: bytes) -> list[Header]:
    """`event_type` is the answer's `ce_type`, should the request be a CloudEvent."""
    kept = [
        (name, value)
        for name, value in headers
        if name.lower() not in _OF_THE_BODY and not name.startswith(_APICURIO)
    ]
    return as_new_event(kept, event_type)


def as_new_event(headers: Sequence[Header], event_type: bytes | None = None) -> list[Header]:
    """A CloudEvent gets a new identity, which is the same each time that its request is served."""
    sent = dict(headers)
    if "ce_specversion" not in sent:
        return list(headers)
    origin = b" ".join(sent.get(name) or b"" for name in ("ce_source", "ce_id"))
    own = {
        "ce_id": str(uuid5(NAMESPACE_URL, origin.decode("latin-1"))).encode(),
        "ce_source": _SOURCE,
        "ce_type": event_type or sent.get("ce_type"),
    }
    return [each for each in headers if each[0] not in (*own, "ce_time")] + list(own.items())


def with_facts(headers: list[Header], metric: dict[str, Any]) -> list[Header]:
    """Adds what a list or a refusal would say in its body, in place of an earlier worker's."""
    if error := metric.get("error"):
        facts = dict(
            zip(_VERDICT, (metric["outcome"], error["code"], error["message"]), strict=True)
        )
    else:
        facts = {f"rerank.{fact}": metric[fact] for fact in _FACTS if fact in metric}
        facts["rerank.warnings"] = ",".join(metric["warnings"])
    ours = [(name, fact.encode(errors="replace")) for name, fact in facts.items()]
    return [header for header in headers if header[0] not in _OURS] + ours
