"""A snapshot in use is a working copy, which workers share and no change to the file can reach."""

import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from rerank_worker.catalog.snapshot import copies
from rerank_worker.errors import ConfigError
from rerank_worker.testing.process import wait_for
from tests.catalog.support import answer, built, loaded, payloads, scored
from tests.http.support import Server, ban


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def copies_in(temporary):
    gc.collect()
    return list(temporary.glob("*/*"))


def with_payload(write, payload):
    """Builds a snapshot in which every item has this payload."""
    rows = "".join(f"{number},{payload}\n" for number in range(5000))
    return built(write("items.csv", f"id,payload\n{rows}"))


def served(handler):
    return payloads(answer(handler, scored(4999)))


def test_workers_share_one_copy_which_lasts_until_the_last_lets_go(write, temporary):
    path = with_payload(write, "old")
    first = loaded(path)
    second = loaded(path)
    (copy,) = copies_in(temporary)
    maps = Path("/proc/self/maps").read_text().splitlines()
    assert [line.split()[1] for line in maps if str(copy) in line] == ["r--s", "r--s"]

    new = loaded(with_payload(write, "new"))
    del first
    assert len(copies_in(temporary)) == 2
    assert (served(second), served(new)) == (["old"], ["new"])
    del second, new
    assert copies_in(temporary) == []


def test_what_a_killed_worker_left_is_removed_and_never_used(write, temporary):
    path = with_payload(write, "old")
    code = (
        "import os, pathlib, sys\n"
        "from rerank_worker.catalog.snapshot.file import SnapshotFile\n"
        "snapshot = SnapshotFile(pathlib.Path(sys.argv[1]), None)\n"
        "os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
    (left,) = copies_in(temporary)
    left.chmod(0o600)
    left.write_bytes(b"half written")
    left.with_name("older").touch()
    handler = loaded(path)
    assert (served(handler), copies_in(temporary)) == (["old"], [left])


@pytest.mark.parametrize("can_share", [True, False])
def test_overwriting_the_file_under_load_changes_no_list(write, temporary, can_share):
    if not can_share:
        temporary.rmdir()
    new = with_payload(write, "new").read_bytes()
    path = with_payload(write, "old")
    handler = loaded(path)

    def overwrite():
        for data in [b"", new, os.urandom(len(new))] * 50:
            path.write_bytes(data)

    writer = threading.Thread(target=overwrite)
    writer.start()
    while writer.is_alive():
        assert served(handler) == ["old"]
    assert served(handler) == ["old"]


def test_a_file_that_changes_as_it_is_copied_leaves_no_copy(write, temporary, monkeypatch):
    path = with_payload(write, "old")
    shared_copy = copies.shared_copy

    def after_a_write(name, pieces):
        path.write_bytes(path.read_bytes().replace(b"old", b"new"))
        return shared_copy(name, pieces)

    monkeypatch.setattr(copies, "shared_copy", after_a_write)
    with pytest.raises(ConfigError, match="checksum does not match"):
        loaded(path)
    assert copies_in(temporary) == []


def test_a_folder_that_others_can_write_to_is_not_used(write, temporary):
    folder = temporary / f"rerank-worker-snapshots-{os.getuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    handler = loaded(with_payload(write, "old"))
    assert (served(handler), copies_in(temporary)) == (["old"], [])


def test_a_failed_build_leaves_the_snapshot_as_it_was(write, tmp_path, monkeypatch):
    path = with_payload(write, "old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ConfigError, match=r"cannot write .*items\.catalog: No space"):
        with_payload(write, "new")
    assert served(loaded(path)) == ["old"]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["items.catalog", "items.csv"]


def test_a_worker_that_lets_go_does_not_take_the_copy_from_one_that_has_just_found_it(
    write, temporary, monkeypatch
):
    path = with_payload(write, "old")
    leaving = [loaded(path)]
    (copy,) = copies_in(temporary)
    open_file = os.open

    def after_the_other_has_left(file, *arguments):
        if file == copy:
            leaving.clear()
            gc.collect()
        return open_file(file, *arguments)

    monkeypatch.setattr(os, "open", after_the_other_has_left)
    handler = loaded(path)
    assert (leaving, served(handler), copies_in(temporary)) == ([], ["old"], [copy])


def test_a_reload_frees_the_old_copy_without_the_garbage_collector(write, temporary, tmp_path):
    """A busy worker may not collect for hours, and each reload would leave a copy meanwhile."""

    def build(payload):
        return built(write("items.csv", f"id,categories,payload\nA,x|y,{payload}\nB,z,b\n"))

    config = f'[catalog]\npath = "{build("old")}"\n' + ban(categories="z")
    program = [sys.executable, "-c", "import gc, rerank_worker.cli as c; gc.disable(); c.main()"]
    with Server(tmp_path, config, program, TMPDIR=str(temporary)) as server:
        for payload in "old", "new", "newer":
            build(payload)
            assert server.reload() == "ok"
            assert payloads(server.post({"request_id": 1, "candidates": scored("A")}).json) == [
                payload
            ]
            wait_for(lambda: len(list(temporary.glob("*/*"))) == 1, "the old copy to go", 5)
