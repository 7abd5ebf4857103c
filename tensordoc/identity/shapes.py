"""What the tensors' shapes tell of a model, for files that declare little or nothing."""

import re
from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

from tensordoc.checkpoint import Checkpoint
from tensordoc.model import Tensor
from tensordoc.sizes.schemes.clues import INTEGER_TYPES
from tensordoc.structure.groups import Group, Series, Structure
from tensordoc.structure.layers import area_of

_Lengths = tuple[int, ...]

_MIXING = {"attention", "recurrent", "parallel"}
_BESIDE_THE_LANGUAGE_MODEL = ("vision", "audio", "projector", "vae", "audio_vae", "vocoder", "ema")
_DRAFT_SIGNS = ("eh_proj", "nextn")
# A draft model for speculative decoding takes in another model's states, and borrows its head.
_DRAFT_INPUTS = ("fc.weight", "model.fc.weight", "d2t")
_OF_HEADS = {"query", "key"}
_LEAST_SHARE = 0.7  # of a component's blocks, for one stack to stand for it
_NOTABLE_SHARE = 0.1


class Stack:
    """One stack of blocks, and what its shapes say."""

    def __init__(self, checkpoint: Checkpoint, groups: list[Group], series: list[Series]) -> None:
        self._checkpoint, self.groups, self.series = checkpoint, groups, series
        self.id = groups[0].stack_id
        self.path = groups[0].stack or ""  # model.layers
        category = groups[0].component.category
        self.category = "main" if category == "part" else category
        self.areas = {area_of(each.name.layer) for each in series}
        self.elements = sum(each.tensors[0].elements * len(each.tensors) for each in series)

    @cached_property
    def half(self) -> str:
        """encoder, decoder or neither."""
        halves = re.findall("encoder|decoder", self.path)
        return str(halves[0]) if halves else ""

    @cached_property
    def width(self) -> int | None:
        """The length that most matrices and norms share. None where blocks differ in it, as stages do."""
        first, last = self._width_at(0), self._width_at(-1)
        return first if first == last and not self._holds_layers else None

    def _width_at(self, end: int) -> int | None:
        norms: Counter[int] = Counter()
        matrices: Counter[int] = Counter()
        for each in self.series:
            if each.name.part != "weight" or each.name.expert is not None:
                continue
            tensor = each.tensors[end]
            shape = self._checkpoint.torch_shape(tensor)
            if each.name.layer == "norm" and len(shape) == 1 and _OF_HEADS.isdisjoint(each.name.terms):
                norms.update(shape)
            elif len(shape) == 2 and tensor.type not in INTEGER_TYPES:
                matrices.update(set(shape))
        scores = {length: (votes, norms[length]) for length, votes in (norms + matrices).items()}
        highest = max(scores.values(), default=None)
        best = [length for length, score in scores.items() if score == highest]
        return best[0] if len(best) == 1 else None

    @cached_property
    def drafts(self) -> int:
        marked = [each for each in self.series if each.ending.startswith(_DRAFT_SIGNS)]
        return len(marked[0].tensors) if marked else 0

    @cached_property
    def layers(self) -> int | None:
        """None where blocks are missing, or each holds several layers."""
        numbers = sorted(group.number or 0 for group in self.groups)
        is_whole = not self._checkpoint.partial and numbers == list(range(len(numbers)))
        is_reused = "layer_groups" in self.path  # ALBERT runs the same few layers many times.
        return len(numbers) - self.drafts if is_whole and not (self._holds_layers or is_reused) else None

    @cached_property
    def _holds_layers(self) -> bool:
        """Whether its blocks are stages, with numbered layers inside."""
        if self.groups[0].terms[-1] == "stage":
            return True
        return any(re.search(r"(?:layers|blocks)\.\d+\.", each.ending) for each in self._of("attention"))

    @property
    def has_norm_biases(self) -> bool:
        return any(each.name.part == "bias" for each in self._of("norm"))

    @property
    def is_gated(self) -> bool:
        return any((each.name.layer or "").startswith(("feed_forward.gate", "expert.gate")) for each in self.series)

    def settings(self, heads: int | None, head_size: int | None) -> dict[str, Any]:
        """By the keys of Settings. A matrix alone does not tell its heads, so what is declared is given."""
        query, key = self._rows("attention.query"), self._rows("attention.key")
        output = self._plain_matrix("attention.output")
        if output and output[0] == self.width:
            query = output[1]  # A query may carry a gate as well.
        if not head_size:
            head_size = _quotient(query, heads) if heads else self._head_norm(key)
        return {
            "block_count": self.layers,
            "embedding_length": self.width,
            "feed_forward_length": self._inner_width("feed_forward"),
            "expert_count": self._experts(),
            "attention.key_length": head_size if key else None,
            "attention.head_count": _quotient(query, head_size) if key else None,
            "attention.head_count_kv": _quotient(key, head_size),
            "layer_types": self._layer_types(),
        }

    def _of(self, area: str) -> list[Series]:
        return [each for each in self.series if area_of(each.name.layer) == area]

    def _matrices(self, layer: str) -> list[Series]:
        return [
            each
            for each in self.series
            if each.name.layer == layer and each.name.part == "weight" and len(each.tensors[0].shape) == 2
        ]

    def _only_shape(self, layer: str) -> _Lengths | None:
        """That of every matrix of this layer, if they all have one."""
        shapes = {self._checkpoint.torch_shape(tensor) for each in self._matrices(layer) for tensor in each.tensors}
        return shapes.pop() if len(shapes) == 1 else None

    def _plain_matrix(self, layer: str) -> _Lengths | None:
        shape = self._only_shape(layer)
        if shape is None or self._matrices(layer)[0].tensors[0].type in INTEGER_TYPES:
            return None
        return shape if len(shape) == 2 and self.width in shape else None

    def _rows(self, layer: str) -> int | None:
        """Packing narrows a matrix and keeps its rows, unless it flattens it to one column."""
        shape = self._only_shape(layer)
        return shape[0] if shape and shape[-1] > 1 else None

    def _inner_width(self, area: str) -> int | None:
        shape = self._plain_matrix(f"{area}.down")
        if shape is None:
            return None
        return shape[1] if shape[0] == self.width else shape[0]

    def _head_norm(self, key_rows: int | None) -> int | None:
        """The length of a key's norm, where that is applied to each head."""
        for each in self._of("norm"):
            shape = each.tensors[0].shape
            if "key" in each.name.terms and len(shape) == 1 and key_rows and shape[0] < key_rows:
                return shape[0]
        return None

    def _experts(self) -> int | None:
        experts = self._of("expert")
        numbers = {each.name.expert for each in experts if each.name.expert is not None}
        if numbers:
            return len(numbers) if max(numbers) + 1 == len(numbers) and not self._checkpoint.partial else None
        fused = {
            self._checkpoint.torch_shape(each.tensors[0])[0] for each in experts if len(each.tensors[0].shape) > 2
        }
        return fused.pop() if len(fused) == 1 else None

    def _layer_types(self) -> list[str] | None:
        """Of a stack with recurrent layers, in a config's words."""
        if "recurrent" not in self.areas or self.layers is None:
            return None
        types = []
        for group in sorted(self.groups, key=lambda group: group.number or 0):
            areas = {area_of(group.names[ending].layer) for ending in group.endings}
            if "recurrent" in areas:
                types.append("hybrid" if "attention" in areas else "recurrent")
            else:
                types.append("attention" if "attention" in areas else "mlp")
        return types


