"""What the tensors' shapes tell of a model, for files that declare little or nothing."""

import re
from collections import defaultdict
from functools import cached_property

from tensordoc.analysis.blocks.layers import Counts
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.structure.groups import Series, Structure
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import INTEGER_TYPES

_MIXING = {"attention", "recurrent", "parallel"}
_BESIDE_THE_LANGUAGE_MODEL = ("vision", "audio", "projector", "vae", "audio_vae", "vocoder", "ema")
# A draft model for speculative decoding takes in another model's states, and borrows its head.
_DRAFT_INPUTS = ("fc.weight", "model.fc.weight", "d2t")
_LEAST_SHARE = 0.7  # of a component's blocks, for one stack to stand for it
_NOTABLE_SHARE = 0.1
# Other models give ordinary layers the same names. So each row also has the layers that give it away, and how many
# times more outputs than inputs those have.
_INPUTS_FIRST = {("c_attn", "c_proj", "c_fc", "q_attn"): {"c_attn": 3, "c_fc": 4}}  # GPT-2's Conv1D


class Shapes:
    def __init__(self, checkpoint: Checkpoint, structure: Structure, counts: Counts) -> None:
        self._checkpoint, self._series = checkpoint, structure.series
        by_stack: dict[str, list[Series]] = defaultdict(list)
        for series in structure.series:
            by_stack[series.group.stack_id].append(series)
        self.loose = [series for series in structure.series if series.group.number is None]
        self.by_id = {
            groups[0].stack_id: Stack(checkpoint, counts, groups, by_stack[groups[0].stack_id], self.loose)
            for groups in structure.stacks
        }
        self._all = [stack for stack in self.by_id.values() if stack.groups[0].number is not None]
        self.stacks = [stack for stack in self._all if stack.areas & _MIXING]
        language_model = self._language_model()
        self.main = language_model[0] if language_model else self.principal("main")
        self.vocabulary = language_model[1] if language_model else self._head_rows()
        self.output = next((series.tensors[0] for series in self.loose if self._is_output_matrix(series)), None)
        self.has_output = self.output is not None

    def _is_output_matrix(self, series: Series) -> bool:
        """RoBERTa's head has a square layer and a bias under the same name, and no matrix of its own."""
        shape = series.tensors[0].shape
        is_square = len(shape) == 2 and shape[0] == shape[1] != self.vocabulary
        return series.name.layer == "output" and series.name.part != "bias" and not is_square

    @property
    def is_draft(self) -> bool:
        return any(series.tensors[0].path in _DRAFT_INPUTS for series in self.loose)

    @property
    def has_final_norm(self) -> bool:
        return any(not re.search("emb|head|cls", series.name.module) for series in self.outside_blocks("norm"))

    def outside_blocks(self, layer: str) -> list[Series]:
        loose = (series for series in self.loose if not series.group.component.is_training_state)
        return [series for series in loose if series.name.layer == layer]

    @cached_property
    def embeddings(self) -> list[Tensor]:
        """Returns the token embeddings whose rows are tokens. bitsandbytes flattens a matrix to one column."""
        tensors = (each.tensors[0] for each in self.outside_blocks("embedding.token") if each.name.part == "weight")
        return [tensor for tensor in tensors if len(tensor.shape) == 2 and min(tensor.shape) > 1]

    def rows(self, tensor: Tensor) -> int:
        return self._checkpoint.torch_shape(tensor)[0]

    def has_dimension(self, length: int) -> bool:
        return any(length in series.tensors[0].shape for series in self._series)

    def principal(self, category: str) -> Stack | None:
        """Returns the stack that makes up most of a component, or the decoder where an encoder has the rest."""
        whole = self._elements(category)
        notable = [
            stack
            for stack in self.stacks
            if stack.category == category and stack.width and stack.elements >= _NOTABLE_SHARE * whole
        ]
        if sum(stack.elements for stack in notable) < _LEAST_SHARE * whole:
            return None
        if sorted(stack.half for stack in notable) == ["decoder", "encoder"]:
            return next(stack for stack in notable if stack.half == "decoder")
        return notable[0] if len(notable) == 1 else None

    def _head_rows(self) -> int | None:
        """A speech recogniser has a vocabulary and no token embedding."""
        heads = [each for each in self.loose if each.name.module.endswith("lm_head") and each.name.part == "weight"]
        shape = self._checkpoint.torch_shape(heads[0].tensors[0]) if len(heads) == 1 and self.main else ()
        return shape[0] if len(shape) == 2 and shape[1] > 1 else None

    def _elements(self, category: str) -> int:
        return sum(stack.elements for stack in self._all if stack.category == category)

    def _language_model(self) -> tuple[Stack, int | None] | None:
        """Returns the stack that the token embedding feeds, and the rows of that embedding."""
        unwanted = set(_BESIDE_THE_LANGUAGE_MODEL)
        if any(
            series.name.layer == "embedding.time" or series.group.component.category == "vae"
            for series in self.loose
        ):
            unwanted.add("text_encoder")  # It only serves the diffusion model that it is bundled with.
        embeddings = [
            series
            for series in self.loose
            if series.name.layer == "embedding.token"
            and series.name.part in ("weight", "")
            and series.group.component.category not in unwanted
            and len(series.tensors[0].shape) == 2
        ]
        stacks = [stack for stack in self.stacks if stack.category not in unwanted]
        if not embeddings or not stacks:
            return None

        def affinity(pair: tuple[Stack, Series]) -> tuple[bool, bool, int, int, int, int]:
            """Size comes before the path, or a draft module with an embedding of its own would be chosen."""
            stack, embedding = pair
            tensor = embedding.tensors[0]
            shared_path = _shared_depth(stack.path, tensor.path)
            detour = tensor.path.count(".") - shared_path
            fits = self._checkpoint.torch_shape(tensor)[-1] == stack.width
            return fits, stack.half == "decoder", stack.elements, shared_path, -detour, tensor.elements

        stack, embedding = max(((stack, each) for stack in stacks for each in embeddings[:8]), key=affinity)
        rows, *_, columns = self._checkpoint.torch_shape(embedding.tensors[0])
        return stack, rows if columns > 1 else None


def is_packed(tensor: Tensor) -> bool:
    """Integers may each hold several weights, and a single column may be a flattened matrix."""
    return tensor.type in INTEGER_TYPES or tensor.type.startswith("F4") or 1 in tensor.shape[1:]


def _shared_depth(first: str, second: str) -> int:
    """Counts the leading modules that two names have in common."""
    pairs = list(zip(first.split("."), second.split("."), strict=False))
    return next((depth for depth, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))


def layers_stored_inputs_first(checkpoint: Checkpoint, structure: Structure) -> tuple[str, ...]:
    """Returns the endings of the names of the layers whose matrices have their inputs first."""
    for layers, widening in _INPUTS_FIRST.items():
        for series in structure.series:
            factor = widening.get(series.name.module.rpartition(".")[2])
            shape = checkpoint.torch_shape(series.tensors[0])
            if factor and series.name.part == "weight" and len(shape) == 2 and shape[1] == factor * shape[0]:
                return layers
    return ()
