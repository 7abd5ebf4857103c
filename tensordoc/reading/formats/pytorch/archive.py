"""The zip layout: a pickle, and an entry for each storage."""

import struct
import zipfile
import zlib
from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

from tensordoc import limits, wording
from tensordoc.errors import NotAModelError, TensordocError
from tensordoc.model import Finding
from tensordoc.reading.formats.header import cut_short, damaged
from tensordoc.reading.formats.pytorch.opcodes import check_opcodes, read_pickle
from tensordoc.reading.formats.pytorch.pickles import Mentions, PickledObject, load
from tensordoc.reading.formats.pytorch.unpickled import Stored, Unpickled
from tensordoc.reading.sources.base import Source
from tensordoc.reading.sources.stream import Stream

_LOCAL_HEADER = struct.Struct("<4s4xH16xHH")  # signature, compression, lengths of the name and the extra field
_SIGNATURE = b"PK\x03\x04"
_LONGEST_LOCAL_HEADER = 1024  # bytes, as torch writes it
_CONSTANT = "constant "
_HAS_DESCRIPTOR = 8  # a flag: the data is followed by its checksum and sizes
_ZIP_ERRORS = (zipfile.BadZipFile, struct.error, OSError, ValueError, RuntimeError, OverflowError)
# Other archives are told by how the name of one of their entries ends.
_OTHER_ARCHIVES = {
    ("archive_format", "serialized_exported_program.json"): "a program from torch.export (.pt2)",
    (".data/extern_modules",): "a torch.package archive",
    ("model.json",): "TorchScript from before PyTorch 1.3",
    (".npy",): "a NumPy archive (.npz)",
    ("model.weights.h5",): "a Keras model",
}
_TORCHSCRIPT = Finding(
    "torchscript",
    "This is TorchScript. Its tensors are described; its code, which runs when the model does, is not read.",
)
_JOINED = Finding(
    "joined_files",
    "Other data comes before this archive, as when shards are joined with cat, and only the last archive is "
    "described. Shards are separate files: download them again, and keep them side by side.",
)


class _DirectoryReader(Stream):
    """zipfile reads the whole directory at once, at whatever size the archive declares."""

    def read(self, length: int | None = -1) -> bytes:
        limits.ZIP_DIRECTORY_BYTES.check(min(length or 0, self.size))
        return super().read(length)


def read_archive(stream: Stream, mentions: Mentions) -> Unpickled:
    try:
        archive = zipfile.ZipFile(_DirectoryReader(stream.source))
    except _ZIP_ERRORS:
        return _without_directory(stream, mentions)
    entries = _entries(archive.infolist())
    root = _load(stream, entries["data.pkl"], mentions)
    folders = {"data/": ""}  # and what sets their storages' keys apart
    is_script = "constants.pkl" in entries
    if is_script:
        root = _with_constants(root, stream, entries["constants.pkl"], mentions)
        folders["constants/"] = _CONSTANT
    wanted = {
        mark + name.removeprefix(folder): entry
        for name, entry in entries.items()
        for folder, mark in folders.items()
        if name.startswith(folder)
    }
    starts = _data_starts(stream.source, list(wanted.values()), archive)
    storages = {
        key: Stored(start=start, bytes=entry.file_size, is_compressed=entry.compress_type != zipfile.ZIP_STORED)
        for (key, entry), start in zip(wanted.items(), starts, strict=True)
    }
    is_joined = min(entry.header_offset for entry in archive.infolist()) > 0
    return Unpickled(
        root=root,
        storages=storages,
        is_big_endian="byteorder" in entries and _content(stream, entries["byteorder"], 3) == b"big",
        warnings=(_JOINED,) if is_joined else (),
        notes=(_TORCHSCRIPT,) if is_script else (),
    )


