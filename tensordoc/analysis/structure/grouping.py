"""Sorting tensors into components, stacks and groups, and naming each group."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.structure import flow
from tensordoc.analysis.structure.components import (
    MAIN,
    Component,
    category_of_part,
    component_of,
    has_tower_letter,
)
from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.evidence import Evidence, gather
from tensordoc.analysis.structure.groups import Group, Structure
from tensordoc.analysis.structure.layer_ids import ModulePlace
from tensordoc.analysis.structure.names import Name, name_all
from tensordoc.analysis.structure.repetition import FoundBlock, are_stages, find_blocks
from tensordoc.analysis.structure.ties import mark_copies
from tensordoc.analysis.structure.vocabulary import Terms, Vocabulary, tidy, words_in
from tensordoc.distinct import distinct
from tensordoc.knowledge.areas import AREAS
from tensordoc.model import NO_DETAILS, Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.wording import natural_key

_BLOCK_NOUNS = (
    "block",
    "stage",
    "expert",
    "residual_block",
    "transformer_block",
    "attention_stage",
    "shared_expert",
)
_HEAD_TERMS = {"head", "heads", "classifier", "predictor"}
# A UNet's levels are called blocks whatever they hold, and heads stand side by side.
_NEVER_STAGES = {"down", "up", "input", "output", *_HEAD_TERMS}
_FIRST_FEW = 16
_storage = attrgetter("type", "shape", "bytes")
_NEVER_A_TRUNK = r"^(?:enc|dec|)$|(?:en|de)coder$"


def build_structure(checkpoint: Checkpoint, settings: Settings) -> Structure:
    if all(tensor.details is NO_DETAILS for tensor in checkpoint.tensors):
        return Structure(_groups(checkpoint, settings))
    # Tensors are sorted and read by their aliases, and then get their own names back.
    stored = checkpoint.tensors
    aliased = checkpoint._replace(tensors=tuple(tensor._replace(name=tensor.path) for tensor in stored))
    groups = [
        group._replace(tensors=[stored[each.id] for each in group.tensors]) for group in _groups(aliased, settings)
    ]
    return Structure(groups, has_details=True)


def _groups(checkpoint: Checkpoint, settings: Settings) -> list[Group]:
    evidence = gather(checkpoint, settings)
    context = {f"arch:{evidence.architecture_name}"}
    blocks, loose = find_blocks(checkpoint.tensors, evidence.suffixes)
    stacks: dict[str, list[FoundBlock]] = defaultdict(list)
    for block in blocks:
        stacks[block.prefix if block.stack is None else block.stack].append(block)
    placer = _Placer(stacks)
    groups: list[Group] = []
    taken: set[Terms] = set()
    for path in sorted(stacks, key=natural_key):
        component, start = placer.place(stacks[path][0].tensors[0].name)
        terms = _stack_terms(path[start:], stacks[path], component, context, literally=False)
        if terms in taken:
            terms = _stack_terms(path, stacks[path], component, context, literally=True)
        if terms in taken:
            terms = ("other", *terms)
        taken.add(terms)
        groups += _stack_groups(path, stacks[path], terms, component, context, evidence)

    bases: dict[Component, list[tuple[Tensor, str]]] = defaultdict(list)
    for tensor in loose:
        component, start = placer.place(tensor.name)
        bases[component].append((tensor, tensor.name[start:]))
    # An EMA copy borrows its names, so it comes last.
    for component in sorted(bases, key=lambda component: component.category == "ema"):
        groups.append(_base_group(component, bases[component], groups, context, evidence))

    mark_copies([group for group in groups if _is_base(group)], evidence)

    return _finish(_in_order_of_flow(groups))


def _in_order_of_flow(groups: list[Group]) -> list[Group]:
    """Each component's base comes before its stacks. What has no known place follows the main component."""
    order = {component: n for n, component in enumerate(dict.fromkeys(group.component for group in groups))}
    steps = {group.stack_id: flow.step_of_stack(group.own_terms) for group in groups if group.form == 0}
    has_own_body = any(
        group.component is MAIN and not _is_base(group) and not _is_head(steps[group.stack_id]) for group in groups
    )

    def place(group: Group) -> tuple[float, int, bool, flow.FlowStep]:
        step = steps[group.stack_id] or flow.FlowStep(half=1, phase=flow.Phase.UP)
        rank: float | None = flow.rank_of(group.component)
        if group.component is MAIN and not has_own_body:
            rank = -1 if _is_base(group) else flow.Rank.AFTER
        elif rank is None:
            rank = flow.Rank.DECODER + 0.5 if group.component.is_in_flow else math.inf
        return rank, order[group.component], not _is_base(group), step

    return sorted(groups, key=place)


