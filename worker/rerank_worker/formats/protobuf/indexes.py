"""The message indexes in Confluent's frame, which say where a record's type is in its .proto file.

[1, 0] is the first message within the file's second message.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

type Indexes = tuple[int, ...]
type MessageNames = dict[Indexes, str]

# This matches a comment, a string, a word or any other character.
_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?(?:\*/|\Z) | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | [\w.]+ | \S""",
    re.DOTALL | re.VERBOSE,
)


def read_indexes(data: bytes) -> Indexes:
    """Returns the indexes in these bytes, which are zigzag varints: a count, and then each."""
    numbers = []
    number = 0
    shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number // 2)
            number = 0
            shift = 0
    # A count of 0 is short for the file's first message.
    return tuple(numbers[1:]) or (0,)


def write_indexes(indexes: Indexes) -> bytes:
    """Returns the indexes as a frame has them."""
    numbers = [0] if indexes == (0,) else [len(indexes), *indexes]
    return b"".join(map(_zigzag, numbers))


def _zigzag(number: int) -> bytes:
    return bytes([2 * number] if number < 64 else [2 * number & 0x7F | 0x80, number >> 6])


def names_in_descriptor(serialized: bytes) -> MessageNames:
    """Returns the full name of each message in a serialized `FileDescriptorProto`."""
    file = FileDescriptorProto.FromString(serialized)
    return dict(_names_within(file.message_type, (), file.package))


def _names_within(messages: Any, outer: Indexes, scope: str) -> Iterator[tuple[Indexes, str]]:
    for index, message in enumerate(messages):
        name = f"{scope}.{message.name}".removeprefix(".")
        # A map's entry takes an index, but no record is of that type.
        if not message.options.map_entry:
            yield (*outer, index), name
        yield from _names_within(message.nested_type, (*outer, index), name)


def names_in_registered(text: str) -> list[MessageNames]:
    """Returns the full name of each message in a registry's schema, for each way to count them.

    A producer that counts in a descriptor gives an index to the hidden message of each map field.
    One that counts in the text does not.
    """
    # Some registries hand back the descriptor that a producer registered, in base64.
    with suppress(ValueError, DecodeError):
        return [names_in_descriptor(base64.b64decode(text, validate=True))]
    tokens = [token for token in _TOKEN.findall(text) if not token.startswith(("//", "/*"))]
    return [_names_in_source(tokens, counts_maps) for counts_maps in (False, True)]


@dataclass
class _Scope:
    """A file or a message, with the number of messages that have been seen directly in it."""

    name: str
    indexes: Indexes
    count: int = 0


def _names_in_source(tokens: list[str], counts_maps: bool) -> MessageNames:
    """Follows only the braces, so that the file's imports need not be fetched or compiled."""
    names = {}
    file = _Scope("", ())
    # An open brace that begins no message, such as a oneof's, repeats the scope around it.
    scopes = [file]
    for position, token in enumerate(tokens):
        scope = scopes[-1]
        match [*tokens[max(position - 2, 0) : position], token]:
            case ["package", name, ";"] if len(scopes) == 1:
                file.name = name
            case ["message", name, "{"]:
                inner = _Scope(f"{scope.name}.{name}", (*scope.indexes, scope.count))
                names[inner.indexes] = inner.name.removeprefix(".")
                scope.count += 1
                scopes.append(inner)
            case [*_, "{"]:
                scopes.append(scope)
            case [*_, "}"] if len(scopes) > 1:
                scopes.pop()
            case [*_, "map", "<"] if counts_maps:
                scope.count += 1
    return names
