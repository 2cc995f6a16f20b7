"""The registry client against a server that misbehaves on request, and its settings."""

import base64
import json
import socket
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from rerank_worker.config import load_settings
from rerank_worker.errors import ConfigError, Unavailable
from rerank_worker.formats import registry as registry_client
from rerank_worker.formats.avro import format as avro_format
from rerank_worker.formats.framing import Incoming
from tests.formats.support import AVSC, FIELDS, INPUTS, as_avro, handler_for, recs
from tests.kafka.client.identity import PASSWORD, oauth_server

VALUE = as_avro(recs(0))
FRAMED = b"\0\0\0\0\7" + VALUE
SECRET = "hunter2-é"


class Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        status, body = self.server.answers.get(self.path, (404, {"error_code": 40403}))
        self.server.last_headers = self.headers
        self.send_response(status)
        if status == 429 and isinstance(body, dict) and "wait" in body:
            self.send_header("Retry-After", body["wait"])
        if status == 307:
            self.send_header("Location", body.decode() or "/moved")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Answering) as server:
        server.asked = []
        server.answers = {"/schemas/ids/7": (200, {"schema": AVSC})}
        yield server
        # Shutting down a server that never started would wait for ever.
        if hasattr(server, "thread"):
            server.shutdown()


def url_of(server, scheme="http"):
    """Starts the server if need be, and returns its URL."""
    if not hasattr(server, "thread"):
        server.thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        server.thread.start()
    return f"{scheme}://127.0.0.1:{server.server_port}/"


def reading(server, scheme="http", **registry):
    url = url_of(server, scheme)
    return handler_for({"format": "avro", "fields": FIELDS}, registry={"url": url} | registry)


def test_a_schema_is_fetched_once_and_only_then_may_block(server):
    handler = reading(server)
    assert handler.format.may_block(FRAMED)
    assert handler.skip(Incoming(FRAMED), "old").metric["request_id"] is None
    assert not server.asked
    assert all(handler.handle(FRAMED).result for _ in range(3))
    assert not handler.format.may_block(FRAMED)
    assert handler.skip(Incoming(FRAMED), "old").metric["request_id"] == "r-0"
    assert server.asked == [("/schemas/ids/7", None)]


def test_the_id_may_be_in_a_header(server):
    handler = reading(server)
    guid = uuid.uuid4()
    server.answers[f"/schemas/guids/{guid}"] = 200, {"schema": AVSC}
    for header in FRAMED[:5], b"\1" + guid.bytes:
        headers = [("__value_schema_id", header)]
        assert handler.format.may_block(VALUE, headers)
        assert handler.handle(VALUE, headers).result == handler.handle(FRAMED).result is not None


def test_a_topic_of_several_types_has_a_union_of_references(server):
    union = {"schema": '["shop.Recs"]', "references": [{"subject": "a/b", "version": 1}]}
    server.answers["/schemas/ids/8"] = 200, union
    server.answers["/subjects/a%2Fb/versions/1?deleted=true"] = 200, {"schema": AVSC}
    handler = reading(server)
    assert (
        handler.handle(b"\0\0\0\0\x08\0" + VALUE).result
        == handler.handle(FRAMED).result
        is not None
    )


@pytest.mark.parametrize(
    "answer",
    [
        (404, {"error_code": 40403}),
        (200, {"schema": "{}", "schemaType": "JSON"}),
        (200, {"schema": '{"type": "record"}'}),
        (200, {"schema": AVSC, "references": [{"subject": "gone", "version": 1}]}),
    ],
)
def test_an_id_that_cannot_be_used_is_a_dead_letter_until_it_can(server, answer, monkeypatch):
    handler = reading(server)
    good = server.answers["/schemas/ids/7"]
    server.answers["/schemas/ids/7"] = answer
    for _ in range(3):
        assert handler.handle(FRAMED).metric["error"]["code"] == "unknown_schema"
    assert [path for path, _ in server.asked].count("/schemas/ids/7") == 1
    server.answers["/schemas/ids/7"] = good
    monkeypatch.setattr(avro_format, "monotonic", lambda: float("inf"))
    assert handler.handle(FRAMED).result


