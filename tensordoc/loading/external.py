"""The files beside an ONNX model that hold its weights."""

from collections.abc import Iterator, Sequence

from tensordoc import wording
from tensordoc.errors import MissingFileError, TensordocError
from tensordoc.formats.header import Header
from tensordoc.loading.files import stop_if_server_failed
from tensordoc.model import File, Finding
from tensordoc.sources.base import Folder, InMemory, Source

_CONCURRENT_FILES = 8


def data_names(model: str, header: Header) -> list[str]:
    return [model[: model.rfind("/") + 1] + name for name in header.data_files]


def open_data(folder: Folder, model: str, header: Header) -> tuple[list[File], list[Finding]]:
    """One File for each that the header names. One that cannot be read is empty."""

    def attempt(name: str) -> Source | TensordocError:
        if folder.leads_outside(name, model):
            return TensordocError("it is a link that leads out of the model's folder. Put the file itself there.")
        try:
            return folder.open(name)
        except TensordocError as error:
            stop_if_server_failed(folder, name, error)
            return error

    from tensordoc.sources.concurrent import concurrently

    names = data_names(model, header)
    outcomes = concurrently(attempt, names, _CONCURRENT_FILES) if folder.remote else map(attempt, names)
    files, failures = [], {}
    for name, outcome in zip(names, outcomes, strict=True):
        if isinstance(outcome, TensordocError):
            failures[name] = outcome
        source = InMemory(b"") if isinstance(outcome, TensordocError) else outcome
        files.append(File(name=name, bytes=source.size, data_offset=0, source=source))
    return files, [*_unread(folder, failures), *_short(header, files, failures)]


def _unread(folder: Folder, failures: dict[str, TensordocError]) -> Iterator[Finding]:
    if absent := [name for name, error in failures.items() if isinstance(error, MissingFileError)]:
        message = f"The weights in {wording.some(absent)} are missing. {folder.remedies['data_files']}"
        yield Finding("missing_data", message)
    if broken := [name for name in failures if not isinstance(failures[name], MissingFileError)]:
        yield Finding("missing_data", f"Cannot read the weights in {wording.some(broken)}: {failures[broken[0]]}")


def _short(header: Header, files: Sequence[File], failures: dict[str, TensordocError]) -> Iterator[Finding]:
    lacking: dict[str, int] = {}
    for tensor in header.tensors:
        if tensor.file and (file := files[tensor.file - 1]).name not in failures:
            lacking[file.name] = max(lacking.get(file.name, 0), tensor.data_offset + tensor.bytes - file.bytes)
    if short := [name for name, count in lacking.items() if count]:
        message = (
            f"The weights in {wording.some(short)} are cut short: {wording.size(sum(lacking.values()))} missing "
            "from the end. Resume or repeat the download."
        )
        yield Finding("truncated", message)
