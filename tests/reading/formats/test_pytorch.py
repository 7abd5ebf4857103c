import argparse
import pickle
import pickletools
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tensordoc
from tensordoc import limits
from tensordoc.reading.formats.pytorch import pickles

from helpers.builders import PEBBLE, codes, document, noise, ones
from helpers.torch_files import (
    Named,
    Storage,
    View,
    legacy_around,
    module,
    pickled,
    row_by_row,
    torch_legacy,
    torch_zip,
    write_sparse_torch,
    write_torch,
    zipped,
)

SAVED = Path(__file__).with_name("saved_by_torch")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


def values(report):
    return {name: tensor.get("values") for name, tensor in report["tensors"].items()}


def metadata(report):
    return {key: entry["value"] for key, entry in report["metadata"].items()}


def message(findings, code):
    return next(finding["message"] for finding in findings if finding["code"] == code)


@pytest.mark.parametrize("name", [*(file.name for file in SAVED.glob("protocol*")), "module.pt", "script.pt"])
def test_what_torch_saved(name):
    report = document(SAVED / name)
    assert values(report) == {"0.weight": [0, 1, 2, 3, 4, 5], "0.bias": [1, 2]}
    assert (report["format"], report["totals"]["parameters"], report["warnings"]) == ("pytorch", 8, [])
    assert ("torchscript" in codes(report["notes"])) == (name == "script.pt")


def test_frozen_torchscript_keeps_its_weights_as_constants():
    assert sorted(values(document(SAVED / "frozen.pt")).values()) == [[0, 1, 2, 3, 4, 5], [1, 2]]


def test_every_dtype():
    tensors = document(SAVED / "dtypes.pt", stats=True)["tensors"]
    assert len({tensor["type"] for tensor in tensors.values()}) == 19
    assert (tensors.pop("complex128")["bytes"], tensors.pop("complex64")["values"][2]) == (48, [4, 0])
    for tensor in tensors.values():
        assert (tensor["values"], tensor["stats"]["max"]) == ([1, 2, 4], 4)


@pytest.mark.parametrize("name", ["quantised.pt", "quantised_module.pt"])
def test_quantised_layers(name):
    report = document(SAVED / name)
    assert (report["quantisation"], report["totals"]["parameters"]) == ("INT8", 8)


def test_sparse_and_meta_tensors():
    report = document(SAVED / "odd.pt")
    assert values(report) == {"sparse.indices": [0, 1, 2, 0, 1, 2], "sparse.values": [1, 1, 1], "meta": None}
    assert "meta device" in message(report["warnings"], "missing_data")


def test_a_pickled_optimiser_keeps_its_state_by_parameter():
    totals = document(SAVED / "objects.pt")["totals"]
    assert (totals["parameters"], totals["buffers"]) == (8, 2 * 8 + 2)


@pytest.mark.parametrize("protocol", range(1, 6))
@pytest.mark.parametrize("write", [torch_zip, torch_legacy])
def test_views(path, write, protocol):
    storage = Storage(np.arange(24, dtype=np.float32))
    views = {
        "rows": View(storage, 0, (2, 3), (3, 1)),
        "turned": View(storage, 6, (3, 2), (1, 3)),
        "stepped": View(storage, 12, (3,), (4,)),
        "expanded": View(storage, 23, (2, 2), (0, 0)),
    }
    path.write_bytes(write(views, protocol))
    report = document(path, stats=True)
    expected = {
        "rows": [0, 1, 2, 3, 4, 5],
        "turned": [6, 9, 7, 10, 8, 11],
        "stepped": [12, 16, 20],
        "expanded": [23] * 4,
    }
    assert values(report) == expected
    assert [tensor["stats"]["mean"] for tensor in report["tensors"].values()] == [2.5, 8.5, 16, 23]
    assert report["warnings"] == report["notes"] == []


def test_views_that_overlap_are_noted(path):
    storage = Storage(ones(6))
    write_torch(path, {"a": View(storage, 0, (4,), (1,)), "b": View(storage, 2, (4,), (1,))})
    assert "b with a" in message(document(path)["notes"], "shared_storage")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("config", ["{}", '{"tie_word_embeddings": true}'])
