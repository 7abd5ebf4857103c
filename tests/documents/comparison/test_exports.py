import numpy as np
import pytest

import tensordoc

from helpers.builders import noise, write_safetensors
from helpers.onnx_edits import in_int8, write_graph

NETWORK = "a = Conv x 1 2\nb = Relu a\ny = Conv b 3 4"


def norm(name, seed, width=4):
    parts = {"weight": 1 + noise(width, seed=seed) / 4, "bias": noise(width, seed=seed + 1)}
    parts |= {"running_mean": noise(width, seed=seed + 2), "running_var": 0.1 + noise(width, seed=seed + 3) ** 2}
    return {f"{name}.{part}": values for part, values in parts.items()}


MODEL = {"conv1.weight": noise(4, 4, 3, 3, seed=1), "conv1.bias": noise(4, seed=2), **norm("bn1", 10)}
MODEL |= {"conv2.weight": noise(4, 4, 3, 3, seed=3), **norm("bn2", 20), "bn2.num_batches_tracked": np.array(7)}


def folded(model, layer, name, epsilon=1e-5):
    factors = model[f"{name}.weight"] / np.sqrt(model[f"{name}.running_var"] + np.float32(epsilon))
    weight = (model[f"{layer}.weight"].T * factors).T
    return weight, (model.get(f"{layer}.bias", 0) - model[f"{name}.running_mean"]) * factors + model[f"{name}.bias"]


def exported(epsilon=1e-5, norms=("bn1", "bn2")):
    tensors = (*folded(MODEL, "conv1", norms[0], epsilon), *folded(MODEL, "conv2", norms[1], epsilon))
    return dict(zip("1234", tensors, strict=True))


@pytest.fixture(params=[1, -1], ids=["checkpoint first", "export first"])
def verify(tmp_path, request):
    def verify(model, text, tensors):
        paths = (
            write_safetensors(tmp_path / "a.safetensors", model),
            write_graph(tmp_path / "b.onnx", text, tensors),
        )
        return tensordoc.diff(*paths[:: request.param], verify=True).to_dict()

    return verify


def is_whole(found):
    return (found["relation"], found["compared"], found["added"], found["removed"]) == ("equivalent", 1, [], [])


@pytest.mark.parametrize("epsilon", [1e-5, 1e-3])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_batch_norm_is_folded_with_the_epsilon_that_fits(verify, epsilon, dtype):
    text = f"h = Cast x to={10 if dtype is np.float16 else 1}\n" + NETWORK.replace("Conv x", "Conv h")
    found = verify(MODEL, text, {name: each.astype(dtype) for name, each in exported(epsilon).items()})
    assert is_whole(found)
    assert found["answer"].endswith(f"The export fits {epsilon:g}.")


def test_an_unusual_epsilon_could_be_a_shifted_variance(verify):
    found = verify(MODEL, NETWORK, exported(0.003))
    assert found["relation"] == "unknown"
    assert "only with an epsilon of 0.003" in found["answer"]


@pytest.mark.parametrize("part", ["weight", "bias", "running_mean", "running_var"])
def test_one_wrong_number_of_a_folded_norm_shows(verify, part):
    changed = MODEL[f"bn2.{part}"] * np.array([1, 1.01, 1, 1], np.float32)
    assert verify(MODEL | {f"bn2.{part}": changed}, NETWORK, exported())["relation"] == "different"


def test_norms_that_changed_places_or_were_dropped_do_not_pass(verify):
    assert "changed places" in verify(MODEL, NETWORK, exported(norms=("bn2", "bn1")))["answer"]
    tensors = dict(zip("123", (*folded(MODEL, "conv1", "bn1"), MODEL["conv2.weight"]), strict=True))
    found = verify(MODEL, NETWORK.removesuffix(" 4"), tensors)
    assert (found["relation"], found["causes"][0]["code"]) == ("different", "missing")


def test_equal_norms_cannot_change_places(verify):
    model = (
        {name: each for name, each in MODEL.items() if name.startswith("conv")} | norm("bn2", 1) | norm("bn3", 1)
    )
    tensors = dict(zip("1234", (*folded(model, "conv1", "bn2"), *folded(model, "conv2", "bn3")), strict=True))
    assert is_whole(verify(model, NETWORK, tensors))


def test_a_quantised_export_is_folded_too(verify):
    tensors = exported()
    tensors |= in_int8("3", tensors.pop("3"))
    text = "3 = DequantizeLinear 3_quantized 3_scale 3_zero_point\n" + NETWORK
    assert is_whole(verify(MODEL, text, tensors))
    assert (
        verify(MODEL | {"bn2.running_var": MODEL["bn2.running_var"] * 2}, text, tensors)["relation"] == "different"
    )


def test_a_norm_is_folded_into_a_linear_layer(verify):
    model = {"fc.weight": noise(4, 6), "fc.bias": noise(4), **norm("bn", 5)}
    weight, bias = folded(model, "fc", "bn")
    assert is_whole(verify(model, "a = MatMul x 1\ny = Add 2 a", {"1": weight.T.copy(), "2": bias}))


def test_a_transposed_convolution_has_its_channels_second(verify):
    model = {"up.weight": noise(4, 3, 2, 2), **norm("bn", 5, width=6)}
    by_channel = model["up.weight"].reshape(2, 2, 3, 4).swapaxes(1, 2).reshape(6, 8)
    weight, bias = folded(model | {"up.weight": by_channel}, "up", "bn")
    tensors = {"1": weight.reshape(2, 3, 2, 4).swapaxes(1, 2).reshape(4, 3, 2, 2), "2": bias}
    assert is_whole(verify(model, "y = ConvTranspose x 1 2 group=2", tensors))


