import re

import ml_dtypes
import numpy as np
import pytest

import tensordoc
from tensordoc.documents.comparison.model_names import shortened

from helpers.builders import EXAMPLES, MARKDOWN, PEBBLE, codes, noise, write_safetensors

LAYERS = ("self_attn.q_proj", "self_attn.v_proj", "mlp.down_proj")
NAMES = ["model.embed_tokens.weight", *(f"model.layers.{n}.{layer}.weight" for n in range(4) for layer in LAYERS)]
BASE = {name: noise(8, 8, seed=n) for n, name in enumerate(NAMES)}
WORST = "model.layers.2.self_attn.v_proj.weight"


def changed(values, by):
    """The relative error is just `by`, and the change follows no rule."""
    return values + by * np.random.default_rng(0).permutation(values.ravel()).reshape(values.shape)


def tuned(pattern, by=0.01):
    return BASE | {
        name: changed(BASE[name], by * (1 + (name == WORST))) for name in NAMES if re.search(pattern, name)
    }


@pytest.mark.parametrize(
    ("pattern", "extent"),
    [
        (r"layers\.[123]", "only blocks 1 to 3 changed."),
        (r"layers", "only blocks 0 to 3 changed."),
        (
            r"[qv]_proj",
            "only `self_attn.q_proj` and `self_attn.v_proj` changed, in blocks 0 to 3.",
        ),
        (r"", "every tensor changed."),
    ],
)
def test_the_answer_says_what_changed(diff, pattern, extent):
    answer = diff(BASE, tuned(pattern), "--values").out.splitlines()[2]
    assert answer.startswith(f"Not the same model: {extent}")
    assert answer.endswith(" `self_attn.v_proj` in block 2 changed most, with an error of 0.02.")


def test_a_word_that_only_the_changed_tensors_have(diff):
    attention = [f"attentions.0.transformer_blocks.0.attn{n}.to_{letter}.weight" for n in (1, 2) for letter in "qk"]
    blocks = ("down_blocks.0", "down_blocks.1", "mid_block")
    before = {f"{block}.{name}": noise(4, 4) for block in blocks for name in attention}
    after = {name: changed(values, "attn2" in name) for name, values in before.items()}
    out = diff(before, after, "--values").out
    assert ": only the tensors with `attn2` in their names changed. " in out
    assert "| Down Block | to_k | to_q |" in out


def test_quantisation_hurts():
    comparison = tensordoc.diff(EXAMPLES / "pebble-Q8_0.gguf", PEBBLE, values=True)
    _, block, layer, _ = next(iter(comparison.to_dict()["values"])).split(".")
    assert comparison.verdict.startswith("A faithful quant: ")
    assert f". `{layer}` in block {block} is hurt most" in comparison.answer


def test_a_change_of_precision_is_no_change_of_weights(diff):
    halved = {name: values.astype(np.float16) for name, values in BASE.items()}
    answer = diff(BASE, halved, "--values", "--json").json["answer"]
    assert answer == "The same weights, to within the precision of their types."


def test_the_answer_speaks_only_of_what_was_compared(diff):
    found = diff(BASE, BASE | {"extra": noise(3)}, "--values", "--json").json
    assert found["answer"] == "Not the same model: A lacks `extra`."
    others = [{"shared": noise(3)} | {name: noise(4, seed=ord(name)) for name in own} for own in ("abc", "xyz")]
    assert diff(*others, "--values", "--json").json["answer"].startswith("Cannot tell whether B is the same")
    assert diff(BASE, tuned(""), "--json").json["answer"] == "The headers are the same. No values were compared."
    assert diff({"a": noise(2)}, {"b": noise(3)}, "--values", "--json").json["relation"] == "different"


@pytest.mark.parametrize(("value", "word", "code"), [(np.nan, "NaN", "nan"), (np.inf, "infinite", "inf")])
def test_a_nan_is_called_one(diff, value, word, code):
    broken = tuned("") | {WORST: np.full((8, 8), value, np.float32)}
    found = diff(BASE, broken, "--values", "--json").json
    assert (next(iter(found["values"])), codes(found["warnings"])) == (WORST, [code])
    for output in ("--markdown", "--html", "--text"):
        result = diff(BASE, broken, "--values", output)
        assert f"B has {word} values in" in result.out
        assert not re.search(r"[ >](inf|nan)[ \n]", result.out)
        assert f"[{code}]" in result.err


def test_a_tensor_that_was_zero_has_no_relative_error(diff):
    result = diff(BASE | {WORST: BASE[WORST] * 0}, BASE, "--values")
    assert ("changed, from all zeros." in result.out, result.err) == (True, "")


def test_documents_list_the_worst_twenty(diff):
    before = {f"t{n}x": noise(4, seed=n) for n in range(25)}
    after = {name: values * (2 + n) for n, (name, values) in enumerate(before.items())}
    assert len(diff(before, after, "--values", "--json").json["values"]) == 25
    for output in ("--markdown", "--text"):
        listed = set(re.findall(r"\bt(\d+)x", diff(before, after, "--values", output).out))
        assert listed == set(map(str, range(5, 25)))


