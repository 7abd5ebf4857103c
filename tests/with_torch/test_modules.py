"""Real modules against the files that they save. `make test-torch` runs these."""

import dataclasses
import gc
import weakref

import pytest
import torch
from torch import nn

import tensordoc

from helpers.torch_models import ARCHITECTURES, llama, sequential

OF_THE_MODEL = (
    "kind",
    "task",
    "architecture",
    "family",
    "hyperparameters",
    "towers",
    "config",
    "diagram",
    "memory",
)


def count(parameters):
    return sum(each.numel() for each in parameters)


def described(model, **options):
    return tensordoc.describe(model, **options).to_dict()


def names(model):
    return [tensor.name for tensor in tensordoc.read(model).tensors]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_model_gets_the_report_of_its_saved_file(architecture, tmp_path):
    model = ARCHITECTURES[architecture]()
    live = described(model, stats=True)
    model.save_pretrained(tmp_path)
    saved = described(tmp_path, stats=True)

    assert {key: live[key] for key in OF_THE_MODEL} == {key: saved[key] for key in OF_THE_MODEL}
    assert (live["title"], live["warnings"]) == (type(model).__name__, [])
    assert live["totals"]["parameters"] == count(model.parameters())
    assert live["trainable"]["parameters"] == count(each for each in model.parameters() if each.requires_grad)
    for key in ("parameters", "active_parameters", "bytes"):
        assert live["totals"][key] == saved["totals"][key]
    assert {name for name, tensor in live["tensors"].items() if not tensor["tied_to"]} == set(saved["tensors"])
    for name, tensor in saved["tensors"].items():
        for key in ("label", "shape", "type", "stats"):
            assert live["tensors"][name][key] == tensor[key]
    assert tensordoc.diff(model, tmp_path, values=True).is_same


@pytest.mark.parametrize("make", [sequential, ARCHITECTURES["gpt2"]])
def test_a_module_and_its_state_dict_count_as_torch_save_does(make, tmp_path):
    model = make()
    torch.save(model.state_dict(), tmp_path / "a.pt")
    assert described(model)["totals"] == described(model.state_dict())["totals"]
    assert described(model)["totals"] == described(tmp_path / "a.pt")["totals"]
    assert described(model.state_dict())["trainable"] is None


@pytest.mark.parametrize("saver", ["save_pretrained", "torch.save"])
def test_a_diff_shows_what_training_has_moved(saver, tmp_path):
    model = ARCHITECTURES["mixtral"]()  # In memory its experts are fused, and save_pretrained splits them.
    if saver == "torch.save":
        torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    else:
        model.save_pretrained(tmp_path)
    model.model.layers[1].mlp.experts.gate_up_proj.data[2, -1] += 1
    moved = {
        "torch.save": "model.layers.1.mlp.experts.gate_up_proj",
        "save_pretrained": "model.layers.1.block_sparse_moe.experts.2.w3.weight",
    }
    found = tensordoc.diff(model, tmp_path, values=True).to_dict()
    assert (list(found["changed"]), found["added"], found["removed"]) == ([moved[saver]], [], [])


@pytest.mark.parametrize(
    "wrap", [nn.DataParallel, torch.compile, lambda model: torch.compile(nn.DataParallel(model))]
)
def test_a_wrapper_changes_nothing(wrap, tmp_path):
    model = llama()
    assert described(wrap(model)) == described(model)
    torch.save(wrap(model).state_dict(), tmp_path / "wrapped.pt")
    assert tensordoc.diff(wrap(model), tmp_path / "wrapped.pt", values=True).is_same


def test_thousands_of_experts_are_described_fused_and_compared_split(tmp_path, monkeypatch):
    monkeypatch.setattr("tensordoc.reading.live.saved_names._MOST_EXPERTS_SPLIT", 10)
    model = ARCHITECTURES["mixtral"]()
    model.save_pretrained(tmp_path)
    live, saved = described(model), described(tmp_path)
    assert list(live["tensors"]) == list(model.state_dict())
    assert live["totals"] | {"tensors": 0} == saved["totals"] | {"tensors": 0}
    assert live["hyperparameters"] == saved["hyperparameters"]
    assert tensordoc.diff(model, tmp_path, values=True).is_same


def test_a_compiled_block_keeps_its_name():
    model = llama()
    before = names(model)
    model.model.layers[0] = torch.compile(model.model.layers[0])
    assert names(model) == before


