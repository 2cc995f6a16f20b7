"""The file of a snapshot: a JSON header and named arrays. docs/catalog.md has the layout."""

import math
import mmap
import os
import secrets
import struct
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from fastcrc import crc32

from rerank_worker.errors import ConfigError, Unavailable
from rerank_worker.formats.files import reading
from rerank_worker.ranking.native.jit import Array

VERSION = 1  # every later release must go on opening each earlier one
_MAGIC = b"RRANKCAT"
_START = struct.Struct("<8sIIQQ")  # magic, version, CRC-32 of the rest; sizes of file and header
_ALIGNMENT = 64
_TYPES = ("|b1", "|u1", "<i4", "<i8", "<f4", "<f8")
_CHUNK = 2**20


def write_file(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Replaces `path` by renaming, so that a worker with the old file mapped keeps that one."""
    listed = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    text = orjson.dumps({**header, "arrays": listed})
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with partial.open("xb") as file:
            size, checksum = file.seek(_START.size), 0
            for part in _padded(text, arrays):
                size, checksum = size + file.write(part), crc32.iso_hdlc(part, checksum)
            file.seek(0)
            file.write(_START.pack(_MAGIC, VERSION, checksum, size, len(text)))
            file.flush()
            os.fsync(file.fileno())
        partial.chmod(partial.stat().st_mode & 0o444)  # so that a stray `cp` onto it fails
        partial.replace(path)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        if partial.exists():
            partial.unlink()


def _padded(header: bytes, arrays: Mapping[str, Array]) -> Iterator[Any]:
    yield header
    end = _START.size + len(header)
    for array in arrays.values():
        yield bytes(gap := -end % _ALIGNMENT)
        yield array.ravel().view(np.uint8).data
        end += gap + array.nbytes


class SnapshotFile:
    """Mapped read-only, once its checksum holds. Making one raises `ConfigError`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with reading(path):
            self._file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe would block
            weakref.finalize(self, os.close, self._file)
            self._stamp, self._is_intact = self._read_stamp(), True
            self._start = os.pread(self._file, _START.size, 0)
            if fault := self._fault():
                raise self.refusal(fault)
            if self._read_stamp() != self._stamp:
                raise self.refusal("changed while it was read")
            self._mapped = mmap.mmap(self._file, 0, access=mmap.ACCESS_READ)

    def refusal(self, fault: str) -> ConfigError:
        return ConfigError(f"{self._path}: {fault}")

    def parts(self) -> tuple[Any, dict[str, Array]]:
        """The header and the arrays. Nonsense raises ValueError, TypeError or KeyError."""
        whole, arrays = np.frombuffer(self._mapped, np.uint8), {}
        end = _START.size + _START.unpack(self._start)[-1]
        header = orjson.loads(whole[_START.size : end].data)
        for name, kind, shape in header["arrays"]:
            if kind not in _TYPES or not all(type(n) is int and 0 <= n < 2**40 for n in shape):
                raise ValueError
            begin = end + -end % _ALIGNMENT
            end = begin + math.prod(shape) * np.dtype(kind).itemsize
            arrays[name] = whole[begin:end].view(kind).reshape(shape)
        return header, arrays

    def check_intact(self) -> None:
        """Raises `Unavailable` if the file was overwritten in place, which the mapping follows.

        A kernel would then read indices that nobody has checked, or pages that are gone.
        """
        try:
            if (stamp := self._read_stamp()) != self._stamp:
                # `touch` changes the stamp too, and does no harm.
                is_same = os.pread(self._file, _START.size, 0) == self._start and not self._fault()
                self._stamp, self._is_intact = stamp, is_same and self._read_stamp() == stamp
        except OSError as error:
            raise Unavailable(f"cannot read {self._path}: {error.strerror}") from None
        if not self._is_intact:
            raise Unavailable(
                f"{self._path} was overwritten while in use, and must be loaded again; "
                "replace a snapshot by renaming a new one onto it"
            )

    def _read_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file)
        return status.st_size, status.st_mtime_ns

    def _fault(self) -> str | None:
        if not _MAGIC.startswith(self._start[: len(_MAGIC)]):
            return "is not a snapshot; make one with `rerank-worker catalog build`"
        if len(self._start) < _START.size:
            return "the snapshot is truncated"
        _, version, expected, size, _ = _START.unpack(self._start)
        if version > VERSION:
            return (
                f"the snapshot is of version {version}, newer than this release's {VERSION}; "
                "upgrade, or build it again with this release"
            )
        if (found := self._read_stamp()[0]) < size:
            return f"the snapshot is truncated: it has {found:,} of its {size:,} bytes"
        if not version or found > size or self._checksum(size) != expected:
            return "the snapshot is damaged: its checksum does not match"
        return None

    def _checksum(self, size: int) -> int:
        """Not through the mapping, where a file that shrinks meanwhile would end the process."""
        checksum = 0
        for at in range(_START.size, size, _CHUNK):
            checksum = crc32.iso_hdlc(os.pread(self._file, _CHUNK, at), checksum)
        return checksum