@pytest.mark.parametrize(
    "answer",
    [
        *((status, {"error_code": status, "message": SECRET}) for status in (401, 403, 404, 500)),
        (404, b"<h1>Not Found</h1>"),
        (200, b"<h1>Sign in</h1>"),
        (200, {}),
        (200, {"schema": AVSC, "schemaType": 7}),
        (200, {"schema": AVSC, "references": [{"name": "no subject"}]}),
        (200, {"schema": AVSC, "references": [{"subject": None, "version": 1}]}),
        (200, {"schema": AVSC, "references": "none"}),
        (307, b"http://[127.0.0.1/"),
    ],
    ids=lambda answer: str(answer).replace(repr(AVSC), "AVSC"),
)
def test_no_other_answer_is_the_fault_of_the_record(server, answer):
    handler = reading(server, username="u", password=SECRET)
    good = server.answers.copy()
    server.answers["/schemas/ids/7"] = answer
    with pytest.raises(Unavailable, match=r"the schema registry at http://127\.0\.0\.1") as raised:
        handler.handle(FRAMED)
    assert "hunter2" not in f"{raised.value} {handler.settings!r} {handler.settings.model_dump()}"
    server.answers = good
    assert handler.handle(FRAMED).result


def test_a_registry_that_is_down():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        handler = handler_for({"format": "avro"}, registry={"url": url})
        with pytest.raises(Unavailable, match="refused"):
            handler.handle(FRAMED)
        assert handler.handle(b"\0\xff\xff\xff\xff").metric["error"]["code"] == "unknown_schema"


def test_a_password_file_is_read_afresh_and_never_follows_a_redirect(server, tmp_path):
    (tmp_path / "password").write_text("old")
    handler = reading(server, username="u", password_file=tmp_path / "password")
    (tmp_path / "password").write_text(f"{SECRET}\r\n", "utf-8-sig")
    server.answers = {"/schemas/ids/7": (307, b""), "/moved": server.answers["/schemas/ids/7"]}
    assert handler.handle(FRAMED).result
    basic = "Basic " + base64.b64encode(f"u:{SECRET}".encode()).decode()
    assert server.asked == [("/schemas/ids/7", basic), ("/moved", None)]


def test_tls_both_ways(server, tmp_path):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    server.socket = context.wrap_socket(server.socket, server_side=True)
    files = {name: tmp_path / name for name in ("ssl_ca_file", "ssl_cert_file")}
    authority.cert_pem.write_to_path(files["ssl_ca_file"])
    client = authority.issue_cert("worker")
    client.private_key_and_cert_chain_pem.write_to_path(files["ssl_cert_file"])
    assert reading(server, "https", **files).handle(FRAMED).result
    for name in files:
        with pytest.raises(Unavailable):
            reading(server, "https", **{name: files[name]}).handle(FRAMED)


URL = {"url": "http://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("tables", "problem"),
    [
        ({"registry": {"url": "https://u:hunter2@127.0.0.1"}}, "not in the URL"),
        ({"registry": {"url": "127.0.0.1:8081"}}, "should be one URL"),
        ({"registry": {"username": "u", "password": "hunter2"}}, "needs a url"),
        ({"registry": URL | {"password": "hunter2"}}, "username goes with"),
        ({"registry": URL | {"ssl_ca_file": "ca.pem"}}, "https"),
        ({"output": {"register": True}}, r"needs a \[registry\] url"),
        ({"input": {"format": "avro"}}, "needs a schema, or"),
        ({"input": {"format": "protobuf", "schema": "a.proto"}}, "needs schema and message"),
        ({"input": {"schema": "a.avsc"}}, "schema needs format"),
        ({"input": {"fields": {"text.title": "a"}}}, "text.title is not a field"),
    ],
)
def test_settings_that_cannot_work(tables, problem):
    with pytest.raises(ConfigError, match=problem) as raised:
        load_settings(overrides=tables)
    assert "hunter2" not in str(raised.value)


def test_the_environment_and_the_file_use_the_same_keys(tmp_path, monkeypatch):
    (tmp_path / "rerank.toml").write_text('[input]\nformat = "avro"\nschema = "a.avsc"')
    assert load_settings(tmp_path / "rerank.toml").input.schema_file == tmp_path / "a.avsc"
    monkeypatch.setenv("RERANK_INPUT__SCHEMA", "b.avsc")
    monkeypatch.setenv("RERANK_OUTPUT__REGISTER", "true")
    monkeypatch.setenv("RERANK_REGISTRY__URL", URL["url"])
    tables = load_settings(tmp_path / "rerank.toml").model_dump(mode="json", exclude_unset=True)
    assert (tables["input"]["schema"], tables["output"]) == ("b.avsc", {"register": True})


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("compression", [b"\0", b"\5"])
def test_the_frame_of_aws_glue_is_named(name, compression):
    value = b"\3" + compression + uuid.UUID(int=2**100).bytes + VALUE
    assert "AWS Glue" in handler_for(INPUTS[name]).handle(value).metric["error"]["message"]


def test_a_frame_that_holds_no_id_for_the_registry_is_named(server):
    handler = reading(server)
    for frame, name in (b"\3\0" + bytes(16), "AWS Glue"), (b"\xc3\1" + bytes(8), "single-object"):
        assert name in handler.handle(frame + VALUE).metric["error"]["message"]


