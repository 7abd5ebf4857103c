"""Training code and libraries put steps into a tensor's name that say nothing of the model."""

from typing import NamedTuple


class Wrapper(NamedTuple):
    step: str
    added_by: str
    is_outermost: bool = False  # It wraps only a whole model. Deeper in a name, the same word is a real module.


DATA_PARALLEL = Wrapper("module.", "PyTorch's DataParallel and DistributedDataParallel", is_outermost=True)
COMPILED = Wrapper("_orig_mod.", "torch.compile")
WRAPPERS = (
    COMPILED,
    Wrapper("_fsdp_wrapped_module.", "FSDP"),
    Wrapper("_checkpoint_wrapped_module.", "activation checkpointing"),
    DATA_PARALLEL,
    Wrapper("params.", "BasicSR", is_outermost=True),
    Wrapper("params_ema.", "BasicSR", is_outermost=True),
)
# PEFT's prefixes stay in a name, because they tell which library saved an adapter.
PEFT_ROOT, PEFT_PREFIX = "base_model.", "base_model.model."
