"""The commands for llama.cpp, Ollama and mlx-lm.

The tiny model's blocks add nothing, and its output favours one token. So it says "pebble" again and again only if
its weights were loaded. An adapter makes it say "stone".
"""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import unquote

import gguf
import numpy as np
import pytest
import tokenizers
import transformers
import urllib3

from tensordoc.knowledge.architectures import ARCHITECTURES
from tensordoc.reading.formats.ggml_types import CACHE_TYPES

from helpers.builders import PEBBLE, noise, ones, write_gguf, write_safetensors
from helpers.hub_server import COMMIT, Handler, Server

RUN_BY_LLAMA_CPP = {row.gguf for row in ARCHITECTURES if row.runs.llama_cpp}
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁pebble", "▁stone"]
TOKENIZER = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": TOKENS,
    "tokenizer.ggml.scores": [0.0] * len(TOKENS),
    "tokenizer.ggml.token_type": [2, 3, 3, *[6] * 256, 1, 1],
}
CHAT = {"tokenizer.chat_template": "{% for message in messages %}{{ message.content }}\n{% endfor %}"}
# A reader types to the programs that chat, and stops them. Here they get one line, and a few tokens for the answer.
ONE_TURN = {"llama-cli": " --single-turn -p Hello -n 8", "mlx_lm.generate": " --max-tokens 8"}


def zeros(*shape):
    return np.zeros(shape, np.float32)


def favouring(word, strength):
    column = zeros(len(TOKENS), 1)
    column[TOKENS.index(f"▁{word}")] = strength
    return column


def write_model(path, tensors, metadata, architecture="llama", **options):
    """llama.cpp wants its whole numbers unsigned."""
    unsigned = {key: (value, gguf.GGUFValueType.UINT32) for key, value in metadata.items() if type(value) is int}
    write_gguf(Path(path), tensors, metadata | unsigned, architecture, **options)


def write_llama(path, metadata=None, width=64, **options):
    settings = {
        "llama.block_count": 1,
        "llama.context_length": 256,
        "llama.embedding_length": width,
        "llama.feed_forward_length": width,
        "llama.attention.head_count": 1,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
    }
    matrices = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    tensors = {
        "token_embd.weight": ones(len(TOKENS), width),
        "output.weight": favouring("pebble", 1) * ones(width),
        **{f"{name}.weight": ones(width) for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")},
        **{f"blk.0.{name}.weight": zeros(width, width) for name in matrices},
    }
    write_model(path, tensors, {**settings, **TOKENIZER, **(metadata or {})}, **options)


def shell(commands):
    """Runs them as pasted, and gives all that they print."""
    lines = [line + ONE_TURN.get(line.split()[0], "") for line in commands.splitlines()]
    done = subprocess.run(
        ["sh", "-ec", "\n".join(lines)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, "LLAMA_ARG_THREADS": "1", "MLX_DISABLE_COMPILE": "1"},
        timeout=120,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def prints(text, commands):
    """llama.cpp prints from a thread that it does not wait for, so a very short run may lose its output."""
    return any(text in shell(commands) for _ in range(10))


@pytest.mark.parametrize(("metadata", "program"), [(CHAT, "llama-cli"), ({}, "llama-completion")])
def test_llama_cpp_writes_with_the_models_weights(snippets, metadata, program):
    write_llama("jo's model.gguf", metadata)
    commands = snippets("sh")[0]
    assert commands.startswith(program)
    assert prints("pebble pebble", commands)


@pytest.mark.parametrize("width", [64, 80])
@pytest.mark.parametrize("cache_type", CACHE_TYPES)
def test_a_cache_type_is_printed_exactly_where_llama_cpp_takes_it(snippets, width, cache_type):
    write_llama("m.gguf", width=width)
    commands = snippets("sh", "--cache-type", cache_type)[0]
    assert prints("pebble pebble", commands)
    if cache_type != "f16" and "-ctk" not in commands:
        with pytest.raises(AssertionError):
            shell(f"{commands.strip()} -ctk {cache_type} -ctv {cache_type}")


def test_the_example_runs_as_its_card_says(snippets):
    shutil.copy(PEBBLE, ".")
    commands = snippets("sh")[0]
    assert commands.startswith("llama-cli")
    assert "failed to load" not in shell(commands)


def test_a_split_model(snippets):
    write_llama("m.gguf", split_max_tensors=5)
    assert prints("pebble pebble", snippets("sh")[0])


def write_original(path, experts=0, head=True):
    """Four blocks of random weights in F16, wide enough for every type."""
    settings = {"block_count": 4, "context_length": 2048, "embedding_length": 256, "feed_forward_length": 256}
    settings |= {"attention.head_count": 2, "attention.layer_norm_rms_epsilon": 1e-5}
    shapes = dict.fromkeys(["token_embd", *(["output"] if head else [])], (len(TOKENS), 256))
    block = dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], (256, 256))
    if experts:
        settings |= {"expert_count": experts, "expert_used_count": 2}
        block |= dict.fromkeys(["ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"], (experts, 256, 256))
        block |= {"ffn_gate_inp": (experts, 256)}
    else:
        block |= dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"], (256, 256))
    shapes |= {f"blk.{number}.{name}": shape for number in range(4) for name, shape in block.items()}
    norms = ["output_norm", *(f"blk.{number}.{name}_norm" for number in range(4) for name in ("attn", "ffn"))]
    tensors = {f"{name}.weight": (noise(*shape) / 16).astype(np.float16) for name, shape in shapes.items()}
    tensors |= {f"{name}.weight": ones(256) for name in norms}
    write_model(path, tensors, {f"llama.{key}": value for key, value in settings.items()} | TOKENIZER)


