"""The functions of the public API."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import TensordocError
from tensordoc.loading.discover import load
from tensordoc.model import Finding, MetadataEntry, Tensor
from tensordoc.options import Detail, GroupBy, Options
from tensordoc.report.report import Report
from tensordoc.sizes.typed import budget_bytes

if TYPE_CHECKING:
    from tensordoc.catalogue.catalogue import Catalogue
    from tensordoc.comparison.comparison import Comparison

__all__ = [
    "Checkpoint",
    "Finding",
    "MetadataEntry",
    "Report",
    "Tensor",
    "describe",
    "diff",
    "list_models",
    "read",
    "read_all",
]

_Model = Checkpoint | str | os.PathLike[str]


def read_all(source: str | os.PathLike[str]) -> list[Checkpoint]:
    """Read the headers of every model in a file, folder, Hub repository or URL."""
    checkpoints = []
    for outcome in load([os.fspath(source)]):
        if isinstance(outcome, TensordocError):
            raise outcome
        checkpoints.append(outcome)
    return checkpoints


def read(source: str | os.PathLike[str]) -> Checkpoint:
    """Read the headers of one model, given its file, any shard, its index, its folder or its address."""
    return only(read_all(source))


def only(checkpoints: Sequence[Checkpoint]) -> Checkpoint:
    if len(checkpoints) != 1:
        paths = wording.some([checkpoint.path for checkpoint in checkpoints])
        raise TensordocError(f"found {len(checkpoints)} models where one is needed ({paths}). Name one of them.")
    return checkpoints[0]


def describe(
    checkpoint: _Model,
    *,
    detail: Detail | None = None,
    group_by: GroupBy = "block",
    match: str | Sequence[str] = (),
    context: int | None = None,
    cache_type: str = "f16",
    budget: str | int | None = None,
    stats: bool = False,
    offsets: bool = False,
    title: str | None = None,
    redact: bool = True,
    prompt_format: bool = False,
    base: _Model | None = None,
) -> Report:
    """Analyse a checkpoint, or a source that `read` takes. Each other argument does what its option does."""
    patterns = [match] if isinstance(match, str) else match
    options = Options(
        detail=detail,
        group_by=group_by,
        match=patterns,
        context=context,
        cache_type=cache_type,
        budget=budget_bytes(budget),
        stats=stats,
        offsets=offsets,
        title=title,
        redact=redact,
        prompt_format=prompt_format,
    )
    bases = [] if base is None else [base] if isinstance(base, Checkpoint) else read_all(base)
    base_reports = [Report(each, Options(redact=redact)) for each in bases]
    return Report(_checkpoint_of(checkpoint), options, base_reports)


def diff(before: _Model, after: _Model, *, values: bool = False, redact: bool = True) -> "Comparison":
    """Compare two checkpoints, or two sources that `read` takes. With `values`, their weights are read too."""
    from tensordoc.comparison.comparison import Comparison

    first, second = (Report(_checkpoint_of(model), Options(redact=redact)) for model in (before, after))
    return Comparison(first, second, values)


def _checkpoint_of(model: _Model) -> Checkpoint:
    return model if isinstance(model, Checkpoint) else read(model)


def list_models(
    *folders: str | os.PathLike[str],
    match: str | Sequence[str] = (),
    budget: str | int | None = None,
    context: int | None = None,
    cache_type: str = "f16",
    redact: bool = True,
    workers: int = 1,
) -> "Catalogue":
    """What `tensordoc list` finds. More than one worker means that many processes."""
    from tensordoc.catalogue.catalogue import Catalogue

    options = Options(
        match=[match] if isinstance(match, str) else match,
        budget=budget_bytes(budget),
        context=context,
        cache_type=cache_type,
        redact=redact,
    )
    return Catalogue([os.fspath(folder) for folder in folders], options, workers)
