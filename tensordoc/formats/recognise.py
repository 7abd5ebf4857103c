"""What a file is, from its first bytes, and what to tell someone whose file is not a model."""

import json
import re

from tensordoc import limits
from tensordoc.errors import TensordocError
from tensordoc.formats import sidecars, table
from tensordoc.formats.header import Header
from tensordoc.formats.sidecars import Index
from tensordoc.sources.base import Source
from tensordoc.sources.stream import Stream

# Extensions of weights in formats that tensordoc does not read.
OTHER_WEIGHTS = (
    *(".bin", ".ckpt", ".pt", ".pth", ".pt2", ".pte", ".pkl", ".pickle", ".joblib", ".npy", ".npz", ".msgpack"),
    *(".onnx", ".onnx_data", ".h5", ".hdf5", ".keras", ".pb", ".tflite", ".mlmodel", ".pdparams", ".nemo", ".ot"),
    *(".ggml", ".llamafile"),
)
_SNIFF_BYTES = 4096
_FETCH_POINTER = "Fetch the real file with `git lfs pull`, or read it in place as hf://OWNER/REPO/FILE."
_CONVERT = "tensordoc never unpickles anything: use the model's safetensors or GGUF release, or convert it."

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
    (rb"PK\x03\x04", f"this is a zip archive, most likely a PyTorch checkpoint. {_CONVERT}"),
    (rb"\x80[\x02-\x05]", f"this is a Python pickle, most likely a PyTorch checkpoint. {_CONVERT}"),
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
        rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]",
        "this is an ONNX model, which tensordoc does not read. Use its safetensors or GGUF release.",
    ),
    (rb"\x89HDF", "this is an HDF5 (Keras) file, which tensordoc does not read. Use its safetensors release."),
    (rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|7z\xbc\xaf|Rar!", "this is a compressed archive. Unpack it first."),
    (rb"(?s).{1,8}\Z", "the file ends before any header could: the download is incomplete. Download it again."),
)
_UNRECOGNISED = "this is neither a GGUF nor a safetensors file. Check that it is the model itself, and complete."


def parse(stream: Stream) -> Header | Index:
    start = stream.read_at(0, _SNIFF_BYTES)
    if found := table.sniff(start):
        return found.parse(stream)
    text = start.decode(json.detect_encoding(start), "ignore").lstrip()
    if not text.startswith("<") and _may_be_index(text, stream):
        return sidecars.parse_index(stream)
    start = start.removeprefix(b"\xef\xbb\xbf")
    raise TensordocError(next((text for pattern, text in _DIAGNOSES if re.match(pattern, start)), _UNRECOGNISED))


def holds_weights(source: Source) -> bool:
    return table.sniff(source.read(0, _SNIFF_BYTES)) is not None


def _may_be_index(text: str, stream: Stream) -> bool:
    if '"weight_map"' in text:
        return True
    # Long metadata can push the map past the first bytes.
    return (
        text.startswith("{")
        and '"metadata"' in text
        and b'"weight_map"' in stream.read_at(0, min(stream.size, limits.JSON_BYTES.most))
    )
