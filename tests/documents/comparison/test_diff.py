import difflib

import numpy as np
import pytest

import tensordoc
from tensordoc.verdicts.difference.lines import line_diff

from helpers.builders import EXAMPLES, PEBBLE, codes, noise, ones, write_gguf, write_layout, write_safetensors

OUTPUTS = ["--markdown", "--html", "--json", "--text"]


@pytest.mark.parametrize("output", OUTPUTS)
def test_exit_codes_in_every_format(run, output):
    same = run("diff", PEBBLE, PEBBLE, output)
    assert (same.status, "weights were not compared" in same.out) == (0, True)
    assert run("diff", PEBBLE, EXAMPLES / "pebble-Q8_0.gguf", output, "--values").status == 1
    assert run("diff", PEBBLE, EXAMPLES, output).status == 2


def test_changes_are_folded(run):
    assert "ffn_down: Q8_0 to Q4_0 in 2 blocks" in run("diff", EXAMPLES / "pebble-Q8_0.gguf", PEBBLE, "--text").out


def test_added_removed_reshaped_and_retyped(diff):
    before = {"gone.weight": ones(2), "wide": ones(2, 3), "half": ones(4)}
    found = diff(
        before, {"new.weight": ones(2), "wide": ones(3, 2), "half": ones(4, dtype=np.float16)}, "--json"
    ).json
    assert (found["added"], found["removed"], found["renamed"]) == (["new.weight"], ["gone.weight"], [])
    assert found["changed"] == {
        "wide": {"shape": {"before": [2, 3], "after": [3, 2]}},
        "half": {"type": {"before": "F32", "after": "F16"}},
    }


@pytest.mark.parametrize(("old", "new"), [("model.", "transformer."), ("", "module."), ("a.b.", "")])
def test_a_changed_prefix_is_one_rename(diff, old, new):
    names = ["layers.0.q.weight", "layers.1.q.weight", "norm.weight"]
    result = diff(
        *({prefix + name: ones(2) for name in names} | {"head": ones(1)} for prefix in (old, new)), "--json"
    )
    assert result.json["renamed"] == [{"before": old, "after": new, "tensors": 3}]
    assert (result.status, result.json["added"], result.json["removed"]) == (1, [], [])


def test_a_unet_is_paired_across_its_two_namings(diff):
    partners = {
        "input_blocks.0.0": "conv_in",
        "input_blocks.1.0.in_layers.2": "down_blocks.0.resnets.0.conv1",
        "input_blocks.2.0.op": "down_blocks.0.downsamplers.0.conv",
        "input_blocks.3.0.in_layers.2": "down_blocks.1.resnets.0.conv1",
    }
    matched = {
        f"model.diffusion_model.{old}.{part}": f"{new}.{part}"
        for old, new in partners.items()
        for part in ("weight", "bias")
    }
    original = {name: noise(4, seed=n) for n, name in enumerate(matched)}
    result = diff(original, {matched[name]: values for name, values in original.items()}, "--json", "--values")
    assert (result.json["matched"], result.json["changed"], result.status) == (matched, {}, 1)
    assert codes(result.json["notes"]) == ["names_translated"]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("rows", "unpaired"), [(12, 0), (16, 4)])
def test_a_fused_layer_is_joined_to_separate_ones_of_the_same_size(diff, step, rows, unpaired):
    fused = {"double_blocks.0.img_attn.qkv.weight": ones(rows, 4)}
    separate = {f"transformer_blocks.0.attn.to_{name}.weight": ones(4, 4) for name in "qkv"}
    found = diff(*[fused, separate][::step], "--json", "--values").json
    assert (len(found["added"] + found["removed"]), found["same"]) == (unpaired, False)
    assert codes(found["notes"]) == ([] if unpaired else ["layers_fused"])


def test_sharding_is_no_difference(tmp_path, run):
    tensors = {name: noise(8) for name in "abc"}
    write_gguf(tmp_path / "s.gguf", tensors, split_max_tensors=2)
    whole = write_gguf(tmp_path / "w.gguf", tensors)
    assert run("diff", whole, tmp_path / "s-00002-of-00002.gguf", "--values").status == 0


def test_metadata_is_compared_whole(tmp_path, run):
    def write(name, last, line, **more):
        metadata = {
            "tokenizer.ggml.tokens": [*map(str, range(5000)), last],
            "tokenizer.chat_template": f"a\n{line}\nc",
        }
        return write_gguf(tmp_path / name, metadata=metadata | more)

    paths = write("a.gguf", "x", "old", gone=1), write("b.gguf", "y", "new", come=1)
    metadata = run("diff", *paths, "--json").json["metadata"]
    assert (metadata["added"], metadata["removed"]) == (["come"], ["gone"])
    assert (
        metadata["changed"]["tokenizer.ggml.tokens"]["remark"] == "1 item changed, the first at 5,000: 'x' to 'y'"
    )
    assert "\n-old\n+new\n" in run("diff", *paths, "--markdown").out


def test_values_worst_first(diff):
    base = noise(600_000).astype(np.float64)
    near, far, broken = base + 0.01 * noise(600_000, seed=1), -base, np.where(np.arange(600_000) == 7, np.nan, base)
    before, after = (
        dict.fromkeys(("same", "near", "far", "broken"), base),
        {"same": base, "near": near, "far": far, "broken": broken},
    )
    assert diff(before, after).status == 0
    found = diff(before, after, "--values", "--json").json
    assert (list(found["values"]), list(found["changed"])) == (
        ["broken", "far", "near", "same"],
        ["broken", "far", "near"],
    )
    norm = np.linalg.norm
    truth = {
        "relative_error": norm(near - base) / norm(base),
        "cosine_similarity": near @ base / norm(near) / norm(base),
    }
    assert found["values"]["near"] == pytest.approx(truth)


