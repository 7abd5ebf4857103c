import numpy as np
import pytest
from onnx import AttributeProto, helper, numpy_helper

import tensordoc
from tensordoc import limits
from tensordoc.model import Port

from helpers.builders import codes, document, noise, ones, table_rows
from helpers.onnx_files import external, graph, node, onnx_bytes, typed, write_onnx


@pytest.fixture
def path(tmp_path):
    return tmp_path / "folder" / "model.onnx"


def labels(report):
    return {name: tensor["label"] for name, tensor in report["tensors"].items()}


def query(block, weight, operator="MatMul", *others, **attributes):
    name = f"/layers.{block}/self_attn/q_proj/{operator}"
    return node(operator, ["x", weight, *others], [f"{name}_output_0"], name, **attributes)


def test_anonymous_weights_are_named_after_their_nodes(path):
    tensors = {"onnx::MatMul_787": ones(4, 6), "onnx::MatMul_800": ones(4, 6)}
    report = tensordoc.describe(
        write_onnx(path, [query(n, name) for n, name in enumerate(tensors)], tensors), detail="folded"
    )
    assert labels(report.to_dict()) == {
        name: f"Block {n} Self-Attention Query (W)" for n, name in enumerate(tensors)
    }
    assert report.checkpoint.torch_shape(report.checkpoint.tensors[0]) == (6, 4)
    assert ["onnx::MatMul_{787,800}", "Blocks 0-1 Self-Attention Query (W)"] in [
        row[1:3] for row in table_rows(report.to_markdown())
    ]


def test_other_signs_of_where_a_weight_belongs(path):
    scoped = node("MatMul", ["x", "val_3"], ["a"], "node_MatMul_1")
    scoped.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'h.0', 'h.0.mlp.up_proj', 'linear']")
    nodes = [
        scoped,
        node("MatMul", ["x", "1603"], ["b"], "MatMul_12"),
        node("Add", ["h.1.mlp.up_proj.bias", "b"], ["c"], "Add_13"),
        node("Conv", ["x", "onnx::Conv_5"], ["d"], "/layer1/layer1.0/conv1/Conv"),
        node("Gemm", ["x", "body.head.a.weight"], ["e"], "/head/a/Gemm"),
        node("MatMul", ["x", "onnx::MatMul_6"], ["f"], "/head/b/MatMul"),
    ]
    names = ["val_3", "1603", "onnx::Conv_5", "onnx::MatMul_6", "h.1.mlp.up_proj.bias", "body.head.a.weight"]
    tensors = tensordoc.read(write_onnx(path, nodes, dict.fromkeys(names, ones(2, 2)))).tensors
    paths = ["h.0.mlp.up_proj.weight", "h.1.mlp.up_proj.weight", "layer1.0.conv1.weight", "body.head.b.weight"]
    assert [tensor.path for tensor in tensors[:4]] == paths


def scoped(operator, inputs, *modules):
    """As torch's newer exporter writes a node."""
    made = node(operator, inputs, [f"{operator}_{len(modules)}"], f"node_{operator}")
    made.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(["", *modules, operator.lower()]))
    return made


@pytest.mark.parametrize(
    ("name", "reader", "expected"),
    [
        (
            "Attention_0_qkv_weight",
            node(
                "Attention",
                ["x", "Attention_0_qkv_weight"],
                ["/layer.0/attention/self/Reshape_output_0"],
                "Attention_0",
            ),
            "layer.0.attention.self.qkv.weight",
        ),
        (
            "reorder_token_2",
            node("Conv", ["x", "reorder_token_2"], ["y"], "/layer1/layer1.0/relu/Relu_output_0_nchwc"),
            "layer1.0.conv.weight",
        ),
        ("onnx::Conv_5", node("Conv", ["x", "onnx::Conv_5"], ["y"], "/actor/Conv"), "actor.weight"),
        ("conv1.weight_bias", node("Conv", ["x", "w", "conv1.weight_bias"], ["y"]), "conv1.bias"),
        ("fc.weight_Transposed", node("MatMul", ["x", "fc.weight_Transposed"], ["y"]), "fc.weight"),
        ("val_1", node("Gemm", ["x", "val_1", "attn.in_proj_bias"], ["y"], "/attn/Gemm"), "attn.in_proj_weight"),
        ("lm_head.weight", scoped("Gather", ["lm_head.weight", "x"], "embed_tokens"), "embed_tokens.weight"),
    ],
)
def test_what_exporters_and_optimisers_rename(path, name, reader, expected):
    assert tensordoc.read(write_onnx(path, [reader], {name: ones(4, 4)})).tensors[0].path == expected


