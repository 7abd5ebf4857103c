"""Coverage-guided fuzzing of a header parser: PYTHONPATH=tests python -m helpers.fuzz FORMAT SECONDS

test_fuzz.py makes the same demand of fixed mutations.
"""

import contextlib
import json
import struct
import sys
import tempfile
from pathlib import Path


def seeds():
    from helpers.builders import entry, raw_gguf, raw_safetensors

    def number(value):
        return 4, struct.pack("<I", value)

    entries = [
        ("general.architecture", 8, "gemma3"),
        ("general.alignment", *number(32)),
        ("general.file_type", *number(7)),
        ("gemma3.block_count", *number(2)),
        ("gemma3.embedding_length", *number(32)),
        ("gemma3.attention.head_count", 9, struct.pack("<IQ2I", 4, 2, 4, 2)),
        ("gemma3.attention.sliding_window", *number(64)),
        ("tokenizer.ggml.tokens", 9, struct.pack("<IQQcQc", 8, 2, 1, b"a", 1, b"|")),
        ("tokenizer.ggml.bos_token_id", *number(1)),
        ("rows", 9, struct.pack("<IQIQf", 9, 1, 6, 1, 0.5)),
    ]
    tensors = [("blk.0.attn_q.weight", (32, 1), 8, 0), ("blk.1.ffn_up_exps.weight", (2, 1, 2), 0, 64)]
    lora = {
        "__metadata__": {"ss_network_dim": "2", "ss_tag_frequency": json.dumps({"a": {"b": 1}})},
        "lora_unet_blocks_0_q.alpha": entry(0, 2, [], "F16"),
        "lora_unet_blocks_0_q.lora_down.weight": entry(2, 10, [2, 2], "F16"),
        "lora_unet_blocks_0_q.lora_up.weight": entry(10, 18, [2, 2], "F16"),
    }
    packed = {
        "h.0.experts.1.qweight": entry(0, 8, [1, 2], "I32"),
        "h.0.experts.1.qzeros": entry(8, 12, [1, 1], "I32"),
        "h.0.experts.1.scales": entry(12, 16, [1, 2], "F16"),
    }
    return {
        "gguf": [raw_gguf(tensors, entries, bytes(80)), raw_gguf(tensors, entries[:3], bytes(80), version=1)],
        "safetensors": [raw_safetensors(lora, b"\x01" * 18), raw_safetensors(packed, bytes(16))],
        "pytorch": _pytorch_seeds(),
        "onnx": _onnx_seeds(),
    }


def _pytorch_seeds():
    import numpy as np

    from helpers.torch_files import Named, Storage, View, module, torch_legacy, torch_zip

    shared, vector = Storage(np.arange(6, dtype=np.float32)), np.ones(2, np.float16)
    training = {
        "state_dict": {
            "h.0.weight": View(shared, 0, (2, 3), (3, 1)),
            "h.1.weight": View(shared, 1, (2, 2), (1, 2)),
        },
        "optimizer": {"state": {0: {"exp_avg": vector}}, "param_groups": [{"lr": 0.1}]},
        "best": np.float64(0.5),
        "folder": Named("pathlib.PosixPath")("/", "a"),
    }
    whole = module("a.Net", modules={"fc": module("a.Linear", {"weight": vector}, {"mask": vector})}, sizes={1, 2})
    return [torch_zip({"w": vector, "step": 1}), torch_legacy(training), torch_legacy({"ema": whole}, protocol=4)]


def _onnx_seeds():
    import numpy as np

    from helpers.onnx_files import external, graph, node, onnx_bytes, typed

    quantised = onnx_bytes(
        [
            node("DequantizeLinear", ["7_quantized", "7_scale"], ["d"]),
            node("MatMul", ["x", "d"], ["y"], "/h.0/q/MatMul"),
            node("MatMulNBits", ["y", "8_Q4"], ["z"], "/h.1/q/M", domain="com.microsoft", K=4, N=1, bits=4),
        ],
        {"7": typed("7_quantized", "INT8", [[1, -2]]), "7_scale": np.float32(1), "8_Q4": np.ones((1, 2), np.uint8)},
        inputs=[("x", ["n", 1])],
    )
    branch = graph([node("Constant", [], ["c"], value=typed("", "FLOAT", [1])), node("Conv", ["x", "c"], ["y"])])
    branching = onnx_bytes(
        [node("If", ["x"], ["y"], then_branch=branch)], {"w": external("w", [2], "data", offset=0, length=8)}
    )
    return [quantised, branching]


def is_readable(path, content):
    """Whether it gave a report in every format. The only other outcome allowed is a TensordocError."""
    import tensordoc
    from tensordoc.documents.report.json import dumps
    from tensordoc.render.documents import render_reports

    path.write_bytes(content)
    try:
        checkpoint = tensordoc.read(path)
    except tensordoc.TensordocError:
        return False
    report = tensordoc.describe(checkpoint, detail=("full", "folded", None)[len(content) % 3])
    if checkpoint.traits.has_details:  # Views and varints have decoders of their own.
        with contextlib.suppress(tensordoc.TensordocError):
            report = tensordoc.describe(checkpoint, stats=True)
    json.loads(dumps(report.to_dict(arrays=True)))
    for language in ("markdown", "html", "text"):
        assert b"\x1b" not in render_reports(language, [report]).encode()
    return True


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["tensordoc"]):
        pass

    name, seconds = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        for position, seed in enumerate(seeds()[name]):
            (corpus / str(position)).write_bytes(seed)

        def attempt(content):
            if name == "safetensors" and b"}}" in content:  # Mend the length, or few mutants would get past it.
                content = struct.pack("<Q", max(content.rindex(b"}}") - 6, 0)) + content[8:]
            is_readable(Path(scratch, "model"), content)

        atheris.Setup([sys.argv[0], str(corpus), f"-max_total_time={seconds}", "-timeout=20"], attempt)
        atheris.Fuzz()
