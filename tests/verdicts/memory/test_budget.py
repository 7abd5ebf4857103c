import re
import shlex

import pytest

import tensordoc
from tensordoc.errors import TensordocError

from helpers.builders import LOHA, PEBBLE, document, ones, table_rows, write_gguf, write_layout

MIB, GIB = 2**20, 2**30
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 4,
    "hidden_size": 1024,
    "intermediate_size": 1024,
    "num_attention_heads": 8,
    "vocab_size": 30720,
    "max_position_embeddings": 32768,
}
# In MiB: the embedding and the head take 60 each and the compute buffer 64. A block takes 2, and its cache 32.
# The embedding stays in system memory.
NEEDED = 60 + 64 + 4 * (2 + 32)


@pytest.fixture(autouse=True)
def without_load_checks(monkeypatch):
    """These models keep only the tensors that give round sizes, so no loader would take them."""
    monkeypatch.setattr("tensordoc.verdicts.examination.load_warnings", lambda analysis: [])


def model(folder, config=None, head=True, experts=0, name="model.safetensors"):
    shapes = dict.fromkeys(["model.embed_tokens.weight", *(["lm_head.weight"] if head else [])], (30720, 1024))
    for block in range(4):
        modules = ["self_attn.q_proj", *(f"mlp.experts.{number}.up_proj" for number in range(experts))]
        shapes |= {f"model.layers.{block}.{module}.weight": (1024, 1024) for module in modules}
    return write_layout(folder / name, shapes, config=CONFIG | (config or {}))


@pytest.mark.parametrize(
    ("typed", "amount"),
    [
        *(
            (typed, 8 * GIB)
            for typed in ("8GB", "8 GiB", "8g", " 8\u00a0gb ", "8192MiB", "8,192 MB", "8Gi", 8 * GIB)
        ),
        *((typed, 15 * GIB // 2) for typed in ("7,5 GB", "7.5G", "7,50GB", "8053063680")),
        (".5t", 512 * GIB),
    ],
)
def test_sizes_as_people_type_them(typed, amount):
    assert document(PEBBLE, budget=typed)["budget"]["bytes"] == amount


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("8", "has no unit"),
        ("1,024GB", "thousands or decimals"),
        ("0GB", "out of range"),
        *((typed, "is not a size") for typed in ("", "lots", "-8GB", "1.2.3G", "nan", "8 GB free")),
    ],
)
def test_an_unclear_size_is_refused(run, typed, cause):
    result = run(PEBBLE, f"--budget={typed}")
    assert (result.status, result.out, cause in result.err) == (2, "", True)
    with pytest.raises(TensordocError, match=cause):
        tensordoc.describe(PEBBLE, budget=typed)


def test_it_fits_to_the_byte(tmp_path):
    path = model(tmp_path)
    exact, short = (document(path, budget=NEEDED * MIB - lack)["budget"] for lack in (0, 1))
    assert (exact["fits"], exact["largest_context"], exact["layers_that_fit"]) == (True, 8192, 4)
    assert (short["fits"], short["largest_context"]) == (False, 8192 - 256)
    assert exact["largest_context_q8_0"] == 8192 * 32 // 17 // 256 * 256


def test_the_largest_context_stops_at_the_trained_one(tmp_path):
    assert document(model(tmp_path), budget="1TB")["budget"]["largest_context"] == 32768


def test_a_context_beyond_the_trained_one_is_pointed_out(tmp_path):
    report = tensordoc.describe(model(tmp_path), budget="1TB", context=65536)
    assert (report.budget.fits, report.budget.largest_context) == (True, 32768)
    assert "trained for 32,768 tokens, fewer than the 65,536" in report.budget.answer
    assert "context_too_long" in [note.code for note in report.notes]
    assert "context_too_long" not in [
        note.code for note in tensordoc.describe(model(tmp_path), context=32768).notes
    ]


@pytest.mark.parametrize("head", [True, False])
def test_the_embedding_is_in_system_memory_and_a_tied_one_also_on_the_card(tmp_path, head):
    budget = document(model(tmp_path, head=head), budget=(NEEDED + 1) * MIB)["budget"]
    assert (budget["fits"], budget["needed_bytes"], budget["system_bytes"]) == (True, NEEDED * MIB, 60 * MIB)
    assert "leaves only about 1 MiB spare" in budget["answer"]


