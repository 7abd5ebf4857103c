"""Each update is what its own library adds to the base."""

import copy

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import save_file

import tensordoc
from tensordoc.documents.report.report import examination_of
from tensordoc.verdicts.base_updates import pair_with_base
from tensordoc.weights import matrices
from tensordoc.weights.module_updates import updates_of

from helpers.torch_models import llama

pytestmark = pytest.mark.filterwarnings("ignore")


def gpt2():
    config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=32, n_positions=8)
    return transformers.GPT2LMHeadModel(config)


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(24, 36, 3)
        self.point = torch.nn.Conv2d(36, 24, 1)
        self.dense = torch.nn.Linear(24, 48)


def lora(*targets, **options):
    return peft.LoraConfig(r=4, lora_alpha=6, target_modules=list(targets), **options)


EVERY = ["conv", "point", "dense"]
OF_PEFT = {
    "lora": (llama, lora("q_proj", "down_proj", rank_pattern={"q_proj": 2}, alpha_pattern={"down_proj": 9})),
    "rslora": (llama, lora("q_proj", "up_proj", use_rslora=True)),
    "embedding": (llama, lora("embed_tokens")),
    "dora": (llama, lora("v_proj", "up_proj", use_dora=True)),
    "dora on an embedding": (llama, lora("embed_tokens", use_dora=True)),
    "inputs first": (gpt2, lora("c_attn", "c_proj")),
    "dora, inputs first": (gpt2, lora("c_attn", "c_proj", use_dora=True)),
    "convolutions": (Layers, lora(*EVERY)),
    "bias": (Layers, lora("dense", lora_bias=True)),
    "dora on convolutions": (Layers, lora(*EVERY, use_dora=True)),
    "loha": (Layers, peft.LoHaConfig(r=2, alpha=3, target_modules=EVERY)),
    "loha, tucker": (Layers, peft.LoHaConfig(r=2, alpha=3, target_modules=EVERY, use_effective_conv2d=True)),
    "lokr": (Layers, peft.LoKrConfig(r=2, alpha=3, target_modules=EVERY)),
    "lokr, whole": (Layers, peft.LoKrConfig(r=16, alpha=3, target_modules=EVERY)),
    "lokr, tucker": (
        Layers,
        peft.LoKrConfig(r=1, alpha=3, target_modules=EVERY, use_effective_conv2d=True, decompose_both=True),
    ),
}
OF_LYCORIS = {
    "locon": {"algo": "locon"},
    "locon, tucker": {"algo": "locon", "use_tucker": True},
    "dora by outputs": {"algo": "locon", "dora_wd": True, "wd_on_output": True},
    "dora by inputs": {"algo": "locon", "dora_wd": True, "wd_on_output": False},
    "loha": {"algo": "loha"},
    "loha with magnitudes": {"algo": "loha", "dora_wd": True},
    "lokr": {"algo": "lokr"},
    "lokr, whole": {"algo": "lokr", "full_matrix": True},
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """These layers then take many blocks, as large ones do."""
    monkeypatch.setattr(matrices, "BLOCK", 100)
    torch.manual_seed(0)


def train(model):
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += 0.2 * torch.randn_like(parameter)


def check(path, base, merged):
    changes = {name: (merged.state_dict()[name] - old).numpy() for name, old in base.state_dict().items()}
    changes = {name: change.reshape(len(change), -1) for name, change in changes.items() if change.any()}
    report = tensordoc.describe(path, stats=True, base=base)
    adapter, model = (examination_of(tensordoc.describe(tensordoc.read(each))).analysis for each in (path, base))
    paired = pair_with_base(adapter, updates_of(adapter), [model]).values()
    assert [each for each in paired if isinstance(each, str)] == []
    found = {each.tensor.name: each.change for place in paired for each in place.additions}
    assert found.keys() == changes.keys()
    for name, change in changes.items():
        np.testing.assert_allclose(found[name].read(0, len(change)), change, atol=2e-6)

    squares = [np.linalg.svd(change, compute_uv=False) ** 2 for change in changes.values()]
    norm = np.sqrt(sum(map(np.sum, squares)))
    assert report.to_dict()["adapter"]["update"] == pytest.approx(
        {
            "norm": norm,
            "effective_rank": max(1 + np.sum(each.cumsum() < 0.99 * each.sum()) for each in squares),
            "relative_norm": norm / np.sqrt(sum(base.state_dict()[name].square().sum().item() for name in changes)),
        },
        rel=1e-4,
    )


@pytest.mark.parametrize("case", OF_PEFT)
def test_an_update_is_what_peft_merges(case, tmp_path):
    make, config = OF_PEFT[case]
    base = make()
    model = peft.get_peft_model(copy.deepcopy(base), config)
    train(model)
    model.save_pretrained(tmp_path, save_embedding_layers=False)
    check(tmp_path, base, model.merge_and_unload())


@pytest.mark.parametrize("case", OF_LYCORIS)
def test_an_update_is_what_lycoris_computes_with(case, tmp_path):
    lycoris = pytest.importorskip("lycoris")
    base = Layers()
    model, merged = copy.deepcopy(base), copy.deepcopy(base)
    lycoris.LycorisNetwork.apply_preset({"target_module": [], "target_name": EVERY})
    network = lycoris.create_lycoris(model, 1.0, 2, 3, conv_dim=2, conv_alpha=1, **OF_LYCORIS[case])
    network.apply_to()
    train(network)
    save_file({name: each.contiguous() for name, each in network.state_dict().items()}, tmp_path / "a.safetensors")
    # Its merge applies some scales twice, so the weights are read off its forward pass.
    with torch.no_grad():
        for name in EVERY:
            weight = getattr(merged, name).weight
            probes = torch.eye(weight[0].numel()).reshape(-1, *weight.shape[1:])
            layer = getattr(model, name)
            weight.copy_((layer(probes) - layer(0 * probes)).flatten(1).T.reshape(weight.shape))
    check(tmp_path / "a.safetensors", base, merged)


@pytest.mark.parametrize("options", [{}, {"use_dora": True}])
def test_a_fresh_adapter_changes_nothing(options, tmp_path):
    base = llama()
    peft.get_peft_model(copy.deepcopy(base), lora("q_proj", **options)).save_pretrained(tmp_path)
    assert "empty_adapter" in [each.code for each in tensordoc.describe(tmp_path, stats=True, base=base).notes]


def test_pissa_s_factors_are_not_taken_for_its_update(tmp_path):
    peft.get_peft_model(llama(), lora("q_proj", init_lora_weights="pissa")).save_pretrained(tmp_path)
    assert tensordoc.describe(tmp_path, stats=True).to_dict()["adapter"]["update"]["norm"] is None
