"""Whether a quant's codes are those of its source, wherever in a tensor a fault lies."""

import gguf
import ml_dtypes
import numpy as np
import pytest

import tensordoc

from helpers.builders import noise, write_gguf

WEIGHTS = noise(96, 1024) / 50
WEIGHTS[:8] = 0
WEIGHTS[9] *= 100
LATE = np.s_[60:64]


@pytest.fixture
def relation(tmp_path):
    def compare(source, quant, metadata=None):
        paths = [
            write_gguf(tmp_path / name, {"blk.0.ffn_up.weight": tensor}, metadata)
            for name, tensor in (("a", source), ("b", quant))
        ]
        return tensordoc.diff(*paths, verify=True).relation

    return compare


def changed(place, change, weights=WEIGHTS):
    result = weights.copy()
    result[place] = change(result[place])
    return result


def decoded(data, kind):
    return gguf.quants.dequantize(data, gguf.GGMLQuantizationType[kind])


def random_blocks(kind, scales):
    """The gguf package cannot make these types, but any bytes are sound codes. `scales` has those of 16 bits."""
    size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][1]
    blocks = np.random.default_rng(0).integers(0, 256, (96 * 4, size), np.uint8)
    blocks[:, scales].view(np.float16)[:] = 0.001
    return blocks.reshape(96, -1)


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0", "Q4_1", "MXFP4"])
def test_zeros_and_outliers_are_no_fault(relation, kind):
    assert relation(WEIGHTS, (WEIGHTS, kind)) == "equivalent"


@pytest.mark.parametrize("kind", ["TQ1_0", "TQ2_0"])
def test_ternary_codes_must_be_the_nearest_too(relation, kind):
    source = np.sign(WEIGHTS) * (1 + noise(96, 1024) / 1000)
    assert [relation(source, (each, kind)) for each in (source, changed(LATE, np.negative, source))] == [
        "equivalent",
        "different",
    ]


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (np.s_[60, :256], np.zeros_like),
        (np.s_[20:, :32], np.zeros_like),
        (np.s_[20:, [3, 4, 700, 701]], np.fliplr),
        (LATE, lambda rows: rows * 1.5),
        (LATE, lambda rows: rows * 0.7),
        (LATE, lambda rows: rows + noise(*rows.shape, seed=1) / 200),
    ],
    ids=["part of a row", "columns", "swapped columns", "larger", "smaller", "trained"],
)
def test_a_fault_is_found_far_from_the_start_and_from_the_largest_error(relation, place, change):
    assert relation(WEIGHTS, (changed(place, change), "Q4_0")) == "different"


def test_one_clipped_outlier_is_not_taken_for_a_factor(relation):
    source = changed(np.s_[60, 0], lambda _: 1000)  # MXFP4 clips this to 768.
    assert relation(source, (source, "MXFP4")) == "equivalent"


def test_weights_too_small_for_a_scale_may_vanish(relation):
    blocks = changed(LATE, np.zeros_like, random_blocks("Q4_K", np.s_[:4]))
    source = changed(LATE, lambda rows: noise(*rows.shape) / 50_000, decoded(blocks, "Q4_K"))
    assert relation(source, (blocks, "Q4_K")) == "equivalent"


@pytest.mark.parametrize(
    ("metadata", "expected"), [({"quantize.imatrix.entries_count": 1}, "equivalent"), (None, "different")]
)
def test_only_an_importance_matrix_explains_much_clipping(relation, metadata, expected):
    source = noise(96, 1024)
    source[60, ::512] = 20
    assert relation(source, (source.clip(max=6), "Q4_0"), metadata) == expected


def test_a_gap_in_a_codebook_quant_is_not_passed(relation):
    blocks = random_blocks("IQ2_XXS", np.s_[:2])
    source = decoded(blocks, "IQ2_XXS") * (1 + noise(96, 1024) / 5)
    found = [relation(source, (each, "IQ2_XXS")) for each in (blocks, changed(np.s_[56:72], np.zeros_like, blocks))]
    assert found == ["equivalent", "unknown"]


def test_two_codebook_quants_cannot_vouch_for_each_other(relation):
    blocks = random_blocks("IQ2_XXS", np.s_[:2])
    assert relation((blocks, "IQ2_XXS"), (changed(np.s_[:, 2], np.invert, blocks), "IQ2_XXS")) == "unknown"


def test_a_quant_may_be_made_from_another(relation):
    first = gguf.quants.quantize(WEIGHTS, gguf.GGMLQuantizationType.Q5_0)
    assert relation((first, "Q5_0"), (decoded(first, "Q5_0"), "Q4_1")) == "equivalent"


@pytest.mark.parametrize(("scale", "expected"), [(0.1, "equivalent"), (np.nan, "different")])
def test_the_scale_of_an_input_must_be_a_number(scale, expected):
    quant = {"up_proj.weight": (WEIGHTS * 50).astype(ml_dtypes.float8_e4m3fn)}
    quant |= {"up_proj.weight_scale": np.float32([0.02]), "up_proj.input_scale": np.float32([scale])}
    assert tensordoc.diff({"up_proj.weight": WEIGHTS}, quant, verify=True).relation == expected


def test_a_group_whose_scale_was_rounded_to_zero_is_no_fault(relation):
    blocks = random_blocks("Q2_K", np.s_[80:])
    blocks.reshape(-1, 84)[:, :2] = 0x10  # The first two groups of each block have only their offset.
    source = decoded(blocks, "Q2_K")
    source.reshape(-1, 256)[:, :32] /= 2
    assert relation(source, (blocks, "Q2_K")) == "equivalent"
