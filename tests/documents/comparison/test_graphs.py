import numpy as np
import pytest
from onnx import helper

import tensordoc

from helpers.builders import noise
from helpers.onnx_edits import branch, in_int8, nodes_of, write_graph

NETWORK = """
a = Conv x one.weight one.bias pads=[1,1,1,1]
b = Relu a
c = Conv b two.weight pads=[1,1,1,1]
d = Add c b
e = Mul d half
f = ReduceMean e axes keepdims=0
g = Gemm f fc.weight transB=1
y = Softmax g axis=-1
"""
TENSORS = {
    "one.weight": noise(4, 4, 3, 3, seed=1),
    "one.bias": noise(4, seed=2),
    "two.weight": noise(4, 4, 3, 3, seed=3),
    "fc.weight": noise(4, 4, seed=4),
    "half": np.float32(0.5),
    "axes": np.array([2, 3]),
}
FIRST = "a = Conv x one.weight one.bias pads=[1,1,1,1]"
CODES = {key: value for key, value in TENSORS.items() if key != "one.weight"} | in_int8(
    "one.weight", TENSORS["one.weight"]
)
RANGES = {"s": np.float32(0.02), "t": np.float32(0.05), "middle": np.uint8(128), "floor": np.uint8(0)}
DYNAMIC = """
q scale zero = DynamicQuantizeLinear x
both = Mul scale one.weight_scale
sums = ConvInteger q one.weight_quantized zero one.weight_zero_point pads=[1,1,1,1]
floats = Cast sums to=1
scaled = Mul floats both
bias = Reshape one.bias one.bias_reshape_shape
a = Add scaled bias
"""
QDQ = """
w = DequantizeLinear one.weight_quantized one.weight_scale one.weight_zero_point
a = Conv x w one.bias pads=[1,1,1,1]
q = QuantizeLinear a s floor
b = DequantizeLinear q s floor
"""
QOPERATOR = """
p = QuantizeLinear x t middle
q = QLinearConv p t middle one.weight_quantized one.weight_scale one.weight_zero_point s floor one.bias \
pads=[1,1,1,1]
b = DequantizeLinear q s floor
"""


@pytest.fixture
def compare(tmp_path):
    def compare(text=NETWORK, tensors=TENSORS, before=NETWORK, verify=True, **options):
        first = write_graph(tmp_path / "a.onnx", before, TENSORS)
        return tensordoc.diff(
            first, write_graph(tmp_path / "b.onnx", text, tensors, **options), verify=verify
        ).to_dict()

    return compare


def codes_of(found):
    return [cause["code"] for cause in found["causes"]]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Relu", "Sigmoid", "A has `Relu` where B has `Sigmoid`, at `b`"),
        ("Add c b", "Sub c b", "A has `Add` where B has `Sub`"),
        ("Add c b", "Add c a", "the input of the `Add` at `d` is `b` in A and `a` in B"),
        ("Add c b", "Identity c", "only A has the `Add` at `d`"),
        ("b = Relu a", "b = Identity a", "only A has the `Relu` at `b`"),
        ("y = Softmax g", "h = Tanh g\ny = Softmax h", "only B has the `Tanh` at `h`"),
        ("axis=-1", "axis=0", "the `axis` of the `Softmax` at `y` is -1 in A and 0 in B"),
        (
            "two.weight",
            "two.weight dilations=[2,2]",
            "`dilations` of the `Conv` at `c` is [1, 1] in A and [2, 2] in B",
        ),
        (
            "b two.weight",
            "b one.weight",
            "the weight of the `Conv` at `c` is `two.weight` in A and `one.weight` in B",
        ),
        (" one.bias", "", "is `one.bias` in A and left out in B"),
    ],
)
def test_a_changed_graph_is_named_with_or_without_values(compare, old, new, words):
    found, headers = (compare(NETWORK.replace(old, new), verify=verify) for verify in (True, False))
    assert (found["relation"], codes_of(found), found["relative_error"]) == ("different", ["graph"], 0)
    assert words in found["answer"]
    assert words in headers["answer"]
    assert not headers["same"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"half": np.float32(0.25)}, "the constant of the `Mul` at `e` is 0.5 in A and 0.25 in B"),
        ({"axes": np.array([1, 2])}, "the `axes` of the `ReduceMean` at `f` is [2, 3] in A and [1, 2] in B"),
    ],
)
def test_a_small_constant_is_a_part_of_the_graph(compare, change, words):
    assert compare(tensors=TENSORS | change)["answer"] == f"Not the same model: {words}."


