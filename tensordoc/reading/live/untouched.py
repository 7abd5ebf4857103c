"""Running a module so that it is left as it was."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from tensordoc.reading.live.arrays import is_plain, is_torch


class Untouched(ExitStack):
    """In this context the module is in evaluation mode. On leaving, what it changed in itself is put back."""

    def __init__(self, root: Any, inputs: Iterable[Any]) -> None:
        super().__init__()
        self._modules = list(root.modules())
        attributes = (value for module in self._modules for value in vars(module).values())
        self._tensors = [*root.parameters(), *root.buffers(), *filter(is_torch, attributes), *inputs]
        self._storages = {each.untyped_storage()._cdata for each in self._tensors if is_plain(each)}

    def __enter__(self) -> "Untouched":
        torch = sys.modules["torch"]
        devices = {each.device.index for each in self._tensors if each.is_cuda}
        self.enter_context(torch.random.fork_rng(devices=devices))
        for tensor in filter(is_plain, self._tensors):
            self.callback(_point_back, tensor, tensor.detach())
        for module in self._modules:
            # A module keeps its parameters, buffers and hooks in dicts, and may keep a cache in another.
            for holder in (vars(module), *vars(module).values()):
                if isinstance(holder, dict | list | set):
                    self.callback(_refill, holder, list(holder.items() if isinstance(holder, dict) else holder))
            if isinstance(module, torch.jit.ScriptModule):
                self.callback(setattr, module, "training", module.training)
            module.training = False
        return self

    def before_writing(self, tensor: Any) -> None:
        """Only what is about to be written is copied, so a large model needs no second set of weights."""
        if is_plain(tensor) and not tensor.is_meta and tensor.untyped_storage()._cdata in self._storages:
            self.callback(_copy_back, tensor.detach(), tensor.clone())


def _copy_back(tensor: Any, values: Any) -> None:
    with sys.modules["torch"].inference_mode(tensor.is_inference()):
        tensor.data.copy_(values)


def _point_back(tensor: Any, before: Any) -> None:
    if tensor.untyped_storage()._cdata != before.untyped_storage()._cdata or tensor.shape != before.shape:
        tensor.data = before


def _refill(holder: Any, contents: list[Any]) -> None:
    now = list(holder.items() if isinstance(holder, dict) else holder)
    flat = (lambda items: [part for pair in items for part in pair]) if isinstance(holder, dict) else list
    if list(map(id, flat(now))) != list(map(id, flat(contents))):
        holder.clear()
        (holder.extend if isinstance(holder, list) else holder.update)(
            dict(contents) if isinstance(holder, dict) else contents
        )
