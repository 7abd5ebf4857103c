"""What a model needs, and the figures that its shapes contradict. tests/snippets has the loaders judge the same."""

import numpy as np
import pytest
from onnx import TensorProto

from helpers import layouts
from helpers.builders import codes, document, noise, ones, write_gguf, write_layout
from helpers.onnx_files import node, write_onnx

MODEL, EXPERTS = layouts.language_model(2), layouts.language_model(2, with_experts=(0, 1))
MIXTRAL = {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 32}
FP8 = {"quantization_config": {"quant_method": "fp8"}}
GPTQ = {"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 32}}
PICTURES = {"architectures": ["LlavaForConditionalGeneration"], "vision_config": {"num_hidden_layers": 2}}


def without(part, shapes=MODEL):
    return {name: shape for name, shape in shapes.items() if part not in name}


def projections(change):
    shapes = without("_proj")
    for name in MODEL.keys() - shapes.keys():
        shapes |= {name.removesuffix("weight") + part: shape for part, shape in change(*MODEL[name]).items()}
    return shapes


PACKED = projections(
    lambda rows, columns: {
        "qweight": ("I32", columns // 8, rows),
        "scales": (columns // 32, rows),
        "qzeros": ("I32", columns // 32, rows // 8),
    }
)
CAST = projections(lambda *shape: {"weight": ("F8_E4M3", *shape)})
SCALED = projections(lambda *shape: {"weight": ("F8_E4M3", *shape), "weight_scale_inv": (1, 1)})
WRAPPED = projections(
    lambda rows, columns: {
        "base_layer.weight": (rows, columns),
        "lora_A.default.weight": (2, columns),
        "lora_B.default.weight": (rows, 2),
    }
)
QWEN = {
    name.replace("gate_proj", "w1").replace("up_proj", "w2").replace("down_proj", "c_proj"): shape
    for name, shape in MODEL.items()
}
QWEN = {name.replace("self_attn", "attn"): shape for name, shape in QWEN.items()}
CASES = {
    "embedding": (without("embed"), {}, "missing_tensor", "model.embed_tokens.weight"),
    "final norm": (without("model.norm"), {}, "missing_tensor", "model.norm.weight"),
    "gate": (without("gate_proj"), {}, "missing_tensor", "mlp.gate_proj.weight in every block"),
    "unknown model": (without("o_proj"), {"model_type": "novel"}, "missing_tensor", "o_proj"),
    "pruned": (without("1.self_attn"), {}, "missing_tensor", "q_proj.weight in block 1"),
    "pruned by its own code": (without("1.self_attn"), {"auto_map": {}}, None, ""),
    "no gate by design": (without("gate_proj"), {"model_type": "arcee"}, None, ""),
    "Qwen's names": (QWEN, {"model_type": "qwen"}, None, ""),
    "blocks": (MODEL, {"num_hidden_layers": 1}, "extra_blocks", "2 blocks, where config.json declares num_hidden"),
    "heads": (MODEL, {"num_key_value_heads": 8}, "heads_mismatch", "k_proj.weight has 16 outputs"),
    "head size": (MODEL, {"head_dim": 16}, "heads_mismatch", "head_dim = 16, which needs 32"),
    "network": (MODEL, {"intermediate_size": 128}, "feed_forward_mismatch", "160 inputs"),
    "experts": (EXPERTS, MIXTRAL | {"num_local_experts": 8}, "experts_mismatch", "4 experts"),
    "expert width": (EXPERTS, MIXTRAL | {"intermediate_size": 48}, "feed_forward_mismatch", "32 inputs"),
    "sound experts": (EXPERTS, MIXTRAL, None, ""),
    "packed heads": (PACKED, GPTQ | {"num_key_value_heads": 4}, "heads_mismatch", "k_proj.qweight has 16 outputs"),
    "sound packed": (PACKED, GPTQ, None, ""),
    "undeclared packing": (PACKED, {}, "quantization_mismatch", "has no quantization_config"),
    "plain weights": (MODEL, GPTQ, "quantization_mismatch", "no weight is quantised"),
    "lost scales": (CAST, FP8, "missing_scales", "14 of 14"),
    "plain cast": (CAST, {}, None, ""),
    "sound scales": (SCALED, FP8, None, ""),
    "tower": (MODEL, PICTURES, "missing_tower", "2 vision blocks"),
    "unmerged": (WRAPPED, {}, "unmerged_adapter", "base_layer"),
}


def report(folder, shapes, config, **options):
    return document(
        write_layout(folder / "model.safetensors", shapes, config=layouts.config(2, **config)), **options
    )


@pytest.mark.parametrize(("shapes", "config", "code", "text"), CASES.values(), ids=CASES)
def test_each_fault_has_its_one_warning(tmp_path, shapes, config, code, text):
    found = report(tmp_path, shapes, config)["warnings"]
    assert codes(found) == ([code] if code else [])
    assert all(text in warning["message"] for warning in found)


@pytest.mark.parametrize(
    "wrong",
    [
        {"num_key_value_heads": 8, "head_dim": 8},
        {"num_attention_heads": 4, "head_dim": 8},
        {"head_dim": 16},
        {"intermediate_size": 128},
        {"num_hidden_layers": 1},
        {"num_hidden_layers": 3},
        {"hidden_size": 128, "head_dim": 8},
    ],
)
def test_the_figures_follow_the_shapes(tmp_path, wrong):
    sound, broken = report(tmp_path / "a", MODEL, {}), report(tmp_path / "b", MODEL, wrong)
    for figure in ("layers", "width", "heads", "kv_heads", "head_size", "feed_forward_width"):
        assert broken["hyperparameters"][figure] == sound["hyperparameters"][figure]
    assert broken["memory"]["kv_cache_bytes"] == sound["memory"]["kv_cache_bytes"]


def test_heads_that_the_shapes_leave_open_are_not_given(tmp_path):
    figures = report(tmp_path, MODEL, {"num_attention_heads": 6, "num_key_value_heads": 3})["hyperparameters"]
    assert (figures["heads"], figures["kv_heads"]) == (None, None)


def test_a_model_that_will_not_load_is_not_said_to_fit(tmp_path):
    assert report(tmp_path / "a", MODEL, {}, budget=2**33)["budget"]["fits"] is True
    assert report(tmp_path / "b", without("model.norm"), {}, budget=2**33)["budget"]["fits"] is None


@pytest.mark.parametrize(("to", "expected"), [(TensorProto.FLOAT, ["type_clash"]), (TensorProto.FLOAT16, [])])
def test_the_types_of_an_operators_inputs_must_agree(tmp_path, to, expected):
    nodes = [node("Cast", ["x"], ["cast"], to=to), node("Relu", ["cast"], ["a"]), node("MatMul", ["a", "w"], ["y"])]
    path = write_onnx(tmp_path / "m.onnx", nodes, {"w": ones(4, 4, dtype=np.float16)}, inputs=[("x", [1, 4])])
    assert codes(document(path)["warnings"]) == expected


def test_a_card_compares_every_setting_of_its_quants(tmp_path, run):
    for label, epsilon in (("F16", 1e-5), ("Q8_0", 1e-6)):
        tensors = {"token_embd.weight": (noise(32, 32), label)}
        write_gguf(tmp_path / f"m-{label}.gguf", tensors, {"llama.attention.layer_norm_rms_epsilon": epsilon})
    result = run("card", tmp_path, "--strict")
    assert result.status == 1
    assert "m-Q8_0.gguf has 1e-06" in result.err


def test_a_card_remembers_to_read_the_weights_and_says_why_it_has_no_command(tmp_path, run):
    write_gguf(tmp_path / "m.gguf", {"token_embd.weight": ones(8, 8) * np.float32("nan")})
    readme = tmp_path / "README.md"
    assert run("card", tmp_path, "--strict").status == 0
    assert run("card", tmp_path, "--stats", "--readme", readme).status == 0
    assert "no command to run m.gguf" in readme.read_text()
    assert run("card", tmp_path, "--strict", "--readme", readme).status == 1
