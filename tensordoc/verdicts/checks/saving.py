"""Files that a training run saved wrongly: empty, never gathered, unmerged, or under a wrapper's names."""

import re
from collections.abc import Iterator

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.shapes import is_packed
from tensordoc.analysis.structure.groups import Series
from tensordoc.model import Finding, Tensor
from tensordoc.reading.checkpoint import Checkpoint

_TYPES_WITH_WEIGHTS = ("model", "adapter", "mmproj")
_NAMED_FOR_WEIGHTS = "model|adapter|lora"
_TRAINER_KEYS = ("format", "ss_", "modelspec.")
_FACTORS = ("down", "up")
# These are modules whose weight is always a matrix. Their layer ids are no help, since a vector is read as a norm.
_MATRICES = (
    *("embed_tokens", "word_embeddings", "wte", "lm_head"),
    *("q_proj", "k_proj", "v_proj", "o_proj", "qkv_proj", "query_key_value", "c_attn", "to_q"),
    *("gate_proj", "up_proj", "down_proj", "gate_up_proj"),
)
_FLAT_PARAMETER = "flat_param"  # FSDP's name for all the weights of a unit
_GATHER_ZERO = "DeepSpeed's zero_to_fp32.py, or save with stage3_gather_16bit_weights_on_model_save"
_GATHER_FSDP = "accelerate merge-weights, or save with FSDP's FULL_STATE_DICT"


def no_tensors(analysis: Analysis) -> Iterator[Finding]:
    checkpoint = analysis.checkpoint
    if checkpoint.tensors or checkpoint.partial or not _should_hold_weights(checkpoint):
        return
    remedy = "Convert it again, from a folder that holds the weights."
    if checkpoint.traits.uses_configs:
        remedy = f"Save it again. After training on several devices, gather the weights first: use {_GATHER_ZERO}."
    yield Finding("no_tensors", f"The file holds 0 tensors, so there are no weights to load. {remedy}")


def _should_hold_weights(checkpoint: Checkpoint) -> bool:
    """A file may be meant to hold only metadata, or only a vocabulary."""
    if checkpoint.imports:  # A pickle with no tensors is reported only for the code that it would run.
        return False
    if not checkpoint.traits.uses_configs:
        has_tokenizer = any(key.startswith("tokenizer.") for key in checkpoint.values)
        declares_blocks = f"{checkpoint.text('general.architecture')}.block_count" in checkpoint.values
        return not has_tokenizer and (declares_blocks or checkpoint.text("general.type") in _TYPES_WITH_WEIGHTS)
    is_named_so = re.search(_NAMED_FOR_WEIGHTS, checkpoint.files[0].name.rpartition("/")[2], re.IGNORECASE)
    is_from_trainer = any(key.startswith(_TRAINER_KEYS) for key in checkpoint.values)
    return bool(checkpoint.config or checkpoint.adapter_config or is_named_so or is_from_trainer)


def ungathered(analysis: Analysis) -> Iterator[Finding]:
    if "on_input" in analysis.structure.parts:  # IA3's weights are vectors.
        return
    empty: list[Tensor] = []
    flat: list[Tensor] = []
    for series in analysis.structure.series:
        is_matrix = _is_always_matrix(series)
        if series.group.component.is_training_state or not (is_matrix or series.name.part == "weight"):
            continue
        for batch in series.batches:
            tensor = batch[0]
            if tensor.details.packed_shape:  # A distributed tensor's piece may be empty, and has its own warning.
                continue
            if tensor.shape == (0,):
                empty += batch
            elif len(tensor.shape) == 1 and is_matrix and analysis.settings.from_config and not is_packed(tensor):
                flat += batch
    if flat:
        found, cause, remedy = flat + empty, "flat, as in one process's shard under FSDP", _GATHER_FSDP
    elif empty:
        found, cause, remedy = empty, "empty, as DeepSpeed ZeRO-3 leaves them", _GATHER_ZERO
    else:
        return
    yield Finding(
        "not_gathered",
        f"The weights were never gathered: {len(found):,} of "
        f"{wording.counted(len(analysis.checkpoint.tensors), 'tensor')} are {cause}. "
        f"{wording.shorten(found[0].name, 200)} has the shape [{found[0].elements}]. "
        f"Loading fails with a size mismatch. Gather them from the training checkpoint: use {remedy}.",
    )


def _is_always_matrix(series: Series) -> bool:
    name = series.name
    if name.part == "weight":
        return name.module.rpartition(".")[2] in _MATRICES
    return name.part in _FACTORS or _FLAT_PARAMETER in series.ending


def wrapped_names(analysis: Analysis) -> Iterator[Finding]:
    """Without a config, the file is for its author's own code, which may expect the wrapper."""
    checkpoint = analysis.checkpoint
    if not (checkpoint.config or checkpoint.adapter_config):
        return
    for wrapper in analysis.wrappers:
        if not wrapper.is_outermost:
            count = sum(wrapper.step in tensor.name for tensor in checkpoint.tensors)
            yield Finding(
                "wrapped_names",
                f'{count:,} of {wording.counted(len(checkpoint.tensors), "tensor")} have "{wrapper.step}" in '
                f"their names, left by {wrapper.added_by}. A loader that follows the config does not find them, "
                "and leaves those layers untrained. Take it out of the names, or save the unwrapped model.",
            )


def unmerged(analysis: Analysis) -> Iterator[Finding]:
    """An adapter may keep the base_layer of an embedding or a head, but never that of a layer in a block."""
    checkpoint = analysis.checkpoint
    if not checkpoint.config or not checkpoint.traits.is_file:
        return
    in_blocks = (series for series in analysis.structure.series if series.group.number is not None)
    wrapped = [
        tensor for series in in_blocks if ".base_layer." in series.tensors[0].path for tensor in series.tensors
    ]
    if wrapped and not checkpoint.adapter_config:
        name = wording.shorten(wrapped[0].name, 200)
        yield Finding(
            "unmerged_adapter",
            f"The model was saved with PEFT's layers still in it: {len(wrapped):,} of "
            f"{wording.counted(len(checkpoint.tensors), 'tensor')} are under base_layer, such as {name}. "
            "transformers does not find them, and puts untrained values there. Call merge_and_unload(), and save "
            "the model that it returns.",
        )
