"""A catalog on a topic that loses records, and two views of it to compare."""

import orjson
from confluent_kafka import Producer

from tests.catalog.support import payloads, scored
from tests.kafka.support import Admin

ITEMS = "ABCDEFG"


class FollowedCatalog:
    """A new topic, which the pipeline's workers follow. `options` are for `Admin.create`."""

    def __init__(self, pipeline, **options):
        self.pipeline = pipeline
        self.topic = f"{pipeline.name}-items"
        pipeline.settings["catalog.topic"] = self.topic
        Admin(pipeline).create(self.topic, cleanup_policy="compact", **options)

    def write_what_is_kept(self):
        self._write(A="kept", B="kept", C="kept")

    def write_what_is_lost(self):
        """A change, a deletion and a new item. No later record undoes any of them."""
        self._write(A="lost", B=None, D="lost")

    def write_what_is_new(self):
        """More records than were lost, so that no offset gives the loss away."""
        self._write(C="banned", E="new", F="new", G="new")

    def _write(self, **payload_by_id):
        with Producer(self.pipeline.client_options) as producer:
            for item, payload in payload_by_id.items():
                producer.produce(self.topic, payload and orjson.dumps({"payload": payload}), item)
            assert not producer.flush(60)

    def as_served(self):
        """The payload of each of `ITEMS`, in a worker's list."""
        event = {"request_id": "catalog", "diversity": 0, "candidates": scored(*ITEMS)}
        return payloads(self.pipeline.request(event))

    def as_on_the_topic(self):
        """The payload of each of `ITEMS`, in its last record that librdkafka reads."""
        last = {record.key.decode(): record.json for record in self.pipeline.read(self.topic)}
        return [(last.get(item) or {}).get("payload") for item in ITEMS]
