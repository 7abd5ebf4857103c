"""A model's tensors sorted into components, stacks and groups, each tensor with its plain name."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tensordoc.analysis.structure.components import Component
from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.names import Name
from tensordoc.analysis.structure.vocabulary import Terms
from tensordoc.model import NO_DETAILS, Tensor

elements_of = attrgetter("elements")


class Group(NamedTuple):
    id: str  # blk.1
    title: str  # Block 1
    component: Component
    stack: str | None  # blk; None outside a stack, and for a block with no number
    number: int | None
    stack_id: str  # what all the groups of one stack share, and no other has
    form: int  # the same for the blocks of a stack that have the same names
    variant: int  # the same for neighbouring blocks whose tensors also have the same types and shapes
    terms: Terms  # of its title, without the number
    label: str  # how its tensors' labels begin
    tensors: list[Tensor]
    endings: list[str]  # of each tensor's name, after the block or component
    names: dict[str, Name]  # by ending

    @property
    def elements(self) -> int:
        return sum(map(elements_of, self.tensors))

    @property
    def noun(self) -> str:
        """Returns the group's title without its number."""
        return self.title if self.number is None else english(self.terms)

    @property
    def own_terms(self) -> Terms:
        """Returns the group's terms that its component does not account for."""
        return tuple(term for term in self.terms if term not in self.component.terms)

    def members(self) -> Iterator[tuple[Tensor, Name]]:
        return zip(self.tensors, map(self.names.__getitem__, self.endings), strict=True)

    def label_of(self, text: str) -> str:
        return f"{self.label} {text}".strip()


class Series(NamedTuple):
    """A series is the tensors of one stack whose names end alike.

    Passes that loop over series are quick on any model.
    """

    group: Group  # the first that has one
    ending: str
    name: Name
    tensors: list[Tensor]
    batches: list[tuple[Tensor, ...]]  # the same tensors, in runs that have one type, shape and size


class Module(NamedTuple):
    name: str
    group: Group
    meaning: Name  # of its first tensor
    parts: dict[str, Tensor]


class Structure:
    def __init__(self, groups: list[Group], has_details: bool = False) -> None:
        self.groups = groups
        self._has_details = has_details

    @cached_property
    def series(self) -> list[Series]:
        all_series: list[Series] = []
        for groups in self.stacks:
            found: dict[tuple[str, Name], Series] = {}
            for run in runs_of(groups):
                first, own = run[0], []
                for ending in first.endings:
                    name = first.names[ending]
                    if (ending, name) not in found:
                        found[ending, name] = Series(group=first, ending=ending, name=name, tensors=[], batches=[])
                    own.append(found[ending, name])
                for _, alike in groupby(run, attrgetter("variant")):
                    columns = zip(*(group.tensors for group in alike), strict=True)
                    for series, column in zip(own, columns, strict=True):
                        series.tensors.extend(column)
                        series.batches.append(column)
            all_series += found.values()
        return all_series

    @cached_property
    def stacks(self) -> list[list[Group]]:
        """Returns the groups of each stack. A group that is in none stands alone."""
        stacks: dict[str, list[Group]] = defaultdict(list)
        for group in self.groups:
            stacks[group.stack_id].append(group)
        return list(stacks.values())

    @cached_property
    def tensors(self) -> list[Tensor]:
        """The tensors come in the file's order."""
        return sorted((tensor for group in self.groups for tensor in group.tensors), key=attrgetter("id"))

    @cached_property
    def detailed(self) -> list[Tensor]:
        """Returns the tensors of which their file says more than a name, a type and a shape."""
        groups = self.groups if self._has_details else ()
        return [tensor for group in groups for tensor in group.tensors if tensor.details != NO_DETAILS]

    @cached_property
    def parts(self) -> set[str]:
        return {series.name.part for series in self.series}

    @cached_property
    def modules(self) -> list[Module]:
        """Returns every module that has a tensor with a known suffix."""
        modules: dict[str, Module] = {}
        for group in self.groups:
            for (tensor, name), ending in zip(group.members(), group.endings, strict=True):
                if name.part:
                    path = module_path(tensor, ending, name)
                    if path not in modules:
                        modules[path] = Module(name=path, group=group, meaning=name, parts={})
                    modules[path].parts[name.part] = tensor
        return list(modules.values())

    @cached_property
    def module_names(self) -> set[str]:
        return {module.name for module in self.modules}

    def with_main_called(self, terms: Terms) -> "Structure":
        groups = [
            group._replace(component=group.component._replace(terms=terms))
            if group.component.category == "main"
            else group
            for group in self.groups
        ]
        return Structure(groups, self._has_details)

    def select(self, wanted: Callable[[str], object]) -> "Structure":
        groups = []
        forms: dict[tuple[int, ...], int] = {}  # Blocks that were alike may keep different tensors.
        for group in self.groups:
            if kept := [n for n, tensor in enumerate(group.tensors) if wanted(tensor.name)]:
                tensors, endings = [group.tensors[n] for n in kept], [group.endings[n] for n in kept]
                form = forms.setdefault((group.form, *kept), len(forms))
                groups.append(group._replace(form=form, tensors=tensors, endings=endings))
        return Structure(groups, self._has_details)


def runs_of(stack: list[Group]) -> list[list[Group]]:
    """Groups a stack's blocks, so that those with the same names are together."""
    runs: dict[int, list[Group]] = defaultdict(list)
    for group in stack:
        runs[group.form].append(group)
    return list(runs.values())


def module_path(tensor: Tensor, ending: str, name: Name) -> str:
    """Returns the name of the module that holds a tensor, or "" if none does."""
    if not name.part:
        return tensor.path.rpartition(".")[0]
    path = tensor.path
    return (path[: len(path) - len(ending)] + name.module).rstrip(".")
