"""The Avro and Protobuf schemas of the events, which every contender reads them by."""

from pathlib import Path
from typing import Any

AVRO = Path(__file__).with_name("candidates.avsc")
PROTO = Path(__file__).with_name("candidates.proto")
PACKAGE = "peer.protobuf"


def message_class(descriptor_set: Path, name: str) -> Any:
    """The class that protoc's generated module would define."""
    from google.protobuf import descriptor_pb2, message_factory

    files = descriptor_pb2.FileDescriptorSet.FromString(descriptor_set.read_bytes()).file
    return message_factory.GetMessages(files)[f"{PACKAGE}.{name}"]
