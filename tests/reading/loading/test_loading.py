import copy
import json

import pytest

import tensordoc

from helpers.builders import codes, document, ones, write_gguf, write_layout, write_safetensors

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = "model.safetensors.index.json"


def write_index(folder, weight_map, name=INDEX, encoding="utf-8"):
    text = json.dumps({"metadata": {}, "weight_map": weight_map}, indent=1)
    (folder / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))


@pytest.fixture
def sharded(tmp_path):
    for name, shard in zip("ab", SHARDS, strict=True):
        write_safetensors(tmp_path / shard, {name: ones(4)}, {"format": "pt"})
    write_index(tmp_path, dict(zip("ab", SHARDS, strict=True)))
    return tmp_path


@pytest.fixture
def split(tmp_path):
    tensors = {f"blk.{n}.attn_q.weight": ones(4) for n in range(4)}
    write_gguf(tmp_path / "m.gguf", tensors, {"general.name": "Split"}, split_max_tensors=2, small_first_shard=True)
    return sorted(tmp_path.iterdir())


@pytest.mark.parametrize("given", ["", INDEX, *SHARDS])
def test_sharded_safetensors_are_one_model(sharded, given):
    report = document(sharded / given)
    assert {name: tensor["file"] for name, tensor in report["tensors"].items()} == dict(
        zip("ab", SHARDS, strict=True)
    )
    assert report["warnings"] == []


def test_shards_need_no_index(sharded):
    (sharded / INDEX).unlink()
    assert document(sharded / SHARDS[1])["totals"]["tensors"] == 2


def test_split_gguf_is_one_model(split, run):
    for given in (*split, split[0].parent):
        report = document(given)
        assert (report["title"], report["totals"]["tensors"], report["warnings"]) == ("Split", 4, [])
    assert len(run(*split, "--json").out.splitlines()) == 1


def test_a_missing_shard_makes_the_totals_partial(split, run):
    split[1].unlink()
    result = run(split[0])
    assert result.status == 0
    assert "2 (partial)" in result.out
    assert split[1].name in result.err
    assert document(split[0])["totals"]["partial"] is True


def test_a_renamed_shard_says_that_it_is_one(split):
    assert codes(document(split[2].rename(split[2].with_name("part.gguf")))["warnings"]) == ["missing_shard"]


@pytest.mark.parametrize("weight_map", [{"a": SHARDS[1], "b": SHARDS[0]}, {"a": SHARDS[0], "c": SHARDS[1]}])
def test_an_index_that_disagrees(sharded, weight_map):
    write_index(sharded, weight_map)
    assert codes(document(sharded)["warnings"]) == ["index_mismatch"]


@pytest.mark.parametrize("name", ["../x.safetensors", "/etc/x", "a/../../x", "file:///x", "C:\\x", "..\\x"])
def test_an_index_may_not_leave_its_folder(sharded, name):
    write_index(sharded, {"a": name})
    with pytest.raises(tensordoc.TensordocError, match="outside its own folder"):
        tensordoc.read(sharded / INDEX)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(sharded, encoding):
    write_index(sharded, dict(zip("ab", SHARDS, strict=True)), encoding=encoding)
    (sharded / "config.json").write_text('{"model_type":\r\n"llama"}', encoding)
    report = document(sharded / INDEX)
    assert (report["architecture"], report["totals"]["tensors"], report["warnings"]) == ("llama", 2, [])


@pytest.mark.parametrize(("name", "code"), [("config.json", "config_unreadable"), (INDEX, "index_unreadable")])
def test_unreadable_json_beside_a_shard(sharded, name, code):
    (sharded / name).write_text('{"weight_map": ')
    assert codes(document(sharded / SHARDS[0])["warnings"]) == [code]


def test_copies_get_a_report_each_and_are_never_added(sharded, run):
    copies = ["consolidated.safetensors", "original/model.safetensors", "vae/é 1.fp16.SAFETENSORS"]
    for name in copies:
        write_safetensors(sharded / name, {"w": ones(8)})
    (sharded / "._consolidated.safetensors").write_bytes(b"\x00\x05\x16\x07" + bytes(60))
    result = run(sharded, "--json")
    reports = list(map(json.loads, result.out.splitlines()))
    assert (result.status, [report["totals"]["elements"] for report in reports]) == (0, [8] * 4)
    markdown = run(sharded).out
    assert markdown.startswith("# 4 Models")
    assert all(f'<a name="m{n}-top">' in markdown and f"(#m{n}-top)" in markdown for n in range(1, 5))
    assert str(sharded.parent) not in markdown
    with pytest.raises(tensordoc.TensordocError, match="found 4 models"):
        tensordoc.read(sharded)


