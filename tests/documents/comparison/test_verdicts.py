"""Whether B is really A, between files of one format."""

import json

import ml_dtypes
import numpy as np
import pytest

import tensordoc

from helpers.builders import codes, noise, write_safetensors
from helpers.conversions import LLAMA, LLAMA_CONFIG, LLAMA_METADATA, converted_llama, save_conversion, save_model

BF16 = ml_dtypes.bfloat16
TARGETS = [f"model.layers.{n}.self_attn.{name}" for n in range(2) for name in ("q_proj", "o_proj")]
ONE = f"{TARGETS[0]}.weight"
FACTORS = {name: (noise(64, 4, seed=n) / 32, noise(4, 64, seed=n + 9) / 32) for n, name in enumerate(TARGETS)}


def typed(tensors, dtype):
    return {name: each.astype(dtype) for name, each in tensors.items()}


def merged(strength, targets=TARGETS):
    return LLAMA | {
        f"{name}.weight": LLAMA[f"{name}.weight"] + strength * np.matmul(*FACTORS[name]) for name in targets
    }


def verdict(before, after, **options):
    found = tensordoc.diff(before, after, verify=True, **options).to_dict()
    return found["relation"], codes(found["causes"])


def test_verify_makes_the_verdict_the_exit_code(diff):
    halved = typed(LLAMA, np.float16)
    statuses = [
        diff(LLAMA, after, flag).status for after in (halved, merged(1)) for flag in ("--values", "--verify")
    ]
    assert statuses == [1, 0, 1, 1]
    assert diff(LLAMA, halved, "--json").json["relation"] is None


@pytest.mark.parametrize("output", ["--text", "--markdown", "--html"])
def test_rounding_is_said_once_and_is_not_listed_as_a_difference(diff, output):
    shown = diff(merged(1), typed(merged(1), np.float16), "--values", output).out
    assert (
        shown.count("The same weights"),
        "differ" in shown.partition("<script")[0].rpartition("</style>")[2],
    ) == (1, False)
    assert "orst tensor" not in shown


def test_a_rounded_copy_is_the_same_model_whichever_comes_first():
    original = {name: each + noise(*each.shape) / 1000 for name, each in LLAMA.items()}
    assert (
        verdict(original, typed(original, BF16)) == verdict(typed(original, BF16), original) == ("equivalent", [])
    )


@pytest.mark.parametrize("names", [[ONE], list(LLAMA)], ids=["one layer", "every layer"])
def test_a_factor_within_the_rounding_of_the_source_is_a_change(names):
    after = LLAMA | {name: LLAMA[name] * np.float32(1.001) for name in names}
    assert verdict(typed(LLAMA, BF16), after) == ("different", ["scaled"])


def test_one_weight_that_rounding_does_not_explain_is_a_change():
    original = {"w": noise(700, 700)}
    after = typed(original, np.float16)
    after["w"][650, 3] *= 1.01
    assert verdict(original, after) == ("different", ["changed"])


def test_one_ruined_row_of_a_quant_is_found(tmp_path):
    tensors = converted_llama(LLAMA)
    sound = save_conversion(tmp_path / "a", "llama", tensors, LLAMA_METADATA)
    tensors["token_embd.weight"] = tensors["token_embd.weight"].copy()
    tensors["token_embd.weight"][900] *= -1
    assert (
        verdict(sound, save_conversion(tmp_path / "b", "llama", tensors, LLAMA_METADATA, "Q8_0"))[0] == "different"
    )


def test_two_coarse_quants_cannot_vouch_for_each_other(tmp_path):
    kinds = ("Q8_0", "Q4_0", "Q4_1")
    fine, coarse, other = (
        save_conversion(tmp_path / k, "llama", converted_llama(LLAMA), LLAMA_METADATA, k) for k in kinds
    )
    assert [verdict(first, other)[0] for first in (fine, coarse)] == ["equivalent", "unknown"]


def test_an_index_is_not_rounded():
    ids = {"position_ids": np.arange(1000), "w": noise(8, 8)}
    assert [verdict(ids, typed(ids, dtype))[0] for dtype in (np.float16, BF16)] == ["equivalent", "different"]


def test_weights_that_their_type_cannot_hold_are_not_called_precise():
    faint, fp8 = {"faint": noise(64, 64) / 4000}, ml_dtypes.float8_e4m3fn
    assert verdict(faint, typed(faint, fp8)) == ("unknown", [])
    both = faint | {"strong": noise(64, 64)}
    assert "`faint` is hurt most, with an error of" in tensordoc.diff(both, typed(both, fp8), verify=True).answer


