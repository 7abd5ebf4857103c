"""A torch module as the checkpoints that it could be saved as."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tensordoc.errors import TensordocError
from tensordoc.knowledge.wrappers import COMPILED
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.live.arrays import is_instance
from tensordoc.reading.live.live_configs import class_name, configs_of
from tensordoc.reading.live.peft import take_apart
from tensordoc.reading.live.saved_names import as_saved, has_many_experts
from tensordoc.reading.live.state import StateEntry, checkpoint_of, entries_of_module

# The library and class of each wrapper that adds nothing to a model, and the attribute that holds the model.
_WRAPPERS = (
    ("torch.nn", "DataParallel", "module"),
    ("torch.nn.parallel", "DistributedDataParallel", "module"),
    ("torch._dynamo.eval_frame", "OptimizedModule", "_orig_mod"),
)
COMPILED_PART = rf"(?<![^.]){re.escape(COMPILED.step)}"


def forms_of_module(wrapped: Any, inputs: Any = None) -> Iterator[Checkpoint]:
    """Yields each form in which the module could be saved. `describe` takes the first, and `diff` the closest.

    With `inputs`, the module is run on them, and the first form has the record of that.
    """
    _refuse_if_it_would_gather(wrapped)
    module = unwrapped(wrapped)
    entries = [each._replace(name=re.sub(COMPILED_PART, "", each.name)) for each in entries_of_module(module)]
    adapted = take_apart(module, entries)
    base = adapted.base if adapted else module
    name, configs = class_name(base), configs_of(base)

    def first(described: Sequence[StateEntry], **fields: Any) -> Checkpoint:
        checkpoint = checkpoint_of(name, described, **fields, **configs)
        if inputs is None:
            return checkpoint
        from tensordoc.reading.live.tracing import trace

        return checkpoint._replace(computation=trace(module, inputs, described))

    if adapted:
        adapter = checkpoint_of(f"{name} adapter", adapted.adapter, adapter_config=adapted.adapter_config)
        yield first(adapted.whole, attached=adapter)
        yield adapter
        yield checkpoint_of(name, as_saved(base, adapted.whole), attached=adapter, **configs)
        yield checkpoint_of(name, entries, **configs)
    elif has_many_experts(entries):  # Splitting them is slow, so it is left until a comparison asks.
        yield first(entries)
        yield checkpoint_of(name, as_saved(module, entries), **configs)
    else:
        yield first(as_saved(module, entries))
        yield checkpoint_of(name, entries, **configs)
    if module is not wrapped:
        yield checkpoint_of(name, entries_of_module(wrapped), **configs)


def unwrapped(module: Any) -> Any:
    for library, wrapper, attribute in _WRAPPERS:
        if is_instance(module, library, wrapper):
            return unwrapped(getattr(module, attribute))
    return module


def _refuse_if_it_would_gather(module: Any) -> None:
    """The state dict of such a model copies every weight, and waits for all the other processes."""
    if any(is_instance(each, "torch.distributed.fsdp", "FullyShardedDataParallel") for each in module.modules()):
        raise TensordocError(
            "a FullyShardedDataParallel model holds only this process's share of the weights. "
            "Give the model before it is wrapped, or its gathered state dict."
        )
