import numpy as np
import pytest

import tensordoc

from helpers.builders import codes, noise, ones, write_gguf, write_safetensors

DOWN, EXPERTS = "blk.0.ffn_down.weight", "blk.0.ffn_up_exps.weight"
# Rows do not end where chunks do, and a chunk spans several experts.
BASE = {DOWN: noise(3000, 96), EXPERTS: noise(3, 1000, 96, seed=1), "token_embd.weight": noise(8, 96)}
CHANGED = {
    name: each + noise(*each.shape, seed=2) * np.linspace(0, 1, 96, dtype="f4") for name, each in BASE.items()
}
SUMS = {DOWN: noise(1, 96, seed=3) ** 4, EXPERTS: noise(3, 96, seed=4) ** 4}
COUNTS = {DOWN: np.float32([[512]]), EXPERTS: np.float32([[500], [0], [12]])}


def write_matrix(path, sums=SUMS, counts=COUNTS):
    tensors = {f"{name}.in_sum2": each for name, each in sums.items()}
    tensors |= {f"{name}.counts": counts[name] for name in sums}
    return write_gguf(path, tensors, {"general.type": "imatrix"})


def weighted(before, after, importance):
    before, after = before.astype("f8"), after.astype("f8")
    return pytest.approx(np.sqrt(((after - before) ** 2 * importance).sum() / (before**2 * importance).sum()), 1e-6)


@pytest.fixture
def models(tmp_path):
    made_with = {"quantize.imatrix.file": "imatrix.gguf"}
    return write_gguf(tmp_path / "a.gguf", BASE), write_gguf(tmp_path / "b.gguf", CHANGED, made_with)


def test_each_column_counts_by_its_importance(tmp_path, run, models):
    found = run("diff", *models, "--imatrix", write_matrix(tmp_path / "i.gguf"), "--json").json
    of_experts = np.stack((SUMS[EXPERTS][0] / 500, np.ones(96), SUMS[EXPERTS][2] / 12))[:, None, :]
    assert {name: figures["weighted_error"] for name, figures in found["values"].items()} == {
        DOWN: weighted(BASE[DOWN], CHANGED[DOWN], SUMS[DOWN]),
        EXPERTS: weighted(BASE[EXPERTS], CHANGED[EXPERTS], of_experts),
        "token_embd.weight": None,
    }
    assert found["values"][DOWN]["relative_error"] == weighted(BASE[DOWN], CHANGED[DOWN], 1)
    assert codes(found["notes"]) == ["weighted"]
    assert "nothing for token_embd.weight" in found["notes"][0]["message"]


def test_separate_experts_get_their_own_rows(tmp_path):
    name = "model.layers.0.mlp.experts.{}.up_proj.weight"
    source = write_safetensors(tmp_path / "a.safetensors", {name.format(n): BASE[EXPERTS][n] for n in range(3)})
    quant = write_gguf(tmp_path / "b.gguf", {EXPERTS: CHANGED[EXPERTS]})
    values = tensordoc.diff(source, quant, imatrix=write_matrix(tmp_path / "i.gguf")).to_dict()["values"]
    last = values[EXPERTS]["pieces"]["[2]"]
    assert last["weighted_error"] == weighted(BASE[EXPERTS][2], CHANGED[EXPERTS][2], SUMS[EXPERTS][2])


@pytest.mark.parametrize("name", ["blk.0.attn_k_b.weight", EXPERTS])
def test_the_matrices_of_a_stack_may_share_one_count(tmp_path, name):
    sums = SUMS[EXPERTS] * np.float32([[1], [0], [9]])
    matrix = write_matrix(tmp_path / "i.gguf", {name: sums.ravel()}, {name: np.float32([512])})
    before = write_gguf(tmp_path / "a.gguf", {name: BASE[EXPERTS]})
    after = write_gguf(tmp_path / "b.gguf", {name: CHANGED[EXPERTS]})
    values = tensordoc.diff(before, after, imatrix=matrix).to_dict()["values"]
    assert values[name]["weighted_error"] == weighted(BASE[EXPERTS], CHANGED[EXPERTS], sums[:, None, :])


def test_without_the_flag_a_model_made_with_one_is_pointed_out(run, models):
    found = run("diff", *models, "--values", "--json").json
    assert found["notes"][0]["message"].startswith("B was made with an importance matrix")
    assert "weighted_error" not in found["values"][DOWN]


@pytest.mark.parametrize(
    ("sums", "cause"),
    [
        ({DOWN: ones(1, 64)}, "measured on another model"),
        ({EXPERTS: ones(2 * 96)}, "measured on another model"),
        ({DOWN: ones(1, 96) * np.nan}, "negative or not finite"),
        ({"blk.9.ffn_down.weight": ones(1, 96)}, "names no tensor of either model"),
    ],
)
def test_a_matrix_that_cannot_be_used_is_refused(tmp_path, run, models, sums, cause):
    matrix = write_matrix(tmp_path / "i.gguf", sums, dict.fromkeys(sums, ones(1, 1)))
    result = run("diff", *models, "--imatrix", matrix)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert "i.gguf: " in result.err
    assert cause in result.err


def test_a_model_is_no_matrix_and_a_matrix_is_not_overwritten(tmp_path, run, models):
    assert "no importance matrix" in run("diff", *models, "--imatrix", models[0]).err
    matrix = write_matrix(tmp_path / "imatrix")
    assert "an input" in run("diff", *models, "--imatrix", matrix, "-o", matrix).err