def test_the_hub_caches_symlinks(sharded, tmp_path_factory):
    repository = tmp_path_factory.mktemp("hub") / "models--owner--name"
    snapshot = repository / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    for number, file in enumerate(sorted(sharded.iterdir())):
        file.rename(repository / "blobs" / str(number))
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    for given in (snapshot / SHARDS[0], repository):
        report = document(given)
        assert (report["title"], report["totals"]["tensors"]) == ("owner/name", 2)


def test_shards_that_count_from_zero(tmp_path):
    for number in range(3):
        write_safetensors(tmp_path / f"model-0000{number}-of-00002.safetensors", {f"w{number}": ones(1)})
    assert document(tmp_path / "model-00001-of-00002.safetensors")["totals"]["tensors"] == 3


def test_a_component_whose_shards_are_all_missing_is_an_error(tmp_path, run):
    write_safetensors(tmp_path / "vae" / "model.safetensors", {"w": ones(1)})
    write_index(tmp_path, {"a": SHARDS[0]})
    result = run(tmp_path)
    assert (result.status, "all of its shards are missing" in result.err) == (2, True)


def test_a_config_describes_only_its_own_model(sharded):
    (sharded / "config.json").write_text('{"model_type": "llama"}')
    stranger = write_safetensors(sharded / "vae.safetensors", {"w": ones(1)})
    assert (document(sharded / INDEX)["architecture"], document(stranger)["architecture"]) == ("llama", None)


@pytest.mark.parametrize(
    ("neighbour", "is_used"), [("m.gguf", True), ("._my_lora.safetensors", True), ("other.safetensors", False)]
)
def test_a_config_that_is_there_and_unused_is_named(tmp_path, run, neighbour, is_used):
    lora = write_safetensors(tmp_path / "my_lora.safetensors", {"w": ones(1)})
    (tmp_path / "adapter_config.json").write_text('{"r": 4}')
    (tmp_path / neighbour).touch()
    assert bool(tensordoc.read(lora).adapter_config) == is_used
    for result in (run(lora), run(lora, "--text"), run("card", lora)):
        assert ("is there but was not used" in " ".join((result.out + result.err).split())) != is_used


def test_a_chat_template_is_found_wherever_it_is_kept(sharded):
    named = [{"name": "tools", "template": "{{ tools }}"}, {"name": "default", "template": "{{ plain }}"}]
    (sharded / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    assert list(tensordoc.read(sharded).chat_templates.values()) == ["{{ plain }}", "{{ tools }}"]
    (sharded / "chat_template.jinja").write_bytes(b"\xef\xbb\xbf{{ a }}\r\n{{ b }}")
    assert next(iter(tensordoc.read(sharded).chat_templates.items())) == ("chat_template.jinja", "{{ a }}\n{{ b }}")


def test_a_folder_report_says_what_lies_too_deep(tmp_path, run):
    write_safetensors(tmp_path / "a/b/c/d/deep.safetensors", {"w": ones(4)})
    assert "a/b/c/d" in run(tmp_path).err and "tensordoc list" in run(tmp_path).err
    write_safetensors(tmp_path / "top.safetensors", {"w": ones(4)})
    (note,) = [note for note in run(tmp_path, "--json").json["notes"] if note["code"] == "left_out"]
    assert "a/b/c/d" in note["message"] and "tensordoc list" in note["message"]


def test_an_error_holds_its_path_and_cause_apart(tmp_path):
    path = tmp_path / "a: b.gguf"
    path.touch()
    with pytest.raises(tensordoc.TensordocError) as caught:
        tensordoc.read(path)
    for error in (caught.value, copy.copy(caught.value)):
        assert error.path == str(path) and error.cause.startswith("the file is empty")
        assert str(error) == f"{path}: {error.cause}"


def test_a_tensor_is_found_by_its_name(tmp_path):
    checkpoint = tensordoc.read(write_layout(tmp_path / "m.safetensors", {"fc.weight": (10, 64)}))
    assert checkpoint.tensor("fc.weight").shape == (10, 64)
    with pytest.raises(KeyError):
        checkpoint.tensor("fc")