@pytest.mark.parametrize(
    ("options", "quantisation", "experts"),
    [
        *(("", name, 0) for name in ("Q4_0", "Q2_K", "Q3_K_L", "Q4_K_M", "Q8_0", "IQ4_XS", "TQ2_0", "BF16")),
        ("", "Q4_K_M", 8),
        ("", "MXFP4_MOE", 8),
        ("--pure", "Q4_K_M", 0),
        ("--leave-output-tensor", "Q5_K_S", 0),
        ("--token-embedding-type q8_0 --output-tensor-type q6_k", "F16", 0),
        ("--tensor-type 'blk.[12].ffn_down=q8_0' --tensor-type attn_v=q4_k --tensor-type attn_k=f32", "Q4_K_M", 0),
        ("--imatrix im.gguf --tensor-type attn_q=q5_k", "Q2_K_S", 0),
    ],
)
def test_a_recipe_rebuilds_its_quant_byte_for_byte(run, options, quantisation, experts):
    write_original("ORIGINAL.gguf", experts)
    if "--imatrix" in options:
        Path("text.txt").write_text("pebble stone " * 20)
        shell("llama-imatrix -m ORIGINAL.gguf -f text.txt -o im.gguf -c 32 --chunks 1")
    shell(f"llama-quantize {options} ORIGINAL.gguf quant.gguf {quantisation}")
    said = run("quant.gguf", "--recipe", "-o", "recipe.txt").err
    shell(said[said.index("llama-quantize") :].splitlines()[0])
    assert Path("REBUILT.gguf").read_bytes() == Path("quant.gguf").read_bytes()


@pytest.fixture
def software_gpu(monkeypatch):
    """Mesa's Vulkan driver for the CPU, which llama.cpp takes for a graphics card when it is told to."""
    monkeypatch.setenv("VK_ICD_FILENAMES", os.environ["LAVAPIPE_DRIVER"])
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")


@pytest.mark.parametrize(
    ("experts", "head", "budget", "ending"),
    [
        (0, True, "1GB", "-ngl 5"),
        (0, False, "14MB", "-ngl 2"),
        (32, True, "48MB", "-ngl 5 --n-cpu-moe 3"),
        (32, True, "17MB", "-ngl 3 --n-cpu-moe 4"),
    ],
)
def test_llama_cpp_shares_a_model_as_the_budget_says(run, software_gpu, experts, head, budget, ending):
    write_original("m.gguf", experts, head)
    report = run("m.gguf", "--budget", budget, "--json").json
    command = report["budget"]["command"]
    assert command.endswith(ending)
    printed = shell(command.replace("llama-server", "llama-fit-params") + " --fit-print on")
    weights, cache = re.search(r"^Host (\d+) (\d+) ", printed, re.MULTILINE).groups()  # whole MiB, rounded down
    assert 0 <= report["budget"]["system_bytes"] / 2**20 - int(weights) - int(cache) < 1


