import ml_dtypes
import numpy as np
import pytest

from helpers.builders import codes, noise, ones, write_gguf, write_safetensors
from helpers.onnx_files import node, write_onnx


def bases(found):
    return {name: (each["basis"], each["rearranged"]) for name, each in found["matched_by"].items()}


def test_the_same_weights_are_found_under_any_names(diff):
    before = {f"layer{n + 1}.conv.kernel": noise(4, 3, 3, seed=n) for n in range(3)}
    after = {f"stages.{n}.filter.w": noise(4, 3, 3, seed=n) for n in range(3)}
    found = diff(before, after, "--values", "--json").json
    assert (found["matched"], found["identical"]) == (dict(zip(before, after, strict=True)), 3)
    assert found["answer"] == "The same weights under other names."
    row = "| `layer{1-3}.conv.kernel` | `stages.{0-2}.filter.w` |       3 | equal values |"
    assert row in diff(before, after, "--values").out
    assert diff(before, after, "--json").json["matched"] == {}


@pytest.mark.parametrize("shape", [(5, 300), (40, 40)])
@pytest.mark.parametrize(
    ("dtype", "basis"), [(np.float32, "values"), (np.float16, "rounded"), (ml_dtypes.bfloat16, "rounded")]
)
def test_transposes_and_precision(diff, shape, dtype, basis):
    first, second = noise(*shape), noise(*shape, seed=1)
    after = {"x": np.ascontiguousarray(second.T).astype(dtype), "y": first.astype(dtype)}
    found = diff({"a": first, "b": second}, after, "--values", "--json").json
    assert found["matched"] == {"a": "y", "b": "x"}
    assert bases(found) == {"a": (basis, None), "b": (basis, "transposed")}
    assert found["answer"].startswith("The same weights under other names")


def test_other_layouts_are_paired_by_content_too(tmp_path, run):
    matrix = noise(64, 32)
    turned = np.ascontiguousarray(matrix.T)
    quantised = write_gguf(tmp_path / "a.gguf", {"p": (matrix, "Q8_0")})
    exported = write_onnx(tmp_path / "a.onnx", [node("MatMul", ["x", "p"], ["y"], "/fc/MatMul")], {"p": turned})
    for values, rearranged in ((matrix, None), (turned, "transposed")):
        plain = write_safetensors(tmp_path / "b.safetensors", {"q": values})
        for other, basis in ((quantised, "rounded"), (exported, "values")):
            for paths in ((other, plain), (plain, other)):
                assert list(bases(run("diff", *paths, "--values", "--json").json).values()) == [(basis, rearranged)]


def test_samples_alone_pair_nothing(diff):
    values = noise(40, 40)
    other = values.copy()
    other[3, 20] += 1
    found = diff({"a": values, "c": -values}, {"b": other}, "--values", "--json").json
    assert (found["matched"], found["notes"]) == ({}, [])


@pytest.mark.parametrize(("olds", "news"), [("ab", "xy"), ("a", "xy"), ("ab", "x"), ("a", "bcdefghijklmnopqrstu")])
def test_equal_candidates_are_left_unpaired(diff, olds, news):
    found = diff(dict.fromkeys(olds, noise(9)), dict.fromkeys(news, noise(9)), "--values", "--json").json
    assert (found["matched"], codes(found["notes"])) == ({}, ["equal_candidates"])


def test_being_all_zeros_pairs_nothing(diff):
    assert diff({"a": ones(9) * 0}, {"b": ones(9) * 0}, "--values", "--json").json["matched"] == {}


def test_a_module_decides_between_equal_candidates(diff):
    def model(modules, weight, steps):
        parts = [{weight: noise(4, seed=n), "bias": ones(4) * 0, steps: np.array(7)} for n in range(2)]
        return {f"{m}.{part}": own[part] for m, own in zip(modules, parts, strict=True) for part in own}

    before, after = model(("bn1", "bn2"), "weight", "tracked"), model(("second", "first"), "scale", "steps")
    found = diff(before, after, "--values", "--json").json
    assert found["matched"] == dict(zip(before, after, strict=True))
    assert [bases(found)[f"bn1.{part}"][0] for part in ("weight", "bias", "tracked")] == ["values", *["module"] * 2]
    assert diff(before, after, "--values", "--json", "--match", "bn2.b").json["matched"] == {
        "bn2.bias": "first.bias"
    }


@pytest.mark.parametrize("prefix", ["", "_orig_mod."])
def test_matrices_that_keep_their_names_may_be_transposed(diff, prefix):
    before = {"h.0.square": noise(40, 40), "h.0.wide": noise(8, 40), "h.0.kept": noise(40, 40, seed=1)}
    after = {prefix + name: each if "kept" in name else each.T.copy() for name, each in before.items()}
    result = diff(before, after, "--values", "--json")
    assert (result.status, result.json["identical"], result.json["not_compared"]) == (1, 3, {})
    assert result.json["relation"] == ("equivalent" if prefix else "unknown")
    assert "transposed." in result.json["answer"]
    shape = {"before": [8, 40], "after": [40, 8]}
    assert result.json["changed"][f"{prefix}h.0.wide"] == {"transposed": True, "shape": shape}


def test_a_transposed_matrix_may_be_trained_too_but_not_unrelated(diff):
    before = {"trained": noise(40, 40), "square": noise(40, 40), "wide": noise(8, 40)}
    after = {"trained": before["trained"].T * 1.1, "square": noise(40, 40, seed=1), "wide": noise(40, 8, seed=1)}
    found = diff(before, {name: each.copy() for name, each in after.items()}, "--values", "--json").json
    assert [name for name, change in found["changed"].items() if "transposed" in change] == ["trained"]
    assert found["values"]["trained"]["relative_error"] == pytest.approx(0.1, rel=1e-5)
    assert list(found["not_compared"]) == ["wide"]