def _is_head(step: flow.FlowStep | None) -> bool:
    return step is not None and step.phase >= flow.Phase.PROJECTOR


def _is_base(group: Group) -> bool:
    return group.id == group.component.id


class _Placer:
    """This adds to the known components those that this model's own stacks reveal, such as an encoder and a
    decoder.
    """

    def __init__(self, stack_paths: Iterable[str]) -> None:
        placed = [(*component_of(f"{path}."), path) for path in stack_paths]
        self._stacked = {path.partition(".")[0] for _, _, path in placed if has_tower_letter(path)}
        paths = [path[start:].split(".")[:-1] for component, start, path in placed if component is MAIN]
        firsts = {path[0] if path else "" for path in paths}
        # A name that every stack begins with, like `bert`, tells nothing apart.
        self._trunk = f"{paths[0][0]}." if len(firsts) == 1 and not re.search(_NEVER_A_TRUNK, min(firsts)) else ""
        if self._trunk:
            paths = [path[1:] for path in paths]
        parents = {path[0] if path else "" for path in paths}
        terms = {parent: Vocabulary({"@title"}).read(parent) or (parent,) for parent in parents}
        self._parts = {
            name: Component(id=name, terms=terms[name], category=category_of_part(name))
            for name in parents
            if name and len(parents) > 1
        }

    def place(self, name: str) -> tuple[Component, int]:
        component, start = component_of(name)
        if has_tower_letter(name) and name.partition(".")[0] not in self._stacked:
            component, start = MAIN, 0
        if component is not MAIN:
            return component, start
        if name.startswith(self._trunk, start):
            start += len(self._trunk)
        parent, dot, rest = name[start:].partition(".")
        if dot and parent in self._parts and rest not in ("weight", "bias"):
            return self._parts[parent], start + len(parent) + 1
        return MAIN, start


def _stack_groups(
    path: str, blocks: list[FoundBlock], terms: Terms, component: Component, context: set[str], evidence: Evidence
) -> list[Group]:
    context = context | {"@block", f"@{component.category}", *(f"in:{word}" for word in words_in([path]))}
    place = ModulePlace(noun=terms[-1], area=_area_of_stack(terms, component))
    noun = english(terms)
    forms: dict[tuple[str, ...], tuple[int, dict[str, Name]]] = {}  # Blocks with the same names are read once.
    groups: list[Group] = []
    in_order = sorted(blocks, key=lambda block: (block.number or 0, block.prefix))
    for variant, ((endings, _), run) in enumerate(groupby(in_order, _contents)):
        alike = list(run)
        tensors = alike[0].tensors
        # In a Sequential the names are alike whatever the steps are.
        key = (*endings, *(str(len(tensor.shape)) for tensor in tensors[:_FIRST_FEW]))
        if key not in forms:
            forms[key] = len(forms), name_all(dict(zip(endings, tensors, strict=True)), context, place, evidence)
        form, names = forms[key]
        for block in alike:
            title = noun if block.number is None else f"{noun} {block.number}"
            group = Group(
                id=block.prefix,
                title=title,
                component=component,
                stack=block.stack,
                number=block.number,
                stack_id=f"stack {path}",
                form=form,
                variant=variant,
                terms=terms,
                label=title,
                tensors=block.tensors,
                endings=endings,
                names=names,
            )
            groups.append(group)
    return groups


def _contents(block: FoundBlock) -> tuple[list[str], list[object]]:
    """Returns the ends of a block's names and how its tensors are stored. Blocks that agree are read only once."""
    cut = len(block.prefix)
    return [tensor.name[cut:] for tensor in block.tensors], list(map(_storage, block.tensors))