# An eighth of each budget stays spare. The output takes 124 MiB with the compute buffer, and each block 34.
@pytest.mark.parametrize(
    ("mib", "layers", "system"), [(141, 0, 320), (142, 1, 196), (180, 1, 196), (181, 2, 162), (259, 4, 94)]
)
def test_ngl_counts_the_output_first_and_leaves_headroom(tmp_path, mib, layers, system):
    budget = document(model(tmp_path), budget=mib * MIB)["budget"]
    assert (budget["fits"], budget["layers_that_fit"], budget["system_bytes"]) == (False, layers, system * MIB)
    assert f"(-ngl {layers})" in budget["answer"]


def mixture(folder, dense_blocks=0, name="m.gguf", **metadata):
    """In MiB: a block's experts take 4, its other weights 0.25 and its cache 8, and the compute buffer 26.5."""
    settings = {"block_count": 4, "embedding_length": 256, "attention.head_count": 2, "context_length": 8192}
    settings |= {"expert_count": 16, "expert_used_count": 2, "feed_forward_length": 256}
    tensors = {"token_embd.weight": ones(1024, 256), "output.weight": ones(1024, 256)}
    for block in range(4):
        tensors[f"blk.{block}.attn_q.weight"] = ones(256, 256)
        if block >= dense_blocks:
            tensors[f"blk.{block}.ffn_up_exps.weight"] = ones(16, 256, 256)
    values = {f"deepseek.{key}": value for key, value in settings.items()}
    return write_gguf(folder / name, tensors, values | metadata, "deepseek")


def test_experts_on_the_cpu(tmp_path):
    path = model(tmp_path, {"num_local_experts": 8, "num_experts_per_tok": 2}, experts=8)
    budget = document(path, budget=320 * MIB)["budget"]
    assert (budget["fits"], budget["experts_on_cpu_bytes"]) == (False, NEEDED * MIB)
    # 280 MiB may be used, which leaves room for one block's 16 MiB of experts.
    assert (budget["cpu_moe_layers"], budget["system_bytes"], budget["command"]) == (3, (60 + 48) * MIB, None)
    assert "It fits with the experts of 3 blocks left on the CPU (--n-cpu-moe 3)" in budget["answer"]


@pytest.mark.parametrize(
    ("mib", "dense_blocks", "cpu_moe_layers", "options"),
    [
        (80, 0, 0, "-ngl 5"),
        (76, 0, 3, "-ngl 5 --n-cpu-moe 3"),
        (72, 1, 4, "-ngl 5 --n-cpu-moe 4"),
        (52, 0, None, "-ngl 3 --n-cpu-moe 4"),
        (4, 0, None, "-ngl 0"),
    ],
)
def test_the_command(tmp_path, monkeypatch, mib, dense_blocks, cpu_moe_layers, options):
    monkeypatch.chdir(tmp_path)
    mixture(tmp_path, dense_blocks)
    budget = document("m.gguf", budget=mib * MIB)["budget"]
    assert budget["cpu_moe_layers"] == cpu_moe_layers
    assert budget["command"] == f"llama-server -m m.gguf -c 8192 -np 1 {options}"


@pytest.mark.parametrize(("mib", "whole"), [(500, False), (700, True)])
def test_the_context_that_fits_with_experts_on_the_cpu(tmp_path, mib, whole):
    path = model(tmp_path, {"num_local_experts": 64, "num_experts_per_tok": 2}, experts=64)
    answer = document(path, budget=mib * MIB, context=131072)["budget"]["answer"]
    assert "No context fits" not in answer
    assert ("largest context that fits whole" in answer) == whole
    largest = int(
        re.search(r"experts on the CPU, the largest context that fits is ([\d,]+)", answer)[1].replace(",", "")
    )
    at, past = (document(path, budget=mib * MIB, context=each)["budget"] for each in (largest, largest + 256))
    assert (at["cpu_moe_layers"], past["cpu_moe_layers"]) == (4, None)


def test_no_context_fits_only_where_moving_the_experts_is_not_enough(tmp_path):
    answer = document(mixture(tmp_path), budget=2 * MIB)["budget"]["answer"]
    assert "With only its experts on the CPU, no context fits" in answer


