"""The two ends of a network: its input with its embeddings, and its heads with their outputs."""

from collections.abc import Sequence

from tensordoc import wording
from tensordoc.analysis.blocks.layers import Layer, kernels_in
from tensordoc.analysis.network.tree import Submodule, layers_in, named, without
from tensordoc.analysis.structure.buffers import COPY
from tensordoc.documents.diagram import boxes
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.render.drawing.graph import Edge, Flow, Node, chain, port, side_by_side

_COLOURS = 3
_MOST_HEADS = 3
# A head's title and output, by its name. The first that fits wins.
_HEADS = (
    (r".*(?:bbox|box).*", "Box head", "Boxes"),
    (r".*dist.*", "Distillation head", "Labels"),
    (r"qa_outputs", "Answer head", "Start and end"),
    (r"seq_relationship", "Next-sentence head", "Labels"),
    (r".*class.*|score|fc|last_linear|cls", "Classifier", "Labels"),
)
_READ_THE_POOLER = "classifier|score|seq_relationship"
# Classes whose classifier reads the pooler, and those whose pooler is stored and never run.
_POOLS = ("SequenceClassification", "ImageClassification", "MultipleChoice", "PreTraining")
_DOES_NOT_POOL = ("TokenClassification",)


def table(title: str, noun: str, layers: Sequence[Layer]) -> Node:
    """49,152 tokens x 576"""
    shapes = {layer.shape[-2:] for layer in layers if layer.shape[1:]}
    is_one_table = len(shapes) == 1 and not kernels_in(layers) and all(len(each.shape) < 4 for each in layers)
    rows, columns = shapes.pop() if is_one_table else (0, 0)
    detail = f"{wording.counted(rows, noun)} {boxes.TIMES} {columns:,}" if rows else ""
    return boxes.box(title, [detail], layers, "embedding")


def positions(modules: Sequence[Submodule]) -> list[Node]:
    types = [module for module in modules if module.is_named(".*(?:type|segment).*")]
    found = (("Position embedding", "position", without(modules, types)), ("Token-type embedding", "type", types))
    return [table(title, noun, layers_in(own)) for title, noun, own in found if own]


def stem(modules: Sequence[Submodule], class_tokens: Sequence[Submodule]) -> Node:
    layers = layers_in([*modules, *class_tokens])
    kernels = kernels_in(layers)
    if not named(modules, "patch.*|proj.*"):
        return boxes.convolutions(layers, "" if named(modules, "conv.*") else "Stem")
    patches = f"{boxes.kernel_of(kernels[0])} patches → {kernels[0].shape[0]:,}" if len(kernels) == 1 else ""
    return boxes.box("Patch embedding", [patches, "and a class token" if class_tokens else ""], layers, "embedding")


def pooling(mode: str, layers: Sequence[Layer]) -> Flow:
    """How an embedding model ends. It runs no pooler or head, even if its file has one."""
    projection = boxes.box("Projection", [boxes.widths(layers)], layers) if layers else None
    return chain(Node(f"{mode[0].upper()}{mode[1:]} pooling", shape="pill"), projection, port("Vector"))


def input_of(sheet: Sheet, first_layers: Sequence[Layer]) -> str:
    """What the first layers of a network take."""
    kernels, senses = kernels_in(first_layers), sheet.analysis.senses
    categories = {layer.group.component.category for layer in first_layers}
    if any(len(layer.shape) >= 4 and layer.shape[1] == _COLOURS for layer in kernels):
        return "Image or video" if any(len(layer.shape) == 5 for layer in kernels) else "Image"
    if "vision" in categories:
        return "Image"
    takes_sound = "audio" in categories or "audio" in senses or any(layer.shape[1] == 1 for layer in kernels)
    return (
        "Audio" if takes_sound and all(len(layer.shape) == 3 or "audio" in senses for layer in kernels) else "Input"
    )


class Heads:
    def __init__(self, sheet: Sheet, embedding: Node | None, vocabulary: int | None, is_tied: bool) -> None:
        self._sheet, self._embedding, self._vocabulary = sheet, embedding, vocabulary
        self._is_tied = is_tied and embedding is not None

    def draw(self, poolers: Sequence[Submodule], heads: Sequence[Submodule]) -> Flow | None:
        """Each with its output. None where there are none."""
        heads = [part for head in heads for part in (head.parts if head.name == "cls" else [head])]
        classes = str(self._sheet.analysis.checkpoint.config.get("architectures"))
        if "MaskedLM" in classes and not heads:  # Such a head has layers of its own, so this file lacks it.
            self._is_tied = False
        pooled = named(heads, _READ_THE_POOLER) if poolers else []
        if any(word in classes for word in _DOES_NOT_POOL):
            poolers, pooled = [], []
        is_sure = (
            any(word in classes for word in _POOLS) or not named(pooled, "classifier") or named(poolers, "pre_.*")
        )
        branches = [*self._unpooled(without(heads, pooled)), self._pooled(poolers, pooled, bool(is_sure))]
        return side_by_side(*branches) if any(branches) else None

    def _pooled(self, poolers: Sequence[Submodule], heads: Sequence[Submodule], is_sure: bool) -> Flow | None:
        if not poolers:
            return None
        if not is_sure:  # A tagger has the same tensors, and never runs its pooler.
            return chain(
                boxes.box("Pooler and classifier", [], layers_in([*poolers, *heads]), "output"), port("Labels")
            )
        pooler = boxes.box("Pooler", [boxes.widths(layers_in(poolers))], layers_in(poolers), "output")
        return chain(pooler, self._head(heads) if heads else port("Vector"))

    def _unpooled(self, heads: Sequence[Submodule]) -> list[Flow]:
        """Heads of known purposes stand side by side. The rest may follow one another, so they share a box."""
        apart = [head for head in heads if any(head.is_named(pattern) for pattern, _, _ in _HEADS[:-1])]
        rest = without(heads, apart)
        if len(apart) >= _MOST_HEADS:
            apart, rest = [], list(heads)
        first = [self._tied(rest)] if self._is_tied else [self._head(rest)] if rest else []
        return first + [self._head([head]) for head in apart]

    def _head(self, modules: Sequence[Submodule]) -> Flow:
        layers = layers_in(modules)
        known = [(title, output) for pattern, title, output in _HEADS if named(modules, pattern)]
        title, output = known[0] if len(known) == 1 else ("Heads" if modules[1:] else "Head", "Output")
        if named(modules, ".*lm_head") or (
            self._vocabulary and any(layer.rows == self._vocabulary for layer in layers)
        ):
            title, output = "Output head", "Logits"
        elif title == "Head" and any(layer.has("attention", "query", "key") for layer in layers):
            title, output = "Attention pooling", "Vector"
        elif title == "Head" and not self._vocabulary and named(modules, "head"):
            title, output = "Classifier", "Labels"
        if output == "Labels" and any(layer.rows == 1 for layer in layers):
            output = "Score"
        return chain(boxes.box(title, [boxes.widths(layers)], layers, "output"), port(output))

    def _tied(self, modules: Sequence[Submodule]) -> Flow:
        assert self._embedding
        layers = layers_in(modules)
        own = [layer for layer in layers if layer.name.buffer != COPY and layer.shape[:1] != (self._vocabulary,)]
        shared = [layer for layer in layers if layer not in own]
        has_transform = any(len(layer.shape) > 1 for layer in own)
        transform = boxes.box("Head transform", [boxes.widths(own)], own, "output") if has_transform else None
        head = boxes.box("Output head", ["uses the token embedding's matrix"], shared, "output")
        return chain(transform, head, port("Logits")).plus([Edge(self._embedding, head, "tie")])
