"""The tensor tables of a report: one section for each group, or for each run of blocks that are alike."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import cycle
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from tensordoc import limits, wording
from tensordoc.analysis.adapters.adapted_modules import AdaptedModule
from tensordoc.analysis.structure.components import Component
from tensordoc.analysis.structure.groups import Group
from tensordoc.analysis.structure.vocabulary import Terms
from tensordoc.distinct import distinct
from tensordoc.documents.report.chapters import ANCHORS
from tensordoc.documents.report.folding import Fold, Run
from tensordoc.documents.report.glossary import entries_for
from tensordoc.documents.report.trainable_rows import standing
from tensordoc.model import Tensor, TinyValues
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.weights.stats import Stats

if TYPE_CHECKING:
    from tensordoc.weights.statistics import Measurements

_MOST_VALUES = 6
_bytes = attrgetter("bytes")
# No group may take the anchor of a report's chapter, nor of the page around it.
_RESERVED = {*ANCHORS, "models", "filter", "filter-count", "content"}
_NOT_IN_ANCHOR = re.compile(r"[^A-Za-z0-9_-]")


class TypeUse(NamedTuple):
    name: str
    blocks: str  # "" where every block has this type
    block_count: int
    bits: float | None
    bytes: int  # of one tensor
    is_unknown: bool = False  # It is packed, and how is not known. Otherwise no bits means no elements.


class TensorRow(NamedTuple):
    anchor: str
    id: int  # of the first tensor that it stands for
    name: str
    label: str
    hint: str
    copies: int  # in each block
    tensors: int  # in all
    elements: int  # of one tensor
    shape: tuple[int, ...]
    true_shape: tuple[int, ...] | None  # where the file records that it refolded the tensor
    types: list[TypeUse]
    values: str
    stats: Stats | None  # None unless every tensor of the row was read
    folds: list[Fold]  # what it stands for


class ModuleRow(NamedTuple):
    anchor: str
    name: str
    label: str
    hint: str
    copies: int
    algorithm: str
    rank: str
    alpha: str
    scale: str
    elements: int  # of one module
    tensors: int  # in all
    folds: list[Fold]
    groups: Sequence[Group] = ()  # the blocks that it stands for

    @property
    def bytes(self) -> int:
        return sum(tensor.bytes for fold in self.folds for tensor in fold.tensors)


class Section(NamedTuple):
    anchor: str
    other_anchors: list[str]  # of the blocks that are folded into it
    title: str
    name: str
    blocks: int
    elements: int  # of all its blocks
    percent: float
    bits_per_weight: float | None
    modules: list[ModuleRow]
    rows: list[TensorRow]

    @property
    def has_values(self) -> bool:
        return any(row.values for row in self.rows)


class ModuleListing(NamedTuple):
    name: str  # "" for the keys that belong to no module
    label: str
    rows: list[TensorRow]


class Tables:
    """This makes rows and sections from folds. No two rows get the same anchor."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        groups: Sequence[Group],
        tiny_values: TinyValues,
        parameters: Mapping[int, int | None],
        measured: "Measurements | None",
    ) -> None:
        self._checkpoint = checkpoint
        self._tiny_values = tiny_values
        self._parameters = parameters
        self._measured = measured
        self.group_anchors = group_anchors(groups)
        self._taken = set(self.group_anchors.values())

    def section(
        self,
        run: Run,
        total_elements: int,
        adapted: Mapping[int, AdaptedModule],
        with_modules: bool,
        with_rows: bool,
    ) -> Section:
        """`adapted` is by tensor id. The tensors of an adapter that belong to no module always get rows."""
        in_modules = [fold for fold in run.folds if fold.first.id in adapted] if with_modules else []
        modules = [self._module_row(folds, run, adapted) for folds in _by_module(in_modules).values()]
        rows = [
            self.row(fold, run)
            for fold in run.folds
            if with_rows or (with_modules and fold.first.id not in adapted)
        ]
        elements = sum(group.elements for group in run.groups)
        weights = elements
        if self._parameters:
            counts = [self._parameters.get(t.id, t.elements) for group in run.groups for t in group.tensors]
            weights = 0 if None in counts else sum(filter(None, counts))
        size = sum(sum(map(_bytes, group.tensors)) for group in run.groups)
        if self._checkpoint.traits.has_details:
            size -= sum(t.bytes for group in run.groups for t in group.tensors if t.details.tied_to)
        if run.groups[0].component.is_training_state:
            weights = elements
        anchor, *others = (self.group_anchors[group.id] for group in run.groups)
        return Section(
            anchor=anchor,
            other_anchors=others,
            title=run.title,
            name=run.name,
            blocks=len(run.groups),
            elements=elements,
            percent=wording.percent_of(elements, total_elements),
            bits_per_weight=8 * size / weights if weights else None,
            modules=modules,
            rows=rows,
        )

    def listing(self, runs: Iterable[Run]) -> list[ModuleListing]:
        modules, loose = [], []
        for run in runs:
            for name, folds in _by_module(run.folds).items():
                rows = [self.row(fold, run) for fold in folds]
                if name:
                    modules.append(ModuleListing(name, folds[0].module_label, rows))
                else:
                    loose += rows
        return [*modules, ModuleListing("", "", loose)] if loose else modules

    def row(self, fold: Fold, run: Run) -> TensorRow:
        tensor, traits, true_shape = fold.first, self._checkpoint.traits, None
        shape = tensor.shape + (1,) * (traits.shown_dimensions - len(tensor.shape))
        if traits.innermost_first:
            recorded = self._checkpoint.torch_shape(tensor)[::-1]
            true_shape = recorded if recorded != tensor.shape else None
        stats = None
        if self._measured:
            found = [self._measured.stats.get(member.id) for member in fold.tensors]
            stats = None if None in found else Stats.merge(filter(None, found))
        return TensorRow(
            anchor=self._anchor("t", tensor.name),
            id=tensor.id,
            name=fold.name,
            label=wording.spelled(fold.label) + ("" if traits.is_file else _standing(fold, run)),
            hint=_hint(fold.meaning.terms),
            copies=len(fold.columns),
            tensors=len(fold.columns) * len(run.groups),
            elements=tensor.elements,
            shape=shape,
            true_shape=true_shape,
            types=self._types(fold.columns[0], run.groups),
            values=self._values_text(fold, run),
            stats=stats,
            folds=[fold],
        )

    def parts_of(self, module: ModuleRow) -> list[tuple[object, ...]]:
        """Returns the tensors of a module, in the form that `foldsOf` in html/entries.js reads."""
        parts: list[tuple[object, ...]] = []
        for fold in module.folds:
            types = [(use.name, use.bytes, use.blocks) for use in self._types(fold.columns[0], module.groups)]
            name, label = _abridged(fold.name, module.name), _abridged(wording.spelled(fold.label), module.label)
            parts.append((name, label, wording.shape(fold.first.shape), fold.first.elements, types))
        return parts

    def _anchor(self, letter: str, name: str) -> str:
        anchor = row_anchor(letter, name, self._taken)
        self._taken.add(anchor)
        return anchor

    def _types(self, column: Sequence[Tensor], groups: Sequence[Group]) -> list[TypeUse]:
        blocks: dict[str, list[int]] = defaultdict(list)
        examples = {}
        for tensor, group in zip(column, groups, strict=True):
            blocks[tensor.type].append(group.number or 0)
            examples[tensor.type] = tensor
        uses = []
        for name, tensor in examples.items():
            counted = self._parameters.get(tensor.id, tensor.elements)
            weights = None if counted is None else counted or tensor.elements
            where = wording.ranges(blocks[name]) if len(blocks) > 1 else ""
            uses.append(
                TypeUse(
                    name=name,
                    blocks=where,
                    block_count=len(blocks[name]),
                    bits=8 * tensor.bytes / weights if weights else None,
                    bytes=tensor.bytes,
                    is_unknown=counted is None,
                )
            )
        return uses

    def _values_text(self, fold: Fold, run: Run) -> str:
        if not self._tiny_values or fold.first.elements >= limits.TINY_BELOW:
            return ""
        found = [self._tiny_values.get(tensor.id) for tensor in fold.tensors]
        texts = [", ".join(map(_value_text, values)) if values else "not read" for values in found]
        return _by_block(texts, run) if any(found) else ""

    def _module_row(self, folds: list[Fold], run: Run, adapted: Mapping[int, AdaptedModule]) -> ModuleRow:
        members = [adapted[tensor.id] for tensor in folds[0].tensors if tensor.id in adapted]

        def listed(values: Iterable[float | None], missing: str) -> str:
            return _by_block([missing if value is None else wording.number(value, 4) for value in values], run)

        first = folds[0]
        is_unread = "alpha" in members[0].module.parts and members[0].scale is None and members[0].has_scale
        return ModuleRow(
            anchor=self._anchor("m", members[0].module.name),
            name=first.module,
            label=first.module_label,
            hint=_hint(first.meaning.terms),
            copies=len(first.columns),
            algorithm=", ".join(dict.fromkeys(member.algorithm for member in members)),
            rank=listed((member.rank for member in members), "unknown" if "up" in members[0].module.parts else "-"),
            alpha=listed((member.alpha for member in members), "unknown" if is_unread else "-"),
            scale=listed((member.scale for member in members), "unknown" if members[0].has_scale else "-"),
            elements=sum(fold.first.elements for fold in folds),
            tensors=len(first.tensors) * len(folds),
            folds=folds,
            groups=run.groups,
        )


