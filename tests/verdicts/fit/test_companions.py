"""Projectors, drafts, importance matrices, ControlNets and IP-Adapters."""

import itertools

import pytest

import tensordoc

from helpers.builders import ones, write_gguf, write_layout
from helpers.layouts import llama_in_gguf

WORDS = [f"word{number}" for number in range(200)]


@pytest.fixture
def gguf(tmp_path):
    numbers = itertools.count()

    def write(shapes, metadata, architecture="llama", name=None):
        tensors = {key: ones(*shape) for key, shape in shapes.items()}
        return write_gguf(tmp_path / (name or f"{next(numbers)}.gguf"), tensors, metadata, architecture)

    return write


@pytest.fixture
def model(gguf):
    def write(width=32, blocks=2, tokens=WORDS, name=None, **keys):
        metadata = {"llama.embedding_length": width, "llama.block_count": blocks, "llama.attention.head_count": 2}
        keys = {"model": "gpt2", "pre": "smollm", "tokens": tokens, "merges": ["a b"], **keys}
        metadata |= {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
        return gguf(llama_in_gguf(width, blocks, len(tokens)), metadata, name=name)

    return write


@pytest.fixture
def projector(gguf):
    def write(kind, shapes, declared=0, name=None):
        metadata = {"clip.projector_type": kind, "clip.vision.projection_dim": declared}
        return gguf({"v.blk.0.ln1.weight": (4,), **shapes}, metadata, "clip", name)

    return write


@pytest.mark.parametrize(
    ("kind", "shapes", "declared", "verdict", "reason"),
    [
        ("gemma3", {"mm.input_projection.weight": (8, 32)}, 0, "fits", "width 32"),
        ("gemma3", {"mm.input_projection.weight": (32, 48)}, 0, "no", "width 48, and this model has 32"),
        ("mlp", {"mm.0.weight": (16, 8), "mm.2.weight": (32, 16)}, 768, "fits", "width 32"),
        ("newer", {"mm.out.weight": (48, 8)}, 48, "no", "width 48"),
        ("newer", {"mm.out.weight": (32, 8)}, 0, "unknown", "cannot be told"),
        ("qwen3vl_merger", {"mm.2.weight": (32, 8), "v.deepstack.5.fc1.weight": (8, 8)}, 32, "no", "DeepStack"),
    ],
)
def test_a_projector_goes_by_its_output(fit, model, projector, kind, shapes, declared, verdict, reason):
    result = fit(projector(kind, shapes, declared), model())
    assert result.verdict == verdict
    assert reason in result.reason


def test_a_card_names_only_a_projector_that_may_fit(model, projector, tmp_path, run):
    model(name="m-F32.gguf")
    projector("newer", {}, 48, "mmproj-F16.gguf")
    assert "--mmproj" not in run("card", tmp_path).out
    projector("newer", {}, 32, "mmproj-F32.gguf")
    assert "--mmproj mmproj-F32.gguf" in run("card", tmp_path).out


@pytest.mark.parametrize(
    ("changes", "verdict", "reason"),
    [
        ({"width": 16}, "fits", "vocabulary"),
        ({"tokens": WORDS[:72]}, "fits", "vocabulary"),
        ({"tokens": WORDS[:71]}, "no", "71 tokens and this model has 200"),
        ({"tokens": [*"abcde", *WORDS[5:]]}, "fits", "vocabulary"),
        ({"tokens": [*"abcdef", *WORDS[6:]]}, "no", "token 5 is 'f', and this model's is 'word5'"),
        ({"model": "llama"}, "no", "SentencePiece"),
        ({"bos_token_id": 3, "eos_token_id": 4}, "fits", "vocabulary"),  # Neither is added to a prompt.
        ({"add_bos_token": True, "bos_token_id": 3}, "no", "adds start token 3"),
        ({"pre": "llama-bpe"}, "no", "adds no start token"),
        ({"add_eos_token": True}, "no", "adds no end token"),
    ],
)
def test_a_draft_goes_by_the_rules_of_llama_cpp(fit, model, changes, verdict, reason):
    result = fit(model(**changes), model())
    assert result.verdict == verdict
    assert reason in result.reason


def test_a_draft_in_another_format_needs_its_tokenizer(fit, model, write):
    shapes = {"model.embed_tokens.weight": (200, 32), "model.layers.0.self_attn.q_proj.weight": (32, 32)}
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 200}
    tokenizer = {"model": {"vocab": {word: number for number, word in enumerate(WORDS)}}}
    assert fit(write(shapes, config=config), model()).verdict == "unknown"
    assert fit(write(shapes, config=config, tokenizer=tokenizer), model()).verdict == "fits"


def test_the_best_model_of_a_folder_answers(fit, model, tmp_path, run):
    draft = model(name="draft.gguf")
    model(name="other.gguf", tokens=WORDS[::-1])
    assert run(draft, "--base", tmp_path).status == 1
    model(name="target.gguf", width=64)
    assert fit(draft, tmp_path).base_files == ["target.gguf"]