def test_tied_tensors_are_listed_and_counted_once(tmp_path, order, config):
    table = row_by_row(Storage(ones(10, 4)), (10, 4))
    write_torch(
        tmp_path / "pytorch_model.bin",
        dict.fromkeys(["model.embed_tokens.weight", "lm_head.weight"][::order], table),
    )
    (tmp_path / "config.json").write_text(config)
    assert [section.bits_per_weight for section in tensordoc.describe(tmp_path).sections] == [32]
    totals = document(tmp_path)["totals"]
    assert (totals["tensors"], totals["parameters"], totals["bytes"], totals["bits_per_weight"]) == (2, 40, 160, 32)


def test_a_training_checkpoint(path):
    def weights():
        return {f"layers.{n}.fc.weight": ones(4, 4) for n in range(2)}

    moments = {n: {"step": 7, "exp_avg": ones(4, 4), "exp_avg_sq": ones(4, 4)} for n in range(2)}
    saved = {
        "epoch": 3,
        "best": np.float64(0.25),
        "optimizer_states": [{"state": moments, "param_groups": [{"lr": 0.1}]}],
        "ema": weights(),
        "state_dict": weights(),
        "callbacks": {"best_k_models": {"/home/someone/run/last.ckpt": ones()}},
        "hyper_parameters": argparse.Namespace(data=Path("/home/someone/data"), hf_token="hf_" + "a" * 34),
    }
    report = tensordoc.describe(write_torch(path, saved))
    found = report.to_dict()
    categories = {
        group.component.title: group.component.category for group in report._page.analysis.structure.groups
    }
    assert categories == {"Main Model": "main", "EMA Copy": "ema"} | dict.fromkeys(
        ["Optimizer State", "Training State"], "optimizer"
    )
    assert list(found["tensors"])[:2] == ["layers.0.fc.weight", "layers.1.fc.weight"]
    assert (found["totals"]["parameters"], found["totals"]["bits_per_weight"]) == (32, 32)
    assert "alone would take 128 bytes, which is 75.19% less" in message(found["notes"], "training_checkpoint")
    assert list(metadata(found).items())[:2] == [("epoch", 3), ("best", 0.25)]
    assert codes(found["warnings"]) == ["secret"]
    for text in (report.to_markdown(), report.to_html()):
        assert "someone" not in text and "hf_aaa" not in text


@pytest.mark.parametrize(
    ("saved", "names"),
    [
        (ones(2), ["tensor"]),
        ([ones(2), ones(2)], ["0", "1"]),
        ({"params_ema": {"w": ones(2)}}, ["w"]),
        ({"model": {"state_dict": {"model.w": ones(2)}}}, ["model.w"]),
        ({"model": {"w": ones(2)}, "critic": {"w": ones(2)}}, ["w", "critic.w"]),
        ({"model": None, "ema": module("a.Net", modules={"model": module("a.Fc", {"w": ones(2)})})}, ["model.w"]),
    ],
)
def test_wrappers_are_dropped(path, saved, names):
    report = document(write_torch(path, saved))
    assert (list(report["tensors"]), report["totals"]["parameters"]) == (names, 2 * len(names))


def test_a_modules_buffers_are_no_parameters(path):
    report = document(write_torch(path, module("a.Net", {"weight": ones(3)}, {"anchors": ones(5)}, classes=80)))
    assert (report["totals"]["parameters"], metadata(report)) == (3, {"class": "a.Net", "classes": 80})


def test_data_that_no_listed_tensor_holds_is_noted(path):
    write_torch(path, module("a.Net", {"weight": ones(3)}, cache=[ones(5)]))
    assert "20 bytes" in message(document(path)["notes"], "unlisted_data")


def test_adapters(path):
    write_torch(path, {"string_to_token": {"*": np.array(265)}, "string_to_param": {"*": ones(2, 768)}})
    assert document(path)["adapter"]["algorithm"] == "Textual Inversion"
    parts = {"lora_down.weight": ones(4, 8), "lora_up.weight": ones(8, 4), "alpha": np.array(2, np.float32)}
    write_torch(path, {f"lora_unet_a.{part}": tensor for part, tensor in parts.items()})
    assert document(path)["adapter"]["scales"] == [0.5]


def test_a_value_that_holds_itself(path):
    saved = {"w": ones(2), "loop": []}
    saved["loop"] += [saved["loop"]]
    saved["parent"] = saved
    report = document(write_torch(path, saved))
    assert (list(report["tensors"]), metadata(report)) == (["w"], {"loop": '["<list>"]'})


