import pytest

from helpers.builders import codes, document, mixture_of_experts, noise, ones, write_gguf, write_layout


def test_active_parameters(tmp_path):
    path = write_layout(tmp_path / "m", mixture_of_experts(2, 8))
    assert document(path)["totals"]["active_parameters"] is None
    (tmp_path / "config.json").write_text('{"n_routed_experts": 8, "num_experts_per_tok": 2}')
    totals = document(path)["totals"]
    assert (totals["parameters"] - totals["active_parameters"], totals["expert_bytes"]) == (
        2 * 6 * 3 * 128,
        2 * 8 * 3 * 256,
    )


def test_a_label_that_the_contents_belie_is_a_note(tmp_path, run):
    path = write_gguf(tmp_path / "m.gguf", {"w": (noise(4, 32), "Q5_0"), "n": ones(4)}, {"general.file_type": 15})
    result = run(path, "--strict", "--json")
    assert (result.status, result.json["quantisation"], codes(result.json["notes"])) == (
        0,
        "Q4_K_M",
        ["label_mismatch"],
    )


def batch_norm(name, counts_batches=True):
    shapes = {f"{name}.{part}": (8,) for part in ("weight", "bias", "running_mean", "running_var")}
    return shapes | ({f"{name}.num_batches_tracked": ("I64",)} if counts_batches else {})


EMBEDDING = {"model.embed_tokens.weight": (100, 8)}
HEAD = {"lm_head.weight": (100, 8)}


@pytest.mark.parametrize(
    ("shapes", "config", "parameters"),
    [
        (batch_norm("bn1"), {}, 16),
        (batch_norm("backbone.bn1", counts_batches=False), {}, 16),
        (
            batch_norm("backbone.bn1", counts_batches=False)
            | batch_norm("neck.bn")
            | {"bbox_embed.weight": (4, 8)},
            {},
            48,
        ),
        ({"h.0.attn.bias": (1, 1, 16, 16), "h.0.attn.masked_bias": (), "h.0.attn.c_attn.bias": (24,)}, {}, 24),
        ({"embeddings.position_ids": ("I64", 1, 16), "rotary_emb.inv_freq": (16,), "norm.weight": (8,)}, {}, 8),
        ({"layers.0.mlp.gate.e_score_correction_bias": (16,), "layers.0.mlp.gate.weight": (16, 8)}, {}, 128),
        ({"betas": (1000,), "posterior_variance": (1000,), "posterior_encoder.fc.weight": (4, 4)}, {}, 16),
        ({"act.alpha": (8,), "act.beta": (8,)}, {}, 16),
        (EMBEDDING | HEAD, {"tie_word_embeddings": True}, 800),
        (EMBEDDING | HEAD, {"text_config": {"tie_word_embeddings": True}}, 800),
        (EMBEDDING | HEAD, {"transformers_version": "4.30.0"}, 800),
        (EMBEDDING | HEAD, {"tie_word_embeddings": False, "transformers_version": "4.30.0"}, 1600),
        (EMBEDDING | HEAD, {}, 1600),
        (EMBEDDING | {"lm_head.weight": (50, 8)}, {"tie_word_embeddings": True}, 1200),
        ({"shared.weight": (100, 8), "encoder.embed_tokens.weight": (100, 8)} | HEAD, {}, 1600),
        ({"q.lora_down.weight": (2, 8), "q.lora_up.weight": (8, 2), "q.alpha": ()}, {}, 32),
    ],
)
def test_parameters_are_what_the_library_counts(tmp_path, shapes, config, parameters):
    report = document(write_layout(tmp_path / "m", shapes, config=config))
    totals = report["totals"]
    assert (totals["parameters"], totals["buffers"]) == (parameters, totals["elements"] - parameters)
    assert codes(report["notes"]).count("buffers") == (totals["buffers"] > 0)
    assert sum(group["elements"] for group in report["groups"]) == totals["elements"]


def test_a_buffer_is_labelled_as_what_it_is(tmp_path):
    shapes = EMBEDDING | HEAD | {"h.0.attn.bias": (1, 1, 16, 16)}
    report = document(write_layout(tmp_path / "m", shapes, config={"tie_word_embeddings": True}))
    assert [report["tensors"][name]["label"] for name in ("lm_head.weight", "h.0.attn.bias")] == [
        "Output Tied Copy (W)",
        "Block 0 Causal Mask",
    ]
    assert (
        report["notes"][0]["message"]
        == "Parameters leave out 1,056 stored elements: copies of tied tensors and causal masks."
    )


def test_blocks_with_the_same_names_may_differ_in_type_and_shape(tmp_path):
    stored = [("F16", 4, 4), ("F16", 4, 4), ("F32", 4, 4), ("F16", 4, 8), ("F16", 4, 4)]
    shapes = {f"model.layers.{n}.mlp.up_proj.weight": shape for n, shape in enumerate(stored)}
    report = document(write_layout(tmp_path / "m", shapes))
    assert [(row["name"], row["tensors"], row["weights"], row["bytes"]) for row in report["types"]] == [
        ("F16", 4, 80, 160),
        ("F32", 1, 16, 64),
    ]


def test_fairseqs_version_is_no_parameter(tmp_path):
    shapes = {"model.encoder.version": (1,), "model.decoder.version": (1,), "model.shared.weight": (5, 4)}
    assert document(write_layout(tmp_path / "model.safetensors", shapes))["totals"]["parameters"] == 20
