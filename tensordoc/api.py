"""The functions of the public API."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, Protocol

from tensordoc import wording
from tensordoc.documents.report.report import Report, report_of
from tensordoc.errors import TensordocError
from tensordoc.model import Finding, MetadataEntry, Tensor
from tensordoc.options import Detail, GroupBy, Options
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.loading.discover import load
from tensordoc.verdicts.examination import examine
from tensordoc.verdicts.memory.typed_sizes import budget_bytes

if TYPE_CHECKING:
    from tensordoc.documents.catalogue.catalogue import Catalogue
    from tensordoc.documents.comparison.comparison import Comparison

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


class _Module(Protocol):
    """This stands for a torch.nn.Module, which cannot be named without importing torch."""

    def named_parameters(self) -> Any: ...


_Source = str | os.PathLike[str] | _Module | Mapping[str, Any] | IO[bytes]
_Model = Checkpoint | _Source


def read_all(source: _Source) -> list[Checkpoint]:
    """Read the headers of every model in a file, folder, Hub repository or URL. An object is one model."""
    if not isinstance(source, str | os.PathLike):
        return [next(_forms_of(source))]
    checkpoints = []
    for outcome in load([os.fspath(source)]):
        if isinstance(outcome, TensordocError):
            raise outcome
        checkpoints.append(outcome)
    return checkpoints


def read(source: _Source) -> Checkpoint:
    """Read the headers of one model, given its file, any shard, its index, its folder or its address.

    It also takes a torch.nn.Module, a mapping of names to torch tensors or numpy arrays, or a binary file object.
    The weights of those are not copied, so the result is no snapshot of them.
    """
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
    hash: bool = False,
    offsets: bool = False,
    title: str | None = None,
    redact: bool = True,
    prompt_format: bool = False,
    base: _Model | None = None,
    inputs: Any = None,
) -> Report:
    """Analyse a checkpoint, or a source that `read` takes. Each other argument does what its option does.

    With `inputs`, a tuple or a mapping of arguments, a module is run once and its diagram shows what it did.
    """
    options = Options(
        detail=detail,
        group_by=group_by,
        match=_patterns(match),
        context=context,
        cache_type=cache_type,
        budget=budget_bytes(budget),
        stats=stats,
        hash=hash,
        offsets=offsets,
        title=title,
        redact=redact,
        prompt_format=prompt_format,
    )
    bases = [] if base is None else [base] if isinstance(base, Checkpoint) else read_all(base)
    examined_bases = [examine(each, Options(redact=redact)) for each in bases]
    form = next(_forms_of(checkpoint)) if inputs is None else _traced(checkpoint, inputs)
    report = report_of(examine(form, options, examined_bases))
    _release([form, *bases], given=(checkpoint, base))
    return report


def diff(
    before: _Model,
    after: _Model,
    *,
    values: bool = False,
    redact: bool = True,
    match: str | Sequence[str] = (),
    imatrix: _Model | None = None,
    verify: bool = False,
    adapter: _Model | None = None,
) -> "Comparison":
    """Compare two checkpoints, or two sources that `read` takes. Each other argument does what its option does."""
    from tensordoc.documents.comparison.comparison import Comparison
    from tensordoc.verdicts.difference.difference import Request

    forms = _comparable(before, after)
    first, second = (examine(form, Options(redact=redact)) for form in forms)
    extras = [None if each is None else next(_forms_of(each)) for each in (imatrix, adapter)]
    matrix, merged = (form and examine(form.attached or form, Options(redact=redact)) for form in extras)
    comparison = Comparison(first, second, Request(values or verify, _patterns(match), matrix, merged))
    _release([*forms, *filter(None, extras)], given=(before, after, imatrix, adapter))
    return comparison


def _comparable(before: _Model, after: _Model) -> tuple[Checkpoint, Checkpoint]:
    """A module's own library knows how it would be saved, and how a saved model would be loaded."""
    from tensordoc.reading.live.arrays import is_instance
    from tensordoc.reading.live.counterparts import counterparts
    from tensordoc.reading.live.objects import closest

    is_first, is_second = (is_instance(model, "torch.nn", "Module") for model in (before, after))
    if is_first == is_second:
        return closest(_forms_of(before), _forms_of(after))
    module, others = (before, list(_forms_of(after))) if is_first else (after, list(_forms_of(before)))
    if others[0].traits.is_file:
        live, other = counterparts(module, others[0])
    else:
        live, other = closest(_forms_of(module), others)
    return (live, other) if is_first else (other, live)


def _patterns(match: Any) -> list[str]:
    if match is None:
        return []
    patterns = list(match) if isinstance(match, Iterable) and not isinstance(match, str) else [match]
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TensordocError("match must be a string or a list of strings, each a substring or a glob.")
    return patterns


def _forms_of(model: _Model) -> Iterator[Checkpoint]:
    """A model in memory could be saved in several forms, of which the first is the usual one. A file has one."""
    if isinstance(model, Checkpoint):
        return filter(None, (model, model.attached))
    if isinstance(model, str | os.PathLike):
        return iter([read(model)])
    from tensordoc.reading.live import file_objects, objects

    if file_objects.is_file_object(model):
        path = file_objects.path_of(model)
        return iter([read(path) if path else file_objects.read_file(model)])
    return objects.forms_of(model)


def _traced(model: _Model, inputs: Any) -> Checkpoint:
    from tensordoc.reading.live.arrays import is_instance
    from tensordoc.reading.live.modules import forms_of_module

    if not is_instance(model, "torch.nn", "Module"):
        raise TensordocError("only a torch.nn.Module can be run on inputs. Give the module, or leave inputs out.")
    return next(forms_of_module(model, inputs))


def _release(used: Iterable[Checkpoint], given: Sequence[object]) -> None:
    """Lets go of the live tensors that we took hold of. A Checkpoint that the caller gave stays usable."""
    kept = [form for model in given if isinstance(model, Checkpoint) for form in _forms_of(model)]
    for checkpoint in used:
        if not checkpoint.traits.is_file and not any(checkpoint is form for form in kept):
            from tensordoc.reading.live.objects import release

            release(checkpoint)


def list_models(
    *folders: str | os.PathLike[str],
    match: str | Sequence[str] = (),
    budget: str | int | None = None,
    context: int | None = None,
    cache_type: str = "f16",
    hash: bool = False,
    redact: bool = True,
    workers: int = 1,
) -> "Catalogue":
    """Find the models that `tensordoc list` would show. More than one worker means that many processes."""
    from tensordoc.documents.catalogue.catalogue import Catalogue

    options = Options(
        match=_patterns(match),
        budget=budget_bytes(budget),
        context=context,
        cache_type=cache_type,
        hash=hash,
        redact=redact,
    )
    return Catalogue([os.fspath(folder) for folder in folders], options, workers)