@pytest.mark.parametrize(
    ("body", "pause_s"),
    [
        ({}, 1),
        ({"wait": "7"}, 7),
        ({"wait": "999"}, 60),
        ({"wait": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        ({"wait": "Thu, 01 Jan 1970 00:00:00 GMT"}, 1),
        ({"wait": "Thu, 01 Jan 99999999999999999999 00:00:00 GMT"}, 1),
        ({"wait": "soon"}, 1),
    ],
)
def test_nothing_is_sent_for_a_while_after_429(server, monkeypatch, body, pause_s):
    monkeypatch.setattr(registry_client, "time", lambda: 100)
    handler = reading(server)
    good = server.answers.copy()
    server.answers["/schemas/ids/7"] = 429, body
    for now in 0, 0.5, pause_s - 0.1:
        monkeypatch.setattr(registry_client, "monotonic", lambda now=now: now)
        with pytest.raises(Unavailable, match="fewer requests"):
            handler.handle(FRAMED)
    assert len(server.asked) == 1
    server.answers = good
    monkeypatch.setattr(registry_client, "monotonic", lambda: pause_s)
    assert handler.handle(FRAMED).result


def test_oauth_sends_a_token_and_never_the_secret(server):
    with oauth_server() as identity:
        identity.grant = lambda: (200, {"access_token": f"t{identity.requests}"})
        client = {"username": "worker", "token_url": identity.url, "token_scope": "kafka"}
        with pytest.raises(Unavailable, match=r"registry\.token_url gave no token"):
            reading(server, **client, password="wr0ng").handle(FRAMED)
        assert not server.asked

        cloud = {"logical_cluster": "lsrc-1", "identity_pool_id": "pool-2"}
        handler = reading(server, **client, **cloud, password=PASSWORD)
        server.answers["/schemas/ids/8"] = 401, {}
        assert handler.handle(FRAMED).result
        for _ in range(2):
            with pytest.raises(Unavailable, match="401"):
                handler.handle(b"\0\0\0\0\x08" + VALUE)
    # A token is kept until the registry refuses it.
    assert [header for _, header in server.asked] == ["Bearer t2", "Bearer t2", "Bearer t3"]
    assert server.last_headers["target-sr-cluster"] == "lsrc-1"
    assert server.last_headers["Confluent-Identity-Pool-Id"] == "pool-2"


@pytest.mark.parametrize(
    "limited",
    [
        "/schemas/ids/8?subject=in-value",
        "/schemas/ids/8/versions?subject=in-value&deleted=true",
        "/subjects/a/versions/1?deleted=true",
    ],
)
def test_429_at_any_step_makes_the_record_wait(server, monkeypatch, limited):
    union = {"schema": '["shop.Recs"]', "references": [{"subject": "a", "version": 1}]}
    good = {
        "/schemas/ids/8?subject=in-value": (200, union),
        "/subjects/a/versions/1?deleted=true": (200, {"schema": AVSC}),
    }
    value = b"\0\0\0\0\x08\0" + VALUE
    handler = reading(server)
    server.answers = good | {limited: (429, b"<h1>Slow down</h1>")}
    with pytest.raises(Unavailable, match="fewer requests"):
        handler.handle(value, (), "in")
    server.answers = good
    monkeypatch.setattr(registry_client, "monotonic", lambda: float("inf"))
    assert handler.handle(value, (), "in").result


def test_an_id_is_asked_for_alone_if_its_subject_does_not_have_it(server):
    assert reading(server).handle(FRAMED, (), "in").result
    paths = [path for path, _ in server.asked]
    assert paths == ["/schemas/ids/7?subject=in-value", "/schemas/ids/7"]


def test_a_chain_of_references_has_a_limit(server, monkeypatch):
    def referring_to(version):
        return 200, {"schema": AVSC, "references": [{"subject": "a", "version": version}]}

    monkeypatch.setattr(avro_format, "_MAX_REFERENCES", 3)
    server.answers = {
        f"/subjects/a/versions/{n}?deleted=true": referring_to(n + 1) for n in range(9)
    }
    server.answers["/schemas/ids/7"] = referring_to(1)
    error = reading(server).handle(FRAMED).metric["error"]
    assert error["message"] == "schema 7: the schema refers to more than 3 others"


def test_a_token_endpoint_that_redirects_to_nowhere_makes_the_record_wait(server, monkeypatch):
    monkeypatch.setattr(Answering, "do_POST", Answering.do_GET, raising=False)
    server.answers["/token"] = 307, b"http://[127.0.0.1/"
    token_url = f"http://127.0.0.1:{server.server_port}/token"
    with pytest.raises(Unavailable, match="malformed"):
        reading(server, username="u", password=SECRET, token_url=token_url).handle(FRAMED)