@pytest.mark.parametrize(
    ("operator", "order", "more"),
    [("LSTM", [0, 3, 1, 2], ""), ("GRU", [1, 0, 2], "linear_before_reset=1"), ("RNN", [0], "")],
)
def test_recurrent_gates_are_put_in_onnxs_order(verify, operator, order, more):
    shapes = {"weight_ih": [5], "weight_hh": [3], "bias_ih": [], "bias_hh": []}
    names = [f"rnn.{word}_l0{direction}" for direction in ("", "_reverse") for word in shapes]
    model = {
        name: noise(3 * len(order), *shapes[name[4:].partition("_l0")[0]], seed=n) for n, name in enumerate(names)
    }

    def tensors(gates):
        def joined(word):
            own = [each for name, each in model.items() if word in name]
            return np.concatenate([np.split(each, len(order))[gate] for each in own for gate in gates])

        return {
            "1": joined("weight_ih").reshape(2, -1, 5),
            "2": joined("weight_hh").reshape(2, -1, 3),
            "3": joined("bias").reshape(2, -1),
        }

    text = f"y = {operator} x 1 2 3 hidden_size=3 direction='bidirectional' {more}"
    assert is_whole(verify(model, text, tensors(order)))
    assert (verify(model, text, tensors(sorted(order)))["relation"] == "different") == (operator != "RNN")
    assert verify(model | {names[-1]: -model[names[-1]]}, text, tensors(order))["relation"] == "different"


BODY = {"body.weight": noise(6, 4), "body.bias": noise(6, seed=1)}
LINEAR = "y = Gemm x body.weight body.bias transB=1"


def test_a_pooler_may_be_left_out_and_a_head_may_not(verify):
    pooler, head = {"pooler.dense.weight": noise(6, 6)}, {"classifier.weight": noise(2, 6)}
    assert "The exporter leaves out `pooler.dense.weight`." in verify(BODY | pooler, LINEAR, BODY)["answer"]
    assert verify(BODY | head, LINEAR, BODY)["relation"] == "different"
    classified = LINEAR.replace("y =", "a =") + "\ny = Gemm a classifier.weight transB=1"
    assert verify(BODY | pooler | head, classified, BODY | head)["relation"] == "different"


@pytest.mark.parametrize(
    "second", ["y = Mul a one.weight", "two.weight = Identity one.weight\ny = Mul a two.weight"]
)
def test_equal_tensors_may_be_merged_into_one(verify, second):
    gain = {"one.weight": noise(6)}
    text = f"a = Mul x one.weight\n{second}"
    assert is_whole(verify(gain | {"two.weight": noise(6)}, text, gain))
    assert verify(gain | {"two.weight": noise(6, seed=1)}, text, gain)["relation"] == "different"
    assert verify(gain | {"two.weight": noise(6)}, "y = Mul x one.weight", gain)["relation"] == "different"


def test_constants_of_the_graph_need_no_source_but_a_layer_does(verify):
    text = LINEAR.replace("y =", "a =")
    assert is_whole(
        verify(BODY, f"{text}\nb = Mul a 7\ny = Reshape b 8", BODY | {"7": noise(6, seed=3), "8": np.array([-1])})
    )
    assert verify(BODY, f"{text}\ny = MatMul a 7", BODY | {"7": noise(6, 3)})["relation"] != "equivalent"


def test_a_square_matrix_must_be_the_right_way_round(verify):
    model = {"fc.weight": noise(8, 8)}
    assert is_whole(verify(model, "y = MatMul x 1", {"1": model["fc.weight"].T.copy()}))
    assert verify(model, "y = MatMul x 1", {"1": model["fc.weight"]})["relation"] == "different"
    assert is_whole(
        verify({"projection": model["fc.weight"]}, "y = MatMul x projection", {"projection": model["fc.weight"]})
    )


@pytest.mark.parametrize("scale_shape", [(1,), (1, 16)])
def test_a_dynamic_int8_lstm_has_its_matrices_turned(verify, scale_shape):
    model = {"lstm.weight_ih_l0": noise(16, 5), "lstm.weight_hh_l0": noise(16, 4, seed=1)}
    tensors = {}
    for name, each in zip("wr", model.values(), strict=True):
        tensors |= in_int8(name, each.reshape(4, 4, -1)[[0, 3, 1, 2]].reshape(1, 16, -1).swapaxes(1, 2).copy())
        tensors |= {key: np.full(scale_shape, tensors[key]) for key in (f"{name}_scale", f"{name}_zero_point")}
    inputs = "x w_quantized r_quantized - - - - - w_scale w_zero_point r_scale r_zero_point"
    assert is_whole(verify(model, f"y = com.microsoft.DynamicQuantizeLSTM {inputs} hidden_size=4", tensors))


def test_the_rows_of_a_quantised_table_may_be_moved_before_they_are_scaled(verify):
    table = noise(30, 8)
    text = """
    a = Gather e.weight_quantized x
    b = Transpose a
    c = DequantizeLinear b e.weight_scale e.weight_zero_point
    y = Relu c
    """
    assert is_whole(verify({"e.weight": table}, text, in_int8("e.weight", table)))