class Shapes:
    def __init__(self, checkpoint: Checkpoint, structure: Structure) -> None:
        self._checkpoint, self._series = checkpoint, structure.series
        by_stack: dict[str, list[Series]] = defaultdict(list)
        for series in structure.series:
            by_stack[series.group.stack_id].append(series)
        self.loose = [series for series in structure.series if series.group.number is None]
        self._all = [
            Stack(checkpoint, groups, by_stack[groups[0].stack_id])
            for groups in structure.stacks
            if groups[0].number is not None
        ]
        self.stacks = [stack for stack in self._all if stack.areas & _MIXING]
        language_model = self._language_model()
        self.main = language_model[0] if language_model else self.principal("main")
        self.vocabulary = language_model[1] if language_model else self._head_rows()
        self.has_output = any(series.name.layer == "output" for series in self.loose)

    @property
    def is_draft(self) -> bool:
        return any(series.tensors[0].path in _DRAFT_INPUTS for series in self.loose)

    def outside_blocks(self, layer: str) -> list[Series]:
        loose = (series for series in self.loose if series.group.component.category != "optimizer")
        return [series for series in loose if series.name.layer == layer]

    @cached_property
    def embeddings(self) -> list[Tensor]:
        """The token embeddings whose rows are tokens. bitsandbytes flattens a matrix to one column."""
        tensors = (each.tensors[0] for each in self.outside_blocks("embedding.token") if each.name.part == "weight")
        return [tensor for tensor in tensors if len(tensor.shape) == 2 and min(tensor.shape) > 1]

    def rows(self, tensor: Tensor) -> int:
        return self._checkpoint.torch_shape(tensor)[0]

    def has_dimension(self, length: int) -> bool:
        return any(length in series.tensors[0].shape for series in self._series)

    def principal(self, category: str) -> Stack | None:
        """The stack that makes up most of a component, or the decoder where an encoder has the rest."""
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
        """The stack that the token embedding feeds, and the rows of that embedding."""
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
            shared_path = _shared_depth(stack.path, tensor.name)
            detour = tensor.name.count(".") - shared_path
            fits = self._checkpoint.torch_shape(tensor)[-1] == stack.width
            return fits, stack.half == "decoder", stack.elements, shared_path, -detour, tensor.elements

        stack, embedding = max(((stack, each) for stack in stacks for each in embeddings[:8]), key=affinity)
        rows, *_, columns = self._checkpoint.torch_shape(embedding.tensors[0])
        return stack, rows if columns > 1 else None


def is_packed(tensor: Tensor) -> bool:
    """Integers may each hold several weights, and a single column may be a flattened matrix."""
    return tensor.type in INTEGER_TYPES or tensor.type.startswith("F4") or 1 in tensor.shape[1:]


def _shared_depth(first: str, second: str) -> int:
    """How many leading modules two names have in common."""
    pairs = list(zip(first.split("."), second.split("."), strict=False))
    return next((depth for depth, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))


def _quotient(whole: int | None, part: int | None) -> int | None:
    return whole // part if whole and part and whole % part == 0 else None
