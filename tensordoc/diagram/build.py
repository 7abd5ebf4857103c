"""A whole model as a diagram: its components in their usual order, with arrows only where that order is known."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from tensordoc import wording
from tensordoc.analysis import Analysis
from tensordoc.blocks.layers import Layer, add, layers_of, parameters_of
from tensordoc.diagram import boxes, ends
from tensordoc.diagram.boxes import Givens
from tensordoc.diagram.figure import Box, Diagram, Link, Panel, Region, Tier
from tensordoc.diagram.stacks import panels_of
from tensordoc.structure import flow
from tensordoc.structure.components import OUTSIDE_THE_FLOW, Component
from tensordoc.structure.english import in_sentence_case, mid_sentence
from tensordoc.structure.flow import FlowStep, Phase, Rank, is_bare
from tensordoc.structure.groups import Group

Item = TypeVar("Item", Tier, Panel, Region)
_MOST_PARTS, _MOST_STACKS, _MOST_ITEMS = 10, 12, 48
_NOTABLE_SHARE = 0.1  # of a component, for something with no known place to cast doubt on the order of the rest
_CLOSED = ("vae", "audio_vae", "vocoder")  # Beside a denoiser, their many stages would crowd it out.
_SIDES = ("encoder", "decoder")
_USUAL = "The wiring is not read from the file: arrows show the usual order of these layers."
_UNKNOWN = "The wiring is not read from the file, and the order of these parts is not known."


class _Placed(NamedTuple):
    step: FlowStep | None
    items: Sequence[Tier | Panel]


def draw_model(analysis: Analysis) -> Diagram:
    by_component: dict[Component, list[list[Group]]] = defaultdict(list)
    for stack in analysis.structure.stacks:
        by_component[stack[0].component].append(stack)
    drawer = _Drawer(analysis)
    ranked: list[tuple[Rank | None, Region]] = []
    for component, stacks in list(by_component.items())[:_MOST_PARTS]:
        if component.category not in OUTSIDE_THE_FLOW:
            ranked += drawer.parts(component, stacks, is_alone=len(by_component) == 1)
    parts = _within_bounds(_in_order([(rank, part) for rank, part in ranked if part.items]), len(by_component))
    return Diagram(parts=tuple(parts), caption=_USUAL if any(map(_has_arrow, parts)) else _UNKNOWN)


def _has_arrow(part: Region) -> bool:
    links = [part.link]
    for item in part.items:
        links.append(item.link)
        if isinstance(item, Panel):
            links += [tier.link for tier in item.tiers]
    return "follows" in links


class _Drawer:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._design, self._tensors = analysis, analysis.design, analysis.checkpoint.tensors
        self._layers_of = partial(layers_of, checkpoint=analysis.checkpoint, counts=analysis.packing.parameters)
        self._towers = {tower.stack: tower for tower in (*self._design.towers, self._design.main)}

    def parts(
        self, component: Component, stacks: list[list[Group]], is_alone: bool
    ) -> list[tuple[Rank | None, Region]]:
        """The main component falls in two where other components hold the stacks between its ends."""
        if component.category in _CLOSED and not is_alone:
            return [(flow.rank_of(component), self._closed(component, stacks))]
        bases = [stack[0] for stack in stacks if stack[0].id == component.id and stack[0].number is None]
        blocks = [stack for stack in stacks if stack[0] not in bases]
        placed = self._stacks(blocks)
        tower = next(
            (self._towers[stack[0].stack_id] for stack in blocks if stack[0].stack_id in self._towers), None
        )
        givens = Givens(figures=tower.hyperparameters if tower else None)
        loose = [layer for base in bases for layer in self._layers_of(base)]
        if component.category == "projector" and not blocks and loose:
            projector = ends.projector(loose)._replace(title=in_sentence_case(component.terms))
            return [(Rank.BRIDGE, Region(title="", parameters=None, items=(Tier((projector,), ""),)))]
        placed += _ends(loose, givens)
        has_head = self._design.main.stack is None or any(layer.name.layer == "output" for layer in loose)
        if tower is self._design.main and tower.hyperparameters.tied_embeddings and not has_head:
            placed.append(_Placed(FlowStep(half=1, phase=Phase.OUTPUT), [Tier((ends.TIED_HEAD,))]))

        has_body = any(each.step is None or each.step.phase < Phase.PROJECTOR for each in placed[: len(blocks)])
        if component.category != "main" or has_body or is_alone:
            title = "" if is_alone else in_sentence_case(component.terms)
            return [(flow.rank_of(component), _part(title, placed))]
        before = [each for each in placed if each.step and each.step.phase < Phase.BODY]
        after = [each for each in placed if each.step and each.step.phase >= Phase.BODY]
        aside = _part("", [each for each in placed if not each.step])
        is_notable = (aside.parameters or 0) > _NOTABLE_SHARE * sum(tensor.elements for tensor in self._tensors)
        return [
            (Rank.BEFORE, _part("", before)),
            (Rank.AFTER, _part("", after)),
            (None if is_notable else Rank.ASIDE, aside),
        ]

    def _closed(self, component: Component, stacks: list[list[Group]]) -> Region:
        """Its encoder and its decoder as a box each."""
        sides: dict[str, list[Layer]] = defaultdict(list)
        for group in (group for stack in stacks for group in stack):
            for layer in self._layers_of(group):
                sides[next((side for side in _SIDES if side in (*group.terms, *layer.terms)), "")].append(layer)
        found = tuple(boxes.contents(side.capitalize(), sides[side]) for side in _SIDES if side in sides)
        everything = [layer for layers in sides.values() for layer in layers]
        items = (Tier(found or (boxes.contents("Layers", everything),), ""),) if everything else ()
        return Region(title=in_sentence_case(component.terms), parameters=parameters_of(everything), items=items)

    def _stack(self, stack: list[Group]) -> Sequence[Tier | Panel]:
        if is_bare(stack):
            layers = [layer for group in stack for layer in self._layers_of(group)]
            return [Tier((ends.chain(layers, stack[0].own_terms),))] if layers else []
        return panels_of(self._analysis, self._analysis.shapes.by_id[stack[0].stack_id])

    def _stacks(self, stacks: list[list[Group]]) -> list[_Placed]:
        largest = sorted(stacks, key=lambda stack: len(stack) * stack[-1].elements, reverse=True)
        placed = []
        for stack in stacks:
            if any(stack is other for other in largest[:_MOST_STACKS]):
                panels = self._stack(stack)
                step = flow.step_of_stack(stack[0].own_terms) or (
                    FlowStep(0, Phase.BODY) if len(stacks) == 1 else None
                )
                if panels:  # A stack of empty tensors has nothing to draw.
                    placed.append(_Placed(step, panels))
        if left_out := largest[_MOST_STACKS:]:
            names = wording.some([mid_sentence(stack[0].own_terms) for stack in left_out])
            rest = Box(
                title=wording.counted(len(left_out), "more stack"),
                details=(names,),
                area="other",
                group=left_out[0][0].id,
            )
            placed.append(_Placed(None, [Tier((rest,))]))
        return placed


def _ends(layers: list[Layer], givens: Givens) -> list[_Placed]:
    by_step: dict[FlowStep | None, list[Layer]] = defaultdict(list)
    for layer in layers:
        by_step[flow.step_of_layer(layer.name)].append(layer)
    return [
        _Placed(step, [ends.tier_of(step.phase, members, givens) if step else Tier((boxes.others(members),))])
        for step, members in by_step.items()
    ]


def _parameters(items: Sequence[Tier | Panel]) -> int | None:
    return add(
        item.parameters if isinstance(item, Panel) else sum(box.parameters or 0 for box in item.boxes)
        for item in items
    )


def _part(title: str, placed: list[_Placed]) -> Region:
    known = sorted((each for each in placed if each.step), key=lambda each: each.step or FlowStep(0, Phase.BODY))
    unknown = [item for each in placed if not each.step for item in each.items]
    whole = _parameters([item for each in placed for item in each.items])
    is_doubtful = (_parameters(unknown) or 0) > _NOTABLE_SHARE * (whole or 0)
    items: list[Tier | Panel] = []
    for position, each in enumerate(known):
        link = "" if not position else _link(known[position - 1].step, each.step)
        if link and _is_another_input(each):
            link = "beside"
        items += _unlinked(each.items) if is_doubtful else [each.items[0]._replace(link=link), *each.items[1:]]
    for each in placed:
        items += [] if each.step else _unlinked(each.items)
    return Region(title=title, parameters=whole, items=tuple(items))


def _unlinked(items: Sequence[Tier | Panel]) -> list[Tier | Panel]:
    """Stacks with no known place may take turns with others, as SegFormer's patch embeddings do with its stages."""
    return [item._replace(link="") if item.link == "follows" else item for item in items]