def test_what_the_newer_exporter_works_out_is_no_parameter(path):
    nodes = [
        *(scoped("Mul", ["x", "unsqueeze_2"], f"layers.{n}.self_attn") for n in range(2)),
        scoped("Add", ["x", "zeros"], "layers.0.self_attn"),
        scoped("LSTM", ["x", "w", "r", "b", "", "val_15", "val_15"], "lstm"),
        scoped("Concat", ["expand", "x"]),  # a class token
    ]
    tensors = {"unsqueeze_2": ones(4, 4), "zeros": ones(4, 4), "val_15": ones(4, 4), "expand": ones(1, 1, 12)}
    totals = document(write_onnx(path, nodes, tensors))["totals"]
    assert (totals["parameters"], totals["buffers"]) == (12, 48)


def test_constants_are_a_component_of_their_own(path):
    nodes = [query(0, "w"), node("Reshape", ["x", "val_1"], ["y"], "/layers.0/self_attn/Reshape")]
    report = tensordoc.describe(write_onnx(path, nodes, {"w": ones(4, 4), "val_1": np.int64([2, 2])}))
    assert labels(report.to_dict()) == {
        "w": "Block 0 Self-Attention Query (W)",
        "val_1": "Graph Constants Reshape Input",
    }
    assert "Constant" not in report.diagram.text


def test_a_path_gets_the_containers_that_named_weights_have(path):
    nodes = [
        node("Gemm", ["x", "net.predictor.pitch.0.fc.weight"], ["a"], "/net/pitch.0/fc/Gemm"),
        node("Conv", ["x", "onnx::Conv_1"], ["b"], "/net/pitch.0/conv/Conv"),
        node("LSTM", ["x", "onnx::LSTM_2"], ["c"], "/net/shared/LSTM"),
    ]
    tensors = dict.fromkeys(["net.predictor.pitch.0.fc.weight", "onnx::Conv_1", "onnx::LSTM_2"], ones(2, 2))
    paths = [tensor.path for tensor in tensordoc.read(write_onnx(path, nodes, tensors)).tensors]
    assert paths[1:] == ["net.predictor.pitch.0.conv.weight", "net.shared.lstm.input_weight"]


def test_coefficients_in_attributes_are_said_to_be_left_out(path):
    classifier = node("LinearClassifier", ["x"], ["y"], domain="ai.onnx.ml", coefficients=[0.5] * 8)
    assert codes(document(write_onnx(path, [classifier]))["notes"]) == ["unlisted_data"]


BYTES, SCALE, ZERO = ones(32, 2, dtype=np.int8), np.float32(1), np.int8(0)
DYNAMIC = {"7_quantized": BYTES, "7_scale": SCALE, "7_zero_point": ZERO}
QUANTISED = {
    "dynamic": ("INT8", [query(0, "7_quantized", "MatMulInteger", "z", "7_zero_point")], DYNAMIC),
    "QDQ": (
        "INT8",
        [
            node("QuantizeLinear", ["in", "s", "z"], ["x"]),
            node("DequantizeLinear", ["7", "a", "b"], ["w"]),
            query(0, "w"),
        ],
        {"7": BYTES, "a": ones(2), "b": ones(2, dtype=np.int8), "s": SCALE, "z": ZERO},
    ),
    "4-bit QDQ": (
        "INT4",
        [node("DequantizeLinear", ["7", "a"], ["w"]), query(0, "w")],
        {"7": typed("7", "INT4", BYTES), "a": ones(2)},
    ),
    "MatMulNBits": (
        "INT4",
        [query(0, "7_Q4", "MatMulNBits", "7_scales", domain="com.microsoft", K=32, N=2, bits=4)],
        {"7_Q4": ones(2, 1, 16, dtype=np.uint8), "7_scales": ones(2)},
    ),
}


@pytest.mark.parametrize("case", QUANTISED)
def test_quantised_weights_count_as_their_parameters(path, case):
    scheme, nodes, tensors = QUANTISED[case]
    report = document(write_onnx(path, nodes, tensors))
    assert (report["quantisation"], report["totals"]["parameters"], report["warnings"]) == (scheme, 64, [])
    assert next(iter(labels(report).values())) == "Block 0 Self-Attention Query (W)"


