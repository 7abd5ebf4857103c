"""A module is run once on the caller's inputs, and drawn from what it did."""

import copy

import pytest
import torch
from torch import nn

import tensordoc


class Lump(nn.Module):
    def __init__(self):
        super().__init__()
        self.zebra, self.apple = nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)

    def forward(self, x):
        y = self.apple(self.zebra(x)).relu_()
        y += x
        return y


class HomeMade(nn.Module):
    def __init__(self):
        super().__init__()
        self.verdict, self.first = nn.Linear(8, 5), nn.Conv2d(3, 8, 3, 2, 1)
        self.lumps = nn.Sequential(Lump(), Lump(), Lump())

    def forward(self, photo):
        return {"scores": self.verdict(self.lumps(self.first(photo)).mean((2, 3)))}


def titles(report):
    return [node["title"].replace("\N{MULTIPLICATION SIGN}", "x") for node in report.diagram.to_dict()["nodes"]]


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("batch", [1, 4])
def test_a_home_made_module_is_drawn_and_costed_for_one_sample(device, batch):
    with torch.device(device):
        report = tensordoc.describe(HomeMade(), inputs=(torch.zeros(batch, 3, 32, 32),))
    assert report.totals.macs == 16 * 16 * 8 * 9 * (3 + 3 * 8) + 8 * 5
    assert titles(report) == [
        *(f"photo: {batch} x 3 x 32 x 32", "3x3 convolution", "3x3 convolution", "Sum", "Mean", "Linear"),
        f"scores: {batch} x 5",
    ]
    assert "Block \N{MULTIPLICATION SIGN} 3" in report.diagram.text
    assert "batch norm, ReLU" in report.diagram.text


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(4, 6, max_norm=0.1), nn.BatchNorm1d(6)
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("last", torch.zeros(6))
        self.seen = []

    def forward(self, ids, fails=False):
        assert not torch.is_grad_enabled()
        self.calls += 1
        self.norm.train()
        y = self.norm(self.table(ids)) + torch.rand(6)
        self.last, self.cache = y[0], y
        self.seen.append(y)
        self.norm.bias.data = y[0]
        if fails:
            raise ValueError("no\ngood")
        return y


@pytest.mark.parametrize("fails", [False, True])
def test_the_module_is_left_as_it_was(fails):
    model = Restless()
    model.norm.eval()
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    inputs = {"ids": torch.arange(4), "fails": fails}
    if fails:
        with pytest.raises(tensordoc.TensordocError, match=r"forward pass failed .*\(ValueError: no good\)"):
            tensordoc.describe(model, inputs=inputs)
    else:
        tensordoc.describe(model, inputs=inputs)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert [each.training for each in model.modules()] == [True, True, False]
    assert (model.seen, hasattr(model, "cache")) == ([], False)
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in model.modules())
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_tied_head_says_that_it_shares_its_weights():
    model = nn.Sequential(nn.Embedding(50, 8), nn.Linear(8, 50, bias=False))
    model[1].weight = model[0].weight
    report = tensordoc.describe(model, inputs=torch.zeros(1, 3, dtype=torch.long)).to_dict()
    assert [tensor["node"] for tensor in report["tensors"].values()] == ["n2", "n3"]
    assert ["shared weights" in str(node) for node in report["diagram"]["nodes"]] == [False, False, True, False]


def test_nothing_is_run_without_inputs():
    model = HomeMade()
    model.register_forward_pre_hook(lambda *_: pytest.fail("It was run."))
    assert tensordoc.describe(model).totals.macs is None


def test_only_a_module_takes_inputs():
    with pytest.raises(tensordoc.TensordocError, match="only a torch"):
        tensordoc.describe(HomeMade().state_dict(), inputs=())
    with pytest.raises(tensordoc.TensordocError, match="inputs must be"):
        tensordoc.describe(HomeMade(), inputs="a cat")


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(("batch_first", "shape"), [(True, (2, 10, 4)), (False, (10, 2, 4))])
def test_a_recurrent_layer_costs_its_matrices_at_each_position(device, batch_first, shape):
    with torch.device(device):
        model = nn.LSTM(4, 8, 2, bidirectional=True, batch_first=batch_first)
        report = tensordoc.describe(model, inputs=torch.zeros(shape))
    assert report.totals.macs == 10 * 2 * 32 * (4 + 8 + 16 + 8)
    assert "2 layers, both directions" in report.diagram.text


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_torchs_own_transformer_is_seen_through_its_fast_path(device):
    with torch.device(device):
        model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 64, batch_first=True), 3)
        report = tensordoc.describe(model, inputs=torch.zeros(1, 10, 16))
    assert report.totals.macs == 3 * 10 * 16 * (4 * 16 + 2 * 10 + 2 * 64)
    assert titles(report)[1:-1] == ["Self-attention", "Sum", "LayerNorm", "Feed-forward", "Sum", "LayerNorm"]


def test_what_is_written_through_a_view_reaches_the_output():
    class Halves(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right = nn.Linear(4, 3), nn.Linear(4, 5)

        def forward(self, x):
            y = x.new_zeros(1, 8)
            y[:, :3], y[:, 3:] = self.left(x), self.right(x)
            return y

    report = tensordoc.describe(Halves(), inputs=torch.zeros(1, 4))
    assert titles(report) == ["x: 1 x 4", "Linear", "Linear", "Combine", "output: 1 x 8"]


@pytest.mark.filterwarnings("ignore")
def test_a_scripted_module_is_costed_too():
    model = torch.jit.script(HomeMade())
    report = tensordoc.describe(model, inputs=torch.zeros(1, 3, 32, 32))
    assert (report.totals.macs, model.training) == (16 * 16 * 8 * 9 * (3 + 3 * 8) + 8 * 5, True)