def test_match_keeps_only_some_tensors(diff, tmp_path):
    after = tuned(r"layers\.2") | {"extra": noise(3)}
    same = diff(BASE, after, "--values", "--json", "--match", "embed", "--match", "*.0.*")
    assert (same.status, same.json["identical"], same.json["added"]) == (0, 4, [])
    assert list(tensordoc.diff(tmp_path / "a", tmp_path / "b", values=True, match="v_").to_dict()["changed"]) == [
        WORST
    ]
    nothing = diff(BASE, BASE, "--json", "--match", "zzz")
    assert (nothing.status, codes(nothing.json["notes"])[0]) == (1, "no_match")


def test_error_by_block_and_layer(diff):
    after = tuned(r"[23]\.self_attn")
    table = re.sub(" +", " ", diff(BASE, after, "--values").out)
    assert "| Block | self_attn.q_proj | self_attn.v_proj |" in table
    assert "| 0-1 | 0 | 0 |\n| 2 | 0.01 | 0.02 |\n| 3 | 0.01 | 0.01 |" in table
    cells = re.findall(r'<rect class="shade-(\w+)[^>]*><title>([^<]*)', diff(BASE, after, "--values", "--html").out)
    assert (len(cells), sum(shade == "same" for shade, _ in cells)) == (12, 8)
    assert ("8", f"{WORST}: 0.02") in cells


@pytest.fixture
def checkpoints(tmp_path):
    models = {"base": BASE, "step-10": tuned(r"layers\.3"), "step-20": tuned(r"layers\.[13]", by=0.5)}
    return [write_safetensors(tmp_path / name / "model.safetensors", each) for name, each in models.items()]


def test_several_against_one(run, checkpoints):
    base, *others = checkpoints
    result = run("diff", *checkpoints, "--values", "--json")
    assert result.out == "".join(run("diff", base, other, "--values", "--json").out for other in others)
    assert (result.status, run("diff", *checkpoints).status, run("diff", base, base, base).status) == (1, 0, 0)
    page = re.sub(" +", " ", run("diff", *checkpoints, "--values").out)
    assert "| block 1 | 0 | 0.5 |\n| block 2 | 0 | 0 |\n| block 3 | 0.01 | 0.5 |" in page
    assert "| 10 of 13 | 0.00231 | 0.01 |" in page


@pytest.mark.parametrize("output", ["--markdown", "--html", "--text"])
def test_several_in_every_format(run, checkpoints, output):
    assert "step-10 is closest to the base" in run("diff", *checkpoints, "--values", output).out
    assert "No values were compared." in run("diff", *checkpoints, output).out


def test_a_block_that_changed_only_from_zeros_is_not_shown_as_identical(run, tmp_path, checkpoints):
    base = write_safetensors(tmp_path / "zeros", BASE | {WORST: BASE[WORST] * 0})
    page = re.sub(" +", " ", run("diff", base, *checkpoints[:2], "--values").out)
    assert "| block 2 | infinite | infinite |" in page


@pytest.mark.parametrize("output", ["--markdown", "--html", "--text"])
def test_names_stay_text(run, tmp_path, output):
    evil = "` <script>x`|\x1b[31m"
    models = [
        {f"layers.{n}.{evil}.weight": noise(4, seed=n) * scale for n in range(2)} | {evil * scale: noise(5)}
        for scale in (1, 2, 3)
    ]
    paths = [write_safetensors(tmp_path / str(n), model) for n, model in enumerate(models)]
    for sources in (paths[:2], paths):
        out = run("diff", *sources, "--values", output).out
        assert "\x1b" not in out
        if output != "--text":
            assert "<script>x" not in (MARKDOWN.render(out) if output == "--markdown" else out)


def test_columns_keep_a_name_that_begins_another():
    assert shortened(["m-Q4_0.gguf", "m-Q4_0-imatrix.gguf"]) == ["Q4_0", "Q4_0-imatrix"]


def answer(before, after):
    return tensordoc.diff(before, after, values=True).answer