@pytest.mark.parametrize(
    ("base", "verdict", "reason"),
    [
        ({}, "fits", "2 weights"),
        ({"width": 64}, "no", "made for width 32, and this model has 64"),
        ({"blocks": 1}, "partial", "no target: block 1"),
        ({"blocks": 4}, "partial", "nothing for blocks 2-3"),
    ],
)
def test_an_importance_matrix(fit, gguf, model, base, verdict, reason):
    parts = {"in_sum2": (32,), "counts": (1,)}
    shapes = {f"blk.{block}.attn_q.weight.{part}": shape for block in (0, 1) for part, shape in parts.items()}
    result = fit(gguf(shapes, {"general.type": "imatrix"}), model(**base))
    assert result.verdict == verdict
    assert reason in result.reason


def test_an_importance_matrix_counts_experts(fit, gguf):
    matrix = gguf({"blk.0.ffn_up_exps.weight.in_sum2": (4, 32)}, {"general.type": "imatrix"})
    assert fit(matrix, gguf({"blk.0.ffn_up_exps.weight": (4, 16, 32)}, {})).verdict == "fits"
    assert "4 experts" in fit(matrix, gguf({"blk.0.ffn_up_exps.weight": (8, 16, 32)}, {})).reason


@pytest.mark.parametrize(
    ("name", "sums", "counts"),
    [("attn_k_b", (32,), (1,)), ("attn_v_b", (4, 8), (4, 1)), ("ffn_up_exps", (32,), (1,))],
)
def test_an_importance_matrix_has_sums_for_every_matrix_of_a_stack(fit, gguf, name, sums, counts):
    weight = f"blk.0.{name}.weight"
    matrix = gguf({f"{weight}.in_sum2": sums, f"{weight}.counts": counts}, {"general.type": "imatrix"})
    assert fit(matrix, gguf({weight: (4, 16, 8)}, {})).verdict == "fits"
    assert fit(matrix, gguf({weight: (2, 4, 8)}, {})).verdict == "no"


def test_sums_by_head_say_nothing_against_the_weight_that_they_were_cut_from(fit, gguf, tmp_path):
    shapes = {"blk.0.attn_k_b.weight.in_sum2": (32,), "blk.0.attn_v_b.weight.in_sum2": (64,)}
    base = write_layout(tmp_path / "base.safetensors", {"model.layers.0.self_attn.kv_b_proj.weight": (56, 16)})
    result = fit(gguf(shapes, {"general.type": "imatrix"}), base)
    assert (result.verdict, "compare it with a GGUF file" in result.reason) == ("unknown", True)


def unet(text_width, places=("down_blocks.0", "mid_block", "up_blocks.1")):
    shapes = {"conv_in.weight": (320, 4, 3, 3), "time_embedding.linear_1.weight": (1280, 320)}
    for place in places:
        block = f"{place}.attentions.0.transformer_blocks.0"
        shapes |= {f"{block}.attn1.to_q.weight": (320, 320), f"{block}.attn2.to_k.weight": (320, text_width)}
    return shapes


def transformer(width, network="ff"):
    layers = ("attn.to_q", "attn.to_k", f"{network}.net.2")
    shapes = {f"transformer_blocks.{block}.{layer}.weight": (width, width) for block in (0, 1) for layer in layers}
    return shapes | {"time_text_embed.timestep_embedder.linear_1.weight": (width, 256)}


@pytest.mark.parametrize(
    ("copied", "base", "verdict"),
    [
        (unet(768, ("down_blocks.0", "mid_block")), unet(768), "fits"),
        (unet(768, ("down_blocks.0", "mid_block")), unet(2048), "no"),
        (unet(48, ("down_blocks.0", "mid_block")), unet(56), "no"),
        (transformer(64), transformer(64), "fits"),
        (transformer(64), transformer(96), "no"),
        (transformer(64), transformer(64, "mlp"), "unknown"),
    ],
)
def test_a_controlnet(fit, copied, base, verdict):
    assert fit(copied | {"controlnet_blocks.0.weight": (64, 64)}, base).verdict == verdict


@pytest.mark.parametrize(
    ("base", "verdict", "reason"),
    [
        (unet(48), "fits", "all 3 cross-attention layers"),
        (unet(56), "no", "text of width 48, and this model has 56"),
        (unet(48, ("down_blocks.0", "mid_block")), "no", "3 cross-attention layers, and this model has 2"),
        (transformer(64), "no", "width 320"),
        (transformer(320), "unknown", "not known to be of one family"),
    ],
)
def test_an_ip_adapter(fit, base, verdict, reason):
    result = fit({f"ip_adapter.{number}.to_k_ip.weight": (320, 48) for number in (1, 3, 5)}, base)
    assert result.verdict == verdict
    assert reason in result.reason


def test_what_goes_with_nothing_is_refused(fit, model, projector):
    with pytest.raises(tensordoc.TensordocError, match="no base to fit"):
        fit(unet(768), model())
    assert fit(model(), projector("newer", {}, 32)).verdict == "unknown"