def joined(sections: Sequence[Section], component: Component) -> Section:
    """Joins the sections of a component into one."""
    first, *others = sections
    elements = sum(section.elements for section in sections)
    bits = sum(section.elements * (section.bits_per_weight or 0) for section in sections)
    return first._replace(
        other_anchors=[
            *first.other_anchors,
            *(a for other in others for a in (other.anchor, *other.other_anchors)),
        ],
        title=component.title,
        name=component.id,
        blocks=1,
        elements=elements,
        percent=sum(section.percent for section in sections),
        bits_per_weight=bits / elements if elements else None,
        rows=[row for section in sections for row in section.rows],
    )


def row_anchors(rows: Iterable[TensorRow | ModuleRow]) -> dict[int, str]:
    """Maps each tensor's id to the anchor of the last of these rows that shows it."""
    return {tensor.id: row.anchor for row in rows for fold in row.folds for tensor in fold.tensors}


def _abridged(text: str, start: str) -> str:
    """Puts a tilde for a start that the row shows already. Whole names would double the size of a page."""
    return f"~{text.removeprefix(start)}" if text.startswith(start) else text


def _by_module(folds: Iterable[Fold]) -> dict[str, list[Fold]]:
    modules: dict[str, list[Fold]] = defaultdict(list)
    for fold in folds:
        modules[fold.module].append(fold)
    return modules


