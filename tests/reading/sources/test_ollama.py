import pytest
from safetensors.numpy import save

import tensordoc

from helpers.builders import codes, ones, write_gguf
from helpers.stores import write_ollama

TEMPLATE = "<|im_start|>user\n{{ .Prompt }}<|im_end|>"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "store"))
    weights = write_gguf(tmp_path / "m.gguf", {"token_embd.weight": ones(4, 8)}).read_bytes()
    settings = {"template": TEMPLATE.encode(), "params": b'{"temperature": 0.25}'}
    write_ollama(tmp_path / "store", "library/smollm2/135m", model=weights, **settings)
    system = f"Use hf_{'aB3x' * 9} in /home/ann/work/notes.txt".encode()
    write_ollama(tmp_path / "store", "ann/Mine/latest", model=weights, system=system, projector=b"GGUF")
    return tmp_path / "store"


@pytest.mark.parametrize(
    "name", ["smollm2:135m", "library/SmolLM2:135m", "registry.ollama.ai/library/smollm2:135m"]
)
def test_a_name_gives_the_model_with_its_template_and_parameters(store, run, name):
    report = run(f"ollama://{name}", "--json").json
    assert report["totals"]["parameters"] == 32
    assert report["ollama"] == {"template": TEMPLATE, "parameters": {"temperature": 0.25}, "system": None}


@pytest.mark.parametrize("output", ["--markdown", "--html", "--text"])
def test_every_output_shows_them(store, run, output):
    out = run("ollama://smollm2:135m", output).out
    assert "{{ .Prompt }}" in out and "temperature" in out and "0.25" in out and str(store) not in out


def test_the_tag_defaults_to_latest_and_the_system_prompt_is_redacted(store, run):
    report = run("ollama://ann/mine", "--json").json
    assert "aB3x" * 9 not in report["ollama"]["system"] and "/home/ann" not in report["ollama"]["system"]
    assert "left_out" in codes(report["notes"])


def test_other_commands_take_it(store, run):
    found = run("diff", "ollama://smollm2:135m", "ollama://ann/mine")
    assert found.status == 1 and "ollama:system" in found.out and "aB3x" not in found.out
    assert run("card", "ollama://smollm2:135m").status == 0


@pytest.mark.parametrize("name", ["smollm2", "smolm2:135m", "smol"])
def test_a_wrong_name_lists_the_near_ones(store, run, name):
    status, _, err = run(f"ollama://{name}")
    assert status == 2 and err.endswith("Did you mean smollm2:135m?\n")


def test_layers_of_tensors_are_one_model(store, run):
    write_ollama(store, "library/parts/latest", tensor=[save({name: ones(4, 4)}) for name in "ab"])
    assert run("ollama://parts", "--json").json["totals"]["parameters"] == 32


def test_damage_is_named(store, run, monkeypatch):
    write_ollama(store, "library/bad/latest").write_text("{")
    assert "manifest is damaged" in run("ollama://bad").err
    for blob in (store / "blobs").iterdir():
        blob.unlink()
    assert "blob is missing" in run("ollama://smollm2:135m").err
    monkeypatch.setenv("OLLAMA_MODELS", str(store / "absent"))
    assert "Set OLLAMA_MODELS" in run("ollama://smollm2:135m").err


def test_a_draft_is_part_of_its_model_s_row(tmp_path):
    model, draft = (
        write_gguf(tmp_path / f"{n}.gguf", {"token_embd.weight": ones(n, 8)}).read_bytes() for n in (4, 2)
    )
    write_ollama(tmp_path / "store", "library/fast/latest", model=model, draft=draft)
    (row,) = tensordoc.list_models(tmp_path / "store")
    assert (row.name, row.parameters, row.bytes) == ("fast:latest", 32, len(model + draft))


@pytest.mark.parametrize("name", ["library/parts", "ann/parts"])
@pytest.mark.parametrize("tensors", ["a", "ab"])
def test_a_safetensors_model_has_its_configs(store, name, tensors):
    configs = {
        "config.json": b'{"model_type": "llama"}',
        "draft/config.json": b'{"model_type": "other"}',
        "tokenizer_config.json": b'{"chat_template": "Hello"}',
        "model.safetensors.index.json": b'{"weight_map": {"a": "gone.safetensors"}}',
    }
    write_ollama(store, f"{name}/latest", tensor=[save({each: ones(4, 4)}) for each in tensors], json=configs)
    model = tensordoc.read(f"ollama://{name}")
    assert (model.config, list(model.chat_templates.values()), model.warnings) == (
        {"model_type": "llama"},
        ["Hello"],
        (),
    )
    assert [row.architecture for row in tensordoc.list_models(store, match="parts")] == ["llama"]


def packed(name, quant, bits, group):
    """A 64 x 128 matrix."""
    tensors = {name: ones(64, 128 * bits // 32, dtype="uint32")}
    if quant.startswith("int"):
        tensors |= {f"{name}.{part}": ones(64, 128 // group, dtype="float16") for part in ("scale", "bias")}
    else:
        tensors[f"{name}.scale"] = ones(64, 128 // group, dtype="uint8")
    if quant == "nvfp4":
        tensors[f"{name}.global_scale"] = ones(1)
    return save(tensors, {"quant_type": quant, "group_size": str(group)})


@pytest.mark.parametrize(
    ("quants", "scheme"),
    [
        ([("int4", 4, 32)], "MLX 4-bit"),
        ([("nvfp4", 4, 16)], "MLX NVFP4"),
        ([("mxfp8", 8, 32), ("mxfp4", 4, 32)], "MLX MXFP8, MLX MXFP4"),
        ([("int4", 4, 64), ("int8", 8, 32)], "MLX 8-bit, MLX 4-bit"),  # Both have 256 bits to a scale.
        ([("nvfp4", 4, 16), ("int8", 8, 64)], "MLX 8-bit, MLX NVFP4"),
    ],
)
def test_each_blob_says_how_it_is_packed(store, run, quants, scheme):
    blobs = [packed(f"layers.{n}.up_proj.weight", *quant) for n, quant in enumerate(quants)]
    write_ollama(store, "library/packed/latest", tensor=[save({"norm.weight": ones(64)}), *blobs])
    report = run("ollama://packed", "--json").json
    assert (report["totals"]["parameters"], report["quantisation"]) == (64 + len(quants) * 64 * 128, scheme)
