"""Writing files so that they appear whole or not at all, whatever happens meanwhile."""

import errno
import os
import shutil
import signal
import threading
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from selreport.errors import OutputError

MOST_WAITING = 120  # seconds; another writer holds the lock only while it copies finished bytes
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def real_path(path: Path) -> Path:
    """Links are followed, so that the file is replaced and not the link to it."""
    try:
        return path.expanduser().resolve()
    except (OSError, ValueError, RuntimeError) as error:
        raise OutputError(f"Cannot write {str(path)!r:.200}: {error!s:.100}. Choose another place.") from None


def workspace_of(target: Path) -> Path:
    """Beside the target, since only a rename within one file system is atomic."""
    return target.with_name(f".selreport-{zlib.crc32(os.fsencode(target.name)):08x}")


@contextmanager
def writing(target: Path) -> Iterator[Path]:
    """The sole right to write `target`, and an empty folder in which to prepare it."""
    from filelock import FileLock, Timeout

    work = workspace_of(target)
    lock = work.with_suffix(".lock")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock, timeout=MOST_WAITING), _uninterrupted():
            try:
                _clear(work)  # of a writer that was killed
                work.mkdir()
                yield work
            finally:
                _clear(work)
                with suppress(OSError):  # filelock sees that a file it waited for has gone, and tries again
                    lock.unlink()
    except Timeout:
        raise OutputError(f"Another run has been writing {target} for minutes. Wait, or stop it.") from None
    except OSError as error:
        advice = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose another place"
        raise OutputError(f"Cannot write {target}: {error.strerror or error}. {advice}.") from None


@contextmanager
def streaming(target: Path) -> Iterator[BinaryIO]:
    """A file that becomes `target` if the block ends well. That may take long, so it can be stopped."""
    with writing(target) as work:
        with (new := work / "new").open("xb") as file, _interruptible():
            with suppress(FileNotFoundError):  # a file that was kept private stays so
                shutil.copymode(target, new)
            yield file
            file.flush()
            os.fsync(file.fileno())
        new.replace(target)


@contextmanager
def orderly_stop() -> Iterator[None]:
    """A signal that would end the process on the spot first unwinds the block."""
    fatal = [stop for stop, handler in _handlers(_STOPS).items() if handler == signal.SIG_DFL]
    with _uninterrupted(fatal), _interruptible(fatal):
        yield


def require_writable(target: Path) -> None:
    """Try to write there, which tells more than permissions do, and leave nothing behind."""
    absent = [path for path in target.parents if not os.path.exists(path)]  # noqa: PTH110
    with writing(absent[-1] if absent else target):
        pass


def replace_file(work: Path, target: Path, content: bytes) -> None:
    _prepare(work, {target.name: content}, target.parent).joinpath(target.name).replace(target)


def create_folder(work: Path, folder: Path, files: Mapping[str, bytes]) -> None:
    _prepare(work, files, folder).rename(folder)


def replace_files(work: Path, earlier: Collection[str], files: Mapping[str, bytes]) -> None:
    """Exchange some files of the folder that holds `work`, in the order given.

    No system call does that at once. So all the earlier files leave before any new one comes, and each
    step leaves what `_clear` needs to undo it, here or, after a kill, in the next run.
    """
    folder, old = work.parent, work / "earlier"
    new = _prepare(work, files, folder)
    old.mkdir()
    for name in reversed(list(earlier)):
        (folder / name).replace(old / name)
    _write(work / "arriving", "\n".join(files).encode())
    for name in files:
        (new / name).replace(folder / name)
    old.replace(work / "replaced")


def _clear(work: Path) -> None:
    old, arriving = work / "earlier", work / "arriving"
    if work.is_symlink() or old.is_symlink():
        raise OutputError(f"{work} should be a folder left by an interrupted run, not a link. Remove it.")
    if old.is_dir():
        if arriving.exists():
            for name in arriving.read_text().splitlines():
                (work.parent / Path(name).name).unlink(missing_ok=True)
            arriving.unlink()
        for path in sorted(old.iterdir()):
            path.replace(work.parent / path.name)
    shutil.rmtree(work, ignore_errors=True)


def _prepare(work: Path, files: Mapping[str, bytes], destination: Path) -> Path:
    (new := work / "new").mkdir()
    for name, content in files.items():
        _write(new / name, content)
        with suppress(FileNotFoundError):  # a file that was kept private stays so
            shutil.copymode(destination / name, new / name)
    return new


def _write(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # a full disk may show only now


@contextmanager
def _uninterrupted(stops: Collection[int] = _STOPS) -> Iterator[None]:
    """Ctrl-C and a polite kill take effect when the block is over."""
    caught: list[int] = []
    before = _handlers(stops)
    for stop in before:
        signal.signal(stop, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
        for number in caught[:1]:
            signal.raise_signal(number)


@contextmanager
def _interruptible(stops: Collection[int] = _STOPS) -> Iterator[None]:
    """Within `_uninterrupted`: the first signal ends this block at once, and is still kept for later."""
    deferring = _handlers(stops)

    def restore() -> None:
        for stop, handler in deferring.items():
            signal.signal(stop, handler)

    def end(number: int, frame: object) -> None:
        restore()
        deferring[number](number, frame)
        raise KeyboardInterrupt

    for stop in deferring:
        signal.signal(stop, end)
    try:
        yield
    finally:
        restore()


def _handlers(stops: Collection[int]) -> dict[int, Any]:
    """Of the signals that would stop this thread. One that is ignored, as under nohup, stays so."""
    main = threading.current_thread() is threading.main_thread()
    found = {stop: signal.getsignal(stop) for stop in stops if main}
    return {stop: handler for stop, handler in found.items() if handler not in (None, signal.SIG_IGN)}
