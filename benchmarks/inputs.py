"""Models to time: real shapes and header sizes, with invented tokens and random or no weights."""

import json
import math
import random
import struct
import sys
from pathlib import Path

import gguf
import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for its writers of PyTorch and ONNX files

LETTERS = "etaoinshrdlu"


def _words(count: int, seed: int) -> list[str]:
    chance = random.Random(seed)
    return ["Ġ" * (n % 2) + "".join(chance.choices(LETTERS, k=chance.randint(2, 10))) for n in range(count)]


def finish(writer: gguf.GGUFWriter) -> Path:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.path


def _with_vocabulary(path: Path, tokens: int) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(_words(tokens, 0))
    writer.add_token_types([1] * tokens)
    writer.add_token_merges([f"{word[:2]} {word[2:]}" for word in _words(tokens, 1)])
    writer.add_eos_token_id(2)
    return writer


def small_model(path: Path) -> Path:
    """The shapes, types and vocabulary size of SmolLM2-135M in Q4_K_M."""
    writer = _with_vocabulary(path, 49_152)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    for key, value in (("block_count", 30), ("embedding_length", 576), ("attention.head_count", 9)):
        writer.add_uint32(f"llama.{key}", value)
    chance = np.random.default_rng(0)

    def matrix(name: str, rows: int, columns: int, type_name: str) -> None:
        kind = gguf.GGMLQuantizationType[type_name]
        block, size = gguf.GGML_QUANT_SIZES[kind]
        # Bytes below 0x3c keep every half-precision scale finite.
        data = chance.integers(0, 0x3C, (rows, columns // block * size), np.uint8)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)

    matrix("token_embd", 49_152, 576, "Q8_0")
    writer.add_tensor("output_norm.weight", np.ones(576, np.float32))
    for n in range(30):
        for name, rows in (
            ("attn_q", 576),
            ("attn_k", 192),
            ("attn_output", 576),
            ("ffn_gate", 1536),
            ("ffn_up", 1536),
        ):
            matrix(f"blk.{n}.{name}", rows, 576, "Q5_0")
        matrix(f"blk.{n}.attn_v", 192, 576, "Q8_0" if n < 14 else "Q5_0")
        matrix(f"blk.{n}.ffn_down", 576, 1536, "Q6_K" if n < 14 else "Q4_K")
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{n}.{name}.weight", np.ones(576, np.float32))
    return finish(writer)


def vocabulary(path: Path, tokens: int) -> Path:
    writer = _with_vocabulary(path, tokens)
    writer.add_tensor("token_embd.weight", np.ones((4, 8), np.float32))
    return finish(writer)


def _sparse_safetensors(path: Path, shapes: dict[str, list[int]], metadata: dict[str, str] | None = None) -> Path:
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    used = 0
    for name in sorted(shapes):
        size = 2 * math.prod(shapes[name])
        header[name] = {"dtype": "BF16", "shape": shapes[name], "data_offsets": [used, used + size]}
        used += size
    text = json.dumps(header, separators=(",", ":")).encode()
    path.parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        file.truncate(file.write(struct.pack("<Q", len(text)) + text) + used)
    return path


def experts(path: Path, blocks: int) -> Path:
    """With 61 blocks, the names of DeepSeek-V3's 45,395 tensors. The shapes are small, to spare the disk."""
    attention = (
        "q_a_proj",
        "q_a_layernorm",
        "q_b_proj",
        "kv_a_proj_with_mqa",
        "kv_a_layernorm",
        "kv_b_proj",
        "o_proj",
    )
    names = ["lm_head.weight", "model.embed_tokens.weight", "model.norm.weight"]
    for block in range(blocks):
        networks = ["mlp"] if block < 3 else ["mlp.shared_experts", *(f"mlp.experts.{n}" for n in range(256))]
        layers = ["input_layernorm", "post_attention_layernorm", *(f"self_attn.{layer}" for layer in attention)]
        layers += [f"{network}.{side}_proj" for network in networks for side in ("gate", "up", "down")]
        endings = [f"{layer}.weight" for layer in layers]
        endings += ["mlp.gate.weight", "mlp.gate.e_score_correction_bias"] if block >= 3 else []
        names += [f"model.layers.{block}.{ending}" for ending in endings]
    return _sparse_safetensors(path, {name: [1024, 1024] for name in names})


def large_pytorch(path: Path) -> Path:
    """A Llama of 48 blocks in 20 GB, nearly all of it a hole."""
    from helpers.torch_files import write_sparse_torch

    shapes = {"model.embed_tokens.weight": (32_000, 4096), "lm_head.weight": (32_000, 4096)}
    layers = {f"self_attn.{side}_proj": (4096, 4096) for side in "qkvo"}
    layers |= {"mlp.gate_proj": (11_008, 4096), "mlp.up_proj": (11_008, 4096), "mlp.down_proj": (4096, 11_008)}
    layers |= {"input_layernorm": (4096,), "post_attention_layernorm": (4096,)}
    shapes |= {f"model.layers.{n}.{layer}.weight": shape for n in range(48) for layer, shape in layers.items()}
    return write_sparse_torch(path, shapes)


def onnx_encoder(path: Path) -> Path:
    """The matrices of all-MiniLM-L6-v2, and about as many nodes."""
    from helpers.onnx_files import node, write_onnx

    layers = {f"attention/self/{side}": (384, 384) for side in ("query", "key", "value")}
    layers |= {"attention/output/dense": (384, 384), "intermediate/dense": (384, 1536), "output/dense": (1536, 384)}
    nodes, tensors = [], {"embeddings.word_embeddings.weight": np.ones((30_522, 384), np.float32)}
    for block in range(6):
        for layer, shape in layers.items():
            scope, name = f"/encoder/layer.{block}/{layer}", f"onnx::MatMul_{len(tensors)}"
            tensors[name] = np.ones(shape, np.float32)
            nodes.append(node("MatMul", ["x", name], [f"{scope}/0"], f"{scope}/MatMul"))
            nodes += [
                node("Add", [f"{scope}/{n}", "x"], [f"{scope}/{n + 1}"], f"{scope}/Add_{n}") for n in range(21)
            ]
    return write_onnx(path, nodes, tensors)


def shards(folder: Path, count: int) -> Path:
    weight_map = {}
    for n in range(count):
        name = f"model-{n + 1:05}-of-{count:05}.safetensors"
        shapes = {f"model.layers.{n}.self_attn.{side}_proj.weight": [64, 64] for side in "qkvo"}
        _sparse_safetensors(folder / name, shapes)
        weight_map |= dict.fromkeys(shapes, name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return folder


def metadata(path: Path, keys: int) -> Path:
    return _sparse_safetensors(path, {"w": [64]}, {f"key.{n}": word for n, word in enumerate(_words(keys, 2))})


def _kohya_layers() -> list[dict[str, tuple[int, int]]]:
    """The layers that kohya's trainers adapt in SDXL, Flux.1 and Wan, each with its outputs and inputs."""
    sdxl, flux, wan = {}, {}, {}
    depths = {f"input_blocks_{n}_1": (2, 640) for n in (4, 5)} | {
        f"output_blocks_{n}_1": (2, 640) for n in (3, 4, 5)
    }
    deep = (
        "input_blocks_7",
        "input_blocks_8",
        "middle_block",
        "output_blocks_0",
        "output_blocks_1",
        "output_blocks_2",
    )
    for stage, (depth, width) in (depths | {f"{name}_1": (10, 1280) for name in deep}).items():
        layers = {f"attn{n}_to_{side}": (width, width) for n in (1, 2) for side in ("q", "k", "v", "out_0")}
        layers |= {"attn2_to_k": (width, 2048), "attn2_to_v": (width, 2048)}
        layers |= {"ff_net_0_proj": (8 * width, width), "ff_net_2": (width, 4 * width)}
        sdxl |= {f"{stage}_transformer_blocks_{n}_{name}": layers[name] for n in range(depth) for name in layers}
        sdxl |= {f"{stage}_proj_{side}": (width, width) for side in ("in", "out")}
    double = {"attn_qkv": (3, 1), "attn_proj": (1, 1), "mlp_0": (4, 1), "mlp_2": (1, 4), "mod_lin": (6, 1)}
    single = {"linear1": (7, 1), "linear2": (1, 5), "modulation_lin": (3, 1)}
    for side in ("img", "txt"):
        flux |= {f"double_blocks_{n}_{side}_{name}": double[name] for n in range(19) for name in double}
    flux |= {f"single_blocks_{n}_{name}": single[name] for n in range(38) for name in single}
    flux = {name: (3072 * outputs, 3072 * inputs) for name, (outputs, inputs) in flux.items()}
    for n in range(40):
        wan |= {f"blocks_{n}_{kind}_attn_{side}": (5120, 5120) for kind in ("self", "cross") for side in "qkvo"}
        wan |= {f"blocks_{n}_ffn_0": (13_824, 5120), f"blocks_{n}_ffn_2": (5120, 13_824)}
    return [sdxl, flux, wan]


def loras(folder: Path, count: int) -> Path:
    """Three families at five ranks, each file with a name and caption tags of its own."""
    families = _kohya_layers()
    for n in range(count):
        rank, shapes = (4, 8, 16, 32, 64)[n % 5], {}
        for layer, (outputs, inputs) in families[n % 3].items():
            parts = {"alpha": [], "lora_down.weight": [rank, inputs], "lora_up.weight": [outputs, rank]}
            shapes |= {f"lora_unet_{layer}.{part}": shape for part, shape in parts.items()}
        tags = {word: uses for uses, word in enumerate(_words(200, n), 1)}
        about = {"ss_output_name": f"lora-{n}", "ss_tag_frequency": json.dumps({"images": tags})}
        _sparse_safetensors(folder / f"lora-{n}.safetensors", shapes, about)
    return folder
