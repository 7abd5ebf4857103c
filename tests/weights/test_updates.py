"""An adapter is measured by what it adds to its layers."""

import json
import tracemalloc

import numpy as np
import pytest

import tensordoc
from tensordoc.documents.report.report import examination_of
from tensordoc.verdicts.base_updates import pair_with_base
from tensordoc.weights.module_updates import updates_of

from helpers.builders import codes, document, noise, write_gguf, write_layout, write_safetensors

Q, K, V, QKV = (f"model.layers.0.self_attn.{name}_proj" for name in ("q", "k", "v", "qkv"))
UP, DOWN = noise(16, 4, seed=1), noise(4, 16, seed=2)
NORM = float(np.linalg.norm(UP @ DOWN))


def lora(name, up=UP, down=DOWN):
    return {f"{name}.lora_up.weight": up, f"{name}.lora_down.weight": down}


def update_of(path, **options):
    return document(path, stats=True, **options)["adapter"]["update"]


@pytest.fixture
def save(tmp_path):
    return lambda name, tensors: write_safetensors(tmp_path / f"{name}.safetensors", tensors)


def test_a_rank_of_one_is_seen_in_every_output(save, run):
    path = save("a", lora(Q, np.repeat(UP[:, :1], 4, axis=1)) | lora(K, UP * 0))
    for output in ("--text", "--markdown", "--html"):
        words = " ".join(run(path, "--stats", output).out.split())
        assert "No module uses more than rank 1 of the 4 stored. 1 of the updates is zero." in words
    assert 'class="chart map heat"' in words


def test_factors_that_are_not_zero_may_change_nothing(save):
    down = np.vstack([DOWN[:2], 0 * DOWN[:2]])
    report = tensordoc.describe(save("a", lora(Q, np.hstack([0 * UP[:, :2], UP[:, :2]]), down)), stats=True)
    assert "empty_adapter" in codes(report.to_dict()["notes"])
    assert report.to_text().index("This adapter changes nothing.") < report.to_text().index("Scale")


@pytest.mark.parametrize(
    "more",
    [{"lm_head.weight": noise(8, 16)}, {f"{K}.diff_b": noise(16)}, {f"{K}.oft_blocks": noise(2, 8, 8)}],
)
def test_zero_factors_beside_something_else_do_not_change_nothing(save, more):
    assert "changes nothing" not in tensordoc.describe(save("a", lora(Q, UP * 0) | more), stats=True).to_text()


@pytest.mark.parametrize(
    ("tensors", "reason"),
    [
        ({f"{K}.oft_blocks": noise(2, 8, 8)}, "does not form the update of OFT"),
        (lora(K) | {f"{K}.dora_scale": noise(16, 1)}, "Add --base"),
        (lora(K, down=DOWN[:3]), "do not fit each other"),
        ({f"{K}.lora_up.weight": UP}, "a factor is missing"),
    ],
)
def test_one_unknown_update_makes_the_whole_unknown(save, tensors, reason):
    report = document(save("a", lora(Q) | tensors), stats=True)
    assert set(report["adapter"]["update"].values()) == {None}
    assert report["adapter"]["by_module"][Q]["update_norm"] == pytest.approx(NORM)
    assert any(reason in note["message"] for note in report["notes"])


def test_nan_is_named(save):
    path = save("a", lora(Q, UP * np.nan) | lora(K))
    assert update_of(path) == {"norm": "NaN", "effective_rank": None, "relative_norm": None}
    assert "spoils 1 of its 2 updates" in tensordoc.describe(path, stats=True).to_html()
    both = tensordoc.diff(path, path, values=True).to_dict()
    assert (both["relation"], codes(both["causes"])) == ("unknown", ["not_finite"])
    assert "B has NaN values" in tensordoc.diff(save("b", lora(Q) | lora(K)), path, values=True).answer


def additions(adapter, base):
    adapter, base = (examination_of(tensordoc.describe(path)).analysis for path in (adapter, base))
    paired = pair_with_base(adapter, updates_of(adapter), [base]).values()
    return [(each.tensor.name, each.rows, each.change.whole()) for place in paired for each in place.additions]


def test_a_separate_module_changes_its_rows_of_a_fused_weight(save):
    weight = noise(48, 16)
    adapter, base = save("a", lora(K)), save("base", {f"{QKV}.weight": weight})
    [(name, rows, change)] = additions(adapter, base)
    assert (name, rows) == (f"{QKV}.weight", slice(16, 32))
    np.testing.assert_allclose(change, UP @ DOWN, atol=1e-5)
    assert update_of(adapter, base=base)["relative_norm"] == pytest.approx(NORM / np.linalg.norm(weight[16:32]))


def test_a_fused_module_is_divided_among_separate_weights(save):
    up = noise(32, 4)
    base = save("base", {f"{Q}.weight": noise(16, 16), f"{K}.weight": noise(8, 16), f"{V}.weight": noise(8, 16)})
    names, _, changes = zip(*additions(save("a", lora(QKV, up)), base), strict=True)
    assert names == (f"{Q}.weight", f"{K}.weight", f"{V}.weight")
    np.testing.assert_allclose(np.vstack(changes), up @ DOWN, atol=1e-5)


