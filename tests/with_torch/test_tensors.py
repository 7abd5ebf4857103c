"""Every kind of torch tensor is read right, or named as not read."""

import io

import pytest
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.utils._python_dispatch import TorchDispatchMode

import tensordoc

from helpers.torch_models import ARCHITECTURES, llama, sequential

VIEWS = {
    "transposed": lambda whole: whole.permute(2, 0, 1),
    "stepped": lambda whole: whole[1:, ::2, 3:],
    "repeated": lambda whole: whole[:1].expand(7, -1, -1),
    "column": lambda whole: whole[0, :, 1],
    "scalar": lambda whole: whole[1, 2, 3],
    "negated": lambda whole: torch.complex(whole, whole).conj().imag,
}


class Copies(TorchDispatchMode):
    """Records the size of each tensor with data that an operation makes or fills, on this thread."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        result = function(*arguments, **(named or {}))
        if isinstance(result, torch.Tensor) and not function.is_view and not result.is_meta:
            self.sizes.append(result.numel())
        return result


class Int8(torch.Tensor):
    """Made as torchao and quanto make theirs."""

    def __new__(cls, data, scale):
        return torch.Tensor._make_wrapper_subclass(cls, data.shape, dtype=scale.dtype)

    def __init__(self, data, scale):
        self.quantised, self.scale = data, scale

    def __tensor_flatten__(self):
        return ["quantised", "scale"], None

    @classmethod
    def __torch_dispatch__(cls, *_, **__):
        pytest.fail("it was computed with")


@pytest.fixture
def process_group():
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    yield
    distributed.destroy_process_group()


def measured(tensor):
    return tensordoc.describe({"weight": tensor}, stats=True).to_dict()["tensors"]["weight"]


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_equals_its_contiguous_copy(view):
    tensor = VIEWS[view](torch.randn(5, 301, 403))
    assert tensordoc.diff({"a": tensor}, {"a": tensor.numpy(force=True).copy()}, values=True).is_same


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        (torch.bfloat16, "BF16"),
        (torch.float16, "F16"),
        (torch.float64, "F64"),
        (torch.float8_e4m3fn, "F8_E4M3"),
        (torch.float8_e5m2, "F8_E5M2"),
        (torch.int64, "I64"),
        (torch.bool, "BOOL"),
    ],
)
def test_statistics_are_torch_s_own(dtype, name):
    tensor = (torch.randn(40, 50) * 3).to(dtype).T
    found, exact = measured(tensor), tensor.double()
    assert found["type"] == name
    assert (found["stats"]["min"], found["stats"]["max"]) == (exact.min(), exact.max())
    assert found["stats"]["mean"] == pytest.approx(exact.mean().item())


def test_pairs_of_four_bit_floats_are_counted_and_read():
    found = measured(torch.full((4, 8), 0x72, dtype=torch.uint8).view(torch.float4_e2m1fn_x2))
    assert (found["shape"], found["stats"]["min"], found["stats"]["max"]) == ([4, 16], 1, 6)


@pytest.mark.parametrize("architecture", ["llama", "mixtral", "resnet"])
def test_a_report_copies_nothing_but_scalars(architecture):
    model = ARCHITECTURES[architecture]()
    with Copies() as copies:
        tensordoc.describe(model).to_html()
    assert max(copies.sizes, default=0) < 10


def test_reading_a_piece_of_a_transposed_matrix_copies_only_that_piece():
    source = tensordoc.read({"a": torch.randn(1000, 1000).T}).files[0].source
    with Copies() as copies:
        source.read(4 * 1500, 4 * 3000)
    assert sum(copies.sizes) == 3000


def test_a_quantised_subclass_has_its_stored_size_and_is_not_read():
    found = measured(Int8(torch.zeros(16, 32, dtype=torch.int8), torch.ones(16)))
    assert (found["type"], found["elements"], found["bytes"]) == ("I8", 512, 512 + 64)
    assert "of the class Int8" in found["not_read"]


def test_tensors_without_plain_values_are_named_as_not_read():
    freed = torch.ones(4, 4)
    freed.untyped_storage().resize_(0)
    assert measured(freed)["not_read"] == "its storage was freed"
    assert measured(torch.eye(4).to_sparse())["not_read"] == "it is sparse"


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_torch_has_quantised_counts_as_its_file_does():
    model, file = torch.ao.quantization.quantize_dynamic(sequential(), {nn.Linear}), io.BytesIO()
    torch.save(model.state_dict(), file)
    live, saved = (tensordoc.describe(each, stats=True).to_dict() for each in (model, file))
    assert (live["totals"], live["quantisation"]) == (saved["totals"], "INT8")


def test_packed_weights_in_buffers_are_parameters():
    layer = nn.Module()
    layer.register_buffer("qweight", torch.zeros(16, 64, dtype=torch.int32))
    layer.register_buffer("qzeros", torch.zeros(1, 8, dtype=torch.int32))
    layer.register_buffer("scales", torch.zeros(1, 64, dtype=torch.float16))
    layer.register_buffer("g_idx", torch.zeros(128, dtype=torch.int32))
    assert tensordoc.describe(nn.Sequential(layer)).totals.parameters == 128 * 64


def test_a_sharded_model_is_counted_whole_and_not_read(process_group):
    model = llama()
    plain = tensordoc.describe(model)
    sharded = tensordoc.describe(fully_shard(model, mesh=init_device_mesh("cpu", (1,))), stats=True)
    assert (sharded.title, sharded.totals) == (plain.title, plain.totals)
    assert all("DTensor" in tensor["not_read"] for tensor in sharded.to_dict()["tensors"].values())


@pytest.mark.filterwarnings("ignore")
def test_a_model_whose_state_dict_would_gather_is_refused(process_group):
    model = FullyShardedDataParallel(sequential(), device_id=torch.device("cpu"))
    with pytest.raises(tensordoc.TensordocError, match="only this process's share"):
        tensordoc.describe(model)
