"""The errors that tensordoc raises on purpose."""

import contextlib
import os
from collections.abc import Iterator


class TensordocError(Exception):
    """This is raised when something cannot be done. The message is one line with the cause and the remedy."""

    def __init__(self, cause: object = "", *, path: str = "") -> None:
        super().__init__(f"{path}: {cause}" if path else cause)
        self.path = path  # of the file at fault, where the loader has named it
        self.cause = str(cause)  # the rest of the message


class MissingFileError(TensordocError):
    """A file is not there, which is no fault when it was optional."""


class UnreadableError(TensordocError):
    """A file or folder is on this machine, and the system will not let it be read."""


class NotAModelError(TensordocError):
    """A file is sound and holds something else, which is no fault when it merely lies in a model's folder."""


class ServerError(TensordocError):
    """A server refused or could not be reached, which says nothing about the file."""


class DeniedError(ServerError):
    """A server will not give this file to this user. Some say so of every file that they lack."""


@contextlib.contextmanager
def needing_the_working_folder() -> Iterator[None]:
    """Any relative path fails once that folder is deleted, wherever it is first made absolute."""
    try:
        yield
    except FileNotFoundError as error:
        try:
            os.getcwd()
        except FileNotFoundError:
            raise TensordocError("the working folder no longer exists. Change to one that does.") from error
        raise


def missing_extra(feature: str, extra: str) -> TensordocError:
    return TensordocError(
        f"{feature} needs the '{extra}' extra. Install it from tensordoc's folder: pip install '.[{extra}]'"
    )
