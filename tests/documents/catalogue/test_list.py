import base64
import json
import os
import shutil
import sys

import pytest
from safetensors.numpy import save

import tensordoc
from tensordoc.commands import console
from tensordoc.documents.catalogue import catalogue
from tensordoc.render.tables import display_width
from tensordoc.verdicts.inventory.stores import places_for

from helpers.builders import noise, ones, run_process, table_rows, write_gguf, write_layout, write_safetensors
from helpers.onnx_files import external, node, onnx_bytes, write_onnx
from helpers.stores import write_cached, write_ollama
from helpers.torch_files import Storage, View, write_sparse_torch, write_torch

THUMBNAIL = "data:image/png;base64," + base64.b64encode(b"\x89PNG" + bytes(20)).decode()


def lora(path, rank=4, width=3072, metadata=None):
    shapes = {}
    for block in range(2):
        module = f"lora_unet_double_blocks_{block}_img_attn_qkv"
        shapes[f"{module}.lora_down.weight"], shapes[f"{module}.lora_up.weight"] = (rank, width), (3 * width, rank)
        shapes[f"{module}.alpha"] = ()
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_layout(path, shapes, metadata)


def llama(path):
    return write_gguf(path, {"token_embd.weight": ones(4, 8)})


def listed(*folders, **options):
    return {row.name: row for row in tensordoc.list_models(*folders, **options)}


def test_json_has_the_promised_keys(tmp_path, run):
    path = llama(tmp_path / "a.gguf")
    expected = {"schema": 1, "name": "a.gguf", "path": str(path), "format": "gguf", "kind": "model"}
    expected |= {"architecture": "llama", "base_family": None, "parameters": 32, "quantisation": "F32"}
    expected |= {"bytes": path.stat().st_size, "same_as": None, "status": "ok", "message": None}
    assert expected.items() <= run("list", tmp_path, "--json").json.items()


def test_every_format_is_found_at_any_depth_and_links_do_not_loop(tmp_path):
    deep = tmp_path / "in/a/b/.c/d/e"
    deep.mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    write_onnx(deep / "net.onnx", [node("MatMul", ["x", "w"], ["y"], "m")], {"w": ones(4, 4)})
    write_sparse_torch(deep / "net.pt", {"w": (4, 4)})
    write_safetensors(deep / "net.safetensors", {"w": ones(4, 4)})
    llama(tmp_path / "elsewhere/far.gguf")
    (deep / "up").symlink_to(tmp_path / "in")
    (deep / "out").symlink_to(tmp_path / "elsewhere")
    (deep / "self").symlink_to(deep / "self")
    assert sorted(row.format for row in listed(tmp_path / "in").values()) == [
        "gguf",
        "onnx",
        "pytorch",
        "safetensors",
    ]


def test_what_cannot_be_read_is_a_row_that_says_why(tmp_path, run):
    whole = write_safetensors(tmp_path / "good.safetensors", {"w": ones(64)}).read_bytes()
    contents = {
        "cut.safetensors": whole[:-8],
        "page.gguf": b"<html>",
        "k.h5": b"\x89HDF\r\n\x1a\n..",
        "x.gguf.part": b"",
    }
    for name, content in (contents | {"optimizer.pt": b""}).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "gone.gguf").symlink_to(tmp_path / "nowhere")
    rows = listed(tmp_path)
    causes = {"page.gguf": "web page", "k.h5": "HDF5", "x.gguf.part": "unfinished", "gone.gguf": "broken link"}
    for name, cause in causes.items():
        assert rows[name].status == "unreadable" and cause in rows[name].message
    assert (rows["good.safetensors"].status, rows["cut.safetensors"].status) == ("ok", "warning")
    assert "Not taken for models: optimizer.pt" in run("list", tmp_path).out
    assert (run("list", tmp_path).status, run("list", tmp_path, "--strict").status) == (0, 1)


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("damaged", [None, 0, 1])
def test_shards_are_one_row(tmp_path, has_index, damaged):
    names = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
    paths = [write_safetensors(tmp_path / "big" / name, {name: ones(16)}) for name in names]
    if has_index:
        (tmp_path / "big/model.safetensors.index.json").write_text(
            json.dumps({"weight_map": {n: n for n in names}})
        )
    if damaged is not None:
        paths[damaged].write_bytes(b"<html>")
    (row,) = tensordoc.list_models(tmp_path)
    assert (row.name, row.bytes) == ("big", sum(path.stat().st_size for path in paths))
    assert (row.status, row.parameters) == (("ok", 32) if damaged is None else ("warning", 16))


