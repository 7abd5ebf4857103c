"""The commands and lines that a reader copies."""

import shlex

import pytest

from helpers.builders import PEBBLE, card_code, ones, raw_gguf, run_process, write_gguf
from helpers.hub_server import COMMIT, Server
from helpers.layouts import llama_in_gguf


def test_a_repository_gives_downloads_and_a_tag(quant, tmp_path, run):
    for name in ("m-Q2_K.gguf", "m-Q3_K_M.gguf", "m-Q3_K_S.gguf", "m-Q4_K_M.gguf"):
        quant(name)
    assert card_code(run("card", tmp_path, "--repo", "jo/m", "--link-base", "https://x.org").out) == [
        "hf download jo/m m-Q4_K_M.gguf --local-dir .",
        "llama-cli -m m-Q4_K_M.gguf",
        "ollama run hf.co/jo/m:Q4_K_M",
    ]
    quant("m.i1-Q4_K_M.gguf")
    assert card_code(run("card", tmp_path, "--repo", "hf.co/jo/m").out)[-1] == "ollama run hf.co/jo/m:m-Q4_K_M.gguf"


def test_without_a_repository_the_files_name_is_quoted(quant, run):
    name = "jo's $model (1)-Q4_0.gguf"
    assert list(map(shlex.split, card_code(run("card", quant(name)).out))) == [
        ["llama-cli", "-m", name],
        ["echo", f"FROM ./{name}", ">", "Modelfile"],
        ["ollama", "create", "jo-s-model-1-q4_0", "-f", "Modelfile"],
        ["ollama", "run", "jo-s-model-1-q4_0"],
    ]


def test_split_files_and_projectors(quant, tmp_path, run):
    quant("big/m-Q8_0.gguf", "Q8_0", split_max_tensors=1)
    assert card_code(run("card", tmp_path, "--repo", "jo/m").out)[:4] == [
        "hf download jo/m --include 'big/m-Q8_0-*-of-00002.gguf' --local-dir .",
        "llama-cli -m big/m-Q8_0-00001-of-00002.gguf",
        "llama-gguf-split --merge big/m-Q8_0-00001-of-00002.gguf big/m-Q8_0-merged.gguf",
        "echo 'FROM ./big/m-Q8_0-merged.gguf' > Modelfile",
    ]
    write_gguf(tmp_path / "mmproj-F16.gguf", {"v.blk.0.ln1.weight": ones(4)}, architecture="clip")
    assert card_code(run("card", tmp_path, "--repo", "jo/m").out)[1:] == [
        "hf download jo/m mmproj-F16.gguf --local-dir .",
        "llama-cli -m big/m-Q8_0-00001-of-00002.gguf --mmproj mmproj-F16.gguf",
    ]


@pytest.mark.parametrize(
    ("source", "option"), [("owner/repo", ""), (f"owner/repo@{COMMIT}/q", f" --revision {COMMIT}")]
)
def test_a_source_on_the_hub_names_the_repository(tmp_path, source, option):
    with Server() as server:
        server.files["q/m-Q4_0.gguf"] = PEBBLE.read_bytes()
        env = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        card = run_process("card", f"hf://{source}", env=env, text=True).stdout
        server.shutdown()
    assert card_code(card)[0] == f"hf download owner/repo q/m-Q4_0.gguf{option} --local-dir ."


@pytest.mark.parametrize(
    ("width", "cache_type", "flags"), [(64, "q8_0", " -ctk q8_0 -ctv q8_0"), (80, "q8_0", ""), (64, "f8_e4m3", "")]
)
def test_the_command_has_the_settings_of_the_estimate(tmp_path, run, width, cache_type, flags):
    sizes = {"llama.block_count": 1, "llama.embedding_length": width, "llama.attention.head_count": 1}
    tensors = {name: ones(*shape) for name, shape in llama_in_gguf(width, blocks=1, tokens=8).items()}
    path = write_gguf(tmp_path / "m.gguf", tensors, {**sizes, "tokenizer.ggml.model": "llama"})
    result = run("card", path, "--context", 512, "--cache-type", cache_type)
    assert card_code(result.out)[0] == f"llama-completion -m m.gguf -c 512{flags} -n 128 -p 'Once upon a time'"
    assert (cache_type in result.out, "refuses" in result.err) == (bool(flags), not flags)


BLOCK = "blk.0.ffn_up.weight"


@pytest.mark.parametrize(
    ("architecture", "metadata", "names", "programs"),
    [
        ("llama", {}, [BLOCK], ["llama-completion", "ollama"]),
        ("jais2", {}, [BLOCK], ["llama-completion"]),
        ("bert", {"bert.pooling_type": 1}, [BLOCK], ["llama-embedding"]),
        ("qwen3", {"qwen3.pooling_type": 3}, [BLOCK], ["llama-embedding"]),
        ("qwen3", {"qwen3.pooling_type": 4}, [BLOCK], []),
        ("llama", {"llama.attention.causal": False}, [BLOCK], []),
        ("llama", {"tokenizer.ggml.model": "none"}, [BLOCK], []),
        ("llama", {}, [BLOCK, "fc.weight"], []),
        ("qwen35", {}, ["blk.24.ffn_up.weight", "blk.24.nextn.eh_proj.weight"], []),
        (
            "llama",
            {"general.type": "adapter", "adapter.type": "lora"},
            [f"{BLOCK}.lora_a", f"{BLOCK}.lora_b"],
            ["llama-cli"],
        ),
        ("unheard-of", {"unheard-of.pooling_type": 1}, [BLOCK], []),
        *(
            (name, {}, [BLOCK], [])
            for name in (
                "unheard-of",
                "flux",
                "bert",
                "t5encoder",
                "llama-embed",
                "eagle3",
                "gemma4-assistant",
                "dream",
            )
        ),
    ],
)
def test_only_programs_that_run_it_are_named(tmp_path, run, architecture, metadata, names, programs):
    tensors = {name: ones(4, 4) for name in names}
    path = write_gguf(tmp_path / "m.gguf", tensors, {"tokenizer.ggml.model": "llama", **metadata}, architecture)
    assert [line.split()[0] for line in card_code(run("card", path, "--repo", "jo/m").out)] == ["hf", *programs]


@pytest.mark.parametrize(("type_id", "size", "is_run"), [(8, 34, True), (43, 32, False), (133, 26, False)])
def test_only_types_that_llama_cpp_reads_get_a_command(tmp_path, run, type_id, size, is_run):
    entries = [("general.architecture", 8, "llama"), ("tokenizer.ggml.model", 8, "llama")]
    (tmp_path / "m.gguf").write_bytes(raw_gguf([(BLOCK, (32, 32), type_id, 0)], entries, bytes(32 * size)))
    assert bool(card_code(run("card", tmp_path).out)) == is_run


def test_a_damaged_file_gets_the_download_alone(quant, run):
    path = quant("m.gguf")
    path.write_bytes(path.read_bytes()[:-64])
    assert card_code(run("card", path, "--repo", "jo/m").out) == ["hf download jo/m m.gguf --local-dir ."]


@pytest.mark.parametrize("typed", ["m", "jo/m/file.gguf", "jo/m; ls", "https://x.org/jo/m"])
def test_a_repository_is_an_owner_and_a_name(run, typed):
    result = run("card", PEBBLE, "--repo", typed)
    assert (result.status, "OWNER/NAME" in result.err) == (2, True)
