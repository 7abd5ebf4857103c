"""Which files are quants of one model."""

from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.analysis.identity.quantisation import file_label
from tensordoc.analysis.identity.stated_names import stated_names
from tensordoc.analysis.sizes.totals import Share
from tensordoc.documents.card.entries import CardEntry
from tensordoc.documents.report.outline import outline


class _Build(NamedTuple):
    """A build is what the quants of one model have in common."""

    format: str
    architecture: str
    parameters: int | None  # None where a shard is missing
    outline: tuple[str, ...]
    block_elements: int | None  # of the first block, unless its weights are packed


class _Quant(NamedTuple):
    label: str
    has_importance_matrix: bool
    types: tuple[Share, ...]


class _Profile(NamedTuple):
    """A profile is all that tells a file's model from another's. It is worked out once for each file."""

    names: frozenset[tuple[str, str]]  # where each comes from, and the name
    build: _Build
    quant: _Quant
    folder: str
    has_label_in_name: bool


class _Model:
    """Files with equal profiles count as one here, so a new file is not compared with each of them."""

    def __init__(self) -> None:
        self.entries: list[CardEntry] = []
        self.folders: set[str] = set()
        self._names: dict[str, str] = {}
        self._profiles: set[_Profile] = set()

    def takes(self, new: _Profile) -> bool:
        for source, name in new.names:
            if self._names.get(source, name) != name:
                return False
        for own in self._profiles:
            if _are_the_same_quant(own, new) or not _are_built_alike(own.build, new.build):
                return False
        return True

    def add(self, entry: CardEntry, profile: _Profile) -> None:
        self.entries.append(entry)
        self.folders.add(profile.folder)
        self._names.update(profile.names)
        self._profiles.add(profile)


def by_model(entries: Sequence[CardEntry]) -> list[list[CardEntry]]:
    models: list[_Model] = []
    for entry in entries:
        profile = _profile_of(entry)
        homes = [model for model in models if model.takes(profile)]
        if not homes:
            homes = [_Model()]
            models += homes
        nearby = [model for model in homes if profile.folder in model.folders]
        (nearby or homes)[0].add(entry, profile)
    return [model.entries for model in models]


def _profile_of(entry: CardEntry) -> _Profile:
    report, analysis = entry.report, entry.analysis
    blocks = [group for group in analysis.structure.groups if group.stack is not None]
    return _Profile(
        names=frozenset(stated_names(report.checkpoint).items()),
        build=_Build(
            format=report.checkpoint.format,
            architecture=analysis.settings.architecture,
            parameters=None if report.totals.partial else report.totals.parameters or 0,
            outline=tuple(outline(analysis.structure)),
            block_elements=blocks[0].elements if blocks and not analysis.packing.scheme else None,
        ),
        quant=_Quant(entry.label, entry.has_importance_matrix, tuple(report.types)),
        folder=entry.folder,
        has_label_in_name=bool(file_label(report.checkpoint)),
    )


def _are_the_same_quant(first: _Profile, second: _Profile) -> bool:
    """Nobody publishes one quant of one model twice, so two files of the same quant hold different weights."""
    if first.has_label_in_name and first.folder == second.folder:
        return False  # Their names say that they are one model, in two versions of a recipe.
    return bool(first.quant.types) and first.quant == second.quant


def _are_built_alike(first: _Build, second: _Build) -> bool:
    """Quants may differ by a tied output matrix, so the blocks decide and not the number of parameters."""
    if (first.format, first.architecture) != (second.format, second.architecture):
        return False
    if first.parameters is None or second.parameters is None or first.parameters == second.parameters:
        return True
    return bool(first.outline) and (first.outline, first.block_elements) == (second.outline, second.block_elements)