def test_a_model_against_its_conversion(tmp_path, run):
    partners = {"self_attn.q_proj": "attn_q", "self_attn.o_proj": "attn_output", "mlp.up_proj": "ffn_up"}
    partners |= {"input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm"}
    original = {f"model.layers.0.{name}.weight": noise(4, 8, seed=n) for n, name in enumerate(partners)}
    converted = {
        f"blk.0.{name}.weight": values for name, values in zip(partners.values(), original.values(), strict=True)
    }
    matched = dict(zip(original, converted, strict=True))
    original |= {f"model.layers.0.mlp.experts.{n}.up_proj.weight": ones(4, 8) for n in range(2)}
    converted |= {"blk.0.ffn_up_exps.weight": ones(2, 4, 8), "rope_freqs.weight": ones(4)}
    matched |= {f"model.layers.0.mlp.experts.{n}.up_proj.weight": "blk.0.ffn_up_exps.weight" for n in range(2)}
    paths = write_safetensors(tmp_path / "a", original), write_gguf(tmp_path / "b.gguf", converted)
    found = run("diff", *paths, "--values", "--json").json
    assert (found["matched"], found["added"], found["removed"], found["changed"]) == (
        matched,
        ["rope_freqs.weight"],
        [],
        {},
    )
    assert codes(found["notes"]) == ["across_formats", "experts_stacked", "not_compared"]
    assert found["relation"] == "unknown"  # Without a config, the heads of the queries are not known.


def test_configs_are_compared_too(tmp_path, run):
    paths = [write_layout(tmp_path / str(n) / "m", {"w": (16,)}, config={"rope_theta": n}) for n in (1, 2)]
    assert list(run("diff", *paths, "--json").json["metadata"]["changed"]) == ["config.json:rope_theta"]


def test_packed_weights_are_compared_by_their_bytes(diff):
    def packed(value):
        return {
            "x.qweight": np.full((8, 8), value, np.int32),
            "x.qzeros": ones(1, 1, dtype=np.int32),
            "x.scales": ones(1, 8),
        }

    assert [diff(packed(1), packed(value), "--values").status for value in (1, 2)] == [0, 1]


def test_a_repetitive_text_is_compared_only_so_far_and_says_so():
    old = [f"line {n % 110}" for n in range(5000)]
    lines = line_diff("\n".join(old), "\n".join(line if n % 2 else "x" for n, line in enumerate(old)))
    assert lines[1:4] == ["-line 0", "+x", " line 1"]
    assert "compared only as far as line" in lines[-1]


def test_a_change_is_found_however_far_down_it_lies():
    old = [f"line {n}" for n in range(20_000)]
    new = [*old[:9000], "other", *old[9001:]]
    lines = line_diff("\n".join(old), "\n".join(new))
    assert (lines[0], lines[3:5], len(lines)) == ("@@ -8999,5 +8999,5 @@", ["-line 9000", "+other"], 7)


@pytest.mark.parametrize(
    "new", ["abcdefgh", "Xbcdefgh", "abcdefgX", "abcdXefgh", "abcfgh", "abcdefghX", "cdefgh", "aXcdefgY"]
)
def test_skipping_equal_lines_changes_no_diff(new):
    expected = list(difflib.unified_diff(list("abcdefgh"), list(new), lineterm="", n=2))[2:]
    assert line_diff("\n".join("abcdefgh"), "\n".join(new)) == expected


@pytest.mark.parametrize("output", ["--markdown", "--html", "--text"])
@pytest.mark.parametrize(
    ("file", "name"), [("model.safetensors", "tuned"), ("x.safetensors", "tuned/x.safetensors")]
)
def test_files_of_one_name_are_told_apart_without_their_paths(tmp_path, run, output, file, name):
    paths = [write_layout(tmp_path / folder / file, {"a": (2,)}) for folder in ("base", "tuned")]
    out = run("diff", *paths, output).out
    assert name in out
    assert tmp_path.name not in out


def test_a_folded_change_says_which_blocks(diff):
    before = {f"blk.{n}.ffn_down.weight": ones(2, 2) for n in range(6)}
    after = before | {f"blk.{n}.ffn_down.weight": ones(2, 2, dtype=np.float16) for n in (0, 1, 2, 5)}
    assert "ffn_down: F32 to F16 in 4 blocks (0-2, 5)" in diff(before, after, "--text").out


@pytest.mark.parametrize("prefix", ["", "bert."])
def test_gamma_and_beta_are_weight_and_bias(diff, prefix):
    dense = {f"layer.{n}.dense.weight": ones(2, 2) for n in range(2)}
    old = dense | {"layer.0.LayerNorm.gamma": ones(2), "layer.0.LayerNorm.beta": ones(2)}
    new = dense | {"layer.0.LayerNorm.weight": ones(2), "layer.0.LayerNorm.bias": ones(2)}
    result = diff({prefix + name: tensor for name, tensor in old.items()}, new, "--json", "--values").json
    assert (result["added"], result["removed"], result["changed"], result["same"]) == ([], [], {}, False)
    assert result["matched"][f"{prefix}layer.0.LayerNorm.gamma"] == "layer.0.LayerNorm.weight"


def test_python_gives_what_the_command_does(run):
    other = EXAMPLES / "pebble-Q8_0.gguf"
    comparison = tensordoc.diff(tensordoc.read(PEBBLE), other, values=True)
    assert not comparison.is_same
    assert comparison.to_dict() == run("diff", PEBBLE, other, "--values", "--json").json
    outputs = {
        "--markdown": comparison.to_markdown(),
        "--html": comparison.to_html(),
        "--text": comparison.to_text(width=110),
    }
    assert outputs == {flag: run("diff", PEBBLE, other, "--values", flag).out for flag in outputs}
