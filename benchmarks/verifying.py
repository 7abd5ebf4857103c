"""Times diff --verify beside a comparison that reads the same values and judges nothing."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from inputs import finish
from packed import write
from racing import BIN, Job, race

ONLY_READING = """
import sys, tensordoc
from tensordoc.verdicts.difference import verdict
from tensordoc.weights import rounding
rounding.Probe.look = lambda *_: None
verdict.Verdict = lambda *_: None
print(len(tensordoc.diff(*sys.argv[1:], values=True).to_dict()["values"]), "read")
"""
WIDTH, INNER, HEADS, BLOCKS, TOKENS = 2048, 7424, 16, 8, 2048
IN_BLOCKS = {
    **{f"self_attn.{letter}_proj": (f"attn_{letter}", (WIDTH, WIDTH)) for letter in "qkv"},
    "self_attn.o_proj": ("attn_output", (WIDTH, WIDTH)),
    **{f"mlp.{word}_proj": (f"ffn_{word}", (INNER, WIDTH)) for word in ("gate", "up")},
    "mlp.down_proj": ("ffn_down", (WIDTH, INNER)),
    "input_layernorm": ("attn_norm", (WIDTH,)),
    "post_attention_layernorm": ("ffn_norm", (WIDTH,)),
}
LAYERS = {"model.embed_tokens": ("token_embd", (TOKENS, WIDTH)), "model.norm": ("output_norm", (WIDTH,))}
LAYERS |= {
    f"model.layers.{block}.{name}": (f"blk.{block}.{converted}", shape)
    for block in range(BLOCKS)
    for name, (converted, shape) in IN_BLOCKS.items()
}


def _weights(change: float) -> dict[tuple[int, ...], np.ndarray]:
    """Each shape gets one array of values that bfloat16 holds."""
    found = {}
    for shape in {shape for _, shape in LAYERS.values()}:
        base, noise = (np.random.default_rng(seed).standard_normal(shape, np.float32) for seed in (0, 1))
        found[shape] = ((0.02 * (base + change * noise)).view(np.uint32) & 0xFFFF0000).view(np.float32)
    return found


def _source(folder: Path, change: float = 0) -> Path:
    folder.mkdir()
    config = {"model_type": "llama", "num_hidden_layers": BLOCKS, "hidden_size": WIDTH, "intermediate_size": INNER}
    config |= {"num_attention_heads": HEADS, "rms_norm_eps": 1e-5, "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config))
    data = {shape: (each.view(np.uint32) >> 16).astype(np.uint16) for shape, each in _weights(change).items()}
    write(
        folder / "model.safetensors",
        {f"{name}.weight": ("BF16", data[shape]) for name, (_, shape) in LAYERS.items()},
    )
    return folder


def _conversion(path: Path, type_name: str, permutes: bool = True) -> Path:
    writer, kind, weights = gguf.GGUFWriter(path, "llama"), gguf.GGMLQuantizationType[type_name], _weights(0)
    writer.add_block_count(BLOCKS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(INNER)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    stored = {shape: gguf.quants.quantize(each, kind) for shape, each in weights.items() if shape[1:]}
    for name, shape in LAYERS.values():
        data = stored.get(shape, weights[shape])
        if permutes and name.endswith(("attn_q", "attn_k")):
            data = data.reshape(HEADS, 2, -1, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind if shape[1:] else None)
    return finish(writer)


def _race(title: str, source: Path, other: Path, proof: str) -> None:
    reading = Job("reading the values", [sys.executable, "-c", ONLY_READING, source, other], f"{len(LAYERS)} read")
    command = [BIN / "tensordoc", "diff", source, other, "--verify", "--json"]
    race(
        f"500M weights against {title}",
        reading,
        Job("tensordoc diff --verify", command, proof, status=int("Not" in proof)),
        seconds_each=8,
    )


def verifying(scratch: Path) -> None:
    source, converted = _source(scratch / "source"), scratch / "converted.gguf"
    for type_name in ("F16", "Q4_0"):
        _race(
            f"a sound conversion to {type_name}", source, _conversion(converted, type_name), "A faithful conversion"
        )
    _race(
        "rows that are not permuted",
        source,
        _conversion(converted, "F16", permutes=False),
        "Not a faithful conversion: the rows",
    )
    converted.unlink()
    _race("a fine-tune", source, _source(scratch / "tuned", 0.05), "Not the same model: every tensor")
