import json

import pytest

import tensordoc

from helpers.builders import codes, document, ones, table_rows, write_layout, write_safetensors

LAYER = "base_model.model.model.layers.0"


def factors(module, rank=8):
    return {f"{module}.lora_A.weight": (rank, 16), f"{module}.lora_B.weight": (16, rank)}


def saved(folder, shapes, **config):
    configs = {"adapter_config": config} if config else {}
    return document(write_layout(folder / "adapter_model.safetensors", shapes, **configs))


def by_module(report, key):
    return [module[key] for _, module in sorted(report["adapter"]["by_module"].items())]


@pytest.mark.parametrize(
    ("patterns", "alpha"),
    [
        ({"q_proj": 1, "0.q_proj": 2}, 1),
        ({"0.q_proj": 2, "q_proj": 1}, 2),
        ({".*proj": 3, "q_proj": 1}, 3),
        ({"q_proj": 1, ".*proj": 3}, 1),
        ({"^layers.0.q_proj": 4, "proj": 5}, 16),
        ({r"^model\.layers\.0\.q_proj$": 4}, 4),
        ({"q_proj": 1, "(": 2}, 1),
        ({"(": 2, "q_proj": 1}, None),
    ],
)
def test_the_first_pattern_that_matches_wins(tmp_path, patterns, alpha):
    report = saved(tmp_path, factors(f"{LAYER}.q_proj"), lora_alpha=16, alpha_pattern=patterns)
    assert by_module(report, "alpha") == [alpha]


@pytest.mark.parametrize(
    ("key", "alpha", "notes"), [("^model.layers.{}.q", 2, []), (".*s.{}.q", None, ["alphas_unknown"])]
)
def test_only_regular_expressions_have_a_limit(tmp_path, key, alpha, notes):
    patterns = {key.format(number): 2 for number in reversed(range(1000))}
    report = saved(tmp_path, factors(f"{LAYER}.q"), lora_alpha=16, alpha_pattern=patterns)
    assert (by_module(report, "alpha"), codes(report["notes"])) == ([alpha], notes)


def test_diffusers_patterns_leave_out_the_component(tmp_path):
    embedded = json.dumps({"unet.lora_alpha": 8, "unet.alpha_pattern": {"^a.to_q": 2}})
    path = write_layout(
        tmp_path / "m", factors("unet.a.to_q") | factors("unet.b.to_q"), {"lora_adapter_metadata": embedded}
    )
    assert by_module(document(path), "alpha") == [2, 8]


def test_a_lora_that_saves_its_embedding_and_head_is_an_adapter(tmp_path):
    embedding, head = "base_model.model.model.embed_tokens", "base_model.model.lm_head"
    shapes = {f"{embedding}.lora_embedding_A": (8, 100), f"{embedding}.lora_embedding_B": (16, 8)} | factors(head)
    shapes |= {f"{module}.base_layer.weight": (100, 16) for module in (embedding, head)}
    report = saved(tmp_path / "a", shapes, r=8, lora_alpha=16)
    assert (report["kind"], by_module(report, "scale")) == ("adapter", [2, 2])
    shapes |= factors(f"{LAYER}.output") | {f"{LAYER}.output.base_layer.weight": (16, 16)}
    assert saved(tmp_path / "b", shapes)["kind"] == "model"


EXPERTS = factors(f"{LAYER}.mlp.experts", 32) | factors(f"{LAYER}.mlp.experts.base_layer", 64)


@pytest.mark.parametrize("holder", ["", "mlp.experts."])
def test_fused_experts_share_the_stored_rank(tmp_path, holder):
    targets = [f"{holder}down_proj", f"{holder}gate_up_proj"]
    patterns = {"rank_pattern": {r".*\.gate_up_proj": 16}, "alpha_pattern": {"experts.gate_up_proj": 48}}
    report = saved(
        tmp_path, EXPERTS | factors(f"{LAYER}.q"), r=8, lora_alpha=16, target_parameters=targets, **patterns
    )
    assert (by_module(report, "rank"), by_module(report, "scale"), report["notes"]) == ([8, 16, 8], [2, 3, 2], [])


def test_without_a_config_the_rank_on_fused_experts_is_unknown(tmp_path, run):
    assert by_module(saved(tmp_path, EXPERTS), "rank") == [None, None]
    rows = table_rows(run(tmp_path / "adapter_model.safetensors").out)
    assert [row[2] for row in rows if row[0].endswith("mlp.experts")] == ["unknown"]