def test_a_little_training_is_not_taken_for_rounding():
    saved = {name: noise(64, 64, seed=n).astype(ml_dtypes.bfloat16) for n, name in enumerate(NAMES)}
    widened = {name: values.astype(np.float32) for name, values in saved.items()}
    trained = widened | {WORST: widened[WORST] + np.sign(noise(64, 64, seed=99)) * np.float32(0.001)}
    assert answer(saved, trained).startswith("Not the same model: only `self_attn.v_proj` in block 2 changed,")
    truncated = {
        name: (values.view("u4") >> 16).astype("u2").view(ml_dtypes.bfloat16) for name, values in BASE.items()
    }
    assert answer({"w": np.stack(list(BASE.values()))}, {"w": np.stack(list(truncated.values()))}).startswith(
        "The same"
    )


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("model.layers.2.self_attn.v_proj.bias", "`self_attn.v_proj.bias` in block 2"),
        ("model.layers.2.self_attn.v_proj.lora_B.weight", "`self_attn.v_proj.lora_B` in block 2"),
        ("model.layers.2.LayerNorm.gamma", "`LayerNorm.gamma` in block 2"),
        ("model.layers.2.A_log", "`A_log` in block 2"),
        ("lm_head.bias", "`lm_head.bias`"),
        ("lm_head.weight", "`lm_head`"),
        ("bias", "`bias`"),
    ],
)
def test_the_tensor_that_changed_most_is_told_from_the_others_of_its_layer(name, shown):
    found = answer(BASE | {name: noise(8)}, tuned("") | {name: changed(noise(8), 1)})
    assert found.endswith(f" {shown} changed most, with an error of 1.")


def test_only_the_embedding_and_the_output_layer_are_called_so():
    others = {"position_embeddings.weight": noise(2, 8), "pooler.dense.weight": noise(8, 8)}
    trained = {name: changed(values, 0.1) for name, values in others.items()}
    assert "only `position_embeddings` and `pooler.dense` changed." in answer(BASE | others, BASE | trained)
    head = {"lm_head.weight": noise(8, 8)}
    trained = tuned("embed") | {"lm_head.weight": changed(noise(8, 8), 0.1)}
    assert "only the embedding and the output layer changed." in answer(BASE | head, trained)


def test_neither_a_counter_nor_a_tensor_that_was_zero_hides_the_weight_that_changed_most():
    counter, zeros = "model.layers.0.bn.num_batches_tracked", "model.layers.0.mlp.down_proj.bias"
    before = BASE | {counter: np.array(1), zeros: noise(8) * 0}
    comparison = tensordoc.diff(before, tuned("") | {counter: np.array(900), zeros: noise(8)}, values=True)
    assert (
        "1 tensor changed from all zeros. Of the rest, `self_attn.v_proj` in block 2 changed" in comparison.answer
    )
    assert comparison.heat.scale.top == pytest.approx(0.02, rel=1e-4)
    assert codes(comparison.to_dict()["notes"]) == ["buffers_changed"]
    assert comparison.worst_values[-1].pair.after.name == counter


def test_many_small_tensors_do_not_make_the_weights_the_same():
    found = answer(BASE | {"big": noise(50, 50)}, BASE | {"big": noise(51, 50)})
    assert found == "Not the same model: the shape of `big` changed from 50 x 50 to 51 x 50."


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_nan_in_both_models_is_found_wherever_it_is(dtype):
    diverged = np.ones((600, 600), np.float32)
    diverged[-1, -1] = np.nan
    found = tensordoc.diff(BASE | {WORST: diverged}, BASE | {WORST: diverged.astype(dtype)}, values=True).to_dict()
    assert (found["identical"], codes(found["warnings"])) == (13, ["nan"])
    assert (found["relation"], codes(found["causes"])) == ("unknown", ["not_finite"])


def test_a_model_that_was_compared_in_part_is_not_ranked(run, tmp_path, checkpoints):
    part = write_safetensors(tmp_path / "part.safetensors", {WORST: BASE[WORST]})
    out = run("diff", *checkpoints, part, "--values").out
    assert "step-10 is closest to the base" in out
    assert "Too little of part.safetensors could be compared" in out


@pytest.mark.parametrize(
    ("order", "start"),
    [
        ((0, 2, 3), "B has A's blocks 2 and 3 as blocks 1 and 2. "),
        ((0, 1, 1, 2, 3, 3), "B has A's blocks 1 to 3 as blocks 2 to 4 and A's block 3 as block 5. "),
        ((0, 1), "B lacks `model.layers.{2-3}."),
    ],
)
def test_pruned_and_repeated_blocks_are_traced(order, start):
    after = {NAMES[0]: BASE[NAMES[0]]}
    for new, old in enumerate(order):
        after |= {name.replace(f".{old}.", f".{new}."): BASE[name].copy() for name in NAMES if f".{old}." in name}
    assert answer(BASE, after).startswith(f"Not the same model: {start}")
    trained = {name: values * 2 if "down_proj" in name else values for name, values in after.items()}
    assert "B has" not in answer(BASE, trained)


def test_one_changed_tensor_is_named_once(diff):
    answer = diff(BASE, BASE | {WORST: changed(BASE[WORST], 0.5)}, "--values", "--json").json["answer"]
    assert re.fullmatch(r"Not the same model: only `[\w.]+` in block \d changed, with an error of 0.5.", answer)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_values_that_cannot_be_squared_get_no_figure(diff, scale):
    weights = noise(8, 8).astype("f8") * scale
    found = diff({"w": weights}, {"w": 2 * weights}, "--values", "--json").json
    assert (found["same"], found["values"]) == (False, {})
    assert "too large or too small" in found["not_compared"]["w"]