def test_nan_is_found_in_a_tensor_that_only_one_has():
    extra = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.full(4, np.nan, np.float32)}
    assert verdict(LLAMA, LLAMA | extra) == ("different", ["not_finite"])


def test_a_config_that_was_not_compared_is_not_the_same(tmp_path):
    assert verdict(save_model(tmp_path, LLAMA, LLAMA_CONFIG), LLAMA) == ("equivalent", [])


def test_a_shard_that_the_original_lacks_is_no_fault_of_the_copy(tmp_path):
    part = write_safetensors(tmp_path / "model-00001-of-00002.safetensors", dict(list(LLAMA.items())[:9]))
    assert (verdict(part, LLAMA)[0], verdict(LLAMA, part)[0]) == ("unknown", "different")


@pytest.mark.parametrize(("is_used", "relation"), [(False, "equivalent"), (True, "different")])
def test_a_window_matters_only_where_it_is_used(tmp_path, is_used, relation):
    config = LLAMA_CONFIG | {"use_sliding_window": is_used}
    paths = [save_model(tmp_path / str(size), LLAMA, config | {"sliding_window": size}) for size in (64, None)]
    assert verdict(*paths)[0] == relation


@pytest.mark.parametrize(("base", "relation"), [(50_000, "equivalent"), (500, "unknown")])
def test_a_port_keeps_the_settings_that_both_configs_have(tmp_path, base, relation):
    ported = {f"net.{name}": each for name, each in LLAMA.items()}
    config = LLAMA_CONFIG | {"model_type": "otter", "architectures": ["Otter"], "rope_theta": base, "own": 3}
    paths = save_model(tmp_path / "a", LLAMA, LLAMA_CONFIG), save_model(tmp_path / "b", ported, config)
    assert verdict(*paths)[0] == relation


def test_a_selection_is_never_called_the_model():
    assert verdict(LLAMA, merged(1), match="mlp") == ("unknown", [])


def test_what_only_training_needs_may_be_dropped():
    extras = {"model.layers.0.self_attn.rotary_emb.inv_freq": noise(4), "model_ema.model.norm.weight": noise(64)}
    assert verdict(LLAMA | extras, LLAMA) == ("equivalent", [])
    assert verdict(LLAMA | {"bn.running_var": noise(4)}, LLAMA) == ("different", ["missing"])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"rope_theta": 1}, ("different", ["setting"])),
        ({"novel": 1}, ("different", ["setting"])),
        ({"torch_dtype": "float16", "use_cache": False}, ("equivalent", [])),
        ({"mlp_bias": False, "transformers_version": "5.0.0"}, ("equivalent", [])),
        ({"sliding_window": 16, "transformers_version": "5.0.0"}, ("unknown", [])),
        ({"is_causal": False, "transformers_version": "5.0.0"}, ("unknown", [])),
        ({"sliding_window": None, "transformers_version": "5.0.0"}, ("equivalent", [])),
        ({"rope_scaling": {"type": "yarn"}, "transformers_version": "5.0.0"}, ("different", ["setting"])),
    ],
)
def test_only_some_settings_make_another_model(tmp_path, changes, expected):
    paths = [save_model(tmp_path / str(n), LLAMA, LLAMA_CONFIG | own) for n, own in enumerate(({}, changes))]
    assert verdict(*paths) == expected


@pytest.mark.parametrize(
    ("changes", "relation"), [({"rope.freq_base": None}, "different"), ({"rope.dimension_count": 8}, "equivalent")]
)
def test_between_gguf_files_an_absent_key_is_its_default(tmp_path, changes, relation):
    tensors = converted_llama(LLAMA)
    paths = [
        save_conversion(tmp_path / str(n), "llama", tensors, LLAMA_METADATA | own)
        for n, own in enumerate(({}, changes))
    ]
    assert verdict(*paths)[0] == relation


@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_a_change_of_low_rank_is_noticed(dtype):
    found = tensordoc.diff(typed(LLAMA, dtype), typed(merged(1), dtype), values=True)
    assert (codes(found.to_dict()["causes"]), "has rank 4" in found.answer) == (["low_rank"], True)
    trained = merged(1) | {name: each + noise(*each.shape) / 1000 for name, each in merged(1).items()}
    assert "low_rank" not in verdict(typed(LLAMA, dtype), typed(trained, dtype))[1]