def test_a_square_weight_that_is_read_the_other_way_round_shows_in_the_headers(compare):
    found = compare(NETWORK.replace("transB=1", "transB=0"), verify=False)
    assert "is `fc.weight` transposed in A and `fc.weight` in B" in found["answer"]


def test_an_input_may_rename_its_free_axis_but_not_fix_it(compare):
    assert compare(shape=("n", 4, 6, 6))["relation"] == "same"
    assert "the shape of the input `x` is [batch, 4, 6, 6] in A and [1, 4" in compare(shape=(1, 4, 6, 6))["answer"]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(reversed(NETWORK.splitlines())),
        NETWORK.replace(" b", " other").replace("\nb ", "\nother "),
        NETWORK.replace("Add c b", "Add b c"),
        NETWORK.replace("axis=-1", "axis=1"),
        NETWORK.replace("two.weight", "two.weight strides=[1,1] group=1"),
        NETWORK.replace("g = Gemm f fc.weight transB=1", "t = Transpose fc.weight\ng = MatMul f t"),
        NETWORK + "unused = Tanh g",
    ],
)
def test_another_way_to_write_a_graph_is_no_difference(compare, text):
    assert compare(text)["relation"] == "same"


def test_weights_are_paired_by_their_places_whatever_their_names(compare):
    swapped = {"one.weight": "two.weight", "two.weight": "one.weight"}
    text = "\n".join(" ".join(swapped.get(word, word) for word in line.split()) for line in NETWORK.splitlines())
    found = compare(text, {swapped.get(name, name): values for name, values in TENSORS.items()})
    assert (found["relation"], found["matched"]) == ("same", swapped)


def test_float16_is_no_difference(compare):
    halves = {name: each.astype(np.float16) if each.dtype == np.float32 else each for name, each in TENSORS.items()}
    assert compare("h = Cast x to=10" + NETWORK.replace("Conv x", "Conv h"), halves)["relation"] == "equivalent"


def quantised(steps):
    rest = NETWORK.replace(FIRST, "")
    tensors = CODES | RANGES | {"one.bias_reshape_shape": np.array([1, -1, 1, 1])}
    text = steps + (rest.replace("b = Relu a", "") if "\nb = " in steps else rest)
    return text, {name: each for name, each in tensors.items() if name in text.split()}


@pytest.mark.parametrize("steps", [DYNAMIC, QDQ, QOPERATOR], ids=["dynamic", "qdq", "qoperator"])
def test_the_steps_of_a_quant_are_no_difference_and_add_no_tensors(compare, steps):
    found = compare(*quantised(steps))
    assert (found["relation"], found["added"], found["removed"], found["compared"]) == ("equivalent", [], [], 1)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (QDQ.replace("floor", "middle"), "only A has the `Relu`"),
        (QDQ.replace("DequantizeLinear q s", "DequantizeLinear q t"), "scale"),
        (QOPERATOR.replace("QLinearConv p t", "QLinearConv p s"), "scale"),
        (DYNAMIC.replace("Mul floats both", "Identity floats"), "could not be matched"),
    ],
)
def test_a_quant_with_faulty_steps_does_not_pass(compare, steps, words):
    found = compare(*quantised(steps))
    assert found["relation"] in ("different", "unknown")
    assert words in found["answer"]


