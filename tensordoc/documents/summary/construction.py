"""How a model is built, in a sentence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.blocks.block import RECURRENT_DESIGNS, Block
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.identity.towers import Tower
from tensordoc.analysis.structure.components import COMPANIONS, Component
from tensordoc.analysis.structure.english import mid_sentence
from tensordoc.analysis.structure.flow import is_bare, is_stage

_MOST_STACKS = 3
_NOTABLE_SHARE = 0.1
_QUALIFIERS = {
    *("encoder", "decoder", "down", "up", "input", "output", "dense", "convolution", "vision", "text", "audio"),
    *("double_stream", "single_stream", "joint", "refiner", "temporal", "context"),
}


class _Clause(NamedTuple):
    words: str
    blocks: int | None = None  # that it holds for, if not all

    def __str__(self) -> str:
        return self.words if self.blocks is None else f"{self.words} in {self.blocks:,} of them"


def how_it_is_built(analysis: Analysis) -> str:
    """Returns a sentence without its full stop, or "" where there is nothing to say."""
    stacks = [stack for stack in analysis.shapes.by_id.values() if _is_of_blocks(stack)]
    core = [stack for stack in stacks if stack.category == "main"] or stacks
    own = next((stack for stack in stacks if stack.id == analysis.design.main.stack), None)
    if own and _is_minor(own, core) and (sentence := _by_component(analysis)):
        return sentence
    if own and not _only_decodes_stages(analysis, own, core):
        return _one_stack(analysis, own, stacks)
    if len(core) == 1:
        return _one_stack(analysis, core[0], stacks)
    if len({stack.groups[0].component for stack in core}) > 2:
        return _by_component(analysis) or _several(analysis, core)
    return _several(analysis, core) or _by_component(analysis)


def _is_of_blocks(stack: Stack) -> bool:
    return stack.groups[0].stack is not None and stack.groups[0].component.is_in_flow and not is_bare(stack.groups)


def _one_stack(analysis: Analysis, stack: Stack, stacks: Sequence[Stack]) -> str:
    tower = analysis.design.tower_of(stack)
    blocks = analysis.blocks_in(stack)[: tower.hyperparameters.layers if tower else None]  # without draft blocks
    clauses = [*_mixers(blocks), *_windows(blocks), *_feed_forward(blocks)]
    if not clauses or "stage" in stack.groups[0].terms:
        return _several(analysis, [stack])
    is_plain = len(clauses) == 2 and all(clause.blocks is None for clause in clauses)
    phrases = list(map(str, clauses))
    contents = " and ".join(phrases) if is_plain else wording.clauses(phrases)
    link = "the latter with" if tower and _has_unlike_encoder(analysis, tower) else "with"
    return f"{_owner(stack, stacks)} has {_blocks(analysis, stack, tower)}, {link} {contents}"


def _is_minor(stack: Stack, core: Sequence[Stack]) -> bool:
    """In a model of many stacks, a stack is minor if it is too small to stand for the model."""
    return len(core) > _MOST_STACKS and stack.elements < _NOTABLE_SHARE * sum(each.elements for each in core)


def _only_decodes_stages(analysis: Analysis, stack: Stack, core: Sequence[Stack]) -> bool:
    """A small decoder after an encoder of stages, as in GLPN, does not stand for the model."""
    if "decoder" not in stack.groups[0].terms or any(tower.role == "encoder" for tower in analysis.design.towers):
        return False
    return any(other.groups[0].terms == ("encoder", "stage") for other in core)


def _has_unlike_encoder(analysis: Analysis, tower: Tower) -> bool:
    own = tower.hyperparameters
    encoders = [each.hyperparameters for each in analysis.design.towers if each.role == "encoder"]
    is_unlike = any(each.layers and (each.width, each.heads) != (own.width, own.heads) for each in encoders)
    return tower.role == "decoder" and is_unlike


def _owner(stack: Stack, stacks: Sequence[Stack]) -> str:
    """Returns the sentence's subject: "It", or one such as "Its language model" where there are other towers."""
    component = stack.groups[0].component
    is_alone = all(other.groups[0].component == component for other in stacks)
    if is_alone or component.category == "part" or "main" in component.terms or not component.terms:
        return "It"
    return f"Its {mid_sentence(component.terms)}"


def _blocks(analysis: Analysis, stack: Stack, tower: Tower | None) -> str:
    """Counts the blocks for a sentence, as in "6 encoder blocks and 6 decoder blocks of width 512"."""
    count = (tower and tower.hyperparameters.layers) or len(stack.groups)
    width = (tower and tower.hyperparameters.width) or stack.width
    of_width = f" of width {width:,}" if width else ""
    encoder = next((each.hyperparameters for each in analysis.design.towers if each.role == "encoder"), None)
    if not encoder or not encoder.layers or not tower or tower.role != "decoder":
        return wording.counted(count, "block") + of_width
    first = wording.counted(encoder.layers, "encoder block")
    if encoder.width and encoder.width != width:
        first += f" of width {encoder.width:,}"
    return f"{first} and {wording.counted(count, 'decoder block')}{of_width}"


