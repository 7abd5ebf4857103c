"""The tensor tables of a report: one section for each group, or for each run of blocks that are alike."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, cycle
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from tensordoc import limits, wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.distinct import distinct
from tensordoc.model import Tensor, TinyValues
from tensordoc.report.folding import Fold, Run
from tensordoc.structure.groups import Group
from tensordoc.structure.roles import terms_in
from tensordoc.weights.stats import Stats

if TYPE_CHECKING:
    from tensordoc.adapters.modules import AdaptedModule
    from tensordoc.weights.statistics import Measurements

# The anchors of a report's own sections, which no group may take.
SECTION_ANCHORS = (
    *("top", "findings", "about", "adapter", "training", "architecture", "memory", "structure", "types", "map"),
    *(
        "statistics",
        "landmarks",
        "metadata",
        "tensors",
        "modules",
        "offsets",
        "glossary",
        "models",
        "filter",
        "filter-count",
        "content",
    ),
)
_NOT_IN_ANCHOR = re.compile(r"[^A-Za-z0-9_-]")
_MOST_VALUES = 6
_bytes, _id = attrgetter("bytes"), attrgetter("id")


class TypeUse(NamedTuple):
    name: str
    blocks: str  # "" where every block has this type
    block_count: int
    bits: float | None


class Row(NamedTuple):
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
    rows: list[Row]

    @property
    def has_values(self) -> bool:
        return any(row.values for row in self.rows)


class ModuleListing(NamedTuple):
    name: str  # "" for the keys that belong to no module
    label: str
    rows: list[Row]


class Tables:
    """Makes rows and sections from folds, and remembers which row shows each tensor."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        groups: Sequence[Group],
        values: TinyValues,
        parameters: Mapping[int, int | None],
        measured: "Measurements | None",
    ) -> None:
        self._checkpoint, self._values, self._parameters, self._measured = checkpoint, values, parameters, measured
        ids = [group.id for group in groups]
        anchors = distinct((_NOT_IN_ANCHOR.sub("_", name) for name in ids), "{}-{}", SECTION_ANCHORS)
        self.group_anchors = dict(zip(ids, anchors, strict=True))
        self._taken = set(anchors)
        self._shown_in: list[tuple[Fold, str]] = []  # each fold, and the anchor of its row

    def section(
        self,
        run: Run,
        total_elements: int,
        adapted: "Mapping[int, AdaptedModule]",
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
        anchor, *others = (self.group_anchors[group.id] for group in run.groups)
        return Section(
            anchor,
            others,
            run.title,
            run.name,
            len(run.groups),
            elements,
            wording.percent_of(elements, total_elements),
            8 * size / weights if weights else None,
            modules,
            rows,
        )

    def listing(self, runs: Iterable[Run]) -> list[ModuleListing]:
        modules, loose = [], []
        for run in runs:
            for name, folds in _by_module(run.folds).items():
                rows = [self.row(fold, run) for fold in folds]
                if name:
                    modules.append(ModuleListing(name, folds[0].layer, rows))
                else:
                    loose += rows
        return modules + [ModuleListing("", "", loose)] * bool(loose)

    def row(self, fold: Fold, run: Run) -> Row:
        tensor, traits, true_shape = fold.first, self._checkpoint.traits, None
        shape = tensor.shape + (1,) * (traits.shown_dimensions - len(tensor.shape))
        if traits.innermost_first:
            recorded = self._checkpoint.torch_shape(tensor)[::-1]
            true_shape = recorded if recorded != tensor.shape else None
        stats = None
        if self._measured:
            found = [self._measured.stats.get(member.id) for member in fold.tensors]
            stats = None if None in found else Stats.merge(filter(None, found))
        return Row(
            self._anchor("t", tensor.name, [fold]),
            tensor.id,
            fold.name,
            fold.label,
            _hint(fold),
            len(fold.columns),
            len(fold.columns) * len(run.groups),
            tensor.elements,
            shape,
            true_shape,
            self._types(fold.columns[0], run.groups),
            self._values_text(fold, run),
            stats,
        )

    def row_anchors(self) -> dict[int, str]:
        """By tensor id, for the rows made so far."""
        anchors: dict[int, str] = {}
        for fold, anchor in self._shown_in:
            anchors.update(dict.fromkeys(map(_id, chain.from_iterable(fold.columns)), anchor))
        return anchors

    def _anchor(self, kind: str, name: str, folds: Iterable[Fold]) -> str:
        anchor = f"{kind}-{_NOT_IN_ANCHOR.sub('_', name)}"
        if anchor in self._taken:
            anchor = f"{anchor}-{len(self._taken)}"
        self._taken.add(anchor)
        self._shown_in += [(fold, anchor) for fold in folds]
        return anchor

    def _types(self, column: Sequence[Tensor], groups: Sequence[Group]) -> list[TypeUse]:
        blocks: dict[str, list[int]] = defaultdict(list)
        examples = {}
        for tensor, group in zip(column, groups, strict=True):
            blocks[tensor.type].append(group.number or 0)
            examples[tensor.type] = tensor
        uses = []
        for name, tensor in examples.items():
            weights = self._parameters.get(tensor.id) or tensor.elements
            where = wording.ranges(blocks[name]) if len(blocks) > 1 else ""
            uses.append(TypeUse(name, where, len(blocks[name]), 8 * tensor.bytes / weights if weights else None))
        return uses

    def _values_text(self, fold: Fold, run: Run) -> str:
        if not self._values or fold.first.elements >= limits.TINY_BELOW:
            return ""
        found = [self._values.get(tensor.id) for tensor in fold.tensors]
        texts = [", ".join(map(_value_text, values)) if values else "not read" for values in found]
        return _by_block(texts, run) if any(found) else ""

    def _module_row(self, folds: list[Fold], run: Run, adapted: "Mapping[int, AdaptedModule]") -> ModuleRow:
        members = [adapted[tensor.id] for tensor in folds[0].tensors if tensor.id in adapted]

        def listed(values: Iterable[float | None], missing: str) -> str:
            return _by_block([missing if value is None else wording.number(value, 4) for value in values], run)

        first = folds[0]
        is_unread = "alpha" in members[0].module.parts and members[0].scale is None and members[0].has_scale
        return ModuleRow(
            self._anchor("m", members[0].module.name, folds),
            first.module,
            first.layer,
            _hint(first),
            len(first.columns),
            ", ".join(dict.fromkeys(member.algorithm for member in members)),
            listed((member.rank for member in members), "-"),
            listed((member.alpha for member in members), "unknown" if is_unread else "-"),
            listed((member.scale for member in members), "unknown" if members[0].has_scale else "-"),
            sum(fold.first.elements for fold in folds),
            len(first.tensors) * len(folds),
        )


def _by_module(folds: Iterable[Fold]) -> dict[str, list[Fold]]:
    modules: dict[str, list[Fold]] = defaultdict(list)
    for fold in folds:
        modules[fold.module].append(fold)
    return modules


def _by_block(texts: list[str], run: Run) -> str:
    """`1 in 0-1, 3; 2 in 2`, from a text for each of a fold's tensors."""
    blocks: dict[str, list[int]] = defaultdict(list)
    for text, group in zip(texts, cycle(run.groups)):
        blocks[text].append(group.number or 0)
    if len(blocks) > _MOST_VALUES:
        return f"{len(blocks):,} different values, such as {texts[0]}"
    if len(blocks) == 1 or len(run.groups) == 1:
        return "; ".join(blocks)
    return "; ".join(f"{text} in {wording.ranges(numbers)}" for text, numbers in blocks.items())


def _hint(fold: Fold) -> str:
    return " ".join(f"{term.name}: {term.meaning}" for term in terms_in(fold.meaning.layer)[:2])


def _value_text(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"
