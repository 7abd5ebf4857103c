"""What a file is, from its first bytes, and what to tell someone whose file is not a model."""

import json
import re

from tensordoc import limits
from tensordoc.errors import TensordocError
from tensordoc.model import Finding
from tensordoc.reading.formats import sidecars, table
from tensordoc.reading.formats.header import Header
from tensordoc.reading.formats.sidecars import ShardIndex
from tensordoc.reading.sources.base import Source
from tensordoc.reading.sources.stream import Stream

# These formats are not read. Files with the first extensions are surely models, and the others may be.
UNREAD_MODELS = (
    ".h5",
    ".keras",
    ".tflite",
    ".mlmodel",
    ".nemo",
    ".pte",
    ".pt2",
    ".pdparams",
    ".ggml",
    ".llamafile",
)
_UNREAD_DATA = (".pkl", ".pickle", ".joblib", ".npy", ".npz", ".msgpack", ".hdf5", ".pb", ".ot")
# Extensions of weights, other than those of the preferred formats.
OTHER_WEIGHTS = (
    *(extension for extension in table.EXTENSIONS if extension not in table.PREFERRED_EXTENSIONS),
    *table.DATA_EXTENSIONS,
    *UNREAD_MODELS,
    *_UNREAD_DATA,
)
_SNIFF_BYTES = 4096
_FETCH_POINTER = "Fetch the real file with `git lfs pull`, or read it in place as hf://OWNER/REPO/FILE."
# It has no magic number: a count of entries comes first, and then the length and the name of a weight.
_LEGACY_IMATRIX = rb"(?s)..\0\0[^\0]\0\0\0[\w.]+\.weight"
_CONVERT_IMATRIX = (
    "this is an importance matrix in llama.cpp's legacy format (imatrix.dat), which tensordoc does not read. "
    "Convert it with `llama-imatrix -m MODEL.gguf --in-file FILE -o imatrix.gguf`."
)

# The first pattern that matches the start of the file wins.
_DIAGNOSES = (
    (rb"\Z", "the file is empty (0 bytes). The download never started: download it again."),
    (
        rb"\0{16}|\0+\Z",
        "the header is all zeros. The file was allocated but never written: let the download finish, or repeat it.",
    ),
    (rb"version https://git-lfs", f"this is a Git LFS pointer, not the model. {_FETCH_POINTER}"),
    (rb"# xet version", f"this is a Xet pointer, not the model. {_FETCH_POINTER}"),
    (
        rb"(?is)\s*<(?:!doctype|html|head|body|!--|\?xml|h1|meta|script|error)",
        "this is a web page (HTML or XML), not a model. The server sent an error or a login page: "
        "check the address and your access, then download it again.",
    ),
    (
        rb'(?is)\s*\{.{0,200}"(?:error|errors|message|detail)"\s*:',
        "this is a JSON error page, not a model. Read its message, then download the model again.",
    ),
    (
        rb'\s*[{\[]\s*["{\[\]}]',
        "this is a JSON file, not a model or a shard index. Give the model's file or folder.",
    ),
    (
        rb"\x80[\x02-\x05]",
        "this is a Python pickle, but not a whole one from torch.save, and tensordoc never unpickles anything. "
        "Use the model's safetensors release, or save its state dict with torch.save.",
    ),
    (
        rb"MZqFpD=|jartsr=",
        "this is a llamafile: a program with a GGUF model zipped inside it. Take the model out with "
        "`unzip FILE '*.gguf'`, which runs nothing, and give that file.",
    ),
    (
        rb"(?s).{257}ustar",
        "this is a tar archive. Unpack it first; if it is a checkpoint from PyTorch 0.1, save it again.",
    ),
    (
        rb"(?s)lmgg.{4}\xdc\x05\0\0",  # After its vocabulary's size come Whisper's 1,500 audio positions.
        "this is a Whisper speech recognition model in whisper.cpp's own format, which tensordoc does not read. "
        "It needs no converting: run it with whisper.cpp, as `whisper-cli -m FILE`.",
    ),
    (
        rb"lmgg|fmgg|tjgg|algg|ggml|ggmf|ggjt|ggla",
        "this is a legacy GGML file, from before GGUF. Get a GGUF release of the model, or convert it with "
        "llama.cpp's convert_llama_ggml_to_gguf.py.",
    ),
    (
        rb"\x00\x05\x16\x07",
        "this is a macOS ._ companion, which holds only Finder data. Give the file whose name lacks the ._ prefix.",
    ),
    (
        rb"(?s).{4}ORTM",
        "this is onnxruntime's own format (.ort), which tensordoc does not read. Use the ONNX model.",
    ),
    (rb"\x89HDF", "this is an HDF5 (Keras) file, which tensordoc does not read. Use its safetensors release."),
    (rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|7z\xbc\xaf|Rar!", "this is a compressed archive. Unpack it first."),
    (rb"(?s).{1,8}\Z", "the file ends before any header could: the download is incomplete. Download it again."),
)
_UNRECOGNISED = f"this is neither {table.titles('nor')}. Check that it is the model itself, and complete."


def parse(stream: Stream) -> Header | ShardIndex:
    start = stream.read_at(0, _SNIFF_BYTES)
    if re.match(_LEGACY_IMATRIX, start):  # Its count may look like the start of another format.
        raise TensordocError(_CONVERT_IMATRIX)
    if found := table.sniff(start):
        return _explain_joined(found.parse(stream), stream)
    text = start.decode(json.detect_encoding(start), "ignore").lstrip()
    if not text.startswith("<") and _may_be_index(text, stream):
        return sidecars.parse_index(stream)
    start = start.removeprefix(b"\xef\xbb\xbf")
    raise TensordocError(next((text for pattern, text in _DIAGNOSES if re.match(pattern, start)), _UNRECOGNISED))


def format_of(source: Source) -> table.Format | None:
    return table.sniff(source.read(0, _SNIFF_BYTES))


def holds_weights(source: Source) -> bool:
    """Only a preferred format counts. The others begin as any zip archive or protobuf might."""
    found = format_of(source)
    return found is not None and found.is_preferred


def _explain_joined(header: Header, stream: Stream) -> Header:
    """Rewords the warning about trailing bytes where they are another file of the same format."""
    if not any(warning.code == "trailing_bytes" for warning in header.warnings):
        return header
    end = max([header.data_offset, *(tensor.data_offset + tensor.bytes for tensor in header.tensors)])
    if not stream.source.serves_ranges:
        return header
    row, starts = table.FORMATS[header.format], (end, end + -end % header.alignment)
    if not any(row.sniff(stream.read_at(start, _SNIFF_BYTES)) for start in starts):
        return header
    merging = f", or merge them with `{row.merge_command}`" if row.merge_command else ""
    joined = Finding(
        "joined_files",
        f"Another {row.title} file begins after the last tensor, as when shards are joined with cat. Loaders "
        "cannot use the result, and only the first is described. Shards are whole files: keep them side by side "
        f"under their own names and give the first{merging}.",
    )
    return header._replace(warnings=[joined if each.code == "trailing_bytes" else each for each in header.warnings])


def _may_be_index(text: str, stream: Stream) -> bool:
    if '"weight_map"' in text:
        return True
    # Long metadata can push the map past the first bytes.
    return (
        text.startswith("{")
        and '"metadata"' in text
        and b'"weight_map"' in stream.read_at(0, min(stream.size, limits.JSON_BYTES.most))
    )
