"""Writes the files beside it. It needs torch, which the tests do not: python make.py"""

import os

import torch
from torch import nn
from torch.distributed._shard.sharded_tensor import Shard, ShardedTensor, ShardedTensorMetadata, ShardMetadata
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate
from torch.testing._internal.distributed.fake_pg import FakeStore

os.chdir(os.path.dirname(os.path.abspath(__file__)))
layer = nn.Sequential(nn.Linear(3, 2))
layer[0].weight.data = torch.arange(6.0).reshape(2, 3)
layer[0].bias.data = torch.tensor([1.0, 2.0])

for protocol in (0, 1, 2, 5):
    for layout in ("zip", "legacy"):
        torch.save(
            {"model": layer.state_dict(), "epoch": 3},
            f"protocol{protocol}_{layout}.pt",
            pickle_protocol=protocol,
            _use_new_zipfile_serialization=layout == "zip",
        )
torch.save(layer, "module.pt")
torch.jit.save(torch.jit.script(layer), "script.pt")
torch.jit.save(torch.jit.freeze(torch.jit.script(layer).eval()), "frozen.pt")

names = """float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 uint16 uint32 uint64
    float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu complex64 complex128"""
torch.save({name: torch.tensor([1.0, 2.0, 4.0]).to(getattr(torch, name)) for name in names.split()}, "dtypes.pt")

quantised = torch.ao.quantization.quantize_dynamic(layer, {nn.Linear})
torch.save(quantised.state_dict(), "quantised.pt")
torch.save(quantised, "quantised_module.pt")
torch.save({"sparse": torch.eye(3).to_sparse(), "meta": torch.empty(2, 2, device="meta")}, "odd.pt")

optimizer = torch.optim.Adam(layer.parameters())
layer(torch.ones(3)).sum().backward()
optimizer.step()
torch.save({"model": layer, "optimizer": optimizer}, "objects.pt")

# The fake backend lets one process act as the first of four.
torch.distributed.init_process_group("fake", rank=0, world_size=4, store=FakeStore())
mesh = init_device_mesh("cpu", (4,))
copies = {
    name: DTensor.from_local(each, mesh, [Replicate()]) for name, each in nn.Linear(8, 16).state_dict().items()
}
torch.save(copies, "replicated.pt")
torch.save(fully_shard(nn.Linear(8, 16), mesh=mesh).state_dict(), "fsdp.pt")
torch.save(fully_shard(nn.Linear(8, 16), mesh=mesh).weight, "fsdp_parameter.pt")


def sharded(size, ranks):
    rows = size[0] // len(ranks)
    places = [ShardMetadata([n * rows, 0], [rows, size[1]], f"rank:{rank}/cpu") for n, rank in enumerate(ranks)]
    own = [Shard(torch.ones(rows, size[1]), place) for place, rank in zip(places, ranks, strict=True) if rank == 0]
    metadata = ShardedTensorMetadata(places, torch.Size(size))
    return ShardedTensor._init_from_local_shards_and_global_metadata(own, metadata)


torch.save({"a.weight": sharded((16, 8), range(4)), "b.weight": sharded((4, 8), [1])}, "sharded.pt")