def _stack_terms(
    name: str, blocks: list[FoundBlock], component: Component, context: set[str], literally: bool
) -> Terms:
    """Returns what a stack's blocks are called. The stack's name is what follows the component's."""
    block = blocks[0]
    holds_blocks = any(
        tensor.name.startswith(".blocks.", len(block.prefix)) for tensor in block.tensors[:_FIRST_FEW]
    )
    vocabulary = Vocabulary(context | {"@title", f"@{component.category}", "@nested" if holds_blocks else ""})
    own = vocabulary.read_literally(name) if literally else vocabulary.read(name)
    if component.is_training_state:
        return (*component.terms, *own) if own[-1:] == ("slot",) else (*component.terms, *own, "item")
    if own[-2:-1] == ("block",) and own[-1].isdigit():  # norm_layers_1: the noun comes last, to take a plural.
        own = (*own[:-2], own[-1], "block")
    if not own or own[-1] not in _BLOCK_NOUNS:
        own += ("block",)
    is_one_layer = all(tensor.name[len(block.prefix) :] in (".weight", ".bias") for tensor in block.tensors)
    if is_one_layer and own[-1] == "block" and block.number is not None:
        own = (*own[:-1], "layer")
    elif own[-1] == "block" and _NEVER_STAGES.isdisjoint(own) and block.number is not None and are_stages(blocks):
        own = (*own[:-1], "stage")
    return tidy((*_opening_terms(component), *own))


def _area_of_stack(terms: Terms, component: Component) -> str:
    """A stack's own name counts: everything in `attentions.N` is attention."""
    if terms[-1] == "expert":
        return "expert"
    if len(terms) > 1 and (area := AREAS.get(terms[-2])):
        return area
    if "projector" in (component.category, *map(AREAS.get, terms)):
        return "projector"
    return "output" if _HEAD_TERMS.intersection(terms) else ""


def _base_group(
    component: Component,
    members: list[tuple[Tensor, str]],
    others: list[Group],
    context: set[str],
    evidence: Evidence,
) -> Group:
    tensors = [tensor for tensor, _ in members]
    endings = [ending for _, ending in members]
    if len(set(endings)) < len(endings):  # model.norm beside language_model.norm: the wrappers matter after all.
        endings = [tensor.name for tensor in tensors]
    names = name_all(
        dict(zip(endings, tensors, strict=True)),
        context | {"@top", f"@{component.category}"},
        ModulePlace(area="projector" if component.category == "projector" else ""),
        evidence,
    )
    if component.category == "ema":
        _name_after_originals(names, others)
    terms = _opening_terms(component)
    _drop_repeated_opening(names, terms)
    has_blocks = any(group.component == component for group in others)
    title = english((*terms, "base") if has_blocks or not terms else terms)
    return Group(
        id=component.id,
        title=title,
        component=component,
        stack=None,
        number=None,
        stack_id=f"base {component.category} {component.id}",
        form=0,
        variant=0,
        terms=terms,
        label=english(terms),
        tensors=tensors,
        endings=endings,
        names=names,
    )


def _name_after_originals(names: dict[str, Name], groups: list[Group]) -> None:
    """Stable Diffusion names its EMA copy after the model's own tensors, with the dots taken out."""
    for group in groups:
        place = group.terms if group.number is None else (*group.terms, str(group.number))
        for tensor, original in group.members():
            ending = tensor.name.removeprefix("model.").replace(".", "")
            if ending in names:
                names[ending] = names[ending]._replace(
                    terms=place + original.terms, layer=original.layer, remark=original.remark
                )


def _drop_repeated_opening(names: dict[str, Name], opening: Terms) -> None:
    """`tracker_model.tracker.weight` is not the tracker's tracker."""
    taken = {name.key for name in names.values()}
    for ending, name in names.items():
        if name.terms and name.terms[:1] == opening[-1:]:
            shorter = name._replace(terms=name.terms[1:])
            if (shorter.terms or shorter.part) and shorter.key not in taken:
                names[ending] = shorter


def _opening_terms(component: Component) -> Terms:
    return () if component is MAIN else component.terms


def _finish(groups: list[Group]) -> list[Group]:
    """Name the main component for what it is, and make ids and titles unique."""
    own = [group for group in groups if group.component is MAIN]
    one_of_each = {(group.stack_id, group.form): group for group in own}.values()
    terms = {term for group in one_of_each for name in group.names.values() for term in name.terms}
    main = MAIN
    if "token_embedding" in terms and any(group.stack for group in own):
        main = MAIN._replace(terms=("language_model",))
    ids = distinct((group.id for group in groups), "{}_{}")
    titles = distinct((group.title for group in groups), "{} ({})")
    return [
        group._replace(
            id=group_id,
            title=title,
            label=group.label if title == group.title else title,
            component=main if group.component is MAIN else group.component,
        )
        for group, group_id, title in zip(groups, ids, titles, strict=True)
    ]