def test_a_pipeline_is_one_row_that_counts_each_component_once(tmp_path):
    for name in (
        "unet/diffusion_pytorch_model",
        "unet/diffusion_pytorch_model.fp16",
        "vae/diffusion_pytorch_model",
    ):
        write_safetensors(tmp_path / f"pipe/{name}.safetensors", {"w": ones(16)})
    (tmp_path / "pipe/model_index.json").write_text('{"unet": [], "vae": []}')
    (row,) = tensordoc.list_models(tmp_path)
    assert (row.name, row.kind, row.parameters, len(row.blobs)) == ("pipe", "pipeline", 32, 3)


def test_with_no_folder_it_looks_in_the_stores_and_says_so(tmp_path, monkeypatch, run):
    weights = llama(tmp_path / "m.gguf").read_bytes()
    for name in ("library/smollm2/135m", "ann/mine/latest"):
        write_ollama(tmp_path / "ollama", name, model=weights, template=name.encode())
    (tmp_path / "ollama/blobs" / f"sha256-{'0' * 64}").write_bytes(weights + b"x")
    write_cached(tmp_path / "hf/hub", "owner/repo", {"model.safetensors": save({"w": ones(16)})})
    write_cached(tmp_path / "hf/hub", "owner/quants", {f"{n}.safetensors": save({n: ones(16)}) for n in "ab"})
    write_safetensors(tmp_path / "home/.lmstudio/models/x/y/studio.safetensors", {"s": ones(16)})
    monkeypatch.chdir(write_safetensors(tmp_path / "here/near.safetensors", {"n": ones(16)}).parent)
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "LMSTUDIO_HOME", "LLAMA_CACHE"):
        monkeypatch.delenv(name, raising=False)
    for name, folder in {"HOME": "home", "OLLAMA_MODELS": "ollama", "HF_HOME": "hf"}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))

    rows = listed()
    assert set(rows) == {
        *("smollm2:135m", "ann/mine:latest", f"sha256-{'0' * 64}", "studio.safetensors", "near.safetensors"),
        *("owner/repo", "owner/quants/a.safetensors", "owner/quants/b.safetensors"),
    }
    assert rows["smollm2:135m"].is_linked
    assert tensordoc.list_models().disk_bytes == sum(row.bytes for row in rows.values()) - len(weights)
    assert str(tmp_path / "ollama") in run("list", "--json").err
    for output in ("--markdown", "--html"):
        out = run("list", output).out
        assert "the Hugging Face cache" in out and str(tmp_path) not in out


def test_copies_links_and_other_trainings_are_told_apart(tmp_path):
    tensors = {f"t{n:02}": noise(64, seed=n) for n in range(40)}
    original = write_safetensors(tmp_path / "a.safetensors", tensors)
    shutil.copy(original, tmp_path / "a copy.safetensors")
    os.link(original, tmp_path / "hard.safetensors")
    (tmp_path / "soft.safetensors").symlink_to(original)
    write_safetensors(tmp_path / "retrained.safetensors", tensors | {"t17": noise(64, seed=99)})
    found, size = tensordoc.list_models(tmp_path), original.stat().st_size
    assert {row.name.partition(".")[0]: (row.same_as, row.copied_bytes) for row in found} == {
        "a": (None, 0),
        "retrained": (None, 0),
        "a copy": (str(original), size),
        "hard": (str(original), 0),
        "soft": (str(original), 0),
    }
    assert (found.disk_bytes, found.copied_bytes) == (3 * size, size)
    assert "Likely a copy of a.safetensors" in found.to_text()


def test_adapters_stand_beside_their_bases(tmp_path):
    llama(tmp_path / "Tiny-Llama-Q8_0.gguf")
    factors = {f"base_model.model.model.layers.0.self_attn.q_proj.lora_{side}.weight": (4, 4) for side in "AB"}
    for name, base in (("a-tuned", "owner/Tiny-Llama"), ("stray", "owner/Absent")):
        (tmp_path / name).mkdir()
        config = {"base_model_name_or_path": base}
        write_layout(tmp_path / name / "adapter_model.safetensors", factors, adapter_config=config)
    lora(tmp_path / "style.safetensors", metadata={"modelspec.trigger_phrase": "mossfox"})
    found = tensordoc.list_models(tmp_path)
    assert [(row.group, row.name, row.has_base) for row in found] == [
        ("Flux.1 or a model with the same blocks", "style.safetensors", False),
        ("Llama", "Tiny-Llama-Q8_0.gguf", None),
        ("Llama", "a-tuned", True),
        ("owner/Absent", "stray", False),
    ]
    assert "same blocks (no base found here)" in found.to_text()
    assert table_rows(found.to_markdown())[1][-3:] == ["4", "mossfox", ""]