@pytest.mark.parametrize(
    "type_name", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT8", "INT32", "INT64", "FLOAT8E4M3FN"]
)
def test_typed_data(path, type_name):
    tensors = {
        name: typed(name, type_name, [-96, 2, 112] * count) for name, count in (("few", 1), ("many", 100_000))
    }
    found = document(write_onnx(path, tensors=tensors), stats=True)["tensors"]
    assert found["few"]["values"] == [-96, 2, 112]
    assert [found["many"]["stats"][key] for key in ("min", "max", "mean")] == pytest.approx([-96, 112, 6])


def test_subgraphs_constants_and_what_is_no_parameter(path):
    def branch():
        return graph([node("MatMul", ["x", "w"], ["y"])], {"w": ones(2, 2)})

    nodes = [
        node("If", ["c"], ["y"], then_branch=branch(), else_branch=branch()),
        node("Constant", [], ["conv.w_0"], value=typed("", "FLOAT", ones(1, 1, 3))),
        node("Conv", ["x", "conv.w_0"], ["z"]),
        node("Constant", [], ["axis"], value=typed("", "INT64", [1])),
    ]
    report = document(write_onnx(path, nodes, {"shape": np.int64([1, 2]), "val_1": np.float32(0.5)}))
    assert list(report["tensors"]) == ["w", "w (2)", "conv.w_0", "shape", "val_1"]
    assert (report["totals"]["parameters"], report["warnings"]) == (11, [])


def test_the_graph(path):
    nodes = [node("Relu", [], []), node("Gelu", [], [], domain="com.microsoft"), node("Relu", [], [])]
    inputs = [("x", ["batch", 3, None]), ("w", [2])]
    checkpoint = tensordoc.read(
        write_onnx(path, nodes, {"w": ones(2)}, inputs, [("y", None)], properties={"a": "b"})
    )
    assert checkpoint.graph._asdict() == {
        "node_remarks": {},
        "producer": "tests 1",
        "ir_version": 10,
        "opsets": {"ai.onnx": 21, "com.microsoft": 1},
        "inputs": (Port("x", "F32", ("batch", 3, "?")),),
        "outputs": (Port("y", "F32", None),),
        "operators": (("Relu", 2), ("com.microsoft.Gelu", 1)),
    }
    assert checkpoint.values == {"a": "b"}


def test_external_data(path):
    places = {"a": 0, "b": 8, "same": 8}
    write_onnx(path, tensors={name: external(name, [2], "./w.data", offset=at) for name, at in places.items()})
    missing = document(path)
    assert codes(missing["warnings"]) == ["missing_data"] and "w.data" in missing["warnings"][0]["message"]
    path.with_name("w.data").write_bytes(np.float32([1, 2, 3]).tobytes())
    assert "4 bytes missing" in document(path)["warnings"][0]["message"]
    path.with_name("w.data").write_bytes(np.float32([1, 2, 3, 4]).tobytes())
    report = document(path.parent)
    assert (report["tensors"]["b"]["values"], report["tensors"]["b"]["file"], report["warnings"]) == (
        [3, 4],
        "w.data",
        [],
    )
    assert (report["totals"]["parameters"], report["totals"]["bytes"]) == (4, 16)


@pytest.mark.parametrize("location", ["../w.data", "/w.data", "C:\\w.data", "a/../../w.data", "a://b", ""])
def test_external_data_outside_the_folder(path, run, location):
    result = run(write_onnx(path, tensors={"a": external("a", [2], location)}))
    assert (result.status, "outside its own folder" in result.err) == (2, True)


def test_a_link_out_of_the_folder_is_followed_only_to_where_the_model_is(path, tmp_path):
    write_onnx(path, tensors={"a": external("a", [1], "w.data")})
    (tmp_path / "blobs").mkdir()
    (tmp_path / "blobs/2").write_bytes(np.float32([7]).tobytes())
    path.with_name("w.data").symlink_to(tmp_path / "blobs/2")
    report = document(path)
    assert "values" not in report["tensors"]["a"] and "leads out" in report["warnings"][0]["message"]
    path.symlink_to(path.rename(tmp_path / "blobs/1"))  # as in the Hub's cache
    assert document(path)["tensors"]["a"]["values"] == [7]