def _is_another_input(placed: _Placed) -> bool:
    """Positions are added to what comes before them. Other embeddings, such as the time's, start afresh."""
    tier = placed.items[0]
    is_embeddings = placed.step is not None and placed.step.phase == Phase.EMBEDDINGS
    return (
        is_embeddings
        and isinstance(tier, Tier)
        and not any(box.layer == "embedding.position" for box in tier.boxes)
    )


def _link(earlier: object, later: object) -> Link:
    return "beside" if earlier == later else "follows"


def _in_order(ranked: list[tuple[Rank | None, Region]]) -> list[Region]:
    """One component with no known place may lie between any two, so then there are no arrows."""
    known = sorted(((rank, part) for rank, part in ranked if rank is not None), key=lambda pair: pair[0])
    unknown = [part._replace(link="") for rank, part in ranked if rank is None]
    parts = []
    for position, (rank, part) in enumerate(known):
        link = "" if unknown or not position else _link(known[position - 1][0], rank)
        parts.append(part._replace(link="" if rank == Rank.ASIDE else link))
    return parts + unknown


def _within_bounds(parts: list[Region], components: int) -> list[Region]:
    room, kept = _MOST_ITEMS, []
    for part in parts:
        if len(part.items) > max(room, 1):
            rest = Box(title=f"{len(part.items) - max(room, 0):,} more parts", details=("not drawn",), area="other")
            part = part._replace(items=(*part.items[: max(room, 0)], Tier((rest,), "")))
        room -= len(part.items)
        kept.append(part)
    if components > _MOST_PARTS:
        rest = Box(
            title=wording.counted(components - _MOST_PARTS, "more component"), details=("not drawn",), area="other"
        )
        kept.append(Region(title="", parameters=None, items=(Tier((rest,), ""),), link=""))
    return kept