@pytest.fixture
def adapter(tmp_path):
    def save(scale=1, **others):
        tensors = {
            f"base_model.model.{name}.lora_{letter}.weight": factor
            for name, factors in FACTORS.items()
            for letter, factor in zip("BA", factors, strict=True)
        }
        write_safetensors(tmp_path / "lora" / "adapter_model.safetensors", tensors | others)
        config = {"peft_type": "LORA", "r": 4, "lora_alpha": 4 * scale}
        (tmp_path / "lora" / "adapter_config.json").write_text(json.dumps(config))
        return tmp_path / "lora"

    return save


@pytest.mark.parametrize(
    ("after", "strength", "words"),
    [
        (merged(1), 1, "A faithful merge"),
        (typed(merged(1), BF16), 1, "A faithful merge"),
        (merged(0), 0, "the adapter was not merged."),
        (merged(2), 2, "the adapter was merged twice."),
        (merged(0.7), 0.7, "B has 0.7 times the adapter's update."),
        (
            merged(1, TARGETS[:2]),
            0.5,
            "only in part. Its update of `self_attn.o_proj` and `self_attn.q_proj` was not merged, in block 1.",
        ),
        (merged(0) | {ONE: merged(-1)[ONE]}, -0.25, "times the adapter's update."),
        (merged(1) | {"model.norm.weight": noise(64)}, 1, "Not a faithful merge: only `model.norm` changed"),
    ],
)
def test_how_an_adapter_was_merged(diff, adapter, after, strength, words):
    result = diff(LLAMA, after, "--adapter", adapter(), "--json")
    assert result.json["merged_strength"] == pytest.approx(strength, abs=0.05)
    assert (words in result.json["answer"], result.status) == (True, int(not words.startswith("A faithful")))


def test_a_small_update_is_partly_lost_to_rounding(adapter):
    found = tensordoc.diff(typed(LLAMA, BF16), typed(merged(0.04), BF16), adapter=adapter(0.04))
    lost = round(100 * (1 - found.to_dict()["merged_strength"]))
    assert (found.relation, 5 < lost < 50) == ("equivalent", True)
    assert f"rounding to BF16 lost {lost}" in found.answer


def test_a_layer_that_the_adapter_saves_whole_replaces_the_bases(adapter):
    saved = adapter(**{"base_model.model.model.norm.weight": noise(64)})
    assert verdict(LLAMA, merged(1) | {"model.norm.weight": noise(64)}, adapter=saved) == ("equivalent", [])
    assert verdict(LLAMA, merged(1), adapter=saved)[0] == "different"


@pytest.mark.parametrize(("strength", "relation"), [(1, "equivalent"), (0, "different")])
def test_a_merge_is_followed_through_a_conversion_and_a_quant(tmp_path, adapter, strength, relation):
    base = save_model(tmp_path / "base", LLAMA, LLAMA_CONFIG)
    quant = save_conversion(tmp_path / "m.gguf", "llama", converted_llama(merged(strength)), LLAMA_METADATA, "Q4_0")
    assert verdict(base, quant, adapter=adapter())[0] == relation


@pytest.mark.parametrize(("strength", "relation"), [(1, "unknown"), (0, "different")])
def test_what_is_unknown_of_an_adapter_is_not_blamed_on_the_merge(adapter, strength, relation):
    longer = {"model.embed_tokens.weight": noise(1008, 64)}
    saved = adapter(**{f"base_model.model.{name}": each for name, each in longer.items()})
    assert verdict(LLAMA, merged(strength) | longer, adapter=saved)[0] == relation


def test_several_merges_are_not_called_the_base(run, tmp_path, adapter):
    paths = [save_model(tmp_path / f"m{n}", merged(n), LLAMA_CONFIG) for n in range(3)]
    assert "m2 is not the base with the adapter merged." in run("diff", *paths, "--adapter", adapter()).out


def test_only_an_adapter_can_be_merged(diff, tmp_path):
    result = diff(LLAMA, LLAMA, "--adapter", tmp_path / "a")
    assert (result.status, "this is no adapter" in result.err) == (2, True)


def test_a_long_vector_that_was_trained_is_not_taken_for_a_shuffled_one():
    before = {"norm.weight": noise(4096).astype(BF16)}
    trained, shuffled = (noise(4096) + noise(4096, seed=1) / 20).astype(BF16), before["norm.weight"][::-1].copy()
    assert [verdict(before, {"norm.weight": each})[1] for each in (trained, shuffled)] == [
        ["changed"],
        ["rearranged"],
    ]