@pytest.mark.parametrize(
    "shapes",
    [
        {"lora_up.weight": (2**21, 8), "lora_down.weight": (8, 2**21)},
        {"lokr_w1": (2, 2), "lokr_w2": (2**11, 2**13)},
        {"diff": (2**11, 2**13)},
    ],
)
def test_memory_does_not_grow_with_the_layer(tmp_path, shapes):
    path = write_layout(tmp_path / "m", {f"{Q}.{part}": shape for part, shape in shapes.items()})
    tracemalloc.start()
    norm = update_of(path)["norm"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (norm, peak < 100e6) == (0, True)


def test_one_update_is_the_same_in_other_factors_and_algorithms(save):
    first = save("a", lora(Q))
    doubled = lora(f"lora_unet_{Q.replace('.', '_')}", np.hstack([UP, UP]), np.vstack([DOWN, DOWN]) / 2)
    for other in (doubled, {f"{Q}.diff": UP @ DOWN}, {f"{Q}.lokr_w1": np.ones((1, 1)), f"{Q}.lokr_w2": UP @ DOWN}):
        diff = tensordoc.diff(first, save("b", other), values=True)
        assert diff.answer.startswith("The same updates")
        assert (diff.to_dict()["relative_error"] < 1e-6, diff.to_dict()["compared"]) == (True, 1)
        assert "The models differ" not in diff.to_text()


def test_a_module_that_one_lacks_counts_as_zero(save):
    found = tensordoc.diff(save("a", lora(Q) | lora(K)), save("b", lora(Q)), values=True).to_dict()
    assert [found["relative_error"], found["updates"]["cosine_similarity"]] == pytest.approx([0.5**0.5] * 2)
    assert found["updates"]["modules"][K]["after"] is None


@pytest.mark.parametrize("step", [1, -1])
def test_a_fused_update_is_compared_with_separate_ones(save, step):
    up = noise(48, 4)
    separate = lora(Q, up[:16]) | lora(K, up[16:32]) | lora(V, up[32:])
    paths = [save("a", lora(QKV, up)), save("b", separate)][::step]
    assert tensordoc.diff(*paths, values=True).answer == "The same updates."


def test_a_small_change_in_one_module_is_no_rounding(save):
    diff = tensordoc.diff(save("a", lora(Q) | lora(K)), save("b", lora(Q) | lora(K, UP * 1.001)), values=True)
    assert diff.relation == "different" and "k_proj" in diff.answer


def test_a_saved_layer_that_differs_is_named(save):
    paths = (save(str(seed), lora(Q) | {"lm_head.weight": noise(8, 16, seed=seed)}) for seed in (1, 2))
    assert "they differ in `lm_head.weight`" in tensordoc.diff(*paths, values=True).answer


def test_rows_that_a_converter_permutes_are_not_compared(save, tmp_path):
    factors = {"lora_a": DOWN, "lora_b": UP}
    tensors = {f"blk.0.attn_{name}.weight.{part}": each for name in "qv" for part, each in factors.items()}
    diff = tensordoc.diff(save("a", lora(Q) | lora(V)), write_gguf(tmp_path / "b.gguf", tensors), values=True)
    assert (diff.relation, diff.answer.endswith(": 1 update could not be compared.")) == ("unknown", True)
    assert diff.to_dict()["compared"] == 0.5


def test_an_embedding_s_update_is_the_same_in_peft_mlx_and_gguf(tmp_path):
    name, tokens = "model.embed_tokens", noise(4, 40)
    dialects = {
        "peft": (
            {f"base_model.model.{name}.lora_embedding_A": tokens, f"base_model.model.{name}.lora_embedding_B": UP},
            {"peft_type": "LORA", "r": 4, "lora_alpha": 8},
        ),
        "mlx": (
            {f"{name}.lora_a": tokens.T.copy(), f"{name}.lora_b": UP.T.copy()},
            {"lora_parameters": {"rank": 4, "scale": 2}},
        ),
    }
    paths = []
    for folder, (tensors, config) in dialects.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "adapter_config.json").write_text(json.dumps(config))
        paths.append(write_safetensors(tmp_path / folder / "adapter_model.safetensors", tensors))
    factors = {"token_embd.weight.lora_a": tokens.T.copy(), "token_embd.weight.lora_b": 2 * UP}
    for path in (*paths, write_gguf(tmp_path / "a.gguf", factors)):
        [update] = updates_of(examination_of(tensordoc.describe(path)).analysis)
        np.testing.assert_allclose(update.matrix().read(0, 40), 2 * (UP @ tokens).T, atol=1e-5)
        assert tensordoc.diff(paths[0], path, values=True).to_dict()["relative_error"] == 0


def test_epochs_are_ranked_by_their_updates(save, run):
    epochs = {"first": lora(Q), "refactored": lora(Q, UP * 64, DOWN / 64), "strong": lora(Q, UP * 8)}
    paths = [save(name, tensors) for name, tensors in epochs.items()]
    for output in ("--text", "--markdown", "--html"):
        words = " ".join(run("diff", *paths, "--values", output).out.split())
        assert f"to {8 * NORM:.3g} in strong.safetensors. refactored.safetensors is closest" in words
        assert "Strength by block" in words
    lines = run("diff", *paths, "--values", "--json").out.splitlines()
    assert [json.loads(line)["relative_error"] for line in lines] == pytest.approx([0, 7])
