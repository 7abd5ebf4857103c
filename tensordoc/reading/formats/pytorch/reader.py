"""The header of a PyTorch checkpoint: its tensors and where they lie, its plain values, and its imports."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tensordoc import limits, wording
from tensordoc.distinct import distinct
from tensordoc.errors import NotAModelError, TensordocError
from tensordoc.model import Finding, MetadataEntry, Tensor
from tensordoc.reading.formats.header import Header, damaged
from tensordoc.reading.formats.pytorch.archive import read_archive
from tensordoc.reading.formats.pytorch.contents import Contents
from tensordoc.reading.formats.pytorch.imports import import_warnings, judge
from tensordoc.reading.formats.pytorch.opcodes import read_pickle
from tensordoc.reading.formats.pytorch.pickles import Mentions, PickledObject, load
from tensordoc.reading.formats.pytorch.plain_values import NUMPY_ARRAY, class_name, key_text
from tensordoc.reading.formats.pytorch.storages import View, as_storage
from tensordoc.reading.formats.pytorch.subjects import Named, name_tensors
from tensordoc.reading.formats.pytorch.unpickled import Stored, Unpickled
from tensordoc.reading.formats.strides import is_dense, is_row_by_row, span
from tensordoc.reading.sources.stream import Stream

_CUT, _ABSENT, _TOO_SMALL, _NO_DATA = "cut short", "its storage is missing", "its storage is too small", "no data"
_SHARD = "only a shard of it is here"
_FAULTS = {
    _ABSENT: ("missing_data", "The file lacks the storage of {}. torch refuses it: download or write it again."),
    _TOO_SMALL: ("size_mismatch", "The shape of {} needs more than its storage holds. Download or write it again."),
    _NO_DATA: (
        "missing_data",
        "No values were saved for {}, which lay on the meta device. Load the weights, then save the model again.",
    ),
}
_NEGLIGIBLE_SHARE = 0.01
_PICKLES = ("magic", "protocol", "system", "root", "keys")
_COUNT_BYTES = 8


def parse(stream: Stream) -> Header:
    mentions = Mentions()
    try:
        return _parse(stream, mentions)
    except TensordocError as error:
        # A pickle runs as it is read, so one that breaks later has done its harm by then.
        if unsafe := import_warnings(judge(mentions.imports)):
            raise TensordocError(f"{error} {unsafe[0].message}") from error
        raise


def _parse(stream: Stream, mentions: Mentions) -> Header:
    unpickled = (read_archive if stream.read_at(0, 2) == b"PK" else read_legacy)(stream, mentions)
    contents = Contents(unpickled.root)
    named = name_tensors(contents.tensors)
    imports = judge(mentions.imports)
    unsafe = import_warnings(imports)
    if not unsafe and not any(each.subject == "model" for each in named):
        _refuse_unless_empty(unpickled, named, contents.metadata)
    sharing = _sharing_storage(named)
    tensors = _tie([_tensor(position, each, unpickled) for position, each in enumerate(named)], sharing)
    keys = distinct((entry.key for entry in contents.metadata), "{} ({})")
    starts = [stored.start for stored in (unpickled.storages or {}).values()]
    notes = [*_overlaps(tensors, sharing), *_unlisted(unpickled, named), *_copies(tensors, named)]
    sharded = list(_sharded(named))
    faults = [*_cut_short(unpickled, named, stream.size), *_faults(tensors)]
    return Header(
        format="pytorch",
        metadata=[entry._replace(key=key) for entry, key in zip(contents.metadata, keys, strict=True)],
        tensors=tensors,
        data_offset=min([*starts, stream.size]),
        warnings=[*unsafe, *unpickled.warnings, *sharded, *faults],
        endian="BIG" if unpickled.is_big_endian else "LITTLE",
        notes=(*unpickled.notes, *notes),
        imports=imports,
        partial=bool(sharded),
    )


def _refuse_unless_empty(unpickled: Unpickled, named: Sequence[Named], metadata: Sequence[MetadataEntry]) -> None:
    """An empty state dict is a model that failed to save, and gets a report that says so."""
    root = unpickled.root
    is_mapping = type(root) is PickledObject and (root.type == "dict" or root.name == "collections.OrderedDict")
    if is_mapping and not named and not metadata:
        return
    if not named and any(entry.type in ("STRING", "JSON") and NUMPY_ARRAY in entry.value for entry in metadata):
        raise NotAModelError(
            "this PyTorch file holds NumPy arrays and no tensors, and tensordoc does not read those. "
            "If they are weights, save them as tensors."
        )
    if any(each.subject == "optimizer" for each in named):
        held = "an optimiser's state"
    elif named:
        held = "the state of a training run"
    elif type(root) is PickledObject and root.type == "call" and not is_mapping:
        held = f"a {class_name(root)} object and no tensors"
    else:
        held = "settings or other values and no tensors"
    raise NotAModelError(f"this PyTorch file holds {held}, so it is not a model. Give the file with the weights.")


def _tensor(position: int, named: Named, unpickled: Unpickled) -> Tensor:
    view, details = named.view, named.details
    elements = math.prod(view.shape)
    limits.NAME_LENGTH.check(len(named.name))
    limits.ELEMENTS.check(elements)
    size = -(-elements * view.type.bits // 8)
    is_narrow = 0 < view.type.bits < 8  # Its shape counts values, and not the bytes that hold them.
    stored = unpickled.storages.get(view.storage.key) if view.storage and unpickled.storages else None
    is_strided = view.storage is not None and not is_row_by_row(view.shape, view.strides)
    if view.whole_shape:
        details = details._replace(obstacle=_SHARD, packed_shape=view.whole_shape)
    elif view.storage is None:
        details, size = details._replace(obstacle=_NO_DATA), 0
    elif stored is None:
        details = details._replace(obstacle=_CUT if unpickled.storages is None else _ABSENT)
    elif elements and not is_narrow and _end(view) > stored.bytes:
        details = details._replace(obstacle=_TOO_SMALL)
    elif stored.is_compressed:
        details = details._replace(obstacle="the archive is compressed")
    elif view.is_negated:
        details = details._replace(obstacle="a negated or conjugated view")
    elif is_strided and view.type.values > 1:
        details = details._replace(obstacle="a view of pairs")
    elif is_strided:
        details = details._replace(strides=view.strides)
    return Tensor(
        id=position,
        name=named.name,
        type=view.type.name,
        shape=(*view.shape[:-1], view.shape[-1] * view.type.values) if view.shape else (),
        elements=elements * view.type.values,
        bytes=size,
        file=0,
        data_offset=stored.start + view.offset * view.type.bytes if stored else 0,
        details=details,
    )


def _end(view: View) -> int:
    """Returns the offset in its storage, in bytes, at which a view ends."""
    return (view.offset + span(view.shape, view.strides)) * view.type.bytes


def _sharing_storage(named: Sequence[Named]) -> list[dict[int, View]]:
    """Returns the views of each storage that several tensors share, keyed by tensor id."""
    by_storage: dict[str, dict[int, View]] = defaultdict(dict)
    for tensor_id, each in enumerate(named):
        if each.view.storage and all(each.view.shape):
            by_storage[each.view.storage.key][tensor_id] = each.view
    return [views for views in by_storage.values() if len(views) > 1]


def _tie(tensors: list[Tensor], sharing: Sequence[dict[int, View]]) -> list[Tensor]:
    """Views of the very same elements are one weight, even if one is the other's transpose."""
    for views in sharing:
        owners: dict[object, str] = {}
        for tensor_id, view in views.items():
            tensor = tensors[tensor_id]
            cover = tensor.elements if is_dense(view.shape, view.strides) else (view.shape, view.strides)
            owner = owners.setdefault((view.type, view.offset, cover), tensor.name)
            if owner != tensor.name:
                tensors[tensor_id] = tensor._replace(details=tensor.details._replace(tied_to=owner))
    return tensors


