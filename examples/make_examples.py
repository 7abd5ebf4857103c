"""Writes the example models and their reports. Their weights are random and their training metadata is invented."""

import contextlib
import json
import os
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save

from tensordoc.commands.main import main

HERE = Path(__file__).parent
WIDTH, HIDDEN, BLOCKS = 64, 128, 4
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(253))]
CHAT_TEMPLATE = """{% for message in messages %}
<|{{ message.role }}|>{{ message.content | trim }}</s>
{% endfor %}"""
# Each report's file, and the arguments that make it.
REPORTS = {
    "pebble-Q4_0.md": ["pebble-Q4_0.gguf", "--markdown"],
    "pebble-Q4_0.html": ["pebble-Q4_0.gguf", "--html"],
    "mossfox-loha.md": ["mossfox-loha.safetensors", "--markdown"],
    "pebble-card.md": ["card", "pebble-Q4_0.gguf", "pebble-Q8_0.gguf", "--repo=example/pebble", "--prompt-format"],
    "pebble-diff.md": ["diff", "pebble-Q8_0.gguf", "pebble-Q4_0.gguf", "--markdown"],
}


def write_pebble(label):
    """A tiny llama. Like a real recipe, its Q4_0 keeps more bits in a few places."""
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(HERE / f"pebble-{label}.gguf", "llama")
    writer.add_name("Pebble")
    writer.add_license("mit")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{label}"])
    writer.add_block_count(BLOCKS)
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_rope_freq_base(10000.0)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template(CHAT_TEMPLATE)

    def matrix(name, rows, columns, type_name=label):
        kind = gguf.GGMLQuantizationType[type_name]
        values = random.normal(0, 0.02, (rows, columns)).astype(np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quants.quantize(values, kind), raw_dtype=kind)

    matrix("token_embd", len(TOKENS), WIDTH, "Q8_0")
    writer.add_tensor("output_norm.weight", np.ones(WIDTH, np.float32))
    for block in range(BLOCKS):
        writer.add_tensor(f"blk.{block}.attn_norm.weight", np.ones(WIDTH, np.float32))
        for name, rows in (
            ("attn_q", WIDTH),
            ("attn_k", WIDTH // 2),
            ("attn_v", WIDTH // 2),
            ("attn_output", WIDTH),
        ):
            matrix(f"blk.{block}.{name}", rows, WIDTH)
        writer.add_tensor(f"blk.{block}.ffn_norm.weight", np.ones(WIDTH, np.float32))
        matrix(f"blk.{block}.ffn_gate", HIDDEN, WIDTH)
        matrix(f"blk.{block}.ffn_up", HIDDEN, WIDTH)
        matrix(f"blk.{block}.ffn_down", WIDTH, HIDDEN, "Q8_0" if block in (0, BLOCKS - 1) else label)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_loha(path):
    """A LoHa on a few attention layers with Stable Diffusion 1's shapes."""
    random = np.random.default_rng(1)
    modules = {f"lora_te_text_model_encoder_layers_{n}_self_attn_q_proj": (768, 768, 2) for n in (10, 11)}
    for block in ("down_blocks_0_attentions_0", "up_blocks_3_attentions_0"):
        for layer, inputs in (("attn1_to_q", 320), ("attn2_to_k", 768), ("attn2_to_v", 768)):
            modules[f"lora_unet_{block}_transformer_blocks_0_{layer}"] = (320, inputs, 4)
    tensors = {}
    for name, (outputs, inputs, rank) in modules.items():
        tensors[f"{name}.alpha"] = np.array(rank / 2, np.float16)
        for pair in ("hada_w1", "hada_w2"):
            tensors[f"{name}.{pair}_a"] = random.normal(0, 0.1, (outputs, rank)).astype(np.float16)
            tensors[f"{name}.{pair}_b"] = random.normal(0, 0.1, (rank, inputs)).astype(np.float16)
    buckets = {"0": {"resolution": [448, 576], "count": 120}, "1": {"resolution": [512, 512], "count": 280}}
    metadata = {
        "modelspec.title": "Mossfox",
        "modelspec.description": "An example with **random weights**. It draws nothing.",
        "modelspec.license": "MIT",
        "modelspec.trigger_phrase": "mossfox",
        "ss_network_module": "lycoris.kohya",
        "ss_network_args": json.dumps({"algo": "loha"}),
        "ss_network_dim": "4",
        "ss_network_alpha": "2.0",
        "ss_sd_model_name": "/models/v1-5-pruned.safetensors",
        "ss_steps": "2000",
        "ss_epoch": "10",
        "ss_learning_rate": "0.0001",
        "ss_optimizer": "AdamW8bit",
        "ss_resolution": "(512, 512)",
        "ss_dataset_dirs": json.dumps({"10_mossfox": {"n_repeats": 10, "img_count": 40}}),
        "ss_bucket_info": json.dumps({"buckets": buckets}),
        "ss_tag_frequency": json.dumps({"10_mossfox": {"mossfox": 40, "forest": 27, "watercolor": 18, "night": 6}}),
    }
    path.write_bytes(with_metadata(save(tensors), metadata))


def with_metadata(saved, metadata):
    """The safetensors library would write the keys in a new order each time."""
    data_start = 8 + int.from_bytes(saved[:8], "little")
    header = json.dumps({"__metadata__": metadata} | json.loads(saved[8:data_start]), separators=(",", ":"))
    header += " " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header.encode() + saved[data_start:]


if __name__ == "__main__":
    os.chdir(HERE)
    write_pebble("Q4_0")
    write_pebble("Q8_0")
    write_loha(HERE / "mossfox-loha.safetensors")
    for file_name, arguments in REPORTS.items():
        with open(file_name, "w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
            main(arguments)
