"""Our client beside aiokafka's, against a broker that misbehaves on request.

When a check of the plain client fails, the workaround can go.
"""

import asyncio
import resource
import struct
import tracemalloc
from contextlib import asynccontextmanager
from io import BytesIO

import pytest
from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.admin import ApiVersionRequest, ApiVersionResponse_v0
from aiokafka.protocol.metadata import MetadataRequest, MetadataRequest_v4, MetadataResponse_v4

from rerank_worker.kafka.client.errors import StreamError
from rerank_worker.kafka.client.patches import Client, Producer
from rerank_worker.kafka.client.patches.connection import LARGE_RESPONSE_BYTES

MIB = 2**20
METADATA = 3
API_VERSIONS = 18


class FakeBroker:
    """Answers requests for metadata, as each of two brokers on one loopback port."""

    def __init__(self):
        self.requests = []
        self.padding = b""
        self.throttle_ms = 0
        self.delay_s = 0
        self.seconds_to_send = 0

    async def serve(self, reader, writer):
        try:
            while size := await reader.read(4):
                await self.answer(await reader.readexactly(int.from_bytes(size)), writer)
        except ConnectionError:
            pass
        finally:
            writer.close()

    async def answer(self, request, writer):
        api_key, _, correlation_id, name_size = struct.unpack_from(">hhih", request)
        if api_key == API_VERSIONS:
            body = ApiVersionResponse_v0(0, [(METADATA, 4, 4), (API_VERSIONS, 0, 0)]).encode()
            writer.write(struct.pack(">ii", 4 + len(body), correlation_id) + body)
            return
        self.requests.append(MetadataRequest_v4.decode(BytesIO(request[10 + name_size :])))
        await asyncio.sleep(self.delay_s)
        brokers = [(node, "127.0.0.1", self.port, None) for node in (0, 1)]
        body = MetadataResponse_v4(self.throttle_ms, brokers, "cluster", 0, []).encode()
        writer.write(struct.pack(">ii", 4 + len(body) + len(self.padding), correlation_id))
        for byte in body:
            writer.write(bytes([byte]))
            await asyncio.sleep(self.seconds_to_send / len(body))
        for start in range(0, len(self.padding), 2**16):
            writer.write(self.padding[start : start + 2**16])
            await writer.drain()


@asynccontextmanager
async def connected(make_client, **options):
    broker = FakeBroker()
    server = await asyncio.start_server(broker.serve, "127.0.0.1", 0)
    broker.port = server.sockets[0].getsockname()[1]
    client = make_client(bootstrap_servers=f"127.0.0.1:{broker.port}", **options)
    try:
        await client.bootstrap()
        yield broker, client
    finally:
        await client.close()
        server.close()
        server.close_clients()
        await server.wait_closed()


async def is_answered(client):
    try:
        await client.send(0, MetadataRequest([]))
    except errors.RequestTimedOutError:
        return False
    return True


@pytest.mark.parametrize(("client_type", "creates"), [(AIOKafkaClient, True), (Client, False)])
def test_asking_about_a_topic_does_not_create_it(client_type, creates):
    async def ask():
        async with connected(client_type) as (broker, client):
            await client.add_topic("topic")
            return broker.requests[-1]

    request = asyncio.run(ask())
    assert (request.topics, request.allow_auto_topic_creation) == (["topic"], creates)


@pytest.mark.parametrize(("client_type", "waits"), [(AIOKafkaClient, False), (Client, True)])
def test_a_response_that_is_still_arriving_does_not_time_out(client_type, waits):
    async def ask():
        async with connected(client_type, request_timeout_ms=600) as (broker, client):
            broker.seconds_to_send = 1.8
            return await is_answered(client)

    assert asyncio.run(ask()) == waits


@pytest.mark.parametrize(("client_type", "waits"), [(AIOKafkaClient, False), (Client, True)])
def test_a_request_that_a_quota_holds_back_does_not_time_out(client_type, waits):
    async def ask():
        async with connected(client_type, request_timeout_ms=600) as (broker, client):
            broker.throttle_ms = 2000
            assert await is_answered(client)
            broker.delay_s = 2
            return await is_answered(client)

    assert asyncio.run(ask()) == waits


def test_a_request_that_gets_no_answer_times_out():
    async def ask():
        async with connected(Client, request_timeout_ms=300) as (broker, client):
            broker.delay_s = 2
            return await is_answered(client)

    assert not asyncio.run(ask())


@pytest.mark.parametrize(("client_type", "copies"), [(AIOKafkaClient, True), (Client, False)])
def test_a_large_response_needs_only_its_own_size_in_memory(client_type, copies):
    async def ask():
        async with connected(client_type) as (broker, client):
            broker.padding = bytes(4 * MIB)
            tracemalloc.start()
            try:
                assert await is_answered(client)
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    assert (asyncio.run(ask()) > 6 * MIB) == copies


def test_large_responses_wait_until_there_is_room_and_small_ones_do_not():
    async def ask():
        async with connected(Client) as (broker, client):
            client.traffic.has_room = lambda: False
            broker.padding = bytes(LARGE_RESPONSE_BYTES)
            large = asyncio.create_task(is_answered(client))
            await client.send(1, ApiVersionRequest())
            await asyncio.wait([large], timeout=0.5)
            assert not large.done()
            client.traffic.has_room = lambda: True
            assert await large

    asyncio.run(ask())


@pytest.mark.parametrize(
    ("client_type", "error"), [(AIOKafkaClient, errors.KafkaError), (Client, StreamError)]
)
@pytest.mark.parametrize("connect", [lambda client: client.bootstrap(), is_answered])
def test_running_out_of_files_is_named_and_not_retried(client_type, error, connect):
    async def ask():
        async with connected(client_type) as (_, client):
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
            try:
                await connect(client)
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    with pytest.raises(error) as raised:
        asyncio.run(ask())
    if client_type is Client:
        assert "ulimit -n" in str(raised.value)
    else:
        assert raised.value.retriable


def test_a_producer_sends_through_our_client(pipeline):
    async def send():
        async with Producer(bootstrap_servers=pipeline.broker.bootstrap_servers) as producer:
            sent = []
            send_plainly = producer.client.send

            async def record(node_id, request, **options):
                sent.append(type(request).__name__)
                return await send_plainly(node_id, request, **options)

            producer.client.send = record
            await producer.send_and_wait(pipeline.input, b"value")
            return isinstance(producer.client, Client), sent

    assert asyncio.run(send()) == (True, ["ProduceRequest"])