def _standing(fold: Fold, run: Run) -> str:
    """Returns a remark such as " [frozen in 0-3]", to follow the label of a tensor in memory."""
    texts = [standing(tensor) for tensor in fold.tensors]
    return f" [{_by_block([text or 'trainable' for text in texts], run)}]" if any(texts) else ""


def _by_block(texts: list[str], run: Run) -> str:
    """Takes a text for each of a fold's tensors, and says which blocks have it, as in "1 in 0-1, 3; 2 in 2"."""
    blocks: dict[str, list[int]] = defaultdict(list)
    for text, group in zip(texts, cycle(run.groups)):
        blocks[text].append(group.number or 0)
    if len(blocks) > _MOST_VALUES:
        return f"{len(blocks):,} different values, such as {texts[0]}"
    if len(blocks) == 1 or len(run.groups) == 1:
        return "; ".join(blocks)
    return "; ".join(f"{text} in {wording.ranges(numbers)}" for text, numbers in blocks.items())


@lru_cache(maxsize=1024)  # Every block asks again.
def _hint(terms: Terms) -> str:
    return " ".join(f"{entry.name}: {entry.meaning}" for entry in entries_for(terms)[:2])


def _value_text(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"


def group_anchors(groups: Sequence[Group]) -> dict[str, str]:
    """Maps each group's id to an anchor that no other group or chapter has."""
    ids = [group.id for group in groups]
    anchors = distinct((_NOT_IN_ANCHOR.sub("_", name) for name in ids), "{}-{}", _RESERVED)
    return dict(zip(ids, anchors, strict=True))


def row_anchor(letter: str, name: str, taken: set[str]) -> str:
    """Returns an anchor that is not taken. The letter is t for a tensor and m for a module."""
    anchor = f"{letter}-{_NOT_IN_ANCHOR.sub('_', name)}"
    return f"{anchor}-{len(taken)}" if anchor in taken else anchor
