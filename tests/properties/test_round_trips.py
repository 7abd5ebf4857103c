"""What the official libraries write, our readers read back."""

import gguf
import ml_dtypes
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from onnx import helper, numpy_helper

import tensordoc
from tensordoc.weights.decoding import decode
from tensordoc.weights.gathering import TensorReader

from helpers.builders import noise, write_gguf, write_safetensors
from helpers.onnx_files import write_onnx

SIGNED = {"F64": "f8", "F32": "f4", "F16": "f2", "I64": "i8", "I32": "i4", "I16": "i2", "I8": "i1"}
PLAIN = SIGNED | {"U64": "u8", "U32": "u4", "U16": "u2", "U8": "u1", "BOOL": "?"}
TYPE_NAMES = {np.dtype(code): name for name, code in PLAIN.items()} | {np.dtype(ml_dtypes.bfloat16): "BF16"}
VALUE = gguf.GGUFValueType

texts = st.text('ab.Z_0 /"\\\n\0é小🪨', max_size=12)
names = texts.filter(bool)


def tensors_of(codes, **shapes):
    return arrays(st.sampled_from(list(codes.values())), array_shapes(max_dims=4, max_side=3, **shapes))


def named(values, min_size=0):
    return st.dictionaries(names, values, min_size=min_size, max_size=4)


def integers_of(kind):
    limits = np.iinfo(kind.name.lower())
    return st.tuples(st.integers(limits.min, limits.max), st.just(kind))


bfloats = arrays("u2", array_shapes(max_side=3)).map(lambda bits: bits.view(ml_dtypes.bfloat16))
any_tensors = named(tensors_of(PLAIN, min_dims=0, min_side=0) | bfloats, min_size=1)
gguf_values = st.one_of(
    st.sampled_from([kind for kind in VALUE if "INT" in kind.name]).flatmap(integers_of),
    st.tuples(st.floats(allow_nan=False), st.just(VALUE.FLOAT64)),
    st.tuples(st.floats(allow_nan=False, width=32), st.just(VALUE.FLOAT32)),
    st.tuples(st.booleans(), st.just(VALUE.BOOL)),
    st.tuples(texts, st.just(VALUE.STRING)),
    st.tuples(st.lists(texts, min_size=1) | st.lists(st.integers(-9, 9), min_size=1), st.just(VALUE.ARRAY)),
)


def assert_holds(checkpoint, tensors, type_name=None):
    assert (sorted(tensor.name for tensor in checkpoint.tensors), checkpoint.warnings) == (sorted(tensors), ())
    for name, written in tensors.items():
        tensor = checkpoint.tensor(name)
        assert tensor.type == (type_name or TYPE_NAMES[written.dtype])
        assert checkpoint.torch_shape(tensor) == written.shape
        with np.errstate(invalid="ignore"):  # A signalling NaN is a value like any other.
            expected = written.astype(np.float64).ravel()
        np.testing.assert_array_equal(decode(TensorReader(checkpoint), tensor, 0, tensor.elements), expected)


@settings(max_examples=30)
@given(tensors=any_tensors, metadata=named(texts))
def test_safetensors(new_folder, tensors, metadata):
    checkpoint = tensordoc.read(write_safetensors(new_folder() / "m.safetensors", tensors, metadata or None))
    assert_holds(checkpoint, tensors)
    assert checkpoint.values == metadata


@settings(max_examples=30)
@given(
    tensors=named(tensors_of(SIGNED)),
    metadata=named(gguf_values),
    endian=st.sampled_from(gguf.GGUFEndian),
    alignment=st.sampled_from([8, 32, 256]),
)
def test_gguf(new_folder, tensors, metadata, endian, alignment):
    entries = {"general.alignment": alignment, **metadata}
    checkpoint = tensordoc.read(write_gguf(new_folder() / "m.gguf", tensors, entries, endianess=endian))
    assert_holds(checkpoint, tensors)
    read = tensordoc.describe(checkpoint, redact=False).to_dict(arrays=True)["metadata"]
    for key, (value, kind) in metadata.items():
        assert read[key]["type"] == kind.name
        assert (read[key]["value"] if kind is VALUE.ARRAY else checkpoint.values[key]) == value


@settings(max_examples=15)
@given(
    type_name=st.sampled_from(["BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "TQ1_0", "TQ2_0", "MXFP4"]),
    rows=array_shapes(max_dims=2, max_side=3),
    seed=st.integers(0, 99),
)
def test_quantised_gguf(new_folder, type_name, rows, seed):
    kind, weights = gguf.GGMLQuantizationType[type_name], noise(*rows, 256, seed=seed)
    checkpoint = tensordoc.read(write_gguf(new_folder() / "m.gguf", {"w": (weights, type_name)}))
    assert_holds(checkpoint, {"w": gguf.quants.dequantize(gguf.quants.quantize(weights, kind), kind)}, type_name)


@settings(max_examples=30)
@given(tensors=any_tensors, metadata=named(texts), is_raw=st.booleans())
def test_onnx(new_folder, tensors, metadata, is_raw):
    """Values are stored as raw bytes, or in the field for their type."""
    stored = {name: numpy_helper.from_array(array, name) for name, array in tensors.items()}
    if not is_raw:
        stored = {
            name: helper.make_tensor(name, stored[name].data_type, array.shape, array.ravel())
            for name, array in tensors.items()
        }
    checkpoint = tensordoc.read(write_onnx(new_folder() / "m.onnx", tensors=stored, properties=metadata))
    assert_holds(checkpoint, {name: numpy_helper.to_array(tensor) for name, tensor in stored.items()})
    assert checkpoint.values == metadata
