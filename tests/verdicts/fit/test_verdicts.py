import json

import pytest

from helpers.builders import table_rows
from helpers.fit_layouts import blocks, clip, llama, llama_blocks, lora, unet, weights

CAUSAL = {"architectures": ["GPT2LMHeadModel"], "model_type": "gpt2"}


@pytest.mark.parametrize(
    ("base", "verdict", "reason"),
    [
        (llama(), "fits", "all 14 modules match a weight of the base"),
        (llama(count=3), "fits", "all 14 modules match a weight of the base"),
        (llama(count=1), "partial", "7 of 14 modules have no target: block 1"),
        (llama(width=32), "no", "made for width 64, and this model has 32"),
        (
            llama(keys=32),
            "no",
            "4 of 14 modules have another shape: the self-attention keys were made for 16 x 64, "
            "and this model has 32 x 64",
        ),
        (weights({"h.0.attn.c_attn": (8, 24)}), "no", "none of its modules has a target in this model"),
        (weights({"h.0.mixer.w": (64, 64)}), "unknown", "its names cannot be translated to the base's"),
        (lora(llama_blocks()), "unknown", "the base is an adapter too, and not a whole model"),
        ({}, "unknown", "the base has no weights"),
    ],
)
def test_verdicts_and_their_reasons(fit, base, verdict, reason):
    result = fit(lora(llama_blocks()), base)
    assert (result.verdict, result.reason) == (verdict, reason)
    assert any("do not prove" in remark for remark in result.remarks) == (verdict in ("fits", "partial"))


def test_peft_finds_nothing_in_another_language_model_of_the_same_width(fit, write):
    adapter = write(lora(llama_blocks()), "adapter_model.safetensors", adapter_config={"peft_type": "LORA"})
    assert fit(adapter, write(weights({"h.0.attn.c_attn": (64, 192)}), config=CAUSAL)).verdict == "no"


def test_layers_that_the_base_lacks_are_named(fit):
    adapted = blocks("blocks", 2, {f"cross_attn.{name}": (32, 32) for name in ("q", "k_img", "v_img")})
    base = blocks("blocks", 2, {f"attn2.to_{name}": (32, 32) for name in "qkv"})
    result = fit(lora(adapted, "lora_unet_"), weights(base))
    assert result.reason == "4 of 6 modules have no target: the cross-attention image keys and values"


def test_a_name_that_may_be_another_spelling_is_not_missing(fit):
    adapted = blocks("blocks", 2, {"mlp.fc1": (64, 32), "attn.wq": (32, 32)})
    base = blocks("blocks", 2, {"mlp.fc1": (64, 32), "attn.query": (32, 32)})
    assert fit(lora(adapted, "transformer."), weights(base)).verdict == "unknown"


def test_a_base_with_a_missing_shard_proves_nothing_absent(fit, write):
    shard = write(llama(count=1), "model-00001-of-00002.safetensors")
    listed = dict.fromkeys(llama(), "model-00002-of-00002.safetensors") | dict.fromkeys(llama(count=1), shard.name)
    shard.with_name("model.safetensors.index.json").write_text(json.dumps({"weight_map": listed}))
    assert fit(lora(llama_blocks()), shard).verdict == "unknown"


def test_a_base_without_the_adapted_component_proves_nothing(fit):
    result = fit(lora(clip(16), "lora_te_"), weights(unet(48)))
    assert (result.verdict, result.matched) == ("unknown", 0)


def test_a_denoisers_last_layer_is_no_tied_head(fit):
    result = fit(lora({**unet(48), "proj_out": (100, 64)}, "unet."), llama())
    assert (result.verdict, result.matched) == ("no", 0)


def test_families_differ(fit):
    result = fit(lora(unet(2048), "lora_unet_"), weights(unet(768)))
    assert (result.verdict, result.reason) == ("no", "made for SDXL or Kolors, and this model is SD1.x")


def test_either_of_two_families_will_do(fit):
    layers = blocks("double_blocks", 5, {"img_attn.qkv": (9216, 3072)})
    base = weights(layers | {"single_stream_modulation.lin": (9216, 3072)})
    assert fit(lora(layers, "lora_unet_"), base).verdict == "fits"


def test_a_family_that_the_tensors_only_suggest_is_no_refusal(fit, write):
    layers = {"double_blocks.0.img_attn.qkv": (9216, 3072)}
    hunyuan = weights(layers | {"txt_in.individual_token_refiner.blocks.0.mlp.fc1": (8, 8)})
    assert fit(lora(layers, "lora_unet_"), hunyuan).verdict == "fits"
    assert (
        fit(write(lora(layers, "lora_unet_"), metadata={"ss_base_model_version": "flux1"}), hunyuan).verdict == "no"
    )


def test_wrong_metadata_does_not_overrule_a_perfect_match(fit, write):
    adapted = dict(list(unet(768).items())[:1])
    result = fit(write(lora(adapted, "lora_unet_"), metadata={"ss_base_model_version": "sdxl"}), weights(unet(768)))
    assert result.verdict == "fits"
    assert "made for SDXL" in result.remarks[0]


