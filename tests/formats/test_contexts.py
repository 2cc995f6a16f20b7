"""Schemas in a registry's contexts, where one id or subject can stand for several schemas."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from rerank_worker.formats.framing import RecordValue
from tests.catalog.support import Shop
from tests.formats.support import AVSC, as_avro, handler_for, recs

GUID = uuid.UUID(int=7)


def record_schema(name, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def with_a_reference(name, field, kind):
    references = [{"name": kind, "subject": kind, "version": 1}]
    return {"schema": json.dumps(record_schema(name, **{field: kind})), "references": references}


def plain(name, **types):
    return {"schema": json.dumps(record_schema(name, **types))}


# By context and subject, this has each schema's id and body. Every context uses the same ids and
# subjects, and the field that a string is read into tells which context's schema read it.
CONTEXTS = {
    prefix: {
        f"{name}-value": (1, with_a_reference("Outer", "outer", "Middle")),
        "Middle": (2, with_a_reference("Middle", "middle", "Inner")),
        "Inner": (3, plain("Inner", **{name: "string"})),
    }
    for prefix, name in [("", "home"), (":.eu:", "eu"), (":.us:", "us")]
}
CONTEXTS[":.shop:"] = {
    "unused-key": (1, plain("Key", id="string")),
    "unused-value": (2, plain("Item", payload="string")),
}
TEXT = as_avro("hello", '"string"')
FRAMED = b"\0\0\0\0\1" + TEXT


def locate(subject, schema_id=None):
    """Finds a subject as Confluent's registry does: in its own context, or else in any."""
    name = subject.rpartition(":")[2]
    own = subject.removesuffix(name)
    for prefix in [own] if own else CONTEXTS:
        found = CONTEXTS[prefix].get(name)
        if found and schema_id in (None, found[0]):
            return prefix, name
    by_id = (name for name, (each, _) in CONTEXTS[own].items() if each == schema_id)
    return own, next(by_id, None)


class Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        (subject,) = parse_qs(url.query).get("subject", [""])
        match url.path.split("/")[1:]:
            case ["schemas", "ids", number]:
                prefix, name = locate(subject, int(number))
                says_subject = self.server.is_recent and subject
                extra = {"subject": f"{prefix}{name}"} if says_subject else {}
                answer = name and CONTEXTS[prefix][name][1] | extra
            case ["schemas", "ids", number, "versions"]:
                prefix, name = locate(subject, int(number))
                answer = [{"subject": prefix + name, "version": 1}]
            case ["schemas", "guids", _]:
                answer = CONTEXTS[""]["home-value"][1]
            case ["subjects", subject, "versions", _]:
                prefix, name = locate(unquote(subject))
                found = CONTEXTS[prefix].get(name)
                answer = found and found[1] | {"id": found[0], "subject": prefix + name}
        self.send_response(200 if answer else 404)
        self.end_headers()
        self.wfile.write(json.dumps(answer or {"error_code": 40403}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(params=[True, False], ids=["names the subject of an id", "does not"])
def registry(request):
    with ThreadingHTTPServer(("127.0.0.1", 0), Answering) as server:
        server.is_recent = request.param
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield {"url": f"http://127.0.0.1:{server.server_port}"}
        server.shutdown()


def read_by(context):
    return {"outer": {"middle": {context: "hello"}}}


@pytest.mark.parametrize(
    ("value", "headers"),
    [(FRAMED, []), (TEXT, [("__value_schema_id", b"\1" + GUID.bytes)])],
    ids=["id", "guid"],
)
def test_each_topic_is_read_with_the_schemas_of_its_own_context(registry, value, headers):
    handler = handler_for({"format": "avro"}, registry=registry)
    for topic in "eu", "home", "us":
        assert handler.format.may_block(value, headers, topic)
        assert handler.document(RecordValue(value, headers, topic)) == read_by(topic)
        assert not handler.format.may_block(value, headers, topic)
    assert handler.format.decode(value, headers, "eu") == read_by("eu")


@pytest.mark.parametrize("topic", [None, "has-no-subject"])
def test_without_a_subject_an_id_is_of_the_default_context(registry, topic):
    handler = handler_for({"format": "avro"}, registry=registry)
    assert handler.format.decode(FRAMED, (), topic) == read_by("home")


def test_send_finds_references_in_the_context_of_its_subject(registry):
    handler = handler_for({"format": "avro"}, registry=registry)
    assert handler.format.encode(read_by("us"), "us") == FRAMED


def test_a_catalog_asks_for_its_keys_and_values_by_their_own_subjects(registry):
    shop = Shop({"format": "avro"}, registry=registry)
    assert shop.apply((FRAMED, b"\0\0\0\0\2" + as_avro("stored", '"string"'))) == {}
    assert shop.payloads("hello") == ["stored"]


@pytest.mark.parametrize("registry", [True], indirect=True, ids=["recent"])
def test_a_worker_asks_by_the_topic_that_a_record_came_from(pipeline, registry, monkeypatch):
    subjects = {f"{pipeline.input}-value": (1, {"schema": AVSC})}
    monkeypatch.setitem(CONTEXTS, ":.live:", subjects)
    pipeline.settings |= {"input.format": "avro", "registry.url": registry["url"]}
    pipeline.settings |= {"input.fields.request_id": "trace", "input.fields.id": "item.sku"}
    pipeline.settings["input.fields.candidates"] = "page.recs"
    pipeline.send(b"\0\0\0\0\1" + as_avro(recs(0)))
    pipeline.start_worker()
    (result,) = pipeline.read(pipeline.output, 1)
    assert result.json["request_id"] == "r-0"
    assert "ok  1 of the latest 1 records" in pipeline.command("check").stdout
