"""Finding the stacks of repeated blocks, from the names alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from tensordoc.analysis.structure.components import component_of
from tensordoc.analysis.structure.suffixes import split_suffix
from tensordoc.knowledge.tensor_parts import Suffixes
from tensordoc.model import Tensor
from tensordoc.wording import natural_key

# A number between separators, or glued to a word for a block. A UNet's middle block has no number.
# In VITS's norms_1.0, the first number only tells two stacks apart.
_MARK = re.compile(
    r"(?:(?<![^._/])(?<!norms_)(?<!norm_layers_)([0-9]{1,9})"
    r"|(?:(?<=block)|(?<=layer)|(?<=stage))([0-9]{1,9})(?![._/][0-9])"
    r"|(?<![^._/])mid(?:dle)?(?:_block|(?=[._](?:block|attn)_))(?![._](?:weight|bias)$))(?=[._/]|$)"
)
_BLOCK_WORD = re.compile(r"(?:blocks?|blks?|(?<!in_)(?<!out_)(?<!emb_)layers?|stages?|(?<![^._/])h)[._/]?$", re.I)
_NUMBERED_STAGE = r"(?:layer|stage)[0-9]\.$"
# What follows a stage's number: its own blocks' numbers, bare or after a word for them.
_INNER_BLOCK = r"\.((?:(?:\w+\.)?(?:block|layer)s?\.)?[0-9]{1,9})\.(.+)\.\w+$"
_ALWAYS_STACKED = ("optimizer_state.", "training_state.")  # so that their many slots or losses can be folded
_DEEPEST_MARK = 6
_SAMPLE = 64


class FoundBlock(NamedTuple):
    prefix: str  # model.layers.3
    stack: str | None  # model.layers; None for a middle block
    number: int | None
    tensors: list[Tensor]


def find_blocks(tensors: Iterable[Tensor], suffixes: Suffixes) -> tuple[list[FoundBlock], list[Tensor]]:
    """Returns the blocks, and the tensors that are in none."""
    blocks: list[FoundBlock] = []
    loose: list[Tensor] = []
    pending = [(tensors, 0, 1)]
    while pending:
        members, start, depth = pending.pop()
        for stem, candidates in _by_next_mark(members, start, loose).items():
            if _is_stack(stem, candidates, suffixes):
                blocks += candidates
            elif depth < _DEEPEST_MARK:
                pending += [(block.tensors, len(block.prefix), depth + 1) for block in candidates]
            else:
                loose += [tensor for block in candidates for tensor in block.tensors]
    return blocks, sorted(loose, key=attrgetter("id"))


def _by_next_mark(tensors: Iterable[Tensor], start: int, loose: list[Tensor]) -> dict[str, list[FoundBlock]]:
    by_prefix: dict[str, FoundBlock] = {}
    by_stack: dict[str, list[FoundBlock]] = defaultdict(list)
    # Neighbours mostly share a block, and startswith is far cheaper than a search.
    opening: tuple[str, ...] = ()
    members: list[Tensor] = []
    for tensor in tensors:
        name = tensor.name
        if not name.startswith(opening):
            mark = _MARK.search(name, start)
            if not mark:
                loose.append(tensor)
                continue
            prefix, stem, digits = name[: mark.end()], name[: mark.start()], mark[1] or mark[2]
            if prefix not in by_prefix:
                stack = stem.rstrip("._/") if digits else None
                by_prefix[prefix] = FoundBlock(
                    prefix=prefix, stack=stack, number=int(digits) if digits else None, tensors=[]
                )
                by_stack[stem if digits else prefix].append(by_prefix[prefix])
            members = by_prefix[prefix].tensors
            opening = (prefix + ".", prefix + "_") if mark[1] else ()
        members.append(tensor)
    return by_stack


def _is_stack(stem: str, blocks: list[FoundBlock], suffixes: Suffixes) -> bool:
    if component_of(blocks[0].tensors[0].name)[1] >= len(blocks[0].prefix):
        return False  # The number tells one text encoder from another.
    if blocks[0].number is None or _BLOCK_WORD.search(stem) or stem.startswith(_ALWAYS_STACKED):
        return True
    # Blocks repeat inner modules. The steps of a Sequential, like time_embed.0, hold only a weight and a bias.
    inner_modules = Counter(
        module
        for block in blocks[:_SAMPLE]
        for module in {
            split_suffix(tensor.name[len(block.prefix) :], suffixes)[0] for tensor in islice(block.tensors, _SAMPLE)
        }
        if any(map(str.isalpha, module))
    )
    is_stage_of_one = len(inner_modules) > 1 and re.search(_NUMBERED_STAGE, stem) is not None
    return is_stage_of_one or any(count > 1 for count in inner_modules.values())


def are_stages(blocks: list[FoundBlock]) -> bool:
    """Blocks are stages if each holds numbered blocks of its own.

    The numbered sublayers of a T5 block are not alike.
    """
    repeats = False
    for block in blocks[:_SAMPLE]:
        inner = _inner_blocks(block)
        if not inner:
            return False
        repeats = repeats or (len(inner) > 1 and inner[-1] == inner[-2] and len(inner[-1]) > 1)
    return repeats


def _inner_blocks(block: FoundBlock) -> list[set[str]]:
    """Returns the modules of each inner block, in order."""
    modules: dict[str, set[str]] = defaultdict(set)
    for tensor in block.tensors:
        if found := re.match(_INNER_BLOCK, tensor.name[len(block.prefix) :]):
            modules[found[1]].add(found[2])
    return [modules[path] for path in sorted(modules, key=natural_key)]