def test_a_range_from_zero_stands_only_for_a_relu(compare):
    assert compare(*quantised(QDQ), before=NETWORK.replace("Relu", "Sigmoid"))["relation"] == "different"
    assert compare(*quantised(QDQ), before=NETWORK.replace("Relu", "Identity"))["relation"] == "unknown"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f = ReduceMean e axes keepdims=0", "p = GlobalAveragePool e\nf = Flatten p"),
        ("Relu", "com.microsoft.QuickGelu"),
        ("y = Softmax g axis=-1", "p = Exp g\nq = ReduceSum p\ny = Div p q"),
    ],
)
def test_graphs_that_cannot_be_matched_are_unknown(compare, old, new):
    found = compare(NETWORK.replace(old, new))
    assert (found["relation"], codes_of(found)) == ("unknown", ["graph"])


def test_other_weights_tell_even_in_graphs_that_cannot_be_matched(compare):
    trained = {
        name: each + noise(*each.shape, seed=9) / 9 if "." in name else each for name, each in TENSORS.items()
    }
    assert compare(NETWORK.replace("Relu", "com.microsoft.QuickGelu"), trained)["relation"] == "different"


def test_convolutions_that_differ_in_their_last_digit_may_be_folded_by_two_exporters(compare):
    found = compare(tensors=TENSORS | {"two.weight": np.nextafter(TENSORS["two.weight"], np.float32(9))})
    assert found["relation"] == "unknown"
    assert compare(tensors=TENSORS | {"two.weight": TENSORS["two.weight"] * 1.001})["relation"] == "different"


def test_a_function_is_compared_by_its_body_and_its_defaults(compare):
    def with_slope(alpha):
        body = nodes_of("out = LeakyRelu in")
        body[0].attribute.append(helper.make_attribute_ref("alpha", 1))
        body[0].attribute[0].ref_attr_name = "alpha"
        default = [helper.make_attribute("alpha", alpha)]
        function = helper.make_function("own", "Act", ["in"], ["out"], body, [], attribute_protos=default)
        before = NETWORK.replace("Relu a", "LeakyRelu a alpha=0.5")
        return compare(NETWORK.replace("Relu", "own.Act"), before=before, functions=[function])

    assert with_slope(0.5)["relation"] == "same"
    assert "the `alpha` of the `LeakyRelu` at `b` is 0.5 in A and 0.25 in B" in with_slope(0.25)["answer"]


def test_the_branches_of_a_choice_are_compared(tmp_path):
    def written(operator, name):
        branches = {"yes": branch(f"{name} = {operator} x", name), "no": branch("n = Neg x", "n")}
        return write_graph(
            tmp_path / f"{name}.onnx", "y = If x then_branch=yes else_branch=no", {"w": noise(4, 4)}, **branches
        )

    first = written("Tanh", "a")
    assert tensordoc.diff(first, written("Tanh", "b")).to_dict()["same"]
    assert "A has `Tanh` where B has `Relu`" in tensordoc.diff(first, written("Relu", "c")).to_dict()["answer"]


def test_a_long_attribute_is_never_taken_on_trust(compare):
    first, second = (NETWORK.replace("Relu a", f"own.Table a rows=[{'1.0,' * 300}{last}]") for last in (1.0, 2.0))
    assert compare(first, before=first)["relation"] == "same"
    assert compare(second, before=first)["relation"] == "unknown"


def test_a_deep_graph_with_shortcuts_is_followed_to_its_start(compare):
    blocks = "\n".join(f"t{n} = Tanh v{n}\nv{n + 1} = Add t{n} v{n}" for n in range(1500))
    text = f"v0 = Relu x\n{blocks}\ny = MatMul v1500 fc.weight"
    found = compare(text.replace("Relu", "Elu"), before=text)
    assert found["answer"] == "Not the same model: A has `Relu` where B has `Elu`, at `v0`."


def test_a_nodes_name_gives_no_home_folder_away(compare):
    text = NETWORK.replace("\nb ", "\n/home/alice/act/Relu ").replace(" b", " /home/alice/act/Relu")
    found = compare(NETWORK.replace("Relu", "Tanh"), before=text)
    assert "at `act/Relu`" in found["answer"]
    assert "alice" not in str(found["metadata"]) + str(found["causes"])