def _overlaps(tensors: Sequence[Tensor], sharing: Sequence[dict[int, View]]) -> Iterator[Finding]:
    pairs = []
    for views in sharing:
        places = sorted(
            (view.offset * view.type.bytes, _end(view), tensors[tensor_id].name)
            for tensor_id, view in views.items()
            if not tensors[tensor_id].details.tied_to and is_dense(view.shape, view.strides)
        )
        pairs += [f"{later} with {name}" for (_, end, name), (start, _, later) in pairwise(places) if start < end]
    if pairs:
        message = f"Some tensors share part of their values, and each is counted in full: {wording.some(pairs)}."
        yield Finding("shared_storage", message)


def _copies(tensors: Sequence[Tensor], named: Sequence[Named]) -> Iterator[Finding]:
    """Notes networks of the same shapes, such as a model and its best copy so far, or a student and its teacher."""
    shapes: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    for tensor, each in zip(tensors, named, strict=True):
        is_network = each.holder.replace("_", "").isalpha()  # `teacher`, and not `layer1` or `fc.weight`
        if each.subject == "model" and is_network and tensor.shape and not tensor.details.tied_to:
            shapes[each.holder].append(tensor.shape)
    holders: dict[tuple[tuple[int, ...], ...], list[str]] = defaultdict(list)
    for holder, listed in shapes.items():
        holders[tuple(listed)].append(holder)
    for held, alike in holders.items():
        if len(alike) > 1 and len(held) > 1:
            message = (
                f"{wording.some(alike)} hold networks of the same shapes, with "
                f"{wording.counted(sum(map(math.prod, held)), 'element')} each. The totals count them all."
            )
            yield Finding("several_copies", message)