def test_the_command_names_the_file_and_a_document_names_no_folder(tmp_path, run):
    path = mixture(tmp_path, name="jo's $model.gguf")
    options = ["-c", "512", "-ctk", "q8_0", "-ctv", "q8_0", "-np", "1", "-ngl", "5"]

    def shown(*more):
        return run(tmp_path, "--budget", "1GB", "--context", 512, "--cache-type", "q8_0", *more).out

    assert shlex.join(["llama-server", "-m", str(path), *options]) + "\n" in shown("--text")
    assert shlex.join(["llama-server", "-m", path.name, *options]) + "\n" in shown("--markdown")
    assert "llama-server -m" in shown("--html")
    assert str(tmp_path) not in shown("--markdown") + shown("--html")
    assert str(tmp_path) in shown("--markdown", "--no-redact")


@pytest.mark.parametrize("metadata", [{"deepseek.pooling_type": 1}, {"tokenizer.ggml.model": "none"}])
def test_no_command_for_what_llama_cpp_would_not_chat_with(tmp_path, metadata):
    assert document(mixture(tmp_path, **metadata), budget="1GB")["budget"]["command"] is None


def test_the_list_and_the_card_know_of_experts_on_the_cpu(tmp_path, run):
    mixture(tmp_path)
    row = run("list", tmp_path, "--budget", "76MB", "--json").json
    assert (row["fits"], row["cpu_moe_layers"]) == (False, 3)
    for output in ("--text", "--markdown", "--html"):
        assert "--n-cpu-moe 3" in run("list", tmp_path, "--budget", "76MB", output).out.replace("\\", "")
    # At this context, all but the experts takes 893.5 of the 896 MiB that may be used.
    assert ["1 GiB", "-ngl 5 --n-cpu-moe 4", "17 MiB"] in table_rows(run("card", tmp_path, "--context", 130048).out)


@pytest.mark.parametrize("source", [PEBBLE, LOHA])
def test_a_damaged_file_never_fits(tmp_path, run, source):
    for name, end in (("a", None), ("b", -100), ("c", None)):
        (tmp_path / f"{name}{source.suffix}").write_bytes(source.read_bytes()[:end])
    budget = document(tmp_path / f"b{source.suffix}", budget="1GB")["budget"]
    assert (budget["fits"], budget["command"], "damaged" in budget["answer"]) == (None, None, True)
    assert [row.fits for row in tensordoc.list_models(tmp_path, budget="1GB", workers=1)] == [True, None, True]


def test_a_folders_overview_shows_memory_and_fit_in_order_of_size(tmp_path, run):
    model(tmp_path / "a", {"num_local_experts": 8, "num_experts_per_tok": 2}, experts=8)
    model(tmp_path / "b")
    (tmp_path / "c.gguf").write_bytes(b"GGUF")
    markdown = run(tmp_path, "--budget", "320MB").out
    assert [row[7:9] for row in table_rows(markdown)[:4]] == [
        ["Memory", "Fits"],
        ["260 MiB", "yes"],
        ["324.00 MiB", "--n-cpu-moe 3"],
        ["-", "-"],
    ]
    assert markdown.index("[b/model.safetensors](#m2-top)") < markdown.index("[a/model.safetensors](#m1-top)")
    for output in ("--text", "--html"):
        shown = run(tmp_path, "--budget", "320MB", output).out
        assert shown.index("Fits") < shown.index("260 MiB") < shown.index("320 MiB")


def test_which_file_leaves_headroom(tmp_path, run):
    small, large = mixture(tmp_path, name="m-Q4_0.gguf"), mixture(tmp_path, name="m-Q8_0.gguf")
    assert 0.9 * GIB < tensordoc.describe(large, context=140_000).memory.chosen.needed_bytes < GIB
    assert "Every file fits in 2 GiB" in run("card", tmp_path, "--context", 140_000).out
    small.write_bytes(small.read_bytes()[:-100])
    assert "every file fits" not in run("card", tmp_path).out.lower()


def test_a_head_size_of_80_takes_no_q8_cache(tmp_path):
    budget = document(model(tmp_path, {"head_dim": 80}), budget="300MB")["budget"]
    assert (budget["largest_context_q8_0"], "rules out a q8_0 cache" in budget["answer"]) == (None, True)


