"""A model against its conversion to GGUF, sound or broken."""

import math
import tracemalloc

import numpy as np
import pytest

import tensordoc

from helpers.builders import codes, noise
from helpers.conversions import (
    LLAMA,
    LLAMA_CONFIG,
    LLAMA_METADATA,
    LLAMA_NAMES,
    converted_llama,
    interleaved,
    renamed,
    save_conversion,
    save_model,
    weights_of,
)

CONVERTED = converted_llama(LLAMA)


@pytest.fixture
def verify(tmp_path):
    def compare(tensors=CONVERTED, metadata=None, config=None, source=LLAMA, architecture="llama", kind=None):
        original = save_model(tmp_path / "source", source, LLAMA_CONFIG | (config or {}))
        result = save_conversion(
            tmp_path / "m.gguf", architecture, tensors, LLAMA_METADATA | (metadata or {}), kind
        )
        found, backwards = (
            tensordoc.diff(*paths, verify=True) for paths in ((original, result), (result, original))
        )
        assert found.relation == backwards.relation, backwards.answer
        return found.to_dict()

    return compare


def with_each(ending, change, tensors=CONVERTED):
    return {name: change(each) if name.endswith(f"{ending}.weight") else each for name, each in tensors.items()}


@pytest.mark.parametrize("kind", [None, "F16", "BF16", "Q8_0", "Q5_1", "Q4_0"])
def test_a_sound_conversion_is_compared_whole(verify, kind):
    found = verify(kind=kind)
    assert (found["relation"], found["causes"], found["compared"]) == ("equivalent", [], 1)
    assert found["answer"].startswith("A faithful conversion")


@pytest.mark.parametrize("kind", [None, "Q4_0"])
def test_rows_that_are_not_permuted(verify, kind):
    found = verify(renamed(LLAMA, LLAMA_NAMES), kind=kind)
    assert (
        found["answer"]
        == "Not a faithful conversion: the rows of `attn_k` and `attn_q` are not permuted, in both blocks."
    )
    assert {"blk.1.attn_q.weight", "model.layers.0.self_attn.k_proj.weight"} <= set(found["causes"][0]["names"])


SWAPPED = CONVERTED | {
    f"blk.1.ffn_{a}.weight": CONVERTED[f"blk.1.ffn_{b}.weight"] for a, b in (("up", "gate"), ("gate", "up"))
}
FAULTS = {
    "permuted twice": (with_each("attn_q", lambda each: interleaved(each, 8)), "rearranged", "in another order"),
    "transposed": (with_each("attn_output", np.transpose), "rearranged", "are transposed"),
    "swapped": (SWAPPED, "rearranged", "have changed places, in block 1"),
    "shifted": (with_each("ffn_norm", lambda each: each + 1), "shifted", "shifted by 1,"),
    "scaled": (with_each("token_embd", lambda each: each * 8), "scaled", "multiplied by 8."),
    "zeroed": (with_each("1.ffn_down", np.zeros_like), "scaled", "are zero"),
    "NaN": (
        with_each("1.attn_q", lambda each: each + np.where(np.eye(64), np.nan, 0).astype("f4")),
        "not_finite",
        "B has NaN",
    ),
    "cut": (with_each("token_embd", lambda each: each[:-1]), "resized", "1,000 x 64"),
    "dropped": ({name: each for name, each in CONVERTED.items() if "1.attn_v" not in name}, "missing", "B lacks"),
}


@pytest.mark.parametrize(("tensors", "code", "words"), FAULTS.values(), ids=FAULTS)
def test_each_fault_has_its_cause(verify, tensors, code, words):
    found = verify(tensors)
    assert (found["relation"], codes(found["causes"])) == ("different", [code])
    assert words.replace(",000", "000") in found["answer"].replace(",000", "000")


@pytest.mark.parametrize(
    ("config", "metadata", "wrong"),
    [
        ({}, {"rope.freq_base": None}, "rope.freq_base"),
        ({"rope_theta": 10_000}, {"rope.freq_base": None}, None),
        ({"rope_theta": None, "rope_parameters": {"rope_theta": 50_000, "rope_type": "default"}}, {}, None),
        ({}, {"attention.layer_norm_rms_epsilon": 1e-6}, "attention.layer_norm_rms_epsilon"),
        ({}, {"context_length": 512}, None),
        ({}, {"attention.causal": False}, "attention.causal"),
        ({}, {"expert_count": 0, "rope.scaling.type": "linear", "rope.scaling.factor": 0.0}, None),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, {"rope.scale_linear": 2.0}, None),
        ({"partial_rotary_factor": 0.5}, {}, "rope.dimension_count"),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, {"rope.scaling.factor": 2.0}, None),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, {"rope.scaling.factor": 4.0}, "rope.scaling.factor"),
    ],
)
def test_an_absent_setting_is_llama_cpps_default(verify, config, metadata, wrong):
    causes = verify(metadata=metadata, config=config)["causes"]
    assert [(each["code"], each["names"]) for each in causes] == (
        [("setting", [f"llama.{wrong}"])] if wrong else []
    )


YARN = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 64}
OF_YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 64}


@pytest.mark.parametrize(
    ("config", "metadata", "wrong"),
    [
        ({"hidden_act": "swish"}, {}, None),
        ({"hidden_act": "gelu"}, {}, "hidden_act"),
        ({"rope_scaling": YARN | {"attention_factor": 1 + math.log(4) / 10}}, OF_YARN, None),
        (
            {"rope_scaling": YARN | {"beta_fast": 8}},
            OF_YARN | {"rope.scaling.yarn_beta_fast": 8.0},
            "rope_scaling.beta_fast",
        ),
        ({"rope_scaling": {"rope_type": "longrope", "long_factor": [2] * 4}}, {}, "rope_scaling.long_factor"),
    ],
)
def test_a_setting_that_llama_cpp_cannot_follow_is_a_cause(verify, config, metadata, wrong):
    causes = verify(metadata=metadata, config=config)["causes"]
    assert [each["names"] for each in causes] == ([[f"config.json:{wrong}"]] if wrong else [])