def _unlisted(unpickled: Unpickled, named: Sequence[Named]) -> Iterator[Finding]:
    listed = {each.view.storage.key for each in named if each.view.storage}
    sizes = {key: stored.bytes for key, stored in (unpickled.storages or {}).items()}
    unlisted = sum(size for key, size in sizes.items() if key not in listed)
    if unlisted > _NEGLIGIBLE_SHARE * sum(sizes.values()):
        message = (
            f"The totals leave out {wording.size(unlisted)} of stored data that belongs to no listed tensor, "
            "such as what a pickled module keeps outside its parameters and buffers."
        )
        yield Finding("unlisted_data", message)


def _sharded(named: Sequence[Named]) -> Iterator[Finding]:
    if names := [each.name for each in named if each.view.whole_shape and each.subject == "model"]:
        message = (
            f"This file is one process's shard of a distributed model, with only a part of {wording.some(names)}. "
            "The totals are partial. To save the whole model, gather its weights first."
        )
        yield Finding("missing_shard", message)


def _cut_short(unpickled: Unpickled, named: Sequence[Named], file_size: int) -> Iterator[Finding]:
    if unpickled.storages is None:
        sizes = {each.view.storage.key: each.view.storage.bytes for each in named if each.view.storage}
        needed = sum(sizes.values())
        missing = f"over {wording.size(needed - file_size)}" if needed > file_size else "the zip directory"
    else:
        ends = [stored.start + stored.bytes for stored in unpickled.storages.values() if not stored.is_compressed]
        if max(ends, default=0) <= file_size:
            return
        missing = wording.size(max(ends) - file_size)
    message = f"The file is cut short, with {missing} missing from the end. Resume or repeat the download."
    yield Finding("truncated", message)


def _faults(tensors: Sequence[Tensor]) -> Iterator[Finding]:
    for obstacle, (code, message) in _FAULTS.items():
        if names := [tensor.name for tensor in tensors if tensor.details.obstacle == obstacle]:
            yield Finding(code, message.format(wording.some(names)))
    if unknown := [each for each in tensors if each.elements and not (each.bytes or each.details.obstacle)]:
        names = [tensor.name for tensor in unknown]
        message = f"The dtype {unknown[0].type} of {wording.some(names)} is unknown, so sizes leave it out."
        yield Finding("unknown_type", f"{message} Update tensordoc.")


def read_legacy(stream: Stream, mentions: Mentions) -> Unpickled:
    position, values = 0, {}
    for name in _PICKLES:
        data = read_pickle(stream, position)
        values[name] = load(data, mentions)
        position += len(data)
    if type(values["keys"]) is not PickledObject:
        raise damaged("it lacks its list of storages")
    sizes = {storage.key: storage.bytes for storage in map(as_storage, mentions.persistent) if storage}
    storages = {}
    for key in map(key_text, values["keys"].items):
        if key not in sizes:
            raise damaged("it lists a storage that nothing uses")
        storages[key] = Stored(start=position + _COUNT_BYTES, bytes=sizes[key])
        position += _COUNT_BYTES + sizes[key]
    return Unpickled(root=values["root"], storages=storages)
