"""How a model is built, in a sentence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis import Analysis
from tensordoc.identity import anatomy
from tensordoc.identity.anatomy import Layer, width_of
from tensordoc.identity.hyperparameters import Hyperparameters
from tensordoc.identity.towers import Tower
from tensordoc.structure.components import OUTSIDE_THE_FLOW, Component
from tensordoc.structure.english import mid_sentence
from tensordoc.structure.flow import is_bare, is_stage
from tensordoc.structure.groups import Group, runs_of

_MOST_STACKS = 3
_NOTABLE_SHARE = 0.1
_RECURRENT = {
    "linear_attention": "linear attention",
    "time_mixing": "time-mixing",
    "state_space": "a state-space layer",
    "lstm": "an LSTM",
    "mlstm": "an mLSTM",
    "gru": "a GRU",
    "recurrent": "a recurrent layer",
}


class _AlikeBlocks(NamedTuple):
    """Blocks that have the same layers."""

    blocks: int
    layers: list[Layer]


class _Clause(NamedTuple):
    words: str
    blocks: int | None = None  # that it holds for, if not all

    def __str__(self) -> str:
        return self.words if self.blocks is None else f"{self.words} in {self.blocks:,} of them"


def how_it_is_built(analysis: Analysis) -> str:
    """Without its full stop; "" where there is nothing to say."""
    stacks = [
        stack
        for stack in analysis.structure.stacks
        if stack[0].stack is not None and stack[0].component.category not in OUTSIDE_THE_FLOW and not is_bare(stack)
    ]
    main = analysis.design.main
    own = next((stack for stack in stacks if stack[0].stack_id == main.stack), None)
    core = [stack for stack in stacks if stack[0].component.category in ("main", "part")] or stacks
    if own and _is_minor(own, core) and (sentence := _by_component(analysis)):
        return sentence
    if own is None or _follows_stages(analysis, own, core):
        if len({stack[0].component for stack in core}) > 2:
            return _by_component(analysis) or _several(analysis, core)
        if len(core) != 1:
            return _several(analysis, core) or _by_component(analysis)
        own = core[0]
    if "stage" in own[0].terms:
        return _several(analysis, [own])
    tower = next((each for each in (main, *analysis.design.towers) if each.stack == own[0].stack_id), None)
    forms = [
        _AlikeBlocks(blocks=len(run), layers=anatomy.layers_of(run[0], analysis.checkpoint, analysis.packing))
        for run in runs_of(own)
    ]
    clauses = [*_mixers(forms, tower), *_windows(tower), *_feed_forward(forms, tower)]
    if not clauses:
        return _several(analysis, [own])
    is_plain = len(clauses) == 2 and all(clause.blocks is None for clause in clauses)
    phrases = list(map(str, clauses))
    contents = " and ".join(phrases) if is_plain else wording.clauses(phrases)
    link = "the latter with" if tower and _has_unlike_encoder(analysis, tower) else "with"
    return f"{_owner(own[0], stacks)} has {_blocks(analysis, own, tower)}, {link} {contents}"


def _is_minor(stack: list[Group], core: Sequence[list[Group]]) -> bool:
    """Whether it is too small a part of a model of many stacks to stand for it."""
    return len(core) > _MOST_STACKS and _elements(stack) < _NOTABLE_SHARE * sum(map(_elements, core))


def _elements(stack: list[Group]) -> int:
    return sum(group.elements for group in stack)


def _follows_stages(analysis: Analysis, stack: list[Group], core: Sequence[list[Group]]) -> bool:
    """Whether it decodes for an encoder of stages that is no backbone. It does not stand for the model then."""
    if "decoder" not in stack[0].terms or any(tower.role == "encoder" for tower in analysis.design.towers):
        return False
    return any(other[0].terms == ("encoder", "stage") for other in core)


def _has_unlike_encoder(analysis: Analysis, tower: Tower) -> bool:
    own = tower.hyperparameters
    encoders = [each.hyperparameters for each in analysis.design.towers if each.role == "encoder"]
    is_unlike = any(each.layers and (each.width, each.heads) != (own.width, own.heads) for each in encoders)
    return tower.role == "decoder" and is_unlike


def _owner(group: Group, stacks: Sequence[list[Group]]) -> str:
    """It, or Its language model where there are other towers."""
    component = group.component
    is_alone = all(stack[0].component == component for stack in stacks)
    if is_alone or component.category == "part" or "main" in component.terms or not component.terms:
        return "It"
    return f"Its {mid_sentence(component.terms)}"


def _blocks(analysis: Analysis, stack: list[Group], tower: Tower | None) -> str:
    """6 encoder blocks and 6 decoder blocks of width 512"""
    figures = tower.hyperparameters if tower else None
    count = figures.layers if figures and figures.layers else len(stack)
    width = _one_width(analysis, [stack]) if not figures or not figures.width else figures.width
    of_width = f" of width {width:,}" if width else ""
    encoder = next((each.hyperparameters for each in analysis.design.towers if each.role == "encoder"), None)
    if not encoder or not encoder.layers or not tower or tower.role != "decoder":
        return wording.counted(count, "block") + of_width
    first = wording.counted(encoder.layers, "encoder block")
    if encoder.width and encoder.width != width:
        first += f" of width {encoder.width:,}"
    return f"{first} and {wording.counted(count, 'decoder block')}{of_width}"


def _one_width(analysis: Analysis, stacks: Sequence[list[Group]]) -> int | None:
    widths = {
        width_of(anatomy.layers_of(group, analysis.checkpoint, analysis.packing))
        for stack in stacks
        for group in (stack[0], stack[-1])
    }
    return widths.pop() if len(widths) == 1 else None


def _several(analysis: Analysis, stacks: Sequence[list[Group]]) -> str:
    """19 blocks and 38 single-stream blocks"""
    sizes = {stack[0].stack_id: _elements(stack) for stack in stacks}
    notable = [stack for stack in stacks if sizes[stack[0].stack_id] >= _NOTABLE_SHARE * max(sizes.values())]
    if len(stacks) > 1 and all(map(is_stage, stacks)):
        return f"It has {len(stacks)} stages, of {wording.some([str(len(stack)) for stack in stacks], 8)} blocks"
    if not notable or len(notable) > _MOST_STACKS:
        return ""
    counts = [wording.counted(len(stack), mid_sentence(stack[0].terms)) for stack in notable]
    width = _one_width(analysis, notable)
    return f"It has {wording.some(counts)}" + (f", of width {width:,}" if width else "")


def _by_component(analysis: Analysis) -> str:
    """Most of its parameters are in its decoder (66%) and its encoder (34%)"""
    counts: Counter[Component] = Counter()
    for group in analysis.structure.groups:
        counts[group.component] += analysis.packing.parameters_in(group.tensors) or 0
    whole = analysis.totals.parameters or 0
    largest = {
        component: count
        for component, count in counts.most_common(_MOST_STACKS)
        if component.category not in ("main", *OUTSIDE_THE_FLOW) and count > _NOTABLE_SHARE * whole
    }
    if len(largest) < 2 or not whole or 2 * sum(largest.values()) <= whole:
        return ""
    shares = [f"its {mid_sentence(component.terms)} ({count / whole:.0%})" for component, count in largest.items()]
    return f"Most of its parameters are in {wording.some(shares)}"


def _in_area(layers: Sequence[Layer], area: str) -> list[Layer]:
    return [layer for layer in layers if layer.area == area]


def _where(words: str, count: int, total: int) -> _Clause:
    return _Clause(words, blocks=None if count == total else count)


def _mixers(forms: list[_AlikeBlocks], tower: Tower | None) -> Iterator[_Clause]:
    counts: Counter[str] = Counter()
    figures = tower.hyperparameters if tower else None
    for form in forms:
        if recurrent := _in_area(form.layers, "recurrent"):
            counts[_RECURRENT[anatomy.recurrent_design(recurrent)]] += form.blocks
        if attention := _in_area(form.layers, "attention"):
            counts[_attention(attention, figures)] += form.blocks
    for words, count in counts.most_common(2):
        yield _where(words, count, sum(form.blocks for form in forms))


def _windows(tower: Tower | None) -> Iterator[_Clause]:
    windowed = [block for block in tower.blocks if block.window] if tower else []
    if tower and windowed:
        kind = "sliding" if windowed[0].attention == "sliding" else "fixed"
        yield _where(f"a {kind} window of {windowed[0].window:,} tokens", len(windowed), len(tower.blocks))


def _attention(layers: list[Layer], figures: Hyperparameters | None) -> str:
    design = anatomy.attention_design(layers, figures)
    heads, shared = anatomy.head_counts(figures)
    words = mid_sentence((design, "attention")) if design else "self-attention"
    if not heads:
        return words
    sharing = f" sharing {shared:,}" if design in ("grouped_query", "multi_query") and shared else ""
    return f"{words} ({wording.counted(heads, 'head')}{sharing})"


def _feed_forward(forms: list[_AlikeBlocks], tower: Tower | None) -> Iterator[_Clause]:
    figures = tower.hyperparameters if tower else None
    if routed := [form for form in forms if _in_area(form.layers, "expert")]:
        experts = anatomy.expert_count(_in_area(routed[0].layers, "expert"), figures)
        words = wording.counted(experts, "expert") if experts else "routed experts"
        if figures and figures.experts_used:
            words += f" ({figures.experts_used:,} used for each token)"
        yield _where(words, sum(form.blocks for form in routed), sum(form.blocks for form in forms))
    elif dense := [layer for form in forms for layer in _in_area(form.layers, "feed_forward")]:
        yield _Clause("a gated feed-forward network" if anatomy.is_gated(dense) else "a feed-forward network")