def test_trainable_parameters_are_given_in_all_and_by_block():
    model = llama()
    model.model.layers[:2].requires_grad_(False)
    report, block = tensordoc.describe(model, detail="folded"), count(model.model.layers[2].parameters())
    found = report.to_dict()["trainable"]
    assert found["parameters"] == count(each for each in model.parameters() if each.requires_grad)
    assert found["frozen"] == 2 * block
    assert [found["by_group"][f"model.layers.{n}"] for n in range(3)] == [0, 0, block]
    assert [row[:3] for row in report.trainable_rows[1:]] == [("Blocks 0-1, each", 0, block), ("Block 2", block, 0)]
    for page in (report.to_markdown(), report.to_html()):
        assert "Blocks 0-1, each" in page and "frozen in 0-1; trainable in 2" in page


def test_the_module_says_what_is_a_buffer_whatever_it_is_called():
    model = nn.Module()
    model.pe = nn.Parameter(torch.zeros(4, 8))
    model.register_buffer("weight", torch.zeros(3, 8))
    model.register_buffer("scratch", torch.zeros(5), persistent=False)
    found = described(model)
    assert {name: tensor["buffer"] for name, tensor in found["tensors"].items()} == {"pe": False, "weight": True}
    assert (found["totals"]["parameters"], found["totals"]["buffers"]) == (32, 24)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("is_tied", [True, False])
def test_the_module_says_what_is_tied_whatever_its_config_says(device, is_declared, is_tied):
    with torch.device(device):
        model = llama(tie_word_embeddings=is_declared)
    table = model.model.embed_tokens.weight
    model.lm_head.weight = table if is_tied else nn.Parameter(table.clone())
    found = described(model)
    assert found["totals"]["parameters"] == count(model.parameters())
    assert found["hyperparameters"]["tied_embeddings"] is is_tied
    assert found["tensors"]["lm_head.weight"]["tied_to"] == ("model.embed_tokens.weight" if is_tied else None)


def test_a_block_that_is_used_twice_counts_once():
    model = llama()
    model.model.layers[2] = model.model.layers[0]
    assert described(model)["totals"]["parameters"] == count(model.parameters())


def test_seventy_billion_parameters_on_the_meta_device():
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8}
    with torch.device("meta"):
        model = llama(vocab_size=128256, num_hidden_layers=80, **sizes).bfloat16()
    found = described(model, stats=True)
    assert (found["totals"]["parameters"], found["totals"]["bytes"]) == (70_553_706_496, 141_107_412_992)
    assert {tensor["not_read"] for tensor in found["tensors"].values()} == {"it is on the meta device"}
    assert "meta_device" in [note["code"] for note in found["notes"]]


def test_the_model_is_never_changed_or_run():
    model = ARCHITECTURES["mixtral"]()
    for module in model.modules():
        module.register_forward_pre_hook(lambda *_: pytest.fail("it was run"))

    def state():
        tensors = [(each.data_ptr(), each._version, each.requires_grad, each.grad) for each in model.parameters()]
        return tensors, model.config.to_dict(), model.training, set(vars(model)), torch.get_rng_state().tolist()

    before = state()
    tensordoc.describe(model, stats=True).to_html()
    tensordoc.diff(model, model, values=True)
    assert state() == before


def test_a_report_does_not_keep_the_weights_in_memory():
    model = llama()
    storage = weakref.ref(model.lm_head.weight.untyped_storage())
    shown = [tensordoc.describe(model, stats=True), tensordoc.diff(model, model, values=True)]
    del model
    gc.collect()
    assert storage() is None
    assert all(each.to_html() for each in shown)


def test_a_config_of_the_author_s_own_is_shown_and_redacted():
    @dataclasses.dataclass
    class Config:
        n_layer: int = 2
        data: str = "/home/jo/private/corpus.txt"
        dtype: torch.dtype = torch.float16

    model = sequential()
    model.config = Config()
    config = described(model)["config"]
    assert (config["n_layer"], config["dtype"]) == (2, "torch.float16")
    assert "/home/jo" not in config["data"]


def test_a_lazy_layer_is_named():
    with pytest.raises(tensordoc.TensordocError, match=r"0\.weight has no shape.*run the model once"):
        tensordoc.describe(nn.Sequential(nn.LazyLinear(4)))


def test_a_module_without_tensors_gets_a_report():
    assert tensordoc.describe(nn.ReLU()).summary.startswith("This model holds no tensors.")


@pytest.mark.parametrize("value", [torch.zeros(3), nn.Linear, nn.Linear(2, 2).parameters()], ids=type)
def test_what_is_nearly_a_model_is_refused(value):
    with pytest.raises(tensordoc.TensordocError, match=r"is not a model\. Give .*torch\.nn\.Module"):
        tensordoc.describe(value)
