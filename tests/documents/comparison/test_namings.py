import numpy as np
import pytest

from tensordoc.documents.comparison.name_map import map_of_names
from tensordoc.model import Tensor
from tensordoc.verdicts.matching.pairs import Pair

from helpers.builders import codes, noise, write_gguf, write_safetensors

QKV = "double_blocks.0.img_attn.qkv.weight"
SEPARATE = {f"transformer_blocks.0.attn.to_{name}.weight": noise(4, 4, seed=n) for n, name in enumerate("qkv")}
FUSED = {QKV: np.concatenate(list(SEPARATE.values()))}


def test_each_separate_tensor_is_compared_with_its_rows_of_the_fused_one(diff):
    tuned = SEPARATE | {"transformer_blocks.0.attn.to_k.weight": 2 * noise(4, 4, seed=1)}
    found = diff(FUSED, tuned, "--values", "--json").json
    assert found["matched"] == {f"{QKV}[{4 * n}:{4 * n + 4}]": name for n, name in enumerate(SEPARATE)}
    assert (found["identical"], list(found["changed"])) == (2, ["transformer_blocks.0.attn.to_k.weight"])

    found = diff(tuned, FUSED, "--values", "--json").json
    assert found["matched"] == dict.fromkeys(SEPARATE, QKV)
    assert [each["piece"] for each in found["matched_by"].values()] == ["[0:4]", "[4:8]", "[8:12]"]
    pieces = {where: each["relative_error"] for where, each in found["values"][QKV]["pieces"].items()}
    assert pieces == pytest.approx({"[4:8]": 0.5, "[0:4]": 0, "[8:12]": 0})


def test_pieces_that_are_not_rows_are_not_compared(diff):
    found = diff(SEPARATE, {QKV: FUSED[QKV].reshape(4, 12)}, "--values", "--json").json
    assert (len(found["matched"]), found["values"], list(found["not_compared"])) == (3, {}, [QKV])


def test_stacked_experts_are_compared_one_by_one(tmp_path, run):
    experts = {f"model.layers.0.mlp.experts.{n}.up_proj.weight": noise(4, 32, seed=n) for n in range(12)}
    stacked = {"blk.0.ffn_up_exps.weight": (np.stack(list(experts.values())), "Q8_0")}
    paths = write_safetensors(tmp_path / "a", experts), write_gguf(tmp_path / "b.gguf", stacked)
    (values,) = run("diff", *paths, "--values", "--json").json["values"].values()
    assert (len(values["pieces"]), 0 < values["relative_error"] < 0.01) == (12, True)
    assert "`blk.0.ffn_up_exps.weight[{0-11}]`" in run("diff", *paths).out


@pytest.mark.parametrize(("shift", "identical"), [(4, 2), (0, 0)])
def test_diffusers_swaps_shift_and_scale_on_purpose(diff, shift, identical):
    parts = {"weight": noise(8, 4), "bias": noise(8)}
    original = {f"final_layer.adaLN_modulation.1.{part}": values for part, values in parts.items()}
    converted = {f"norm_out.linear.{part}": np.roll(values, shift, axis=0) for part, values in parts.items()}
    found = diff(original, converted, "--values", "--json").json
    assert (found["identical"], "converted" in codes(found["notes"])) == (identical, True)


def test_a_vae_is_paired_across_its_two_namings(diff):
    partners = {
        "encoder.down.0.block.1.nin_shortcut": "encoder.down_blocks.0.resnets.1.conv_shortcut",
        "encoder.down.0.downsample.conv": "encoder.down_blocks.0.downsamplers.0.conv",
        "encoder.mid.block_2.conv1": "encoder.mid_block.resnets.1.conv1",
        "decoder.mid.attn_1.q": "decoder.mid_block.attentions.0.to_q",
        "decoder.mid.attn_1.proj_out": "decoder.mid_block.attentions.0.proj_attn",
        "decoder.up.0.block.0.conv1": "decoder.up_blocks.1.resnets.0.conv1",
        "decoder.up.1.block.0.conv1": "decoder.up_blocks.0.resnets.0.conv1",
        "decoder.norm_out": "decoder.conv_norm_out",
    }
    matched = {f"first_stage_model.{old}.weight": f"{new}.weight" for old, new in partners.items()}
    sides = dict.fromkeys(matched, noise(4, 4, 1, 1)), dict.fromkeys(matched.values(), noise(4, 4))
    found = diff(*sides, "--json").json
    assert (found["matched"], found["changed"]) == (matched, {})


def test_the_map_folds_only_numbers_that_run_in_step():
    def folded(partners):
        tensors = ([Tensor(0, name, "F32", (1,), 1, 4, 0, 0) for name in names] for names in partners)
        return [(row.before, row.after) for row in map_of_names(Pair(*own, False, "values") for own in tensors)]

    assert folded((f"a.{n}.{part}", f"b{n + 1}.{part}") for n in (0, 1, 3) for part in ("w", "b")) == [
        ("a.{0-1,3}.{b,w}", "b{1-2,4}.{b,w}")
    ]
    assert folded([("up.0", "u.1"), ("up.1", "u.0")]) == [("up.0", "u.1"), ("up.1", "u.0")]


def test_experts_as_transformers_holds_them_and_as_it_saves_them(diff):
    experts = [{name: noise(4, 4, seed=3 * n + int(name[1])) for name in ("w1", "w2", "w3")} for n in range(3)]
    saved = {
        f"model.layers.0.block_sparse_moe.experts.{n}.{name}.weight": values
        for n, expert in enumerate(experts)
        for name, values in expert.items()
    }
    held = {
        "model.layers.0.mlp.experts.gate_up_proj": np.stack([np.vstack((e["w1"], e["w3"])) for e in experts]),
        "model.layers.0.mlp.experts.down_proj": np.stack([expert["w2"] for expert in experts]),
    }
    for sides in ((saved, held), (held, saved)):
        assert diff(*sides, "--values", "--json").json["answer"] == "The same weights under other names."
