"""Mappings of numpy arrays, file objects, and what is neither. Torch's objects are in tests/with_torch."""

import gzip
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save, save_file

import tensordoc
from tensordoc import TensordocError

EXAMPLE = Path(__file__).parents[3] / "examples/pebble-Q4_0.gguf"


@pytest.fixture
def weights():
    random = np.random.default_rng(0)
    shapes = {"embed.weight": (50, 8), "layers.0.fc.weight": (8, 8), "layers.1.fc.weight": (8, 8), "gain": (2,)}
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def test_a_mapping_gets_the_report_of_its_saved_file(weights, tmp_path):
    save_file(weights, tmp_path / "a.safetensors")
    live, saved = (tensordoc.describe(each, stats=True).to_dict() for each in (weights, tmp_path / "a.safetensors"))
    for key in ("totals", "roles", "types", "groups", "diagram", "trainable", "warnings", "notes"):
        assert live[key] == saved[key]
    for name in weights:
        for key in ("label", "stats", "values"):
            assert live["tensors"][name].get(key) == saved["tensors"][name].get(key)
    assert (live["format"], live["tensors"]["gain"]["data_offset"]) == ("memory", None)


def test_nothing_is_called_trainable_where_that_is_not_known(weights):
    for model in (weights, EXAMPLE):
        assert "trainable" not in tensordoc.describe(model).to_markdown().lower()


def test_a_diff_finds_the_one_tensor_that_moved(weights, tmp_path):
    save_file(weights, tmp_path / "a.safetensors")
    weights["layers.1.fc.weight"] *= 2
    changed = tensordoc.diff(tmp_path / "a.safetensors", weights, values=True).to_dict()["changed"]
    assert {name: each["relative_error"] for name, each in changed.items()} == {"layers.1.fc.weight": 1}


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "u1", ml_dtypes.bfloat16])
def test_any_range_of_a_view_has_the_bytes_of_its_copy(dtype):
    view = np.arange(120).astype(dtype).reshape(4, 5, 6).transpose(2, 0, 1)[::-1, 1:, ::2]
    expected = view.astype(view.dtype.newbyteorder("<")).tobytes()
    source = tensordoc.read({"a": view}).files[0].source
    for start in range(0, len(expected), 7):
        for length in (1, 10, 77, 1000):
            assert source.read(start, length) == expected[start : start + length]


def test_an_array_and_its_transpose_are_tied_and_two_halves_are_not():
    whole = np.ones((8, 4), np.float32)
    report = tensordoc.describe({"a": whole, "b": whole.T, "c": whole[:4], "d": whole[4:], "e": np.float32(1)})
    assert [tensor["tied_to"] for tensor in report.to_dict()["tensors"].values()] == [None, "a", None, None, None]
    assert report.totals.parameters == 65


def test_a_checkpoint_that_was_read_stays_usable(weights):
    checkpoint = tensordoc.read(weights)
    tensordoc.describe(checkpoint)
    assert tensordoc.diff(checkpoint, weights, values=True).is_same


def test_tensors_in_memory_have_no_offsets(weights):
    with pytest.raises(TensordocError, match="no data offsets"):
        tensordoc.describe(weights, offsets=True)


def test_torch_is_never_imported():
    program = """
import sys, numpy, tensordoc
class Refusal:
    def find_spec(name, *_):
        assert name != "torch"
sys.meta_path.insert(0, Refusal)
print(tensordoc.describe({"a": numpy.ones(12)}, stats=True).totals.parameters)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "12\n"


@pytest.mark.parametrize("value", [None, 3, b"GGUF", ["a.gguf"], np.ones(3), object()], ids=type)
@pytest.mark.parametrize("call", [tensordoc.read, tensordoc.describe, lambda model: tensordoc.diff(EXAMPLE, model)])
def test_anything_else_is_told_what_is_taken(call, value):
    with pytest.raises(TensordocError, match=r"torch\.nn\.Module, a mapping of names .* binary file object"):
        call(value)


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ({"epoch": 3}, "'epoch' is of type int"),
        ({"model": {"a": np.ones(3)}}, "If that is the state dict, give it alone"),
        ({"words": np.array(["a"])}, "arrays of numbers"),
        ({0: np.ones(3)}, "keys must be names"),
    ],
)
def test_a_mapping_of_other_things_names_the_cause(mapping, cause):
    with pytest.raises(TensordocError, match=cause):
        tensordoc.describe(mapping)


def test_a_file_object_is_read_from_its_start_and_left_where_it_was():
    file = io.BytesIO(EXAMPLE.read_bytes())
    file.seek(100)
    assert tensordoc.describe(file).summary == tensordoc.describe(EXAMPLE).summary
    assert tensordoc.diff(file, EXAMPLE, values=True).is_same
    assert file.tell() == 100


def test_an_open_file_has_the_config_beside_it(weights, tmp_path):
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "pebble"}))
    with open(tmp_path / "model.safetensors", "rb") as file:
        assert tensordoc.read(file).config == {"model_type": "pebble"}


def test_the_order_in_which_peft_wrote_its_targets_is_no_change(weights, tmp_path):
    for folder, targets in {"a": ["q_proj", "v_proj"], "b": ["v_proj", "q_proj"], "c": ["q_proj"]}.items():
        (tmp_path / folder).mkdir()
        save_file(weights, tmp_path / folder / "adapter_model.safetensors")
        (tmp_path / folder / "adapter_config.json").write_text(json.dumps({"target_modules": targets}))
    assert [tensordoc.diff(tmp_path / "a", tmp_path / other).is_same for other in "bc"] == [True, False]


def test_a_file_object_that_decompresses_is_not_taken_for_its_path(weights, tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(save(weights)))
    with gzip.open(tmp_path / "a.gz") as file:
        assert tensordoc.diff(file, weights, values=True).is_same


def test_a_file_object_that_cannot_be_used_names_the_cause():
    with open(EXAMPLE) as text, pytest.raises(TensordocError, match="binary mode"):
        tensordoc.read(text)
    with pytest.raises(TensordocError, match="closed file"):
        tensordoc.read(text)
    with pytest.raises(TensordocError, match="the file is empty"):
        tensordoc.read(io.BytesIO())
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, open(writing, "wb"), pytest.raises(TensordocError, match="able to seek"):
        tensordoc.read(pipe)


@pytest.mark.parametrize("arguments", [{"match": 3}, {"match": [re.compile("w")]}, {"context": "4k"}])
def test_an_argument_of_the_wrong_type_is_named(arguments):
    with pytest.raises(tensordoc.TensordocError, match=next(iter(arguments))):
        tensordoc.describe({"w": np.ones(3)}, **arguments)


def test_a_masked_array_is_read_as_its_data():
    values = np.arange(6.0)
    assert tensordoc.diff({"w": np.ma.masked_less(values, 3)}, {"w": values}, values=True, match=None).is_same
