"""Inputs for the tests: sound ones from the official writers, and byte by byte those that they refuse to write."""

import html
import json
import math
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
from markdown_it import MarkdownIt
from safetensors.numpy import save_file

import tensordoc

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PEBBLE = EXAMPLES / "pebble-Q4_0.gguf"
LOHA = EXAMPLES / "mossfox-loha.safetensors"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
BITS = {"F4": 4, "F6_E2M3": 6, "U8": 8, "I8": 8, "F16": 16, "BF16": 16, "I16": 16, "I64": 64, "C64": 64, "BOOL": 8}


def write_gguf(path, tensors=None, metadata=None, architecture="llama", **options):
    """A tensor is an array, or an array and the name of the type to quantise it to."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in (metadata or {}).items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        else:
            writer.add_key_value(
                key, *(value if isinstance(value, tuple) else (value, gguf.GGUFValueType.get_type(value)))
            )
    for name, tensor in (tensors or {}).items():
        if isinstance(tensor, tuple):
            kind = gguf.GGMLQuantizationType[tensor[1]]
            data = tensor[0] if tensor[0].dtype == np.uint8 else gguf.quants.quantize(tensor[0], kind)
            writer.add_tensor(name, data, raw_dtype=kind)
        else:
            writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_safetensors(path, tensors, metadata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path, metadata)
    return path


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def raw_gguf(tensors=(), entries=(), data=b"", version=3):
    """Tensors are (name, dimensions, type id, offset); entries are (key, type id, the value's bytes)."""
    count = "I" if version == 1 else "Q"

    def string(text):
        return struct.pack(f"<{count}", len(text.encode())) + text.encode()

    header = b"GGUF" + struct.pack(f"<I2{count}", version, len(tensors), len(entries))
    for key, type_id, value in entries:
        header += string(key) + struct.pack("<I", type_id) + (string(value) if isinstance(value, str) else value)
    for name, dimensions, type_id, offset in tensors:
        header += string(name) + struct.pack(
            f"<I{len(dimensions)}{count}IQ", len(dimensions), *dimensions, type_id, offset
        )
    return header + bytes(-len(header) % 32) + data


def raw_safetensors(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(begin, end, shape=None, dtype="U8"):
    return {"dtype": dtype, "shape": [end - begin] if shape is None else shape, "data_offsets": [begin, end]}


def write_layout(path, shapes, metadata=None, **configs):
    """A safetensors file whose weights are a hole. A shape may begin with its dtype; keywords name JSON files."""
    header, used = {"__metadata__": metadata} if metadata else {}, 0
    for name, shape in shapes.items():
        dtype, shape = (shape[0], shape[1:]) if shape and isinstance(shape[0], str) else ("F16", shape)
        size = math.prod(shape) * BITS.get(dtype, 8 if dtype.startswith("F8") else 32) // 8
        header[name] = entry(used, used + size, list(shape), dtype)
        used += size
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.truncate(file.write(raw_safetensors(header)) + used)
    for name, config in configs.items():
        (path.parent / f"{name}.json").write_text(json.dumps(config))
    return path


def mixture_of_experts(blocks, experts):
    shapes = {"model.embed_tokens.weight": (100, 16)}
    for block in range(blocks):
        shapes[f"model.layers.{block}.self_attn.q_proj.weight"] = (16, 16)
        shapes[f"model.layers.{block}.mlp.gate.weight"] = (experts, 16)
        shapes[f"model.layers.{block}.mlp.shared_experts.up_proj.weight"] = (8, 16)
        for expert in range(experts):
            for layer in ("up", "gate", "down"):
                shapes[f"model.layers.{block}.mlp.experts.{expert}.{layer}_proj.weight"] = (8, 16)
    return shapes


def document(path, **options):
    return tensordoc.describe(tensordoc.read(path), **options).to_dict()


def codes(findings):
    return [finding["code"] for finding in findings]


def table_rows(markdown):
    """Every table row as a reader sees it."""
    rows = re.findall(r"<tr>(.*?)</tr>", MARKDOWN.render(markdown), re.DOTALL)
    return [
        [html.unescape(re.sub("<[^>]+>", "", cell)) for cell in re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row)]
        for row in rows
    ]


def card_code(card, language="sh"):
    """The lines of a card's blocks of code."""
    return "".join(token.content for token in MARKDOWN.parse(card) if token.info == language).splitlines()


def command(*arguments):
    return [sys.executable, "-m", "tensordoc", *map(str, arguments)]


def run_process(*arguments, env=None, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, timeout=120, env={**os.environ, **(env or {})}, **options
    )