@pytest.mark.parametrize("write", [torch_zip, torch_legacy])
@pytest.mark.parametrize(
    "name", ["os.system", "posix.system", "__builtin__.eval", "subprocess.Popen", "torch.os.popen"]
)
def test_imports_that_can_run_code(path, write, name):
    path.write_bytes(write({"w": ones(2), "extra": Named(name)("text")}))
    shown = name.replace("__builtin__", "builtins")
    assert [each.name for each in tensordoc.read(path).imports if each.can_run_code] == [shown]
    warning = message(document(path)["warnings"], "unsafe_import")
    assert shown in warning and "no security scan" in warning


def test_nothing_is_imported_or_called(path, tmp_path, monkeypatch):
    (tmp_path / "named_by_the_file.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    write_torch(path, [Named("os.mkdir")(str(tmp_path / "made")), Named("named_by_the_file.thing")()])
    assert codes(document(path)["warnings"]) == ["unsafe_import"]
    assert not (tmp_path / "made").exists() and "named_by_the_file" not in sys.modules


def test_a_pickle_that_breaks_after_such_an_import_still_names_it(path, run):
    path.write_bytes(zipped(b"cos\nsystem\nRRR."))
    assert "damaged" in run(path).err and "os.system" in run(path).err


def test_every_opcode_has_an_action():
    assert pickles._ACTIONS.keys() == {opcode.name for opcode in pickletools.opcodes} - {"STOP"}


@pytest.mark.parametrize("write", [torch_zip, torch_legacy])
def test_a_cut_download_keeps_its_names(path, write):
    path.write_bytes(write({"a": ones(1000), "b": ones(1000)})[:2000])
    report = document(path, stats=True)
    assert "cut short" in message(report["warnings"], "truncated")
    assert [tensor["not_read"] for tensor in report["tensors"].values()] == ["cut short"] * 2


def test_storages_that_are_missing_or_small(path):
    data, storages = pickled({"a": View(Storage(ones(2)), 1, (2,), (1,)), "b": ones(2)})
    storages.popitem()
    path.write_bytes(zipped(data, storages))
    assert codes(document(path)["warnings"]) == ["missing_data", "size_mismatch"]


def test_an_archive_that_was_compressed_again(path):
    write_torch(path, {"a": noise(20)}, compression=zipfile.ZIP_DEFLATED)
    assert document(path, stats=True)["tensors"]["a"]["not_read"] == "the archive is compressed"


def test_big_endian(path):
    write_torch(path, {"a": np.float32([1, 2]).byteswap()}, byteorder="big")
    assert values(document(path)) == {"a": [1, 2]}


def test_a_view_that_repeats_one_value_without_end_is_not_read(path):
    write_torch(path, {"a": View(Storage(ones(1)), 0, (2**40,), (0,))})
    assert document(path, stats=True)["tensors"]["a"]["not_read"] == "too large a view to gather"


def test_zip64(path):
    report = document(write_sparse_torch(path, {"a": (2**16, 2**16), "b": (2**16, 2**16), "c": (2,)}))
    assert (report["totals"]["bytes"], report["warnings"], values(report)["c"]) == (2**34 + 4, [], [0, 0])


def test_an_empty_state_dict_gets_a_report(path):
    assert document(write_torch(path, {}))["totals"]["tensors"] == 0


def multiplied(leaf):
    for _ in range(30):
        leaf = [leaf] * 4
    return leaf


REFUSALS = {
    "a transformers.TrainingArguments object": lambda: torch_zip(
        Named("transformers.TrainingArguments")(state={"a": 1})
    ),
    "an optimiser's state": lambda: torch_zip({"state": {0: {"exp_avg": ones(2)}}, "param_groups": []}),
    "state of a training run": lambda: torch_zip({"python": 1, "cpu": ones(9, dtype=np.uint8)}),
    "no tensors": lambda: torch_zip({"last_epoch": 1}),
    "not a whole one from torch.save": lambda: pickle.dumps({"a": 1}),
    "torch.export": lambda: zipped(b"", archive_format="pt2").replace(b"data.pkl", b"data.txt"),
    "zip archive of archive/data.txt": lambda: zipped(b"").replace(b"data.pkl", b"data.txt"),
    "two entries of one name": lambda: zipped(b"}.", **{"DATA.pkl": b"}."}),
    "download is incomplete": lambda: torch_zip({"a": ones(2)})[:80],
    "lacks a valid storage": lambda: torch_zip({"a": View(Storage(ones(2)), -1, (2,), (1,))}),
    "bytes of pickle, past": lambda: legacy_around(b"\x8e" + (2**40).to_bytes(8, "little")),
    "pickle opcodes, past": lambda: zipped(b"N0" * limits.PICKLE_OPCODES.most + b"N."),
    "levels of nested values, past": lambda: zipped(b"N" + b"\x85" * 300 + b"."),
    "stack, past": lambda: zipped(b"N" * 300_000 + b"."),
    "imports, past": lambda: zipped(b"".join(b"ca\nb%d\n" % n for n in range(10_001)) + b"."),
    "shared references, past": lambda: torch_zip(multiplied(ones(1))),
    "characters of names and metadata, past": lambda: torch_zip([{"x" * 4000: ones(1)}] * 20_000),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals(path, run, cause):
    path.write_bytes(REFUSALS[cause]())
    result = run(path)
    assert (result.status, result.err.count("\n"), cause in result.err) == (2, 1, True), result.err


def test_a_pickle_longer_than_one_fetch(path):
    words = {f"word {n}": "é" * (n % 400) for n in range(3000)}
    path.write_bytes(torch_legacy({"vocabulary": words, "w": np.float32([5])}))
    report = document(path)
    assert values(report) == {"w": [5]} and "<2,000 more>" in metadata(report)["vocabulary"]


def test_other_formats_do_not_import_these_parsers():
    script = f"import sys, tensordoc; tensordoc.describe({str(PEBBLE)!r}).to_dict(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert loaded.isdisjoint({"pickletools", "tensordoc.reading.formats.pytorch", "tensordoc.reading.formats.onnx"})


def state(seed=0):
    return {"fc.weight": noise(4, 4, seed=seed), "fc.bias": noise(4, seed=seed)}


def test_an_average_under_flattened_names_is_an_ema_copy(path):
    averages = {f"ema_{name.replace('.', '_')}": weights for name, weights in state(1).items()}
    report = tensordoc.describe(write_torch(path, {"state_dict": state() | averages, "meta": {}}))
    assert {row.name: row.weights for row in report.components} == {"Main Model": 20, "EMA Copy": 0}


def test_networks_of_the_same_shapes_get_a_note(path):
    report = document(write_torch(path, {"teacher": state(), "student": state(1), "head": {"w": ones(3, 3)}}))
    assert message(report["notes"], "several_copies").startswith(
        "teacher and student hold networks of the same shapes, with 20 elements each."
    )


def test_a_vector_beside_the_state_dict_is_no_parameter(path):
    weights = {"fc.bias": ones(2), "prompt": ones(2, 3)}
    report = document(write_torch(path, {"model": state(), "class_weights": ones(10)} | weights))
    assert list(report["tensors"]) == ["fc.weight", "fc.bias", "class_weights", "fc.bias (2)", "prompt"]
    assert (report["totals"]["parameters"], report["totals"]["buffers"]) == (28, 10)


def test_a_callbacks_settings_stay_out_of_a_tensors_name(path):
    callbacks = {"ModelCheckpoint{'monitor': None, 'dirpath': '/a/b'}": {"kth_value": ones(1)}}
    report = document(write_torch(path, {"state_dict": state(), "callbacks": callbacks}))
    assert list(report["tensors"])[-1] == "callbacks.ModelCheckpoint.kth_value"


def test_a_whole_quantised_lstm_keeps_its_weights(path):
    packed = module("torch.ao.nn.quantized.dynamic.modules.rnn.PackedParameter", param=[ones(8, 4, dtype=np.int8)])
    report = document(write_torch(path, module("torch.nn.Module", modules={"lstm": packed})))
    assert report["totals"]["parameters"] == 32


def test_an_import_has_the_name_that_loading_would_use(path):
    report = document(write_torch(path, {"model": state(), "hook": Named("commands.check_output")}))
    assert "import subprocess.check_output" in message(report["warnings"], "unsafe_import")


def test_numpy_arrays_are_not_called_settings(path, run):
    write_torch(path, {"model": {"fc.weight": Named("numpy.core.multiarray._reconstruct")(1)}})
    assert "holds NumPy arrays and no tensors" in run(path).err


def training_run(path):
    slots = {n: {"exp_avg": noise(4, n + 1), "step": np.float32([900])} for n in range(3)}
    return write_torch(
        path,
        {
            "model": {"fc.weight": ones(4, 4)},
            "optimizer": {"state": slots, "param_groups": []},
            "losses": [np.float32([n]) for n in range(50)],
            "callbacks": {"best": {"kth_value": np.float32([np.inf])}},
        },
    )


def test_the_state_of_training_gets_one_section_for_each_component(path):
    report = tensordoc.describe(training_run(path))
    rows = {section.title: len(section.rows) for section in report.sections}
    assert rows == {"Base": 1, "Optimizer State": 6, "Training State": 2}
    assert sum(section.elements for section in report.sections) == report.totals.elements
    assert {row.name for row in report.roles} == {"Output", "Other"}
    assert len(tensordoc.describe(path, detail="full").sections) == 55


def test_the_state_of_training_is_no_part_of_the_weights_statistics(path):
    report = tensordoc.describe(training_run(path), stats=True)
    assert report.warnings == []
    assert report.glance[-1].value == (
        "1 tensor: from 1 to 1, mean 1, deviation 0; 0 NaN, 0 infinite, 0 zero; 57 more that are no parameters"
    )


def test_a_diff_names_the_optimisers_tensors_as_they_are_stored(path, tmp_path):
    slots = {n: {"exp_avg": ones(4)} for n in range(3)}
    write_torch(path, {"model": state(), "optimizer": {"state": slots, "param_groups": []}})
    (change,) = tensordoc.diff(path, write_torch(tmp_path / "b.pt", state())).changes
    assert change.layer == "optimizer.state.{0-2}.exp_avg"


def test_the_summary_gives_the_size_with_and_without_the_state_of_training(path):
    assert tensordoc.describe(training_run(path)).summary.endswith(
        "takes 64 bytes, or 376 bytes with the state of its training."
    )


def test_what_pruning_and_spectral_normalization_add_is_no_parameter(path):
    pruned = {"a.weight_orig": ones(4, 4), "a.weight_mask": ones(4, 4)}
    spectral = {"b.weight_orig": ones(4, 4), "b.weight_u": ones(4), "b.weight_v": ones(4)}
    normalised = {
        "c.weight_g": ones(4, 1),
        "c.weight_v": ones(4, 4),
        "cell.weight_u": ones(4),
        "att.weight_v": ones(4),
    }
    assert document(write_torch(path, pruned | spectral | normalised))["totals"]["parameters"] == 60


def test_torchaos_tensors_count_as_their_weights(path):
    def quantised():
        parts = {"qdata": ones(8, 16, dtype=np.int8), "scale": ones(8, 1)}
        return Named("torch._tensor._rebuild_from_type_v2")(Named("a.rebuild"), Named("a.Int8Tensor"), (), parts)

    report = document(write_torch(path, {"q.weight": quantised(), "k.weight": quantised()}))
    assert (report["totals"]["parameters"], codes(report["notes"])) == (256, [])


def test_an_optimiser_does_not_crowd_out_the_models_tables(path):
    model = {f"blocks.{n}.fc.weight": ones(2, 2) for n in range(300)}
    slots = {n: {key: ones(2, 1 + n % 2) for key in "abcdefghijkl"} for n in range(300)}
    report = tensordoc.describe(
        write_torch(path, {"model": model, "optimizer": {"state": slots, "param_groups": []}})
    )
    assert (report.detail, len(report.sections)) == ("full", 301)
    assert report.sections[-1].rows[0].name == f"optimizer.state.{{{','.join(map(str, range(0, 300, 2)))}}}.a"
    assert "A folded row gives" in report.to_markdown()


@pytest.mark.parametrize("keys", [(0, "0"), (None, "None"), ((1, 2), "1,2"), (b"ab", b"cd")])
def test_keys_that_print_alike_hide_nothing(path, keys):
    report = document(write_torch(path, dict(zip(keys, [ones(2, 3), ones(4, 5)], strict=True))))
    assert (report["totals"]["tensors"], report["totals"]["parameters"], report["notes"]) == (2, 26, [])


@pytest.mark.parametrize("flag", ["neg", "conj"])
def test_a_view_whose_signs_torch_flips_is_not_read_as_stored(path, flag):
    def flagged(is_set):
        view = row_by_row(Storage(ones(2)), (2,))
        return Named("torch._utils._rebuild_tensor_v2")(*view, False, {}, {flag: is_set})

    report = document(write_torch(path, {"flipped": flagged(True), "plain": flagged(False)}), stats=True)
    assert values(report) == {"flipped": None, "plain": [1, 1]}
    assert report["tensors"]["flipped"]["not_read"] == "a negated or conjugated view"


CONFIG = {f"k{n}": n for n in range(60)}
PROMPT = "a long prompt " * 10_000
LOGS = {
    "one config at every step": lambda: [{"step": n, "cfg": CONFIG} for n in range(1000)],
    "one long text at every step": lambda: [{"step": n, "prompt": PROMPT} for n in range(1000)],
    "a tensor at every step": lambda: [{"loss": ones(1), **CONFIG} for _ in range(1700)],
    "a config that holds a tensor": lambda: [{"mean": ones(1), **CONFIG}] * 1000,
    "lists that multiply": lambda: multiplied(1),
}


@pytest.mark.parametrize("log", LOGS)
def test_a_long_log_is_shortened(path, log):
    report = document(write_torch(path, {"model": state(), "history": LOGS[log](), "epoch": 3}))
    shown = metadata(report)
    assert (report["totals"]["parameters"], report["warnings"], shown["epoch"]) == (20, [], 3)
    assert re.search("<(dict|list|text|[0-9,]+ more)>", str(shown)) and len(shown) <= 1002


BESIDE = {
    "val_acc": lambda: [ones() for _ in range(20)],
    "per_class": lambda: [ones(10), ones(10)],
    "dataloader": lambda: {"generator": ones(5056, dtype=np.uint8), "sampler": {"order": ones(9, dtype=np.int64)}},
    "normaliser": lambda: {"mean": ones(3), "std": ones(3)},
    "seed": lambda: ones(5056, dtype=np.uint8),
}


@pytest.mark.parametrize("key", BESIDE)
def test_training_state_under_an_unknown_key_is_no_parameter(path, key):
    report = document(write_torch(path, {"model": state(), key: BESIDE[key]()}))
    assert (report["totals"]["parameters"], report["totals"]["bits_per_weight"]) == (20, 32)
    assert "training_checkpoint" in codes(report["notes"])


@pytest.mark.parametrize(
    ("saved", "parameters"),
    [
        ({"state": {"model": state(), "loader": {"generator": ones(64, dtype=np.uint8)}}}, 20),
        ({"G": state(), "D": state(1), "fid": [ones(), ones()]}, 40),
        ({"encoder": state(), "positions": {"table": ones(3, 4)}}, 32),
        ({"model": state(), "trainer": {"critic": {"out.scale": ones(3)}, "best": [ones()]}}, 23),
        ({"model": state(), "learner": module("a.Prompt", {"ctx": ones(2, 4)})}, 28),
        ({"model": state(), "learned": [Named("torch._utils._rebuild_parameter")(ones(5), True, {})]}, 25),
    ],
)
def test_only_networks_count_beside_the_model(path, saved, parameters):
    assert document(write_torch(path, saved))["totals"]["parameters"] == parameters


def test_matrices_that_are_no_network_are_left_out_without_a_guess_at_what_they_are(path):
    report = document(write_torch(path, {"model": state(), "replay": {"observations": ones(100, 4)}}))
    assert (report["totals"]["parameters"], codes(report["notes"])) == (20, ["buffers"])
    assert "400 stored elements: tensors that were saved beside the model" in message(report["notes"], "buffers")


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("fsdp.pt", {"weight": [(4, 8), (16, 8)], "bias": [(4,), (16,)]}),
        ("fsdp_parameter.pt", {"tensor": [(4, 8), (16, 8)]}),
        ("sharded.pt", {"a.weight": [(4, 8), (16, 8)], "b.weight": [(0, 8), (4, 8)]}),
    ],
)
def test_the_shard_of_one_process_does_not_pass_for_the_model(name, shapes):
    report = tensordoc.describe(SAVED / name)
    assert {
        each.name: [each.shape, report.checkpoint.torch_shape(each)] for each in report.checkpoint.tensors
    } == shapes
    assert report.totals.partial and report.checkpoint.metadata == ()
    assert [warning.code for warning in report.warnings] == ["missing_shard"]


def test_an_empty_piece_of_a_vector_is_not_blamed_on_deepspeed(path):
    subclass = Named("torch.distributed.tensor.DTensor")
    whole, rebuild = (subclass, Named("torch.float32"), (2,)), Named("torch._utils._rebuild_wrapper_subclass")
    piece = Named("torch._tensor._rebuild_from_type_v2")(rebuild, subclass, whole, {"_local_tensor": ones(0)})
    report = document(write_torch(path, {"fc.weight": ones(4, 8), "norm.weight": piece}))
    assert codes(report["warnings"]) == ["missing_shard"]


def test_a_replicated_tensor_is_whole():
    report = document(SAVED / "replicated.pt")
    assert (list(report["tensors"]), report["totals"]["parameters"], report["warnings"]) == (
        ["weight", "bias"],
        144,
        [],
    )
