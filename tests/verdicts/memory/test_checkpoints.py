"""The copies of a window's cache or a recurrent state that llama-server and llama-cli keep."""

import pytest

import tensordoc

from helpers.builders import PEBBLE, ones, write_gguf

MIB = 2**20
CHAT = {"tokenizer.ggml.model": "llama", "tokenizer.chat_template": "{{ messages[0].content }}"}
DESIGNS = {
    # One of the two blocks slides. It keeps 1,536 cells of 4 KiB.
    "gemma2": {"attention.head_count": 4, "attention.key_length": 256, "attention.value_length": 256}
    | {"attention.sliding_window": 1024},
    # Each block keeps 1 MiB.
    "mamba": {"ssm.conv_kernel": 4, "ssm.inner_size": 8192, "ssm.state_size": 29},
}


def model(folder, architecture, name="m.gguf", metadata=CHAT):
    settings = {"block_count": 2, "embedding_length": 256, "context_length": 8192, **DESIGNS[architecture]}
    tensors = {"token_embd.weight": ones(1024, 256), **{f"blk.{n}.attn_norm.weight": ones(256) for n in (0, 1)}}
    values = {f"{architecture}.{key}": value for key, value in settings.items()}
    return write_gguf(folder / name, tensors, values | metadata, architecture)


@pytest.mark.parametrize(
    ("architecture", "options", "each"),
    [
        ("gemma2", {}, 6 * MIB),
        ("gemma2", {"context": 512}, 2 * MIB),
        ("gemma2", {"cache_type": "q8_0"}, 6 * MIB * 17 // 32),
        ("mamba", {}, 2 * MIB),
    ],
)
def test_the_command_caps_them_and_system_memory_has_them(tmp_path, architecture, options, each):
    budget = tensordoc.describe(model(tmp_path, architecture), budget="1GB", **options).budget
    assert " --ctx-checkpoints 2 " in budget.command
    assert budget.system_bytes == MIB + 2 * each  # The embedding takes 1 MiB.


def test_the_answer_and_the_caption_say_what_the_default_would_take(tmp_path):
    report = tensordoc.describe(model(tmp_path, "gemma2"), budget="1GB")
    for text in (report.budget.answer, report.memory.caption):
        assert "about 12 MiB of system memory with --ctx-checkpoints 2, and up to 190 MiB without it" in text


def test_a_full_cache_has_none(run):
    assert "checkpoints" not in run(PEBBLE, "--budget", "1GB", "--markdown").out + run("card", PEBBLE).out


def test_a_card_caps_them_only_for_a_program_that_takes_the_flag(tmp_path, run):
    assert "m.gguf -c 8192 --ctx-checkpoints 2\n" in run("card", model(tmp_path, "gemma2")).out
    plain = model(tmp_path, "gemma2", metadata={"tokenizer.ggml.model": "llama"})
    assert "m.gguf -c 8192 -n 128" in run("card", plain).out


def test_a_cards_choice_of_file_counts_them(tmp_path, run, monkeypatch):
    monkeypatch.setattr("tensordoc.documents.card.choice._GIB", 32 * MIB)  # So that the choice matters.
    paths = [model(tmp_path, "gemma2", f"m-{label}.gguf") for label in ("Q4_0", "Q8_0")]
    memory = tensordoc.describe(paths[0]).memory
    assert f"needs about {memory.rounded(memory.chosen.needed_bytes + 12 * MIB)}" in run("card", tmp_path).out