def test_quantised_integers_are_not_compared_with_floats(path, run):
    floats = write_onnx(path, [query(0, "w")], {"w": ones(4, 4)})
    integers = write_onnx(
        path.with_name("b.onnx"), [query(0, "w", "MatMulInteger")], {"w": ones(4, 4, dtype=np.int8)}
    )
    found = run("diff", floats, integers, "--values", "--json").json
    assert (found["values"], list(found["not_compared"]), found["relation"]) == ({}, ["w"], "unknown")


def test_a_cut_download(tmp_path, run):
    content, path = onnx_bytes(tensors={"a": noise(1000)}), tmp_path / "model.onnx"
    path.write_bytes(content[:2000])
    assert "cut short" in run(path).err
    path.write_bytes(content[:-3])
    assert codes(document(path)["warnings"]) == ["truncated"]


def test_data_that_disagrees_with_its_shape(path):
    tensor = typed("a", "FLOAT", [1, 2])
    tensor.dims[0] = 3
    assert codes(document(write_onnx(path, tensors={"a": tensor}))["warnings"]) == ["size_mismatch"]


def test_too_many_nodes_are_refused_before_any_is_read(tmp_path, run, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_FIELDS", limits.MESSAGE_FIELDS._replace(most=20))
    malformed_node = b"\x0a\x01\x00"
    for count, cause in ((20, "no valid field"), (21, "fields in one protobuf message, past the limit of 20")):
        (tmp_path / "m.onnx").write_bytes(b"\x08\x07\x3a" + bytes([3 * count]) + malformed_node * count)
        assert cause in run(tmp_path / "m.onnx").err


def test_nesting_past_the_limit(tmp_path, run):
    def field(number, content):
        return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content

    nested = b""
    for _ in range(40):
        nested = field(1, field(5, field(6, nested)))
    (tmp_path / "m.onnx").write_bytes(b"\x08\x07" + field(7, nested))
    assert "nested protobuf messages, past the limit of 100" in run(tmp_path / "m.onnx").err


@pytest.mark.parametrize(
    ("name", "architecture", "title"),
    [
        ("onnx/model.onnx", "bert", "pebble onnx"),
        ("onnx/model_fp16.onnx", "bert", "pebble onnx fp16"),
        ("onnx/encoder_model.onnx", None, "encoder_model"),
        ("other/model.onnx", None, "other"),
    ],
)
def test_a_model_in_an_onnx_folder_has_its_config_above(tmp_path, name, architecture, title):
    path = write_onnx(tmp_path / "pebble" / name, tensors={"w": ones(4, 4)})
    (tmp_path / "pebble" / "config.json").write_text('{"model_type": "bert"}')
    for source in (path, path.parent, tmp_path / "pebble"):
        report = tensordoc.describe(source)
        assert (report.architecture_name, report.title) == (architecture, title)


@pytest.mark.parametrize(("stored", "shown"), [("FLOAT6E2M3", "F6_E2M3"), ("FLOAT6E3M2", "F6_E3M2")])
@pytest.mark.parametrize("is_raw", [False, True])
def test_six_bit_floats(path, stored, shown, is_raw):
    weight = typed("w", stored, ones(3, 3))
    if is_raw:
        weight = numpy_helper.from_array(numpy_helper.to_array(weight), "w")
    report = document(write_onnx(path, [node("MatMul", ["x", "w"], ["y"])], {"w": weight}))
    assert (report["tensors"]["w"]["type"], report["tensors"]["w"]["bytes"], report["warnings"]) == (shown, 7, [])
    assert (report["quantisation"], report["totals"]["parameters"]) == ("FP6", 9)


def linear_function(name, constant, **options):
    body = [constant, node("MatMul", ["a", "w"], ["b"])]
    return helper.make_function("local", name, ["a"], ["b"], body, [helper.make_opsetid("", 21)], **options)


def test_weights_in_local_functions_count_once_however_often_they_are_called(path):
    functions = [
        linear_function(name, node("Constant", [], ["w"], value=numpy_helper.from_array(ones(size, size))))
        for name, size in {"Small": 2, "Large": 4}.items()
    ]
    calls = [node(name, ["x"], [f"y{n}"], domain="local") for n, name in enumerate(["Small", "Large", "Large"])]
    report = tensordoc.describe(write_onnx(path, calls, {"w": np.int64([1, 2])}, functions=functions), stats=True)
    assert ([tensor.name for tensor in report.checkpoint.tensors], report.totals.parameters) == (
        ["w", "Small/w", "Large/w"],
        20,
    )
    assert report.to_dict()["tensors"]["Large/w"]["stats"]["mean"] == 1
    assert report.checkpoint.graph.operators == (("local.Large", 2), ("local.Small", 1))


def test_weights_that_a_function_takes_as_attributes(path):
    constant = node("Constant", [], ["w"])
    constant.attribute.add(name="value", ref_attr_name="weight", type=AttributeProto.TENSOR)
    default = helper.make_attribute("weight", numpy_helper.from_array(ones(4, 4)))
    call = node("Linear", ["x"], ["y"], domain="local", weight=numpy_helper.from_array(ones(4, 5)))
    function = linear_function("Linear", constant, attribute_protos=[default])
    report = document(write_onnx(path, [call], functions=[function]))
    assert (list(report["tensors"]), report["totals"]["parameters"]) == (["y.weight", "Linear/weight"], 36)


def test_a_sparse_constant_counts_as_its_values(path):
    sparse = helper.make_sparse_tensor(typed("v", "FLOAT", ones(12)), typed("i", "INT64", range(12)), [8, 8])
    nodes = [node("Constant", [], ["w"], sparse_value=sparse), node("MatMul", ["x", "w"], ["y"])]
    report = document(write_onnx(path, nodes))
    assert (list(report["tensors"]), report["totals"]["parameters"]) == (["w"], 12)


@pytest.mark.parametrize("count", [1, 2, 32, limits.MESSAGE_FIELDS.most + 1])
@pytest.mark.parametrize("comment", ["", "the bias of the only layer"])
def test_a_constant_that_is_a_list_of_floats(path, count, comment):
    constant = node("Constant", [], ["b"])
    constant.attribute.append(helper.make_attribute("value_floats", [0.05] * count, doc_string=comment))
    report = document(write_onnx(path, [constant, node("Gemm", ["x", "x", "b"], ["y"])]))
    assert (report["totals"]["parameters"], report["totals"]["bytes"], report["warnings"]) == (count, 4 * count, [])


@pytest.mark.parametrize(
    ("attributes", "scheme", "per_byte"),
    [
        ({}, "INT4", (2, 2)),
        ({"expert_weight_bits": 8}, "INT8", (1, 1)),
        ({"expert_weight_bits": 4, "fc2_expert_weight_bits": 2}, "INT4, INT2", (2, 4)),
        ({"quant_type": "nvfp4"}, "NVFP4", (2, 2)),
    ],
)
def test_quantised_experts(path, attributes, scheme, per_byte):
    tensors = {"w1": ones(2, 64, 16, dtype=np.uint8), "s1": ones(2, 64), "b1": ones(2, 64)}
    tensors |= {"w2": ones(2, 32, 16, dtype=np.uint8), "s2": ones(2, 32)}
    inputs = ["x", "p", *tensors, "", "", "", "", "z1"]
    experts = node("QMoE", inputs, ["y"], "/layers.0/moe/QMoE", domain="com.microsoft", **attributes)
    report = document(write_onnx(path, [experts], tensors | {"z1": ones(2, 32, dtype=np.uint8)}))
    assert report["quantisation"] == scheme
    assert report["totals"]["parameters"] == 2048 * per_byte[0] + 1024 * per_byte[1] + 128


@pytest.mark.parametrize("is_embedded", [True, False])
def test_a_compiled_model_gets_a_note(path, is_embedded):
    context = bytes(range(256)) * 400 if is_embedded else "model_qnn.bin"
    compiled = node(
        "EPContext", ["x"], ["y"], domain="com.microsoft", embed_mode=is_embedded, ep_cache_context=context
    )
    report = document(write_onnx(path, [compiled]))
    assert (codes(report["notes"]), report["warnings"]) == (["unlisted_data"], [])
    assert "EPContext" in report["notes"][0]["message"]


def test_the_scales_of_experts_stay_with_their_weights(path):
    module = "model.layers.0.moe.experts.gate_up_proj"
    tensors = {f"{module}.qweight": ones(2, 8, 4, dtype=np.uint8), f"{module}.scales": ones(2, 8)}
    experts = node("QMoE", ["x", "p", *tensors], ["y"], "/model/layers.0/moe/QMoE", domain="com.microsoft")
    report = tensordoc.describe(write_onnx(path, [experts], tensors))
    assert ([tensor.path for tensor in report.checkpoint.tensors], report.totals.parameters) == (list(tensors), 128)