def test_adalora_is_scaled_by_its_first_rank(tmp_path):
    parts = {"lora_A": ones(3, 16), "lora_B": ones(16, 3), "lora_E": ones(3, 1) * 5}
    path = write_safetensors(tmp_path / "m", {f"{LAYER}.q.{part}": tensor for part, tensor in parts.items()})
    config = {"peft_type": "ADALORA", "r": 8, "init_r": 12, "lora_alpha": 24}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    report = tensordoc.describe(tensordoc.read(path), stats=True)
    assert (report.adapter.algorithm, report.adapter.ranks, report.adapter.scales) == ("AdaLoRA", [3], [2])
    assert (report.notes, report.to_dict()["adapter"]["update"]["norm"]) == ([], pytest.approx(2 * 3 * 5 * 16))


VERA = {f"{LAYER}.q.vera_lambda_b": (16,), f"{LAYER}.q.vera_lambda_d": (32,), "base_model.vera_A": (32, 16)}
TOKENS = {"base_model.model.model.embed_tokens.token_adapter.trainable_tokens_delta": (2, 16)}
EMBEDDING = {"base_model.model.model.embed_tokens.token_adapter.base_layer.weight": (64, 16)}


@pytest.mark.parametrize(
    ("shapes", "config", "expected"),
    [
        (VERA, {"peft_type": "VERA", "r": 32}, ("VERA", 1, [32])),
        (VERA, {}, ("VERA", 1, [])),
        ({f"{LAYER}.q.glora_A.Xd": (16, 8)}, {"peft_type": "GLORA", "r": 8}, ("GLORA", 1, [8])),
        ({f"{LAYER}.norm.ln_tuning_layers.weight": (16,)}, {"peft_type": "LN_TUNING"}, ("LN_TUNING", 1, [])),
        ({"prompt_embeddings": (6, 16)}, {"peft_type": "PREFIX_TUNING"}, ("PREFIX_TUNING", 1, [])),
        ({"prompt_embeddings": (6, 16)}, {}, ("Prompt learning", 1, [])),
        ({f"{LAYER}.{name}.novel_x": (16,) for name in "qk"}, {"peft_type": "NOVEL"}, ("NOVEL", 2, [])),
        (factors(f"{LAYER}.q"), {"peft_type": "NOVEL", "r": 8}, ("NOVEL", 1, [8])),
        (factors(f"{LAYER}.q") | TOKENS, {"peft_type": "LORA", "r": 8}, ("LoRA", 2, [8])),
        (factors(f"{LAYER}.q") | TOKENS | EMBEDDING, {"peft_type": "LORA", "r": 8}, ("LoRA", 2, [8])),
    ],
)
def test_any_peft_method_is_an_adapter(tmp_path, shapes, config, expected):
    report = saved(tmp_path, shapes, **config)
    adapter = report["adapter"]
    assert (adapter["algorithm"], adapter["modules"], adapter["ranks"]) == expected
    assert (report["kind"], report["notes"]) == ("adapter", [])


def test_a_merged_model_beside_an_adapters_config_is_a_model(tmp_path):
    path = write_layout(
        tmp_path / "model.safetensors", {"model.q.weight": (16, 16)}, adapter_config={"peft_type": "VERA"}
    )
    assert document(path)["kind"] == "model"


@pytest.mark.parametrize(
    ("config", "scale"),
    [
        ({"peft_type": "LOKR", "r": 8, "alpha": 32}, 4),
        ({"peft_type": "LOKR", "r": 8, "alpha": 32, "rank_pattern": {"q": 16}, "alpha_pattern": {"q": 4}}, 0.25),
        ({"peft_type": "LOKR", "alpha": 32}, None),
        ({}, None),
    ],
)
def test_a_lokr_with_whole_factors_is_scaled_by_its_config(tmp_path, config, scale):
    report = saved(tmp_path, {f"{LAYER}.q.lokr_w1": (4, 4), f"{LAYER}.q.lokr_w2": (4, 4)}, **config)
    assert (by_module(report, "rank"), by_module(report, "scale")) == ([None], [scale])


@pytest.mark.parametrize("module", ["lycoris_blocks_0_q", "diffusion_model.blocks.0.q"])
def test_lycoris_and_comfy_ui_do_not_scale_whole_factors(tmp_path, module):
    shapes = {f"{module}.lokr_w1": (4, 4), f"{module}.lokr_w2": (4, 4)}
    path = write_layout(tmp_path / "a.safetensors", shapes, {"ss_network_alpha": "32", "ss_network_dim": "8"})
    assert by_module(document(path), "scale") == [1]
