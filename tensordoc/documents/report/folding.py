"""Showing identical blocks once, and a block's identical experts once, without hiding what differs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.groups import Group, Structure, module_path
from tensordoc.analysis.structure.names import Name
from tensordoc.analysis.structure.vocabulary import Terms
from tensordoc.model import Tensor
from tensordoc.numbering import braced, fold_names, pattern_of, repeat_in

_MOST_ADDED_CHARACTERS = 30
_shape, _type = attrgetter("shape"), attrgetter("type")


class Fold(NamedTuple):
    """A fold holds the tensors of one row: a column for each of a block's copies, with an item for each block."""

    name: str  # model.layers.{3-60}.mlp.experts.{0-255}.up_proj.weight
    module: str  # the same without its suffix
    label: str
    module_label: str
    meaning: Name
    columns: list[Sequence[Tensor]]

    @property
    def first(self) -> Tensor:
        return self.columns[0][0]

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for column in self.columns for tensor in column]


class Run(NamedTuple):
    """A run is several blocks that are alike, or one group that is not folded."""

    groups: list[Group]
    title: str
    name: str  # model.layers.{3-60}
    folds: list[Fold]


def unfolded(structure: Structure, sort_names: bool) -> list[Run]:
    return [_run([group], sort_names, fold_repeats=False) for group in structure.groups]


def folded(structure: Structure, sort_names: bool) -> list[Run]:
    return [run for stack in structure.stacks for run in _folded_stack(stack, sort_names)]


def unfolded_model(structure: Structure, sort_names: bool) -> list[Run]:
    """Only the state of its training is folded, which has a slot for each of the model's tensors."""
    of_training = [stack for stack in structure.stacks if stack[0].component.is_training_state]
    groups = [group for group in structure.groups if not group.component.is_training_state]
    runs = [_run([group], sort_names, fold_repeats=False) for group in groups]
    return runs + [run for stack in of_training for run in _folded_stack(stack, sort_names)]


def _folded_stack(stack: list[Group], sort_names: bool) -> list[Run]:
    alike: dict[frozenset[object], list[Group]] = defaultdict(list)
    for _, neighbours in groupby(stack, attrgetter("form", "variant")):
        first, *others = neighbours
        alike[frozenset(zip(first.endings, map(_shape, first.tensors), strict=True))] += [first, *others]
    return [_run(groups, sort_names, fold_repeats=True) for groups in alike.values()]


def _run(groups: list[Group], sort_names: bool, fold_repeats: bool) -> Run:
    first = groups[0]
    title, name, label = first.title, first.id, first.label
    is_training_state = first.component.is_training_state
    if len(groups) > 1:
        numbers = [group.number or 0 for group in groups]
        title = label = f"{first.noun}s {wording.ranges(numbers)}"
        if is_training_state:  # Its slots lie far apart, and each row's name lists them.
            label = first.noun
        name = first.id.rstrip("0123456789") + braced(numbers)
    columns = dict(
        zip(first.endings, zip(*(_ordered_like(first, group) for group in groups), strict=True), strict=True)
    )

    repeats: dict[object, list[tuple[str, re.Match[str] | None]]] = defaultdict(list)
    for ending, column in columns.items():
        match = repeat_in(ending) if fold_repeats else None
        key = (match[1], ending[match.end() :], column[0].shape, *map(_type, column)) if match else ending
        repeats[key].append((ending, match))

    folds = []
    for members in repeats.values():
        ending, match = members[0]
        tensor, meaning = columns[ending][0], first.names[ending]
        path, module = tensor.path, module_path(tensor, ending, meaning)
        terms = meaning.terms
        if match and len(members) > 1:
            copies = [int(other[2]) for _, other in members if other]
            start, end = (len(path) - len(ending) + position for position in match.span(2))
            path, module = (whole[:start] + braced(copies) + whole[end:] for whole in (path, module))
            terms = _with_range(terms, first.names[members[1][0]].terms, copies)
        if len(groups) > 1:
            cut = len(tensor.path) - len(ending)
            path, module = name + path[cut:], name + module[cut:]
        columns_of_fold: list[Sequence[Tensor]] = [columns[ending] for ending, _ in members]
        if tensor.details.alias or columns_of_fold[-1][-1].details.alias:
            path = _stored_names(columns_of_fold, may_be_long=is_training_state)
        folds.append(
            Fold(
                name=path,
                module=module,
                label=f"{label} {meaning.label(terms)}".strip(),
                module_label=f"{label} {english(terms)}".strip(),
                meaning=meaning,
                columns=columns_of_fold,
            )
        )
    if sort_names:
        folds.sort(key=lambda fold: wording.natural_key(fold.first.path))
    return Run(groups, title, name, folds)


def _stored_names(columns: list[Sequence[Tensor]], may_be_long: bool) -> str:
    """Folds names that say nothing of their blocks, as in onnx::MatMul_{787,800}."""
    names = [tensor.name for column in columns for tensor in column]
    folded_name = fold_names(names) if len(set(map(pattern_of, names))) == 1 else ""
    if folded_name and (may_be_long or len(folded_name) <= len(names[0]) + _MOST_ADDED_CHARACTERS):
        return folded_name
    return wording.some(names, 1)


def _ordered_like(first: Group, group: Group) -> list[Tensor]:
    if group.endings == first.endings:
        return group.tensors
    by_ending = dict(zip(group.endings, group.tensors, strict=True))
    return [by_ending[ending] for ending in first.endings]


def _with_range(terms: Terms, others: Terms, numbers: list[int]) -> Terms:
    """Puts the range of numbers where the names of two copies differ."""
    for position, (term, other) in enumerate(zip(terms, others, strict=False)):
        if term != other and position:
            return (
                *terms[: position - 1],
                f"{terms[position - 1]}s",
                wording.ranges(numbers),
                *terms[position + 1 :],
            )
    return terms
