import json

import tensordoc
from tensordoc.commands.viewer.dropped_models import read
from tensordoc.reading.sources.dropped import DroppedFile

from helpers.builders import codes, document, ones, write_safetensors
from helpers.onnx_files import external, onnx_bytes, write_onnx
from helpers.torch_files import write_torch


def write_shards(folder):
    names = {f"layers.{n}.weight": f"pytorch_model-0000{n + 1}-of-00002.bin" for n in range(2)}
    for tensor, name in names.items():
        write_torch(folder / name, {tensor: ones(2, 2)})
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": names}))
    (folder / "config.json").write_text('{"model_type": "llama"}')


def test_shards_among_what_a_trainer_leaves(tmp_path):
    write_shards(tmp_path)
    for name in ("training_args.bin", "scheduler.pt", "settings.pt"):
        write_torch(tmp_path / name, {"steps": 1})
    (tmp_path / "voice.bin").write_bytes(bytes(64))
    for given in ("", "pytorch_model.bin.index.json", "pytorch_model-00002-of-00002.bin"):
        report = document(tmp_path / given)
        assert (report["totals"]["parameters"], report["architecture"], report["warnings"]) == (8, "llama", [])


def test_a_folder_that_was_one_model_stays_one(tmp_path):
    write_shards(tmp_path)
    write_safetensors(tmp_path / "anything.safetensors", {"a": ones(3)})
    write_onnx(tmp_path / "onnx/model.onnx", tensors={"a": ones(5)})
    report = document(tmp_path)
    assert (report["format"], report["architecture"], codes(report["notes"])[0]) == (
        "safetensors",
        "llama",
        "other_formats",
    )
    assert "onnx/model.onnx, pytorch_model-00001-of-00002.bin" in report["notes"][0]["message"]
    assert document(tmp_path / "onnx/model.onnx")["totals"]["parameters"] == 5


def test_a_folder_of_other_formats_alone(tmp_path):
    write_torch(tmp_path / "a.pth", {"a": ones(3)})
    write_torch(tmp_path / "b.bin", {"a": ones(3)})
    write_onnx(tmp_path / "c.onnx", tensors={"a": ones(3)})
    assert [checkpoint.format for checkpoint in tensordoc.read_all(tmp_path)] == ["pytorch", "pytorch", "onnx"]


def test_a_folder_with_no_model_among_its_pickles(tmp_path, run):
    write_torch(tmp_path / "settings.pt", {"steps": 1})
    assert "only settings.pt" in run(tmp_path).err


def test_external_data_that_is_dropped_with_its_model():
    files = {"a.data": bytes(8), "model.onnx": onnx_bytes(tensors={"w": external("w", [2], "a.data")})}

    def ask(position, ranges):
        return b"".join(list(files.values())[position][start : start + length] for start, length in ranges)

    sources = {name: DroppedFile(position, len(files[name]), ask) for position, name in enumerate(files)}
    (checkpoint,), _ = read(sources)
    assert ([file.bytes for file in checkpoint.files[1:]], checkpoint.warnings) == ([8], ())


def test_a_distributed_checkpoint_is_named_for_what_it_is(tmp_path, run):
    folder = tmp_path / "step-100"
    folder.mkdir()
    slices = [write_torch(folder / f"__{rank}_0.distcp", {"a": ones(3)}) for rank in range(2)]
    (folder / ".metadata").write_bytes(b"\x80\x04N.")
    for source in (tmp_path, folder, slices[1], folder / ".metadata"):
        result = run(source)
        assert (result.status, result.err.count("\n")) == (2, 1) and "distributed checkpoint" in result.err
    (row,) = tensordoc.list_models(tmp_path)
    assert (row.name, row.bytes) == ("step-100", sum(each.stat().st_size for each in slices))
    assert "distributed checkpoint" in row.message
    write_torch(folder / "common.pt", {"a": ones(3)})
    assert "also holds __0_0.distcp" in document(folder)["notes"][0]["message"]
