"""The errors that tensordoc raises on purpose."""


class TensordocError(Exception):
    """Something could not be done. The message is one line with the cause and the remedy."""


class MissingFileError(TensordocError):
    """A file is not there, which is no fault when it was optional."""


class UnreadableError(TensordocError):
    """A file or folder is on this machine, and the system will not let it be read."""


class ServerError(TensordocError):
    """A server refused or could not be reached, which says nothing about the file."""


class DeniedError(ServerError):
    """A server will not give this file to this user. Some say so of every file that they lack."""


def missing_extra(feature: str, extra: str) -> TensordocError:
    return TensordocError(
        f"{feature} needs the '{extra}' extra. Install it from tensordoc's folder: pip install '.[{extra}]'"
    )
