import re

import pytest

import tensordoc

from helpers import layouts
from helpers.builders import PEBBLE, codes, mixture_of_experts, table_rows, write_layout


def test_a_large_model_folds_by_itself_and_says_so(tmp_path, run):
    path = write_layout(tmp_path / "m", mixture_of_experts(20, 100))
    markdown = run(path).out
    assert len(markdown) < 20_000
    assert all(text in markdown for text in ("Blocks 0-19 Tensor Group", '"Up" (W) x 100', "--detail full"))
    assert f"model.layers.{{0-19}}: (~808K) {20 * (256 + 1600 + 128 + 300 * 128)}" in markdown
    assert run(path, "--detail", "full").out.count("_proj.weight") == 20 * 302
    assert "T_ID" not in run(path, "--detail", "summary").out


def test_what_cannot_fold_is_left_out_to_stay_publishable(tmp_path, run):
    markdown = run(write_layout(tmp_path / "m", {f"{'w' * 200}{n}x": (16,) for n in range(1500)})).out
    assert "tensor tables are left out" in markdown
    assert len(markdown) < 512_000


def test_folding_says_which_blocks_have_which_type(run):
    rows = table_rows(run(PEBBLE, "--detail", "folded").out)
    assert next(row[5] for row in rows if row[1] == "blk.{0-3}.ffn_down.weight") == "Q8_0 in 0, 3; Q4_0 in 1-2"


def test_folding_hides_no_odd_block_or_expert(tmp_path, run):
    shapes = mixture_of_experts(4, 4) | {"model.layers.2.self_attn.q_proj.weight": (32, 16)}
    shapes["model.layers.0.mlp.experts.1.up_proj.weight"] = ("F32", 8, 16)
    markdown = run(write_layout(tmp_path / "m", shapes), "--detail", "folded").out
    assert all(
        text in markdown
        for text in ("Blocks 0-1, 3 Tensor Group", "Block 2 Tensor", "F32 in 0; F16 in 1, 3", "{0,2-3}.up_proj")
    )


def test_match_keeps_whole_model_percentages(run):
    result = run(PEBBLE, "--json", "--match", "blk.[01].attn_q.*", "--match", "token", "--match", "nothing")
    assert list(result.json["tensors"]) == ["token_embd.weight", "blk.0.attn_q.weight", "blk.1.attn_q.weight"]
    assert result.json["groups"][1]["percent"] == 100 * 64 * 64 / result.json["totals"]["elements"]
    assert (result.status, codes(result.json["notes"])) == (0, ["no_match", "selection"])
    assert "nothing" in result.err
    assert run(PEBBLE, "--match", "nothing").status == 1


@pytest.mark.parametrize("output", ["--markdown", "--html", "--text"])
def test_match_applies_to_every_output(run, output):
    text = run(PEBBLE, output, "--match", "attn_q", "--offsets").out
    assert "blk.3.attn_q.weight" in text
    assert "ffn_up" not in text


def test_landmarks_are_folded_and_capped(tmp_path, run):
    names = [
        f"blocks.{n}.{layer}"
        for n in range(8)
        for layer in ("attn1.q_norm.weight", "attn2.norm_k.weight", "ff.weight_scale")
    ]
    names += ["patchify_proj.weight", *(f"adaln_single.{letter}x.weight" for letter in "abcdefghijklmn")]
    markdown = run(write_layout(tmp_path / "m", dict.fromkeys(names, (4, 4)))).out
    for text in (
        "`blocks.{0-7}.attn1.q_norm.weight`: 8",
        "`blocks.{0-7}.attn2.norm_k.weight`",
        "scales: 8 tensors",
        "and 2 more",
        "`patchify_proj.weight`",
    ):
        assert text in markdown


def test_modules_come_before_the_keys_in_none(tmp_path, run):
    path = write_layout(tmp_path / "m", {"step": (), "a.fc.weight": (4, 4), "a.fc.bias": (4,), "b.dim": ()})
    groups = run(path, "--group-by", "module", "--json").json["groups"]
    assert [(group["id"], group["elements"]) for group in groups] == [("a.fc", 20), ("b", 1), ("(no module)", 1)]
    modules, _, loose = run(path, "--group-by", "module").out.partition("## Keys in No Module")
    assert ["B", "b.dim", "scalar", "F16", "0"] in table_rows(modules)
    assert ["step", "scalar", "F16", "0"] in table_rows(loose)


def report_of(tmp_path, shapes, **configs):
    return tensordoc.describe(write_layout(tmp_path / "model.safetensors", shapes, **configs))


@pytest.mark.parametrize(("shape", "order"), [((8, 24), "inputs x outputs"), ((24, 8), "outputs x inputs")])
def test_conv1d_matrices_are_said_to_be_inputs_by_outputs(tmp_path, shape, order):
    markdown = report_of(tmp_path, {f"h.{n}.attn.c_attn.weight": shape for n in range(2)}).to_markdown()
    assert [text for text in ("inputs x outputs", "outputs x inputs") if text in markdown] == [order]


def test_a_report_has_one_spelling_and_json_keeps_its_own(tmp_path):
    report = report_of(tmp_path, layouts.language_model(2), config=layouts.config(2))
    for text in (report.to_markdown(), report.to_html()):
        assert set(re.findall("ormali[sz]ation", text)) == {"ormalization"}
    assert "Normalisation" in [role["name"] for role in report.to_dict()["roles"]]
