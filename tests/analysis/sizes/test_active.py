import pytest

from helpers.builders import document, mixture_of_experts, ones, write_gguf, write_layout

EXPERT = 3 * 8 * 16
BLOCK = 16 * 16 + 4 * 16 + 8 * 16 + 4 * EXPERT
EMBEDDING = 100 * 16


def report_of(tmp_path, config, shapes=None):
    return document(write_layout(tmp_path / "m", shapes or mixture_of_experts(2, 4), config=config))


@pytest.mark.parametrize(
    "config",
    [
        {"num_experts": 4, "num_experts_per_token": 1},
        {"n_routed_experts": 4, "moe_topk": 1},
        {"num_experts": 4, "moe_topk": [1, 1]},
        {"moe_num_primary_experts": 4, "moe_num_active_primary_experts": 1},
        {"ffn_config": {"moe_num_experts": 4, "moe_top_k": 1}},
        {"thinker_config": {"text_config": {"num_experts": 4, "num_experts_per_tok": 1}}},
        {"num_experts": 4.0, "num_experts_per_tok": "1"},
        {"num_experts_per_tok": 1},
    ],
)
def test_every_spelling_of_the_experts_used(tmp_path, config):
    assert report_of(tmp_path, config)["totals"]["active_parameters"] == EMBEDDING + 2 * (BLOCK - 3 * EXPERT)


def test_a_count_for_each_layer(tmp_path):
    totals = report_of(tmp_path, {"num_experts": 4, "moe_topk": [1, 3]})["totals"]
    assert totals["active_parameters"] == EMBEDDING + 2 * BLOCK - 4 * EXPERT


def test_a_trailing_draft_block_is_not_active(tmp_path):
    config = {"num_hidden_layers": 1, "num_nextn_predict_layers": 1, "num_experts": 4, "num_experts_per_tok": 1}
    totals = report_of(tmp_path, config)["totals"]
    assert totals["parameters"] == EMBEDDING + 2 * BLOCK
    assert totals["active_parameters"] == EMBEDDING + BLOCK - 3 * EXPERT


def test_a_draft_module_is_not_active(tmp_path):
    shapes = {name.replace("model.layers.1", "mtp.layers.0"): s for name, s in mixture_of_experts(2, 4).items()}
    report = report_of(tmp_path, {"num_experts": 4, "num_experts_per_tok": 1}, shapes | {"mtp.fc.weight": (16, 32)})
    assert report["totals"]["active_parameters"] == EMBEDDING + BLOCK - 3 * EXPERT


def test_gguf_counts_its_draft_blocks_among_its_layers(tmp_path):
    tensors = {f"blk.{block}.ffn_up_exps.weight": ones(8, 4, 4) for block in range(3)}
    settings = {"block_count": 3, "nextn_predict_layers": 1, "expert_count": 8, "expert_used_count": [2, 4, 8]}
    report = document(write_gguf(tmp_path / "m.gguf", tensors, {f"llama.{k}": v for k, v in settings.items()}))
    assert (report["totals"]["active_parameters"], report["hyperparameters"]["layers"]) == (6 * 16, 2)


def test_more_experts_used_than_there_are(tmp_path):
    report = report_of(tmp_path, {"num_experts": 4, "num_experts_per_tok": 8})
    assert report["totals"]["active_parameters"] is None
    assert "8 experts of 4" in report["notes"][0]["message"]