def test_adapters_that_share_a_layout_get_what_their_own_reports_say(tmp_path):
    for number, (rank, width) in enumerate([(4, 3072), (16, 3072), (16, 512), (512, 512), (4, 3072), (3, 3072)]):
        tags = json.dumps({"images": {f"tag{number}": 3}})
        lora(tmp_path / f"{number}.safetensors", rank, width, {"ss_tag_frequency": tags})
    lora(tmp_path / "6.safetensors", 16, 512, {"ss_base_model_version": "sdxl_base_v1-0"})
    rows = listed(tmp_path)
    for row in rows.values():
        report = tensordoc.describe(row.path)
        assert (row.parameters, list(row.ranks)) == (report.totals.parameters, report.adapter.ranks)
        assert (row.base_family, row.weight_bytes) == (
            report._page.analysis.family and report._page.analysis.family.name,
            report.totals.bytes,
        )
    assert rows["4.safetensors"].trigger_words == ("tag4",)


def test_adapters_with_one_table_of_tensors_keep_their_own_words_and_damage(tmp_path):
    for name in ("a", "bb", "cut"):
        path = lora(tmp_path / f"{name}.safetensors", metadata={"modelspec.trigger_phrase": name})
    os.truncate(path, path.stat().st_size - 1)
    shutil.copy(tmp_path / "a.safetensors", tmp_path / "d.safetensors")
    assert [(row.trigger_words, row.status, row.same_as_name) for row in tensordoc.list_models(tmp_path)] == [
        (("a",), "ok", None),
        (("bb",), "ok", None),
        (("cut",), "warning", None),
        (("a",), "ok", "a.safetensors"),
    ]


def test_several_processes_give_the_same_rows(tmp_path):
    for number in range(40):
        lora(tmp_path / f"{number}.safetensors", rank=2 + number % 3)
    done = run_process("list", tmp_path, "--json")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert rows == [row.to_dict() for row in tensordoc.list_models(tmp_path)] and not done.stderr
    assert sum(row["same_as"] is not None for row in rows) == 37


def test_the_text_fits_80_columns_and_stays_text(tmp_path, run):
    for name in ("long" * 40, "模型" * 30, "a\x1b[31m|<b>"):
        lora(tmp_path / f"{name}.safetensors", metadata={"modelspec.trigger_phrase": "語" * 90})
    out = run("list", tmp_path, "--text").out
    assert max(map(display_width, out.splitlines())) <= 80 and "\x1b" not in out
    assert {len(row) for row in table_rows(run("list", tmp_path, "--markdown").out)} == {9}


def test_the_budget_marks_what_fits(tmp_path, run):
    for name, rank in {"a": 2, "b": 128, "c": 4}.items():
        lora(tmp_path / f"{name}{'-long' * 20}.safetensors", rank)
    for part in ("unet", "vae"):
        (tmp_path / "pipe" / part).mkdir(parents=True)
        write_layout(tmp_path / "pipe" / part / "model.safetensors", {"w": ("F16", 600, 600)})
    (tmp_path / "pipe/model_index.json").write_text("{}")
    assert [row.fits for row in tensordoc.list_models(tmp_path, budget="1MB")] == [True, False, True, False]
    assert all(row.fits for row in tensordoc.list_models(tmp_path, budget="1GB"))
    lines = run("list", tmp_path, "--budget", "1MB", "--text").out.splitlines()
    assert [line.split()[-1] for line in lines[2:5]] == ["yes", "no", "yes"] and max(map(len, lines)) <= 80
    assert [row[6] for row in table_rows(run("list", tmp_path, "--budget", "1MB").out)[:3]] == ["Fits", "yes", "no"]
    assert "is not a size" in run("list", tmp_path, "--budget", "lots").err


