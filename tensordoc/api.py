"""The functions of the public API."""

import os
from collections.abc import Sequence

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.errors import TensordocError
from tensordoc.loading.discover import load
from tensordoc.model import Finding, MetadataEntry, Tensor
from tensordoc.options import Detail, GroupBy, Options
from tensordoc.report.report import Report

__all__ = ["Checkpoint", "Finding", "MetadataEntry", "Report", "Tensor", "describe", "read", "read_all"]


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
    checkpoint: Checkpoint | str | os.PathLike[str],
    *,
    detail: Detail | None = None,
    group_by: GroupBy = "block",
    match: str | Sequence[str] = (),
    context: int | None = None,
    cache_type: str = "f16",
    stats: bool = False,
    offsets: bool = False,
    title: str | None = None,
    redact: bool = True,
    prompt_format: bool = False,
    base: Checkpoint | str | os.PathLike[str] | None = None,
) -> Report:
    """Analyse a checkpoint, or a source that `read` takes. Each other argument does what its option does."""
    patterns = [match] if isinstance(match, str) else match
    options = Options(
        detail=detail,
        group_by=group_by,
        match=patterns,
        context=context,
        cache_type=cache_type,
        stats=stats,
        offsets=offsets,
        title=title,
        redact=redact,
        prompt_format=prompt_format,
    )
    bases = [] if base is None else [base] if isinstance(base, Checkpoint) else read_all(base)
    base_reports = [Report(each, Options(redact=redact)) for each in bases]
    return Report(checkpoint if isinstance(checkpoint, Checkpoint) else read(checkpoint), options, base_reports)
