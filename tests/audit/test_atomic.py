"""Writers are killed at every step, run out of room and race each other, in real processes."""

import errno
import itertools
import json
import os
import signal
from pathlib import Path

import pytest

import selreport as sr
from selreport.api import output
from selreport.audit.checksum import with_checksum
from selreport.audit.fingerprint import Fingerprint
from selreport.audit.history import check_log, log_defense
from selreport.record.results import Record

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
DATA = Fingerprint("0" * 64, {}, None, None, None, "", ["0" * 64], None)


@pytest.fixture
def record(original):
    return Record(**dict(sr.load(original / "defense").record))  # as if new, so that a change is saved


@pytest.fixture
def save(record, monkeypatch):
    """Write a folder whose every file says which run it is from. Only the rendering is left out."""

    def documents(record, kinds, inputs):
        return {kind: with_checksum("html", record.run_id.encode(), "") for kind in kinds if kind != "json"}

    def save(folder, run, kinds=("html", "pdf"), force=True):
        output.require_room(folder, kinds, force, {})
        output.save_folder(record.model_copy(update={"run_id": f"run-{run}"}), {}, folder, kinds, force, {})

    monkeypatch.setattr(output, "documents", documents)
    return save


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def start(work):
    if pid := os.fork():
        return pid
    status = 1
    try:
        work()
        status = 0
    finally:
        os._exit(status)


def finish(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def upset(step, accident, patch=setattr):
    """Have an accident just before one of the calls that change the disk."""
    calls = itertools.count()

    def wrap(call):
        def wrapped(*arguments, **options):
            if next(calls) == step:
                accident()
            return call(*arguments, **options)

        return wrapped

    for name in ("fsync", "replace", "rename"):
        patch(os, name, wrap(getattr(os, name)))


def killed(step, number, work):
    def doomed():
        upset(step, lambda: os.kill(os.getpid(), number))
        work()

    return finish(start(doomed)) != 0


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_kill_at_any_step_never_mixes_runs_and_loses_nothing(tmp_path, save):
    save(tmp_path, "a", ["html", "docx"])
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for step in itertools.count():
        if not killed(step, signal.SIGKILL, lambda: save(tmp_path, "b")):
            break
        seen = [content for name, content in contents(tmp_path).items() if name.startswith("re")]
        assert all(b"run-a" in one for one in seen) or all(b"run-b" in one for one in seen)
        output.require_room(tmp_path, [], True, {})
        assert contents(tmp_path) == before
    assert step > 8
    assert set(contents(tmp_path)) == {"report.html", "report.pdf", "results.json", "notes.txt"}


def test_a_new_folder_appears_whole_or_not_at_all(tmp_path, save):
    for step in itertools.count():
        if not killed(step, signal.SIGKILL, lambda: save(tmp_path / "out", "a")):
            break
        assert not (tmp_path / "out").exists()
    assert step > 3
    assert list(contents(tmp_path)) == ["out"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_waits_for_the_exchange(tmp_path, save, number):
    save(tmp_path, "a")
    assert killed(5, number, lambda: save(tmp_path, "b"))
    assert [b"run-b" in content for content in contents(tmp_path).values()] == [True] * 3


def test_a_full_disk_at_any_step_leaves_the_earlier_report(tmp_path, save):
    save(tmp_path, "a")
    before = contents(tmp_path)
    for step in range(11):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(sr.OutputError, match="Free some space"):
            upset(step, disk_full, patch.setattr)
            save(tmp_path, "b")
        assert contents(tmp_path) == before


def test_a_saved_file_and_the_log_survive_a_kill_and_a_full_disk(home, record):
    defense, log = sr.load(home / "defense"), home / "runs.jsonl"
    (home / "mine.json").write_text("earlier")
    before = contents(home)
    for work in (lambda: defense.save(home / "mine.json"), lambda: log_defense(log, record, DATA)):
        for step in range(2):
            assert killed(step, signal.SIGKILL, work)
            assert contents(home).items() >= before.items()
            with pytest.MonkeyPatch.context() as patch, pytest.raises(sr.OutputError, match="No space"):
                upset(step, disk_full, patch.setattr)
                work()
            assert contents(home) == before


@pytest.mark.parametrize("force", [True, False])
def test_runs_at_once_leave_one_report_and_every_log_entry(home, record, save, force):
    def run(name):
        for _ in range(3):
            log_defense(home / "runs.jsonl", record, DATA)
        save(home / "out", name, force=force)

    before = set(contents(home))
    statuses = [finish(pid) for pid in [start(lambda name=name: run(name)) for name in "abcd"]]
    assert statuses.count(0) == (4 if force else 1)
    winner = json.loads((home / "out" / "results.json").read_text())["run_id"].encode()
    assert [winner in content for content in contents(home / "out").values()] == [True] * 3
    assert check_log(home / "runs.jsonl", record)[0] == []
    assert len((home / "runs.jsonl").read_text().splitlines()) == 2 + 4 * 3
    assert set(contents(home)) == before | {"out"}


def test_force_replaces_only_our_own_files(home, save):
    folder = home / "full"
    with pytest.raises(sr.OutputError, match=r"already holds report\.html"):
        save(folder, "b", force=False)
    (folder / "report.html").write_text("mine")
    before = contents(folder)
    with pytest.raises(sr.OutputError, match="not a file that selreport wrote"):
        save(folder, "b")
    assert contents(folder) == before
    save(folder, "b", ["pdf"])
    assert set(contents(folder)) == {"report.html", "report.pdf", "results.json"}
    assert (folder / "report.html").read_text() == "mine"


def test_saving_follows_a_link_and_keeps_permissions(home):
    (home / "private.json").touch(0o600)
    (home / "link.json").symlink_to("private.json")
    sr.load(home / "defense").save(home / "link.json")
    assert (home / "link.json").readlink() == Path("private.json")
    assert (home / "private.json").stat().st_mode & 0o777 == 0o600
    assert sr.load(home / "private.json").selected == "line"
