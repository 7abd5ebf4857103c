import math

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open

from tensordoc.reading.formats.plain_types import decode

from helpers.builders import document, entry, raw_safetensors, write_layout, write_safetensors

NUMPY_TYPES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64 complex64".split()  # noqa: SIM905
SMALL_FLOATS = {
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}


def test_agrees_with_the_official_reader(tmp_path):
    tensors = {name: np.arange(6).reshape(2, 3).astype(name) for name in NUMPY_TYPES}
    path = write_safetensors(tmp_path / "m.safetensors", tensors, {"who": "me"})
    report = document(path)
    with safe_open(path, "np") as theirs:
        assert list(report["tensors"]) == theirs.offset_keys()
        for name, ours in report["tensors"].items():
            assert (ours["type"], ours["shape"]) == (theirs.get_slice(name).get_dtype(), [2, 3])
            assert path.read_bytes()[ours["data_offset"] :][: ours["bytes"]] == tensors[name].tobytes()
            if name != "complex64":
                assert ours["values"] == tensors[name].ravel().tolist()
    assert report["metadata"]["who"]["value"] == "me"
    assert report["warnings"] == []


def test_sub_byte_types(tmp_path):
    report = document(write_layout(tmp_path / "m", {"a": ("F4", 4, 8), "b": ("F6_E2M3", 4, 8)}))
    assert [tensor["bytes"] for tensor in report["tensors"].values()] == [16, 24]
    assert (report["totals"]["bits_per_weight"], report["warnings"]) == (5, [])


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_8_bit_float_decodes_as_ml_dtypes_has_it(name):
    data = bytes(range(256))
    np.testing.assert_array_equal(decode(name, data), np.frombuffer(data, SMALL_FLOATS[name]).astype(float))


def test_bfloat16_and_4_bit_floats():
    assert decode("BF16", np.array([1.5, -128, math.inf], ml_dtypes.bfloat16).tobytes()) == (1.5, -128, math.inf)
    assert decode("F4", b"\x21\xf7") == (0.5, 1, 6, -6)


def test_only_tensors_of_under_ten_elements_show_values(tmp_path, run):
    tensors = {"nine": np.full(9, 2.5, np.float32), "ten": np.ones(10, np.float32), "one": np.array(4, np.int64)}
    path = write_safetensors(tmp_path / "m.safetensors", tensors)
    assert {name: t.get("values") for name, t in document(path)["tensors"].items()} == {
        "nine": [2.5] * 9,
        "ten": None,
        "one": [4],
    }
    assert "2.5, 2.5" in run(path).out


def test_order_comes_from_the_offsets(tmp_path):
    (tmp_path / "m").write_bytes(raw_safetensors({"second": entry(4, 8), "first": entry(0, 4)}, bytes(8)))
    assert list(document(tmp_path / "m")["tensors"]) == ["first", "second"]


@pytest.mark.parametrize("value", ["plain", "a: b", r"{\"a\": 1}", r"\u003a"])
@pytest.mark.parametrize("extra", ["", ', "note": "x:y"'])
def test_a_repeated_key_is_found_whatever_colons_the_header_holds(tmp_path, value, extra):
    def warnings(*names):
        tensors = [
            f'"{name}": {{"dtype": "U8", "shape": [1], "data_offsets": [{n}, {n + 1}]{extra}}}'
            for n, name in enumerate(names)
        ]
        path = tmp_path / "m.safetensors"
        path.write_bytes(raw_safetensors(f'{{"__metadata__": {{"k": "{value}"}}, {", ".join(tensors)}}}', bytes(2)))
        return [warning["code"] for warning in document(path)["warnings"]]

    assert warnings("a:0", "b") == warnings("a", "b") == []
    assert warnings("a", "a") == ["duplicate_tensor"]


def test_an_escaped_colon_does_not_hide_a_repeated_key(tmp_path):
    (tmp_path / "m.safetensors").write_bytes(raw_safetensors(r'{"__metadata__": {"k": "x", "k": "\u003a"}}'))
    assert [warning["code"] for warning in document(tmp_path / "m.safetensors")["warnings"]] == ["duplicate_key"]
