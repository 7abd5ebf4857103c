"""The terminal says the answer first, and stops."""

import re

import numpy as np
import pytest

import tensordoc

from helpers.builders import LOHA, PEBBLE, noise, write_layout, write_safetensors


@pytest.fixture
def deep_model(tmp_path):
    tensors = {f"layers.{block}.up_proj.weight": noise(8, 8, seed=block) for block in range(100)}
    tensors["layers.3.up_proj.weight"][0, 0] = np.nan
    tensors["layers.4.up_proj.weight"][0, 0] = -70
    tensors["layers.5.up_proj.weight"][0, 0] = 90
    tensors["layers.6.up_proj.weight"][:2] = 0
    tensors["layers.7.up_proj.weight"] = np.tile(np.float32([-1e-5, 1e-5]), (8, 4))
    others = {"norm.weight": np.zeros(8, np.float32), "embeddings.position_ids": np.arange(512)[None]}
    return write_safetensors(tmp_path / "deep.safetensors", tensors | others)


def test_stats_give_the_findings_and_then_the_extremes_of_the_parameters(run, deep_model):
    lines = run(deep_model, "--stats", "--text").out.splitlines()
    assert len(lines) <= 50 and "Found NaN in layers.3.up_proj.weight" in lines[1]
    rows = [re.split("  +", line.strip()) for line in lines if re.match("  (Lowest|Highest|Least|Most) ", line)]
    assert [(title, name.split(".")[1]) for title, _, name in rows] == [
        ("Lowest value", "4"),
        ("Highest value", "5"),
        ("Least deviation of a matrix", "7"),
        ("Most deviation of a matrix", "5"),
        ("Most zeros in a matrix", "6"),
    ]
    figures = [figure for _, figure, _ in rows]
    assert figures[:3] + figures[4:] == ["-70", "90", "1e-05", "25.00%"]


@pytest.mark.parametrize(("flags", "rows"), [([], 0), (["--detail", "full"], 100), (["--match", "layers.9"], 11)])
def test_the_table_of_figures_comes_only_when_it_is_asked_for(run, deep_model, flags, rows):
    text = run(deep_model, "--stats", "--text", *flags).out
    assert len(re.findall(r"(?m)^  layers\.\d+\.up_proj\.weight +8 x 8", text)) == rows
    assert ("add --detail full" in text, "Lowest value" in text) == (not rows, not rows)


@pytest.mark.parametrize(
    ("path", "options", "start"),
    [
        (PEBBLE, {}, "This model"),
        (PEBBLE, {"budget": "1GB"}, "Budget"),
        (PEBBLE, {"stats": True}, "Weights read"),
        (LOHA, {"stats": True}, "The norm of its"),
    ],
)
def test_the_answer_follows_the_title(path, options, start):
    text = tensordoc.describe(path, **options).to_text()
    lines = text.splitlines()
    assert lines[1].startswith(f"  {start}") and len(lines) <= 50 and "\n\n\n" not in text


def test_the_verdict_on_a_base_follows_the_title(tmp_path):
    base = write_layout(tmp_path / "base.safetensors", {"layers.0.q_proj.weight": (8, 8)})
    factors = {"layers.0.q_proj.lora_A.weight": (2, 16), "layers.0.q_proj.lora_B.weight": (16, 2)}
    report = tensordoc.describe(write_layout(tmp_path / "a.safetensors", factors), base=base)
    assert report.to_text().splitlines()[1].startswith("  Does not fit")


def test_no_tensor_is_an_extreme_among_its_equals():
    assert "Extreme" not in tensordoc.describe({"a": noise(4, 4), "b": noise(4, 4)}, stats=True).to_text()