def test_match_filters_the_rows(tmp_path, run):
    llama(tmp_path / "a.gguf")
    lora(tmp_path / "b.safetensors")
    assert list(listed(tmp_path, match="FLUX")) == ["b.safetensors"]
    assert list(listed(tmp_path, match="*.gguf")) == ["a.gguf"]
    assert run("list", tmp_path, "--match", "absent").status == 1


def test_list_is_a_command_whatever_the_folder_holds(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    llama(tmp_path / "list")
    assert run("list", ".", "--json").json["path"].endswith("list")
    assert run("./list", "--json").json["filename"] == "./list"


def test_a_terminal_gets_a_progress_bar(tmp_path, monkeypatch, run):
    for name in "ab":
        lora(tmp_path / f"{name}.safetensors")
    monkeypatch.setattr(console, "is_terminal", lambda stream: stream is sys.stderr)
    err = run("list", tmp_path).err
    assert "Reading [" in err and "] 1 of 2" in err and err.endswith("\r\x1b[K")


def test_a_report_imports_none_of_this(tmp_path):
    done = run_process(llama(tmp_path / "a.gguf"), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (
        b"tensordoc.documents.report" in done.stderr
        and b"catalogue" not in done.stderr
        and b"ollama" not in done.stderr
    )


def test_a_wrong_folder_is_one_line(tmp_path, run):
    status, out, err = run("list", tmp_path / "absent")
    assert (status, out) == (2, "") and "no such folder" in err


def test_thumbnails_keep_within_their_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "_THUMBNAIL_BUDGET", 2 * len(THUMBNAIL))
    for number in range(3):
        lora(tmp_path / f"{number}.safetensors", metadata={"modelspec.thumbnail": THUMBNAIL})
    page = tensordoc.list_models(tmp_path).to_html()
    assert page.count(THUMBNAIL) == 2 and "leaves out 1 thumbnail" in page


def test_the_text_calls_a_textual_inversion_an_embedding(tmp_path):
    write_safetensors(tmp_path / "fox.safetensors", {"emb_params": ones(2, 768)})
    found = tensordoc.list_models(tmp_path)
    assert "fox.safetensors  embedding" in found.to_text() and "Textual Inversion" in found.to_markdown()


def test_a_page_is_made_without_the_files(tmp_path, run):
    path = lora(tmp_path / "a.safetensors", metadata={"modelspec.thumbnail": THUMBNAIL})
    assert THUMBNAIL in run("list", tmp_path, "--html").out
    found = tensordoc.list_models(tmp_path)
    path.unlink()
    assert THUMBNAIL in found.to_html()


def test_a_view_is_sampled_at_its_true_end(tmp_path):
    for name, last in {"a": 1, "b": 2, "c": 1}.items():
        values = ones(1000)
        values[900] = last
        write_torch(tmp_path / f"{name}.pt", {"w": View(Storage(values), 0, (10,), (100,))})
    assert [row.same_as_name for row in tensordoc.list_models(tmp_path)] == [None, None, "a.pt"]


@pytest.mark.parametrize(
    ("path", "name"),
    [("fox/weights.safetensors", "fox"), ("fox/image_encoder/model.safetensors", "fox/image_encoder")],
)
def test_a_generic_name_gives_way_as_in_a_title(tmp_path, path, name):
    file = write_safetensors(tmp_path / path, {"w": ones(4)})
    assert list(listed(tmp_path)) == [name]
    assert tensordoc.describe(file).title == name.replace("/", " ")


@pytest.mark.parametrize(
    ("declared", "metadata", "is_found"),
    [
        ("owner/Tiny-Llama-1.5B", {"general.name": "Tiny Llama 1.5B"}, True),
        ("owner/Tiny-Llama", {"general.source.repo_url": "https://huggingface.co/owner/tiny-llama/"}, True),
        ("owner/Tiny-Llama-15B", {"general.name": "Tiny Llama 1.5B"}, False),
        ("owner/Tiny-Llama", {"general.name": "Tiny Llama Instruct"}, False),
        ("owner/Tiny-Llama", {"general.base_model.0.repo_url": "https://huggingface.co/owner/Tiny-Llama"}, False),
        ("./model", {"general.name": "Model"}, False),
    ],
)
def test_a_renamed_base_is_found_by_its_metadata(tmp_path, declared, metadata, is_found):
    write_gguf(tmp_path / "mine.gguf", {"token_embd.weight": ones(4, 8)}, metadata)
    factors = {f"base_model.model.model.layers.0.self_attn.q_proj.lora_{side}.weight": (4, 4) for side in "AB"}
    (tmp_path / "tuned").mkdir()
    config = {"base_model_name_or_path": declared}
    write_layout(tmp_path / "tuned/adapter_model.safetensors", factors, adapter_config=config)
    found = tensordoc.list_models(tmp_path)
    (adapter,) = [row for row in found if row.kind == "adapter"]
    assert (adapter.has_base, adapter.group) == ((True, "Llama") if is_found else (False, declared))
    assert ("Its base is likely mine.gguf" in found.to_text()) == is_found
    assert ("no base found" in found.to_text()) != is_found


def test_numbers_without_padding_make_no_shards(tmp_path):
    names = [f"epoch-{number}-of-2.safetensors" for number in (1, 2)]
    for name in names:
        write_safetensors(tmp_path / name, {name: ones(4)})
    assert list(listed(tmp_path)) == names
    assert len(tensordoc.read_all(tmp_path)) == 2


@pytest.mark.parametrize(("size", "is_found"), [("1.5B", True), ("1_5b", True), ("15B", False)])
@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_file_s_name_and_its_metadata_are_compared_alike(tmp_path, size, is_found, is_renamed):
    file, metadata = ("mine", {"general.name": f"TinyLlama {size}"}) if is_renamed else (f"TinyLlama-{size}", {})
    write_gguf(tmp_path / f"{file}.gguf", {"token_embd.weight": ones(4, 8)}, metadata)
    factors = {f"base_model.model.model.layers.0.self_attn.q_proj.lora_{side}.weight": (4, 4) for side in "AB"}
    config = {"base_model_name_or_path": "owner/Tiny-Llama-1.5B"}
    write_layout(tmp_path / "tuned/adapter_model.safetensors", factors, adapter_config=config)
    assert listed(tmp_path)["tuned"].has_base is is_found


def test_a_shared_blob_is_met_once(tmp_path):
    write_cached(tmp_path, "org/tiny", {"model.safetensors": save({"w": ones(16)})}, shared=["model.safetensors"])
    assert list(listed(tmp_path)) == ["org/tiny"]
    assert len(tensordoc.read_all(tmp_path)) == 1


@pytest.mark.parametrize("shared", [["model.onnx"], ["w.data"], ["model.onnx", "w.data"]])
def test_external_data_may_be_a_shared_blob(tmp_path, shared):
    files = {"model.onnx": onnx_bytes(tensors={"w": external("w", [2], "w.data")}), "w.data": bytes(8)}
    write_cached(tmp_path, "org/net", files, shared=shared)
    assert [(row.name, row.status) for row in tensordoc.list_models(tmp_path)] == [("org/net", "ok")]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (f"models--org--cut/blobs/{'1' * 64}.incomplete", "org/cut"),
        (f"models--org--cut/blobs/{'1' * 64}.1a2b3c4d.incomplete", "org/cut"),
        (f"cut/.cache/huggingface/download/Ab-c=.{'1' * 64}.1a2b3c4d.incomplete", ""),
        ("m.gguf.downloadInProgress", "m.gguf.downloadInProgress"),
    ],
)
def test_an_unfinished_download_is_a_row(tmp_path, path, name):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_bytes(save({"w": ones(16)})[:-8])
    (row,) = tensordoc.list_models(tmp_path)
    assert "unfinished" in row.message and row.name == (name or os.path.basename(path))


@pytest.mark.parametrize(
    ("platform", "variable", "folder"),
    [
        ("linux", "LLAMA_CACHE", "set"),
        ("linux", "XDG_CACHE_HOME", "set/llama.cpp"),
        ("linux", "HOME", "set/.cache/llama.cpp"),
        ("darwin", "HOME", "set/Library/Caches/llama.cpp"),
        ("win32", "LOCALAPPDATA", "set/llama.cpp"),
    ],
)
def test_it_looks_in_llama_cpp_s_cache(tmp_path, monkeypatch, platform, variable, folder):
    (tmp_path / folder).mkdir(parents=True)
    for name in ("LLAMA_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, str(tmp_path / "set"))
    monkeypatch.setattr(sys, "platform", platform)
    assert (str(tmp_path / folder), "llama.cpp's cache", True) in places_for([])