def _several(analysis: Analysis, stacks: Sequence[Stack]) -> str:
    """Describes several stacks, as in "It has 19 blocks and 38 single-stream blocks"."""
    stages = [stack for stack in stacks if is_stage(stack.groups)]
    if len(stages) > 1 and _hold_most(stages, stacks):
        depths = [str(len(stack.groups)) for stack in stages]
        if len(set(depths)) == 1:
            return f"It has {len(stages)} stages of {wording.counted(len(stages[0].groups), 'block')} each"
        return f"It has {len(stages)} stages, of {wording.some(depths, 8)} blocks"
    largest = max((stack.elements for stack in stacks), default=0)
    notable = [stack for stack in stacks if stack.elements >= _NOTABLE_SHARE * largest]
    notable = [
        stack for stack in notable if stack.elements == largest or set(stack.groups[0].terms[:-1]) <= _QUALIFIERS
    ]
    nouns = [_noun(stack) for stack in notable]
    if not 0 < len(set(nouns)) == len(nouns) <= _MOST_STACKS or not _stand_for_the_model(analysis, notable):
        return ""
    if len(notable) < len(stacks) and all(len(stack.groups) == 1 for stack in notable):
        return ""  # One large block among others is not the model's depth.
    counts = [wording.counted(len(stack.groups), noun) for stack, noun in zip(notable, nouns, strict=True)]
    # A convolutional block's channels change from layer to layer, so it has no one width.
    width, *other_widths = {stack.width if stack.areas & {"attention", "parallel"} else None for stack in notable}
    of_width = f"{',' if counts[1:] else ''} of width {width:,}" if width and not other_widths else ""
    return f"It has {wording.some(counts)}{of_width}"


def _hold_most(some: Sequence[Stack], stacks: Sequence[Stack]) -> bool:
    return 2 * sum(stack.elements for stack in some) > sum(stack.elements for stack in stacks)


def _stand_for_the_model(analysis: Analysis, stacks: Sequence[Stack]) -> bool:
    """Blocks give a model's depth only if they hold most of it, leaving out its two ends and its companions."""
    series = (
        each
        for stack in analysis.shapes.by_id.values()
        if stack in stacks or (stack.groups[0].component.is_in_flow and stack.category not in COMPANIONS)
        for each in stack.series
        if each.name.area not in ("embedding", "output")
    )
    return 2 * sum(stack.elements for stack in stacks) > sum(
        tensor.elements for each in series for tensor in each.tensors
    )


def _noun(stack: Stack) -> str:
    """Drops the words of a tensor's name that say nothing to a reader, so features.3 is just a block."""
    *qualifiers, noun = stack.groups[0].terms
    return mid_sentence((*(term for term in qualifiers if term in _QUALIFIERS), noun))


def _by_component(analysis: Analysis) -> str:
    """Returns a sentence such as "Most of its parameters are in its decoder (66%) and its encoder (34%)", or ""."""
    counts: Counter[Component] = Counter()
    for group in analysis.structure.groups:
        counts[group.component] += analysis.packing.parameters_in(group.tensors) or 0
    whole = analysis.totals.parameters or 0
    largest = {
        component: count
        for component, count in counts.most_common(_MOST_STACKS)
        if component.is_in_flow and component.category != "main" and count > _NOTABLE_SHARE * whole
    }
    if len(largest) < 2 or not whole or 2 * sum(largest.values()) <= whole:
        return ""
    shares = [f"its {mid_sentence(component.terms)} ({count / whole:.0%})" for component, count in largest.items()]
    return f"Most of its parameters are in {wording.some(shares)}"


def _where(words: str, count: int, blocks: Sequence[Block]) -> _Clause:
    return _Clause(words, blocks=None if count == len(blocks) else count)


def _mixers(blocks: Sequence[Block]) -> Iterator[_Clause]:
    attending = [block for block in blocks if block.attention]
    has_one_count = len({(block.heads, block.kv_heads) for block in attending}) == 1
    counts: Counter[str] = Counter()
    for block in blocks:
        if block.recurrent:
            counts[RECURRENT_DESIGNS[block.recurrent].phrase] += 1
        if block.attention:
            counts[_attention(block, with_heads=has_one_count)] += 1
    for words, count in counts.most_common(2):
        yield _where(words, count, blocks)


def _attention(block: Block, with_heads: bool) -> str:
    words = mid_sentence((block.attention_design, "attention")) if block.attention_design else "self-attention"
    if not (block.heads and with_heads):
        return words
    if block.attention_design in ("grouped_query", "multi_query"):
        return f"{words} ({block.heads:,} query heads, {wording.counted(block.kv_heads or 1, 'key-value head')})"
    return f"{words} ({wording.counted(block.heads, 'head')})"


def _windows(blocks: Sequence[Block]) -> Iterator[_Clause]:
    if windowed := [block for block in blocks if block.window]:
        kind = "sliding" if windowed[0].attention == "sliding" else "fixed"
        yield _where(f"a {kind} window of {windowed[0].window:,} tokens", len(windowed), blocks)


def _feed_forward(blocks: Sequence[Block]) -> Iterator[_Clause]:
    if routed := [block for block in blocks if block.expert]:
        count, *other_counts = {block.experts for block in routed}
        words = wording.counted(count, "expert") if count and not other_counts else "routed experts"
        if used := routed[0].experts_used:
            words += f" ({used:,} used for each token)"
        yield _where(words, len(routed), blocks)
    elif networks := [block.network for block in blocks if block.network]:
        is_gated = any(network.is_gated for network in networks)
        yield _Clause("a gated feed-forward network" if is_gated else "a feed-forward network")
