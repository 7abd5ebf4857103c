"""Writing a file whole or not at all."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from tensordoc.errors import TensordocError

_MOST_LINKS = 40
_ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_FREE_SPACE = "Free some space, or write to another disk."
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: f"The disk is full. {_FREE_SPACE}",
    errno.EDQUOT: f"Your share of the disk is full. {_FREE_SPACE}",
    errno.EFBIG: "Raise the limit on the size of files, or write to another disk.",
    errno.EISDIR: "Name a file in it.",
    errno.EBADF: "Open it for writing first.",
}


def why_unwritten(error: OSError | ValueError, usual_remedy: str) -> str:
    cause = getattr(error, "strerror", None) or error
    return f"{cause}. {_REMEDIES.get(getattr(error, 'errno', None), usual_remedy)}"


def descriptor_named(path: str) -> int | None:
    """Returns the descriptor if the path leads to a file that this process has open, such as 1 for /dev/stdout."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name) if os.path.lexists(path) else None
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def is_special(path: str) -> bool:
    """A path is special if it is a device, a pipe or a folder, either as typed or as resolved."""
    return any(os.path.exists(each) and not os.path.isfile(each) for each in (path, os.path.realpath(path)))


def refuse_if_read_only(path: str) -> None:
    """A rename needs no right to the file that it replaces, and root needs no rights at all."""
    target = os.path.realpath(path)
    if os.path.isfile(target) and not (os.access(target, os.W_OK) and os.stat(target).st_mode & _ANY_WRITER):
        raise TensordocError(f"{path}: this file is read-only. Make it writable, or choose another name.")


def write_atomically(path: str, content: bytes) -> None:
    """Keeps the file's mode and owner, and writes through a symlink."""
    try:
        if (descriptor := descriptor_named(path)) is not None:
            with open(descriptor, "wb", closefd=False) as stream:  # Opened anew, it would lose what >> keeps.
                stream.write(content)
        elif is_special(path):  # /dev/null or a pipe must not be replaced.
            with open(path, "wb") as device:
                device.write(content)
        else:
            refuse_if_read_only(path)
            _replace(os.path.realpath(path), content)
    except BrokenPipeError:
        pass  # A reader that has left is no error.
    except (OSError, ValueError) as error:
        cause = why_unwritten(error, "Check the folder and its permissions.")
        raise TensordocError(f"{path}: cannot write it: {cause}") from error


def _replace(target: str, content: bytes) -> None:
    draft = os.path.join(os.path.dirname(target), f".tensordoc-{os.urandom(6).hex()}.tmp")
    with _removed_in_the_end(draft):
        with open(draft, "xb") as file:
            can_stand_in = not os.path.exists(target) or _take_over(draft, os.stat(target))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if can_stand_in:
            os.replace(draft, target)
            return
    # Another user's file stays theirs only if it is written in place. The draft has shown that there is room.
    with open(target, "r+b") as file:
        file.write(content)
        file.truncate()


def _take_over(draft: str, old: os.stat_result) -> bool:
    """Gives the draft the old file's mode and owner. Returns False if this user may not give files away."""
    os.chmod(draft, stat.S_IMODE(old.st_mode))
    new = os.stat(draft)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):  # On Windows they are always 0.
        try:
            os.chown(draft, old.st_uid, old.st_gid)
        except OSError:
            return False
    return True


@contextlib.contextmanager
def _removed_in_the_end(path: str) -> Iterator[None]:
    """Removes the file even if a signal ends the program, which by itself runs no `finally`."""
    import signal

    def remove() -> None:
        with contextlib.suppress(OSError):
            os.unlink(path)

    def remove_and_end(number: int, frame: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
    fatal = [number for number in endings if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, remove_and_end)
    try:
        yield
    finally:
        remove()
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
