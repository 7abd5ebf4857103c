"""The commands and lines that a reader copies."""

import ast
import shlex

import pytest

from helpers.builders import LOHA, MARKDOWN, PEBBLE, ones, run_process, write_gguf, write_layout
from helpers.hub_server import COMMIT, Server

FACTORS = {"base_model.model.q.lora_A.weight": (2, 8), "base_model.model.q.lora_B.weight": (8, 2)}


def code(card, language="sh"):
    return "".join(token.content for token in MARKDOWN.parse(card) if token.info == language).splitlines()


def test_a_repository_gives_downloads_and_a_tag(quant, tmp_path, run):
    for name in ("m-Q2_K.gguf", "m-Q3_K_M.gguf", "m-Q3_K_S.gguf", "m-Q4_K_M.gguf"):
        quant(name)
    assert code(run("card", tmp_path, "--repo", "jo/m", "--link-base", "https://x.org").out) == [
        "hf download jo/m m-Q4_K_M.gguf --local-dir .",
        "llama-cli -m m-Q4_K_M.gguf",
        "ollama run hf.co/jo/m:Q4_K_M",
    ]
    quant("m.i1-Q4_K_M.gguf")
    assert code(run("card", tmp_path, "--repo", "hf.co/jo/m").out)[-1] == "ollama run hf.co/jo/m:m-Q4_K_M.gguf"


def test_without_a_repository_the_files_name_is_quoted(quant, run):
    name = "jo's $model (1)-Q4_0.gguf"
    assert list(map(shlex.split, code(run("card", quant(name)).out))) == [
        ["llama-cli", "-m", name],
        ["echo", f"FROM ./{name}", ">", "Modelfile"],
        ["ollama", "create", "jo-s-model-1-q4_0", "-f", "Modelfile"],
        ["ollama", "run", "jo-s-model-1-q4_0"],
    ]


def test_split_files_and_projectors(quant, tmp_path, run):
    quant("big/m-Q8_0.gguf", "Q8_0", split_max_tensors=1)
    write_gguf(tmp_path / "mmproj-F16.gguf", {"v.blk.0.ln1.weight": ones(4)}, architecture="clip")
    assert code(run("card", tmp_path, "--repo", "jo/m").out)[:6] == [
        "hf download jo/m --include 'big/m-Q8_0-*-of-00002.gguf' --local-dir .",
        "hf download jo/m mmproj-F16.gguf --local-dir .",
        "llama-cli -m big/m-Q8_0-00001-of-00002.gguf --mmproj mmproj-F16.gguf",
        "llama-gguf-split --merge big/m-Q8_0-00001-of-00002.gguf big/m-Q8_0-merged.gguf",
        "echo 'FROM ./big/m-Q8_0-merged.gguf' > Modelfile",
        "echo 'FROM ./mmproj-F16.gguf' >> Modelfile",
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
    assert code(card)[0] == f"hf download owner/repo q/m-Q4_0.gguf{option} --local-dir ."


@pytest.mark.parametrize(
    ("width", "cache_type", "flags"), [(64, "q8_0", " -ctk q8_0 -ctv q8_0"), (80, "q8_0", ""), (64, "f8_e4m3", "")]
)
def test_the_command_has_the_settings_of_the_estimate(tmp_path, run, width, cache_type, flags):
    sizes = {"llama.block_count": 1, "llama.embedding_length": width, "llama.attention.head_count": 1}
    tensors = {"token_embd.weight": ones(8, width), "blk.0.attn_k.weight": ones(width, width)}
    path = write_gguf(tmp_path / "m.gguf", tensors, {**sizes, "tokenizer.ggml.model": "llama"})
    result = run("card", path, "--context", 512, "--cache-type", cache_type)
    assert code(result.out)[0] == f"llama-completion -m m.gguf -c 512{flags} -n 128 -p 'Once upon a time'"
    assert (cache_type in result.out, "refuses" in result.err) == (bool(flags), not flags)


@pytest.mark.parametrize(
    ("architecture", "metadata", "programs"),
    [
        ("llama", {}, ["hf", "llama-completion", "ollama"]),
        ("bert", {"bert.pooling_type": 1, "tokenizer.ggml.model": "bert"}, ["hf", "llama-embedding"]),
        ("flux", {}, ["hf"]),
    ],
)
def test_only_programs_that_run_it_are_named(tmp_path, run, architecture, metadata, programs):
    path = write_gguf(tmp_path / "m.gguf", {"w.weight": ones(4, 4)}, metadata, architecture)
    assert [line.split()[0] for line in code(run("card", path, "--repo", "jo/m").out)] == programs


@pytest.mark.parametrize("typed", ["m", "jo/m/file.gguf", "jo/m; ls", "https://x.org/jo/m"])
def test_a_repository_is_an_owner_and_a_name(run, typed):
    result = run("card", PEBBLE, "--repo", typed)
    assert (result.status, "OWNER/NAME" in result.err) == (2, True)


@pytest.mark.parametrize(("flags", "place"), [([], "."), (["--repo", "jo/lora"], "jo/lora")])
def test_peft_loads_its_adapters(tmp_path, run, flags, place):
    config = {"peft_type": "LORA", "r": 2, "task_type": "CAUSAL_LM", "base_model_name_or_path": "jo/base"}
    write_layout(tmp_path / "adapter_model.safetensors", FACTORS, adapter_config=config)
    card = run("card", tmp_path, *flags).out
    assert code(card, "python")[-2:] == [
        'base = AutoModelForCausalLM.from_pretrained("jo/base")',
        f'model = PeftModel.from_pretrained(base, "{place}")',
    ]
    assert "[jo/base](https://huggingface.co/jo/base)" in card


def test_diffusers_loads_a_lora_but_no_loha(tmp_path, run):
    module = "lora_unet_down_blocks_0_attentions_0_transformer_blocks_0_attn2_to_k"
    shapes = {f"{module}.lora_down.weight": (4, 768), f"{module}.lora_up.weight": (320, 4)}
    lines = code(run("card", write_layout(tmp_path / "it's.safetensors", shapes), "--repo", "jo/l").out, "python")
    assert (
        ast.unparse(ast.parse(lines[-1]))
        == """pipeline.load_lora_weights('jo/l', weight_name="it's.safetensors")"""
    )
    card = run("card", LOHA).out
    assert (code(card, "python"), code(card)) == ([], ["cp mossfox-loha.safetensors ComfyUI/models/loras/"])