@pytest.mark.parametrize(("typed", "fits"), [("8GB", None), ("100MB", False)])
def test_a_missing_shard_never_gives_a_yes(tmp_path, typed, fits):
    budget = document(model(tmp_path, name="model-00001-of-00002.safetensors"), budget=typed)["budget"]
    assert (budget["fits"], "a shard is missing" in budget["answer"]) == (fits, True)


def test_without_a_cache_only_the_weights_are_compared(tmp_path):
    path = model(tmp_path, {"model_type": "bert", "architectures": ["BertModel"]}, head=False)
    budget = document(path, budget="68MB")["budget"]
    assert (budget["fits"], budget["needed_bytes"], budget["largest_context"]) == (True, 68 * MIB, None)
    assert "leaves out activations" in budget["answer"]
    assert "leaves out the base model" in document(LOHA, budget="1GB")["budget"]["answer"]


@pytest.mark.parametrize("output", ["--markdown", "--html", "--text"])
def test_every_output_answers_only_when_asked(run, output):
    assert "It fits in 8.00 GiB" in run(PEBBLE, output, "--budget", "8GB").out
    assert "Budget" not in run(PEBBLE, output).out


# In MiB, as llama.cpp allocates it.
@pytest.mark.parametrize(
    ("width", "inner", "vocabulary", "experts", "context", "measured"),
    [
        (576, 1536, 49152, 0, 8192, 98.25),
        (4096, 14336, 128256, 0, 2048, 266.5),
        (4096, 14336, 32000, 0, 8192, 124.01),
        (4096, 14336, 32000, 2, 8192, 208.01),
        (4096, 14336, 32000, 0, 131072, 424.01),
    ],
)
def test_the_compute_buffer(tmp_path, width, inner, vocabulary, experts, context, measured):
    settings = {"block_count": 3, "embedding_length": width, "feed_forward_length": inner, "vocab_size": vocabulary}
    settings |= {"attention.head_count": 32, "expert_used_count": experts}
    path = write_gguf(tmp_path / "m.gguf", metadata={f"llama.{key}": value for key, value in settings.items()})
    assert document(path, context=context)["memory"]["compute_bytes"] / MIB == pytest.approx(measured, abs=0.02)


def test_latent_attention_widens_the_compute_buffer(tmp_path):
    settings = {"block_count": 2, "embedding_length": 7168, "vocab_size": 129280, "attention.head_count": 128}
    settings |= {"attention.key_length": 576, "attention.key_length_mla": 192, "attention.kv_lora_rank": 512}
    metadata = {f"deepseek2.{key}": value for key, value in settings.items()}
    path = write_gguf(tmp_path / "m.gguf", metadata=metadata, architecture="deepseek2")
    assert document(path, context=8192)["memory"]["compute_bytes"] / MIB == pytest.approx(397, rel=0.03)


def test_the_table_adds_the_buffer_and_total_bytes_does_not(tmp_path):
    report = tensordoc.describe(model(tmp_path))
    assert ["8,192", "128.00 MiB", "128.00 MiB", "64 MiB", "320 MiB"] in table_rows(report.to_markdown())
    assert report.memory.chosen.total_bytes == 256 * MIB


@pytest.mark.parametrize(
    ("config", "cache_type", "cause"),
    [
        ({"head_dim": 80}, "q8_0", "a q8_0 cache for heads of 80"),
        ({"head_dim": 80}, "iq4_nl", "iq4_nl cache for heads of 80"),
        ({"model_type": "grok-1"}, "q4_0", "for this architecture"),
        ({}, "f8_e4m3", "an f8_e4m3 cache"),
    ],
)
def test_a_cache_that_llama_cpp_refuses_never_fits(tmp_path, run, config, cache_type, cause):
    path = model(tmp_path, config)
    report = tensordoc.describe(path, budget="80GB", cache_type=cache_type)
    assert (report.budget.fits, report.budget.largest_context, report.budget.layers_that_fit) == (None, None, None)
    assert cause in report.budget.answer
    assert cause in report.memory.caption
    assert "cache_refused" in [note.code for note in report.notes]
    assert (
        "Estimated to fit in 80.00 GiB: 0."
        in run("list", tmp_path, "--budget", "80GB", "--cache-type", cache_type).out
    )
    assert document(path, budget="80GB", cache_type="bf16")["budget"]["fits"] is True
