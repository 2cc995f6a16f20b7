"""A message type from a .proto file or a descriptor set, and its tables for `walk_protobuf`."""

import re
import subprocess
import sys
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from rerank_worker.errors import ConfigError
from rerank_worker.ranking.native.jit import Array

_FAULT = re.compile(r"^(?![A-Z]\d{4} ).*\.proto:(?!.*warning).*", re.MULTILINE)  # past its logs

# The fewest bytes that a packed number takes, where that is more than one.
_PACKED_BYTES = {
    **dict.fromkeys((Field.TYPE_FLOAT, Field.TYPE_FIXED32, Field.TYPE_SFIXED32), 4),
    **dict.fromkeys((Field.TYPE_DOUBLE, Field.TYPE_FIXED64, Field.TYPE_SFIXED64), 8),
}


def load_message(path: Path, name: str) -> Any:
    """The descriptor of the message with the full name `name`. Raises `ConfigError`."""
    pool = DescriptorPool()
    try:
        content = path.read_bytes()
        files = FileDescriptorSet.FromString(_compiled(path) if _is_source(path) else content).file
        for file in files:
            pool.AddSerializedFile(file.SerializeToString())
        return pool.FindMessageTypeByName(name.removeprefix("."))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except DecodeError:
        raise ConfigError(f"{path} is not a descriptor set, and is not named .proto") from None
    except TypeError as error:
        raise ConfigError(f"{path}: {error}. Run protoc with --include_imports") from None
    except KeyError:
        names = [f"{f.package}.{m.name}".lstrip(".") for f in files for m in f.message_type]
        nearest = ", ".join(get_close_matches(name, names, 5, 0)) or "none"
        raise ConfigError(f"{path} has no message {name}; it has {nearest}") from None


def _is_source(path: Path) -> bool:
    return path.suffix.lower() == ".proto"


def _compiled(path: Path) -> bytes:
    """Imports are looked for beside the file, and then in each folder above it."""
    if not find_spec("grpc_tools"):
        raise ConfigError(".proto needs an extra: pip install 'rerank-worker[protobuf]'")
    path = path.absolute()
    # Not a temporary file, as a container may have nowhere to write one.
    options = [*(f"-I{each}" for each in path.parents), "--include_imports", "-o/dev/stdout"]
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *options, str(path)]
    protoc = subprocess.run(command, capture_output=True)
    if protoc.returncode:
        said = protoc.stderr.decode(errors="replace")
        fault = _FAULT.search(said)
        raise ConfigError(
            f"{path} does not compile: {ascii(fault[0] if fault else said[-200:])[1:-1]}"
        )
    return protoc.stdout


def walk_tables(root: Any) -> tuple[Array, Array, Array]:
    """The `widths`, `fields` and `kinds` of `walk_protobuf`."""
    messages, kinds = [root], {}
    for number, message in enumerate(messages):  # which grows as types are found
        for field in (*message.fields, *message.file.pool.FindAllExtensions(message)):
            if inner := field.message_type:
                if inner not in messages:
                    messages.append(inner)
                kinds[number << 32 | field.number] = messages.index(inner)
            elif field.is_repeated and field.cpp_type != Field.CPPTYPE_STRING:
                kinds[number << 32 | field.number] = -_PACKED_BYTES.get(field.type, 1)
    # A repeated field becomes a list even when it is empty, which costs as much as three values.
    widths = [sum(3 if field.is_repeated else 1 for field in each.fields) for each in messages]
    fields = sorted(kinds)
    return (
        np.array(widths, np.int64),
        np.array(fields, np.int64),
        np.array([kinds[field] for field in fields], np.int64),
    )
