"""A model as the tree of modules that its names spell out."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.blocks.block import Block, Wiring
from tensordoc.analysis.blocks.layers import Layer, with_outputs_first
from tensordoc.analysis.identity.stack import Stack
from tensordoc.knowledge import module_names as names
from tensordoc.wording import natural_key

_DEEPEST = 24


class OpenBlock(NamedTuple):
    block: Block
    wiring: Wiring
    layers: dict[str, Layer]  # by their names within it

    def pick(self, names: Sequence[str]) -> list[Layer]:
        return [self.layers[name] for name in names if name in self.layers]


class Submodule:
    """A submodule holds all the layers at and below one module."""

    def __init__(
        self, name: str, members: list[tuple[list[str], Layer]], parent: "Submodule | None" = None
    ) -> None:
        """Each member has what is left of its path below this module."""
        self.name, self._members, self.parent = name, members, parent
        self.layers = [layer for _, layer in members]

    @cached_property
    def children(self) -> list["Submodule"]:
        by_name: dict[str, list[tuple[list[str], Layer]]] = defaultdict(list)
        for path, layer in self._members:
            if path:
                by_name[path[0]].append((path[1:], layer))
        return [Submodule(name, by_name[name], self) for name in sorted(by_name, key=natural_key)]

    @cached_property
    def parts(self) -> list["Submodule"]:
        """Returns the module's children. Any weights of its own come first, as one more module of the same name."""
        own = [(path, layer) for path, layer in self._members if not path]
        return [Submodule(self.name, own, self), *self.children] if own else self.children

    @property
    def inner_layers(self) -> list[Layer]:
        """Returns the layers with their names relative to this module."""
        return [layer._replace(module=".".join(path)) for path, layer in self._members]

    @cached_property
    def size(self) -> int:
        return sum(layer.parameters or 0 for layer in self.layers) or len(self.layers)

    @property
    def number(self) -> int | None:
        """Returns the number at the end of the module's name: both `layer3` and `3` give 3."""
        found = re.search(r"([0-9]{1,9})[a-z]?$", self.name)
        return int(found[1]) if found else None

    @property
    def is_numbered(self) -> bool:
        return self.name[-1:].isdecimal()

    @property
    def is_list(self) -> bool:
        """A module is a list if it holds only numbered modules."""
        return bool(self.children) and all(child.is_named("[0-9]{1,9}") for child in self.children)

    @cached_property
    def has_blocks(self) -> bool:
        return any(layer.group.number is not None for layer in self.layers)

    @cached_property
    def is_norm(self) -> bool:
        return all(layer.area == "norm" for layer in self.layers)

    def only(self, is_wanted: Callable[[Layer], bool]) -> "Submodule":
        return Submodule(self.name, [member for member in self._members if is_wanted(member[1])], self.parent)

    def has_layer(self, layer_id: str) -> bool:
        return any(layer.name.layer == layer_id for layer in self.layers)

    def is_named(self, pattern: str) -> bool:
        return re.fullmatch(pattern, self.name.lower()) is not None


def tree_of(analysis: Analysis) -> Submodule:
    layers = [
        with_outputs_first(layer._replace(group=group))
        for stack in analysis.shapes.by_id.values()
        if stack.groups[0].component.is_in_flow
        for group in stack.groups
        for layer in stack.layers_in(group)
        if group.tensors[layer.positions[0]].elements
    ]
    return Submodule("", [(_steps(layer.path), layer) for layer in layers])


def _steps(path: str) -> list[str]:
    return [step for step in path.replace("/", ".").split(".", _DEEPEST) if step]


def layers_in(modules: Iterable[Submodule]) -> list[Layer]:
    return [layer for module in modules for layer in module.layers]


def size_of(modules: Sequence[Submodule]) -> int:
    return sum(module.size for module in modules)


def named(modules: Iterable[Submodule], pattern: str) -> list[Submodule]:
    return [module for module in modules if module.is_named(pattern)]


def without(modules: Iterable[Submodule], *taken: Sequence[Submodule]) -> list[Submodule]:
    left_out = {module for group in taken for module in group}
    return [module for module in modules if module not in left_out]


def inner_blocks(stage: Submodule) -> list[Submodule]:
    lists = [each for each in (stage, *named(stage.children, names.INNER_LISTS)) if each.is_list]
    blocks = lists[0].children if lists else named(stage.children, names.INNER_BLOCKS)
    return [block for block in blocks if len(block.layers) > 2]


def stack_of(analysis: Analysis, module: Submodule) -> Stack | None:
    """Returns the stack whose blocks are exactly this module's children, if there is one."""
    stack = analysis.shapes.by_id[module.layers[0].group.stack_id]
    is_whole = module.is_list and len(module.children) == len(stack.groups)
    return stack if is_whole and stack.path.rpartition(".")[2] == module.name else None