def test_the_command_answers_in_every_output(run, write):
    adapter, base, narrow = write(lora(llama_blocks())), write(llama()), write(llama(width=32))
    assert run(adapter, "--base", base).status == 0
    answer = run(adapter, "--base", narrow, "--json")
    assert answer.status == 1
    assert answer.json["fit"]["mismatched"][0].keys() == {"module", "target", "adapter_shape", "base_shape"}
    for output in ("--markdown", "--html", "--text"):
        shown = run(adapter, "--base", narrow, output).out
        assert "Does not fit" in shown
        assert "for width 64, and this model has 32." in shown
        assert str(narrow.parent) not in shown
    row = ["Block: Self-Attention Query", "0-1", "2", "made for 96 x 64; the base has 96 x 32"]
    assert row in table_rows(run(adapter, "--base", narrow, "--markdown").out)


def test_a_bases_name_stays_text(run, write):
    base = write(llama(), "<b>x.safetensors")
    for output in ("--markdown", "--html"):
        assert "<b>x" not in run(write(lora(llama_blocks())), "--base", base, output).out.replace("\\<", "")


def test_a_unet_and_a_transformer_never_fit(fit):
    transformer = {"single_blocks.0.linear2": (32, 32)}
    assert fit(lora(transformer, "lora_unet_"), weights(unet(48))).verdict == "no"
    assert fit(lora(unet(32), "lora_unet_"), weights(transformer)).verdict == "no"


@pytest.mark.parametrize(
    ("ranges", "verdict", "reason"),
    [
        ([[0, 3], [1, 4]], "fits", "all 42 modules match a weight of the base"),
        ([[0, 3], [2, 5]], "partial", "7 of 42 modules have no target: block 4"),
        ([[0, 10**30]], "partial", "14 of 42 modules have no target: blocks 4-5"),
        ([[0], "x"], "partial", "14 of 42 modules have no target: blocks 4-5"),
    ],
)
def test_a_repeated_block_is_compared_with_the_one_it_copies(fit, write, ranges, verdict, reason):
    config = {"peft_type": "LORA", "layer_replication": ranges}
    result = fit(
        write(lora(llama_blocks(count=6)), "adapter_model.safetensors", adapter_config=config), llama(count=4)
    )
    assert (result.verdict, result.reason, result.needs_converting) == (verdict, reason, False)
    assert any("layer_replication" in remark for remark in result.remarks) == (ranges[0] == [0, 3])


def attention(numbers, width=3072):
    layers = ("to_q", "to_k", "to_v", "to_out.0")
    return {f"transformer_blocks.{number}.attn.{layer}": (width, width) for number in numbers for layer in layers}


@pytest.mark.parametrize(("changed", "count"), [(range(5), 60), (range(5), 19), (range(42), 48), ((2, 4), 60)])
def test_stopping_short_of_a_denoisers_blocks_is_a_reason_to_doubt(fit, changed, count):
    result = fit(lora(attention(changed), "transformer."), weights(attention(range(count))))
    assert (result.verdict, result.matched) == ("unknown", result.modules)
    assert f"only {len(changed)} of the base's {count} blocks" in result.reason


@pytest.mark.parametrize("changed", [range(8), range(6, 8), range(0, 8, 2)])
def test_blocks_that_no_shallower_model_explains_raise_no_doubt(fit, changed):
    result = fit(lora(attention(changed, 32), "transformer."), weights(attention(range(8), 32)))
    assert (result.verdict, len(result.remarks)) == ("fits", 1)


def test_blocks_without_such_a_layer_do_not_count(fit):
    base = attention(range(2), 32) | {f"transformer_blocks.{number}.conv": (32, 32) for number in range(8)}
    assert fit(lora(attention(range(2), 32), "transformer."), weights(base)).verdict == "fits"


@pytest.mark.parametrize(
    ("count", "config", "verdict"),
    [(3, {}, "fits"), (8, {}, "unknown"), (8, {"layers_to_transform": [0, 1]}, "fits")],
)
def test_the_first_blocks_of_a_language_model(fit, write, count, config, verdict):
    adapter = write(
        lora(llama_blocks()), "adapter_model.safetensors", adapter_config={"peft_type": "LORA"} | config
    )
    result = fit(adapter, llama(count=count))
    assert result.verdict == verdict
    assert f"only 2 of the base's {count} blocks" in " ".join([result.reason, *result.remarks])


def test_a_few_blocks_of_its_own_family_fit_with_a_remark(fit):
    layers = blocks("double_blocks", 19, {"img_attn.qkv": (9216, 3072)})
    base = weights(layers | {"vector_in.in_layer": (3072, 768)})
    result = fit(lora({"double_blocks.7.img_attn.qkv": (9216, 3072)}, "lora_unet_"), base)
    assert result.verdict == "fits"
    assert "only 1 of the base's 19 double-stream blocks" in result.remarks[0]
    klein = blocks("double_blocks", 5, {"img_attn.qkv": (9216, 3072)})
    assert fit(lora(klein, "lora_unet_"), base).verdict == "unknown"
    longcat = blocks("double_blocks", 10, {"img_attn.qkv": (9216, 3072)})
    assert fit(lora(longcat, "lora_unet_"), base).verdict == "unknown"