def _entries(listed: Sequence[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    """Returns the entries by their names within the archive's one folder."""
    names = [entry.filename for entry in listed]
    pickles = [name for name in names if name.endswith("/data.pkl") and name.count("/") == 1]
    if not pickles:
        for endings, what in _OTHER_ARCHIVES.items():
            if any(name.endswith(endings) for name in names):
                raise NotAModelError(f"this is {what}, which tensordoc does not read. Use the model's state dict.")
        held = wording.some([wording.shorten(name, 80) for name in names]) or "nothing"
        raise NotAModelError(f"this is a zip archive of {held}, and no PyTorch checkpoint. Unpack it first.")
    # Readers differ on which of two such entries they take, so the imports that are listed could be the wrong ones.
    if len(pickles) > 1 or len({name.lower() for name in names}) < len(names):
        raise damaged("its zip archive has two entries of one name")
    if any(entry.header_offset < 0 for entry in listed):
        raise damaged("its zip directory points outside the file")
    folder = pickles[0].removesuffix("data.pkl")
    return {entry.filename.removeprefix(folder): entry for entry in listed if entry.filename.startswith(folder)}


def _load(stream: Stream, entry: zipfile.ZipInfo, mentions: Mentions) -> Any:
    limits.PICKLE_BYTES.check(entry.file_size)
    data = _content(stream, entry, entry.file_size)
    check_opcodes(data)
    return load(data, mentions)


def _content(stream: Stream, entry: zipfile.ZipInfo, most: int) -> bytes:
    """This avoids zipfile, which refuses the blank checksums that torch can be told to write."""
    start = _data_start(entry.header_offset, stream.read_at(entry.header_offset, _LOCAL_HEADER.size))
    if entry.compress_type == zipfile.ZIP_STORED:
        return stream.read_at(start, min(most, entry.file_size))
    limits.PICKLE_BYTES.check(entry.compress_size)
    try:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read_at(start, entry.compress_size), most or 1)
    except zlib.error as error:
        raise damaged("its pickle cannot be decompressed") from error


def _with_constants(root: Any, stream: Stream, entry: zipfile.ZipInfo, mentions: Mentions) -> Any:
    """Freezing a TorchScript module turns its weights into constants, which have a pickle of their own."""
    known = len(mentions.persistent)
    constants = _load(stream, entry, mentions)
    for node in mentions.persistent[known:]:
        node.name = _CONSTANT
    if type(root) is PickledObject and type(root.state) is PickledObject and len(mentions.persistent) > known:
        root.state.pairs = [*root.state.pairs, ("constants", constants)]
    return root


def _data_start(header_offset: int, header: bytes) -> int:
    if len(header) < _LOCAL_HEADER.size or not header.startswith(_SIGNATURE):
        raise damaged(f"its zip directory points to byte {header_offset:,}, where no entry starts")
    _, _, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    return int(header_offset + _LOCAL_HEADER.size + name_length + extra_length)


def _data_starts(source: Source, entries: Sequence[zipfile.ZipInfo], archive: zipfile.ZipFile) -> list[int]:
    """Only an entry's own header says where its data starts, and far away each would cost a request.

    So there, each start is worked out from where the next entry begins, and a few are checked.
    """

    def read(chosen: Sequence[zipfile.ZipInfo]) -> list[int]:
        headers = source.read_scattered(
            [(min(entry.header_offset, source.size), _LOCAL_HEADER.size) for entry in chosen]
        )
        return [_data_start(entry.header_offset, header) for entry, header in zip(chosen, headers, strict=True)]

    if not source.is_slow or not entries:
        return read(entries)
    offsets = sorted({archive.start_dir, *(entry.header_offset for entry in archive.infolist())})
    following = dict(pairwise(offsets))
    inferred = {
        entry: following.get(entry.header_offset, 0) - _descriptor_bytes(entry) - entry.compress_size
        for entry in entries
    }
    sample = list(dict.fromkeys((entries[0], entries[-1], max(entries, key=attrgetter("file_size")))))
    are_near = all(0 < start - entry.header_offset < _LONGEST_LOCAL_HEADER for entry, start in inferred.items())
    if are_near and read(sample) == [inferred[entry] for entry in sample]:
        return list(inferred.values())
    return read(entries)


def _descriptor_bytes(entry: zipfile.ZipInfo) -> int:
    if not entry.flag_bits & _HAS_DESCRIPTOR:
        return 0
    return 24 if max(entry.file_size, entry.header_offset) >= 0xFFFFFFFF else 16


def _without_directory(stream: Stream, mentions: Mentions) -> Unpickled:
    """The directory comes last, so a cut file lacks it. The pickle comes first, and still has the names."""
    header = stream.read_at(0, _LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size:
        raise cut_short(stream.size, _LOCAL_HEADER.size)
    _, compression, name_length, _ = _LOCAL_HEADER.unpack(header)
    name = stream.read_at(_LOCAL_HEADER.size, name_length)
    if compression != zipfile.ZIP_STORED or not name.endswith(b"/data.pkl"):
        raise TensordocError(
            "this zip archive lacks the directory at its end, so it is cut short or damaged. Download it again."
        )
    return Unpickled(root=load(read_pickle(stream, _data_start(0, header)), mentions), storages=None)