def ask_server(command, prompt):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(["sh", "-c", f"exec {command} --port {port} --threads 1"]) as server:
        try:
            patience = urllib3.Retry(
                60, allowed_methods=None, status_forcelist=[503], backoff_factor=0.1, backoff_max=1
            )
            question = {"prompt": prompt, "n_predict": 4, "temperature": 0}
            answer = urllib3.request("POST", f"http://127.0.0.1:{port}/completion", json=question, retries=patience)
        finally:
            server.terminate()
    return answer.json()["content"]


def test_the_budgets_command_serves_the_model(run):
    write_llama("jo's model.gguf")
    command = run("jo's model.gguf", "--budget", "1GB", "--json").json["budget"]["command"]
    assert "pebble pebble" in ask_server(command, "Hello")


def test_the_context_checkpoints_are_as_many_and_as_large_as_the_budget_says(run, snippets):
    settings = {"block_count": 2, "context_length": 2048, "embedding_length": 256, "feed_forward_length": 256}
    settings |= {"attention.head_count": 1, "attention.sliding_window": 256}
    settings |= {"attention.layer_norm_rms_epsilon": 1e-5}
    matrices = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    norms = ("attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm")
    # It always writes its last token. llama-cli aborts on random bytes that are no UTF-8.
    embedding = np.vstack([ones(len(TOKENS) - 1, 256), 3 * ones(1, 256)])
    tensors = {"token_embd.weight": embedding / 16, "output_norm.weight": ones(256)}
    tensors |= {f"blk.{block}.{name}.weight": zeros(256, 256) for block in (0, 1) for name in matrices}
    tensors |= {f"blk.{block}.{name}.weight": ones(256) for block in (0, 1) for name in norms}
    metadata = {f"gemma2.{key}": value for key, value in settings.items()}
    write_model("m.gguf", tensors, metadata | TOKENIZER | CHAT, "gemma2")

    budget = run("m.gguf", "--budget", "1GB", "--json").json["budget"]
    ask_server(f"{budget['command']} --verbose 2>log", [len(TOKENS) - 1] * 1500)
    log = Path("log").read_text(errors="replace")
    sizes = re.findall(r"created context checkpoint \d of 2 .*size = ([\d.]+) MiB", log)
    counted = budget["system_bytes"] - tensors["token_embd.weight"].nbytes
    assert counted / 2**20 == pytest.approx(sum(map(float, sizes)), rel=0.02)
    assert "--ctx-checkpoints 2" in snippets("sh")[0]
    assert "failed to load" not in shell(snippets("sh")[0])


class WholeFiles(Handler):
    """`hf download` asks about a file first, and then takes all of it."""

    def do_HEAD(self):
        content = self.server.files[unquote(self.path).partition("/resolve/")[2].partition("/")[2]]
        headers = {
            "Content-Length": len(content),
            "ETag": hashlib.sha256(content).hexdigest(),
            "X-Repo-Commit": COMMIT,
        }
        self.reply(200, headers)

    def reply(self, status, headers=None, body=b""):
        if "/revision/" in self.path:
            siblings = [{"rfilename": name} for name in self.server.files]
            body = json.dumps({"id": "owner/repo", "sha": COMMIT, "siblings": siblings}).encode()
        super().reply(status, headers, body)


