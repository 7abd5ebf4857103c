"""The two ends of a network: its input with its embeddings, and its heads with their outputs."""

from collections.abc import Sequence

from tensordoc import wording
from tensordoc.analysis.blocks.layers import Layer, kernels_in
from tensordoc.analysis.network.last_layers import head_of
from tensordoc.analysis.network.tree import Submodule, layers_in, named, without
from tensordoc.documents.diagram import boxes
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.knowledge import module_names as names
from tensordoc.knowledge.buffers import COPY
from tensordoc.knowledge.heads import HEADS_BY_NAME
from tensordoc.render.drawing.graph import Edge, Flow, Node, chain, port, side_by_side

_COLOURS = 3
_MOST_HEADS = 3


def table(title: str, noun: str, layers: Sequence[Layer]) -> Node:
    """Makes the box of an embedding table, with a detail such as "49,152 tokens x 576"."""
    shapes = {layer.shape[-2:] for layer in layers if layer.shape[1:]}
    is_one_table = len(shapes) == 1 and not kernels_in(layers) and all(len(each.shape) < 4 for each in layers)
    rows, columns = shapes.pop() if is_one_table else (0, 0)
    detail = f"{wording.counted(rows, noun)} {boxes.TIMES} {columns:,}" if rows else ""
    return boxes.box(title, [detail], layers, "embedding")


def positions(modules: Sequence[Submodule]) -> list[Node]:
    types = [module for module in modules if module.is_named(names.TOKEN_TYPES)]
    found = (("Position embedding", "position", without(modules, types)), ("Token-type embedding", "type", types))
    return [table(title, noun, layers_in(own)) for title, noun, own in found if own]


def stem(modules: Sequence[Submodule], class_tokens: Sequence[Submodule]) -> Node:
    layers = layers_in([*modules, *class_tokens])
    kernels = kernels_in(layers)
    if not named(modules, names.PATCHES):
        return boxes.convolutions(layers, "" if named(modules, names.CONVOLUTIONS) else "Stem")
    patches = f"{boxes.kernel_of(kernels[0])} patches → {kernels[0].shape[0]:,}" if len(kernels) == 1 else ""
    return boxes.box("Patch embedding", [patches, "and a class token" if class_tokens else ""], layers, "embedding")


def pooling(mode: str, layers: Sequence[Layer]) -> Flow:
    """Draws how an embedding model ends. It runs no pooler or head, even if its file has one."""
    projection = boxes.box("Projection", [boxes.widths(layers)], layers) if layers else None
    return chain(Node(f"{mode[0].upper()}{mode[1:]} pooling", shape="pill"), projection, port("Vector"))


def input_of(sheet: Sheet, first_layers: Sequence[Layer]) -> str | None:
    """Returns what the first layers of a network take, where that can be told."""
    kernels, senses = kernels_in(first_layers), sheet.analysis.senses
    categories = {layer.group.component.category for layer in first_layers}
    if any(len(layer.shape) >= 4 and layer.shape[1] == _COLOURS for layer in kernels):
        return "Image or video" if any(len(layer.shape) == 5 for layer in kernels) else "Image"
    if "vision" in categories:
        return "Image"
    takes_sound = "audio" in categories or "audio" in senses or any(layer.shape[1] == 1 for layer in kernels)
    return "Audio" if takes_sound and all(len(layer.shape) == 3 or "audio" in senses for layer in kernels) else None


class Heads:
    def __init__(self, sheet: Sheet, embedding: Node | None, vocabulary: int | None, is_tied: bool) -> None:
        self._sheet, self._embedding, self._vocabulary = sheet, embedding, vocabulary
        self._is_tied = is_tied and embedding is not None

    def draw(self, poolers: Sequence[Submodule], heads: Sequence[Submodule]) -> Flow | None:
        """Draws each head with its output. Returns None where there is nothing to draw."""
        heads = [
            part for head in heads for part in (head.parts if head.is_named(names.HOLDER_OF_HEADS) else [head])
        ]
        traits = self._sheet.analysis.class_traits
        if "masked" in traits and not heads:  # Such a head has layers of its own, so this file lacks it.
            self._is_tied = False
        pooled = named(heads, names.READS_THE_POOLER) if poolers else []
        if "tags" in traits:
            poolers, pooled = [], []
        is_sure = (
            "pools" in traits or not named(pooled, names.MAY_SKIP_THE_POOLER) or named(poolers, names.ALWAYS_POOLS)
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
        apart = [head for head in heads if any(map(head.is_named, HEADS_BY_NAME))]
        rest = without(heads, apart)
        if len(apart) >= _MOST_HEADS:
            apart, rest = [], list(heads)
        first = [self._tied(rest)] if self._is_tied else [self._head(rest)] if rest else []
        return first + [self._head([head]) for head in apart]

    def _head(self, modules: Sequence[Submodule]) -> Flow:
        layers = layers_in(modules)
        head = head_of(self._sheet.analysis, modules, self._vocabulary)
        return chain(boxes.box(head.title, [boxes.widths(layers)], layers, "output"), port(head.output))

    def _tied(self, modules: Sequence[Submodule]) -> Flow:
        assert self._embedding
        layers = layers_in(modules)
        own = [layer for layer in layers if layer.name.buffer != COPY and layer.shape[:1] != (self._vocabulary,)]
        shared = [layer for layer in layers if layer not in own]
        has_transform = any(len(layer.shape) > 1 for layer in own)
        transform = boxes.box("Head transform", [boxes.widths(own)], own, "output") if has_transform else None
        head = boxes.box("Output head", ["uses the token embedding's matrix"], shared, "output")
        head.borrowed = self._embedding.tensors
        return chain(transform, head, port("Logits")).plus([Edge(self._embedding, head, "tie")])
