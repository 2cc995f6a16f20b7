"""A snapshot that is damaged never reaches a kernel.

The layout is read here as the manual states it, with none of the code under test.
"""

import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from random import Random

import numpy as np
import pytest

from rerank_worker.errors import ConfigError
from tests.catalog.snapshot.test_snapshots import VERSION_1, VERSION_2
from tests.catalog.support import loaded, scored

GOOD = VERSION_2.read_bytes()
OLD = VERSION_1.read_bytes()
PROFILES = json.loads(VERSION_1.with_suffix(".json").read_text())


def sealed(data):
    """Returns a snapshot's bytes with the checksum made right."""
    return bytes(data[:12] + struct.pack("<I", zlib.crc32(data[32:])) + data[16:])


def arrays_in(data):
    """Yields the name of each array in a snapshot's bytes, and a flat view of it."""
    end = 32 + struct.unpack_from("<Q", data, 24)[0]
    for name, kind, shape in json.loads(data[32:end])["arrays"]:
        end += -end % 64
        array = np.frombuffer(data, kind, int(np.prod(shape)), end)
        yield name, array
        end += array.nbytes
    assert end == len(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "truncated"),
        (GOOD[:20], "truncated"),
        (GOOD[:-1], f"truncated: it has {len(GOOD) - 1:,} of its {len(GOOD):,} bytes"),
        (GOOD + b"\n", "damaged"),
        (GOOD[:8] + b"\3" + GOOD[9:], "version 3, newer than"),
        (b"id,categories\n1,a\n", "is not a snapshot"),
    ],
    ids=range(6),
)
def test_the_refusal_names_the_file_and_the_cause(write, data, message):
    with pytest.raises(ConfigError, match=rf"items\.catalog: .*{message}"):
        loaded(write("items.catalog", data))


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: None])
def test_what_is_no_file(tmp_path, make):
    make(tmp_path / "items.catalog")
    with pytest.raises(ConfigError, match=r"cannot read .*items\.catalog"):
        loaded(tmp_path / "items.catalog")


def test_any_flipped_bit_is_refused(write):
    random = Random(1)
    for bit in [*range(32 * 8), *random.sample(range(len(GOOD) * 8), 200)]:
        data = bytearray(GOOD)
        data[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ConfigError, match=r"items\.catalog"):
            loaded(write("items.catalog", data))


@pytest.mark.slow
def test_nonsense_under_a_good_checksum_is_refused_or_harmless(tmp_path):
    """The work runs in a process of its own, since it could crash or search for ever."""
    script = f"import {__name__} as test; test.mutate_and_serve({str(tmp_path)!r}, 1000)"
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-c", script], check=True, cwd=root, timeout=300)


def mutate_and_serve(folder, rounds):
    random = Random(1)
    refused = 0
    event = {"request_id": 1, "candidates": scored("007", 8, "é", "bare", "dear", "absent")}
    for number in range(rounds):
        path = Path(folder, f"{number}.catalog")
        path.write_bytes(sealed(mutated(random)))
        try:
            handler = loaded(path, profiles=PROFILES)
        except ConfigError as error:
            refused += str(error).startswith(f"{path}: the snapshot")
        else:
            for name in PROFILES:
                outcome = handler.handle_events([event | {"profile": name, "explain": True}])[0]
                # A kernel raises this only under NUMBA_BOUNDSCHECK=1.
                assert not outcome.cause or outcome.cause.error != "IndexError"
        path.unlink()
    assert rounds / 4 < refused < rounds


def mutated(random):
    """Returns a good snapshot with a digit of its header, or part of an array, changed."""
    data = bytearray(random.choice([GOOD, OLD]))
    if random.random() < 0.2:
        header = range(32, 32 + struct.unpack_from("<Q", data, 24)[0])
        digit_offsets = [offset for offset in header if chr(data[offset]).isdigit()]
        data[random.choice(digit_offsets)] = random.choice(b"0123456789-")
        return data
    array = random.choice([array for _, array in arrays_in(data) if array.size])
    array = array.view("u1") if array.itemsize == 1 else array
    where = random.choice([slice(None), -1, 0, *random.choices(range(len(array)), k=5)])
    if array.dtype.kind == "f":
        array[where] = random.choice([np.nan, np.inf, -np.inf, -1, 0, 3e38, 1e-44])
    else:
        largest = np.iinfo(array.dtype).max
        odd = [-largest, -2, -1, 0, 1, 2, random.randrange(40), largest // 2, largest]
        array[where] = np.array(random.choice(odd)).astype(array.dtype)
    return data
