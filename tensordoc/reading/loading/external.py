"""The files beside an ONNX model that hold its weights."""

from collections.abc import Iterator, Sequence

from tensordoc import wording
from tensordoc.errors import TensordocError
from tensordoc.model import Finding
from tensordoc.reading.formats.header import Header
from tensordoc.reading.loading.parsed_files import Failures, for_each_file, stop_if_server_failed
from tensordoc.reading.sources.base import Folder, InMemory, Source
from tensordoc.reading.stored import File


def open_data(folder: Folder, model: str, header: Header) -> tuple[list[File], list[Finding]]:
    """Returns a File for each data file that the header names, and any warnings. An unreadable file is empty."""

    def attempt(name: str) -> Source | TensordocError:
        if folder.leads_outside(name, model):
            return TensordocError("it is a link that leads out of the model's folder. Put the file itself there.")
        try:
            return folder.open(name)
        except TensordocError as error:
            stop_if_server_failed(folder, name, error)
            return error

    names = [model[: model.rfind("/") + 1] + name for name in header.data_files]
    files, failures = [], Failures()
    for name, outcome in zip(names, for_each_file(folder, attempt, names), strict=True):
        if isinstance(outcome, TensordocError):
            failures[name] = outcome
        source = InMemory(b"") if isinstance(outcome, TensordocError) else outcome
        files.append(File(name=name, bytes=source.size, data_offset=0, source=source))
    return files, [*_unread(folder, failures), *_short(header, files, failures)]


def _unread(folder: Folder, failures: Failures) -> Iterator[Finding]:
    if absent := failures.absent():
        message = f"The weights in {wording.some(absent)} are missing. {folder.remedies['data_files']}"
        yield Finding("missing_data", message)
    if broken := failures.broken():
        yield Finding("missing_data", f"Cannot read the weights in {wording.some(broken)}: {failures[broken[0]]}")


def _short(header: Header, files: Sequence[File], failures: Failures) -> Iterator[Finding]:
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