@pytest.mark.parametrize("options", [{}, {"split_max_tensors": 5}])
def test_the_download_brings_what_the_command_needs(snippets, monkeypatch, options):
    Path("repository/big").mkdir(parents=True)
    write_llama("repository/big/m.gguf", **options)
    commands = snippets("sh", "repository", "--repo", "owner/repo")[0]
    with Server() as server:
        server.RequestHandlerClass, server.ignores_ranges = WholeFiles, True
        server.files = {f"big/{path.name}": path.read_bytes() for path in Path("repository/big").iterdir()}
        settings = {
            "HF_ENDPOINT": server.url,
            "HF_HUB_OFFLINE": "0",
            "HF_HOME": "home",
            "HF_HUB_DISABLE_UPDATE_CHECK": "1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        assert prints("pebble pebble", commands)
        server.shutdown()


def test_an_embedding_model(snippets):
    write_llama("m.gguf", {"llama.pooling_type": 1})
    [commands] = snippets("sh")
    assert prints("embedding 0:  0.125000  0.125000", commands)  # 64 equal numbers, scaled to a length of 1


def test_a_projector(snippets):
    write_llama("m.gguf", CHAT)
    sizes = {"embedding_length": 32, "feed_forward_length": 32, "projection_dim": 64, "block_count": 1}
    sizes |= {"attention.head_count": 1, "image_size": 8, "patch_size": 4, "attention.layer_norm_epsilon": 1e-5}
    metadata = {f"clip.vision.{key}": value for key, value in sizes.items()}
    metadata |= {"clip.vision.image_mean": [0.5] * 3, "clip.vision.image_std": [0.5] * 3}
    metadata |= {
        "clip.has_vision_encoder": True,
        "clip.projector_type": "gemma3",
        "clip.vision.projector.scale_factor": 1,
    }
    tensors = {
        "v.patch_embd.weight": noise(32, 3, 4, 4),
        "v.position_embd.weight": noise(4, 32),
        **{
            f"v.blk.0.{name}.weight": noise(32, 32)
            for name in ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down")
        },
        **{f"v.blk.0.{name}.weight": ones(32) for name in ("ln1", "ln2")},
        "mm.soft_emb_norm.weight": ones(32),
        "mm.input_projection.weight": noise(32, 64),
    }
    write_model("mmproj-F32.gguf", tensors, metadata, "clip")
    output = shell(snippets("sh")[0])
    assert "text, vision" in output
    assert "pebble pebble" in output


def test_a_lora_for_llama_cpp(snippets):
    write_llama("BASE_MODEL.gguf", CHAT)
    factors = {"output.weight.lora_a": ones(2, 64), "output.weight.lora_b": favouring("stone", 1) * ones(2)}
    metadata = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": 2.0}
    write_model("lora.gguf", factors, metadata)
    [commands] = snippets("sh", "lora.gguf")
    assert "stone stone" in shell(commands)


def test_llama_cpp_knows_every_architecture_that_gets_a_command():
    for architecture in sorted(RUN_BY_LLAMA_CPP):
        write_gguf(Path("empty.gguf"), architecture=architecture)
        # Only for an architecture that it knows does it go on to look for settings.
        with pytest.raises(AssertionError, match=f"key not found in model: {architecture}.context_length"):
            shell("llama-simple -m empty.gguf")


@pytest.fixture
def ollama(tmp_path_factory, monkeypatch):
    """A server of the test's own, with an empty store."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home = tmp_path_factory.mktemp("ollama")
    settings = {"HOME": home, "OLLAMA_MODELS": home, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": 1}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    with subprocess.Popen(["ollama", "serve"]) as server:
        while server.poll() is None and subprocess.run(["ollama", "list"], capture_output=True).returncode:
            time.sleep(0.2)
        yield
        server.terminate()


@pytest.mark.parametrize("options", [{}, {"split_max_tensors": 5}])
def test_ollama(snippets, ollama, options):
    write_llama("My Model.gguf", CHAT, **options)
    commands = snippets("sh")[1].strip()
    output = shell(f"{commands} --nowordwrap Hello 2>/dev/null | head -c 100")
    assert "pebble pebble" in output


def test_mlx_lm(snippets):
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel(dict(zip(TOKENS, range(len(TOKENS)), strict=True)), "<unk>")
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="</s>").save_pretrained("base")
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    base = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(TOKENS), **sizes))
    base.model.embed_tokens.weight.data.fill_(1)
    base.save_pretrained("base")
    factors = {"lm_head.lora_a": ones(64, 2), "lm_head.lora_b": (favouring("stone", 1) * ones(2)).T.copy()}
    write_safetensors(Path("adapters.safetensors"), factors)
    parameters = {"rank": 2, "scale": 20.0, "dropout": 0.0, "keys": ["lm_head"]}
    Path("adapter_config.json").write_text(
        json.dumps({"model": "base", "num_layers": 1, "lora_parameters": parameters})
    )
    [commands] = snippets("sh", "adapters.safetensors")
    assert shell(commands).count("stone") == 8


def test_the_copy_for_comfy_ui(snippets):
    embedding = write_safetensors(Path("jo's fox.safetensors"), {"emb_params": noise(2, 768)})
    os.makedirs("ComfyUI/models/embeddings")
    [commands] = snippets("sh", embedding)
    shell(commands)
    assert Path("ComfyUI/models/embeddings", embedding).read_bytes() == embedding.read_bytes()