@pytest.mark.parametrize("window", [16, 64])
def test_a_window_that_llama_cpp_ignores_is_named_if_an_input_can_outgrow_it(verify, window):
    found = verify(config={"model_type": "mistral", "sliding_window": window, "max_position_embeddings": 64})
    assert (found["relation"], "over 16 tokens" in found["answer"]) == ("equivalent", window == 16)


def test_a_setting_that_no_row_knows_is_not_vouched_for(verify):
    found = verify(metadata={"novel_scale": 2.0})
    assert (found["relation"], "`llama.novel_scale`" in found["answer"]) == ("unknown", True)


def test_llama_3_keeps_its_scaling_in_a_tensor(verify):
    scaling = {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 256}
    config = {"rope_scaling": scaling | {"rope_type": "llama3"}}
    kept = (256 * 50_000**-0.25 / math.tau - 1) / 3
    divisors = np.array([1, 1 / (kept + (1 - kept) / 8), 8, 8], np.float32)
    assert verify(CONVERTED | {"rope_freqs.weight": divisors}, config=config)["relation"] == "equivalent"
    for tensors in (CONVERTED, CONVERTED | {"rope_freqs.weight": divisors * 2}):
        assert verify(tensors, config=config)["causes"][0]["names"] == ["rope_freqs.weight"]


def test_a_head_may_be_left_out_or_added_only_if_it_is_the_embedding(verify):
    table, untied = LLAMA["model.embed_tokens.weight"], {"tie_word_embeddings": False}
    assert verify(source=LLAMA | {"lm_head.weight": table}, config=untied)["compared"] == 1
    assert verify(CONVERTED | {"output.weight": table}, kind="Q8_0")["relation"] == "equivalent"
    assert codes(verify(source=LLAMA | {"lm_head.weight": table[::-1]}, config=untied)["causes"]) == ["missing"]


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
def test_a_quant_of_a_slight_fine_tune_is_told_from_one_of_the_source(verify, kind):
    by = {"Q8_0": 0.004, "Q4_0": 0.08}[kind]  # Each is less than the type's own error.
    tuned = with_each("ffn_up", lambda each: each + by * noise(*each.shape, seed=99) / 32)
    assert verify(tuned, kind=kind)["relation"] == "different"


def test_an_architecture_without_a_converter_gets_no_verdict_but_what_was_found(verify):
    novel = {"config": {"model_type": "novel"}, "architecture": "novel"}
    assert verify(renamed(LLAMA, LLAMA_NAMES), **novel)["relation"] == "unknown"
    found = verify(**novel)
    assert (found["relation"], codes(found["causes"])) == ("unknown", ["rearranged"])
    assert verify(FAULTS["NaN"][0], **novel)["relation"] == "different"


def compare(tmp_path, source, config, architecture, tensors, metadata):
    paths = (
        save_model(tmp_path / "a", source, config),
        save_conversion(tmp_path / "b", architecture, tensors, metadata),
    )
    return tensordoc.diff(*paths, verify=True)


def test_falcons_fused_rows_and_two_norms(tmp_path):
    block = {"ln_attn": "attn_norm_2", "ln_mlp": "attn_norm", "self_attention.query_key_value": "attn_qkv"}
    block |= {"self_attention.dense": "attn_output", "mlp.dense_h_to_4h": "ffn_up", "mlp.dense_4h_to_h": "ffn_down"}
    names = {"word_embeddings": "token_embd", "ln_f": "output_norm"} | {
        f"h.0.{a}": f"blk.0.{b}" for a, b in block.items()
    }
    shapes = [(50, 32), (32,), (32,), (32,), (64, 32), (32, 32), (128, 32), (32, 128)]
    names = {f"transformer.{name}": new for name, new in names.items()}
    source = weights_of({f"{name}.weight": shape for name, shape in zip(names, shapes, strict=True)})
    config = {"model_type": "falcon", "num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 4}
    config |= {"num_kv_heads": 2, "new_decoder_architecture": True, "layer_norm_epsilon": 1e-5}
    metadata = {"block_count": 1, "embedding_length": 32, "feed_forward_length": 128, "attention.head_count": 4}
    metadata |= {"attention.head_count_kv": 2, "attention.layer_norm_epsilon": 1e-5}
    tensors = renamed(source, names)
    assert "are not regrouped" in compare(tmp_path, source, config, "falcon", tensors, metadata).answer
    groups = tensors["blk.0.attn_qkv.weight"].reshape(2, 32, 32)
    tensors["blk.0.attn_qkv.weight"] = np.vstack(
        [part.reshape(-1, 32) for part in np.split(groups, [16, 24], axis=1)]
    )
    assert compare(tmp_path, source, config, "falcon", tensors, metadata).relation == "equivalent"


def test_a_huge_setting_makes_nothing_of_that_length(verify):
    tracemalloc.start()
    try:
        relation = verify(config={"head_dim": 2**25, "partial_rotary_factor": [1]})["relation"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (relation, peak < 10**8) == ("different", True)


def test_what_only_the_sources_own_code_knows_is_not_vouched_for(verify):
    assert verify(config={"rope_scaling": {"type": "novel", "factor": 2}})["relation"] == "unknown"
    assert "comes with code of its own" in verify(config={"auto_map": {"AutoModel": "own.Model"}})["answer"]
