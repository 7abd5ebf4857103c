import numpy as np
import pytest

from helpers.builders import codes, document, ones, write_layout, write_safetensors

MODULE = "base_model.model.model.layers.0.self_attn"


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ({"q_proj.lora_A.weight": (4, 32), "q_proj.lora_B.weight": (32, 4)}, []),
        ({"q_proj.lora_A.weight": (4, 32), "q_proj.lora_B.weight": (32, 8)}, ["rank_mismatch"]),
        ({"q_proj.lora_A.weight": (8, 32), "q_proj.lora_B.weight": (32, 4)}, ["rank_mismatch"]),
        ({"q_proj.lora_A.weight": (8, 32), "q_proj.lora_B.weight": (1, 8)}, []),
        ({"qkv.lora_A.weight": (8, 32), "qkv.lora_B.weight": (64, 4)}, []),
        ({"conv.lora_A.weight": (4, 32, 3, 3), "conv.lora_B.weight": (32, 8, 1, 1)}, ["rank_mismatch"]),
        ({"q_proj.lora_a": (32, 4), "q_proj.lora_b": (4, 48)}, []),
        ({"q_proj.lora_a": (32, 4), "q_proj.lora_b": (8, 32)}, ["rank_mismatch"]),
        ({"up.lora_a": (6, 4, 32), "up.lora_b": (6, 48, 4)}, []),
        ({"up.lora_a": (6, 4, 32), "up.lora_b": (6, 48, 8)}, ["rank_mismatch"]),
        ({"q_proj.hada_w1_b": (4, 32), "q_proj.hada_w1_a": (32, 8)}, ["rank_mismatch"]),
        ({"q_proj.lora_A.weight": (4, 32)}, ["adapter_incomplete"]),
        ({"q_proj.lora_B.weight": (32, 4)}, ["adapter_incomplete"]),
        ({"q_proj.lora_A.weight": (4, 32), "q_proj.lora_B0.weight": (32, 4)}, []),
        ({"q_proj.lora_A.weight": (0,), "q_proj.lora_B.weight": (0,)}, ["not_gathered"]),
        ({"q_proj.lora_A.weight": (64,), "q_proj.lora_B.weight": (64,)}, ["not_gathered"]),
        ({"q_proj.lora_A": (0, 32), "q_proj.lora_B": (32, 0), "q_proj.lora_E": (0, 1)}, []),
        ({}, ["no_tensors"]),
    ],
)
def test_factors(tmp_path, shapes, expected):
    named = {f"{MODULE}.{name}": shape for name, shape in shapes.items()}
    assert codes(document(write_layout(tmp_path / "adapter_model.safetensors", named))["warnings"]) == expected


def kohya(path, up, alpha):
    parts = {"lora_down.weight": ones(4, 32), "lora_up.weight": up, "alpha": np.array(alpha, np.float32)}
    return write_safetensors(path, {f"lora_unet_blocks_0_to_q.{part}": value for part, value in parts.items()})


def test_the_ranks_are_named_and_fail_strict(tmp_path, run):
    result = run(kohya(tmp_path / "m", ones(32, 8), 4), "--strict")
    assert (result.status, "(4 down, 8 up)" in result.err) == (1, True)


@pytest.mark.parametrize(("alpha", "shown"), [(np.nan, "NaN"), (np.inf, "Infinity")])
def test_an_alpha_tensor_that_is_no_number(tmp_path, alpha, shown):
    (warning,) = document(kohya(tmp_path / "m", ones(32, 4), alpha))["warnings"]
    assert (warning["code"], f"alpha is {shown}" in warning["message"]) == ("alpha_not_a_number", True)


@pytest.mark.parametrize(("alpha", "expected"), [("auto", ["alpha_not_a_number"]), ("16", []), (None, [])])
def test_a_configs_alpha(tmp_path, alpha, expected):
    shapes = {f"{MODULE}.q_proj.lora_A.weight": (4, 32), f"{MODULE}.q_proj.lora_B.weight": (32, 4)}
    path = write_layout(tmp_path / "adapter_model.safetensors", shapes, adapter_config={"lora_alpha": alpha})
    assert codes(document(path)["warnings"]) == expected


def test_an_untrained_lora_changes_nothing(tmp_path):
    report = document(kohya(tmp_path / "m", np.zeros((32, 4), np.float32), 4), stats=True)
    assert (report["warnings"], {"all_zero", "empty_adapter"} <= set(codes(report["notes"]))) == ([], True)
