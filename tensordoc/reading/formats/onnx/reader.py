"""The header of an ONNX model: its weights and where they lie, and its graph."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from tensordoc import limits, wording
from tensordoc.distinct import distinct
from tensordoc.errors import TensordocError
from tensordoc.model import Details, Finding, Graph, Tensor
from tensordoc.reading.formats.header import Header, damaged, metadata_entry
from tensordoc.reading.formats.onnx.meanings import Meanings
from tensordoc.reading.formats.onnx.messages import GraphNode, Initializer, Model
from tensordoc.reading.formats.onnx.protobuf import CutShortError, Reader
from tensordoc.reading.formats.onnx.type_clashes import type_clashes
from tensordoc.reading.formats.plain_types import bits_of
from tensordoc.reading.sources.base import LEAVES_FOLDER
from tensordoc.reading.sources.stream import Stream

_MISSIZED = "its size disagrees with its shape"
_CUT_AFTER_GRAPH = Finding(
    "truncated", "The file is cut short after its graph, where its opsets and metadata belong. Repeat the download."
)
# Operators whose weights are no tensors, by a pattern for the domain and the name, and what the totals then lack.
_WEIGHTS_OF_THEIR_OWN = {
    r"ai\.onnx\.ml\.(?:Linear|SVM|TreeEnsemble)": (
        "the coefficients and trees of its ai.onnx.ml operators, which are not stored as tensors"
    ),
    r"com\.microsoft\.EPContext$": (
        "the weights of its EPContext nodes, which hold or name a model that was compiled for one kind of hardware"
    ),
}
_FIRST_IR_WITH_OPSETS = 3


def parse(stream: Stream) -> Header:
    model = Model(Reader(stream))
    try:
        model.read(stream.size)
        is_cut = not model.opsets and model.ir_version >= _FIRST_IR_WITH_OPSETS
    except CutShortError:
        if not model.has_graph:
            raise
        is_cut = True
    if not model.has_graph:
        raise TensordocError("this ONNX file ends before its graph, so it is cut short. Download it again.")
    limits.TENSORS.check(len(model.initializers))
    limits.NAME_LENGTH.check(max((len(each.name) for each in model.initializers), default=0))
    meanings = Meanings(model.nodes, model.initializers)
    places = [
        place
        for place, each in enumerate(model.initializers)
        if not each.is_constant or _may_be_weights(each, meanings)
    ]
    listed = [model.initializers[place] for place in places]
    # The branches of an If may use the same names.
    names = distinct((each.name or "tensor" for each in listed), "{} ({})")
    data_files: dict[str, int] = {}
    renamed = (each._replace(name=name) for each, name in zip(listed, names, strict=True))
    details = meanings.details(listed)
    tensors = [_tensor(position, each, details[position], data_files) for position, each in enumerate(renamed)]
    inside = [tensor.data_offset for tensor in tensors if tensor.data_offset and not tensor.file]
    return Header(
        format="onnx",
        metadata=[metadata_entry(key, value) for key, value in model.properties],
        tensors=_tie(tensors),
        data_offset=min(inside, default=stream.size),
        warnings=[*([_CUT_AFTER_GRAPH] if is_cut else []), *_faults(tensors), *type_clashes(model)],
        notes=tuple(_unlisted(model.nodes)),
        graph=_graph(model),
        computation=model.computation(dict(zip(places, names, strict=True))),
        data_files=tuple(data_files),
    )


def _unlisted(nodes: Sequence[GraphNode]) -> Iterator[Finding]:
    operators = {f"{node.domain}.{node.operator}" for node in nodes}
    for pattern, weights in _WEIGHTS_OF_THEIR_OWN.items():
        if any(re.match(pattern, operator) for operator in operators):
            yield Finding("unlisted_data", f"The totals leave out {weights}.")


def _may_be_weights(constant: Initializer, meanings: Meanings) -> bool:
    """Some exporters keep every weight in a Constant node. Most such nodes hold an axis or a shape."""
    is_sizeable = math.prod(constant.shape) >= limits.TINY_BELOW and constant.type != "I64"
    return is_sizeable or meanings.is_layers_own(constant)


def _tensor(position: int, initializer: Initializer, details: Details, data_files: dict[str, int]) -> Tensor:
    elements = math.prod(initializer.shape)
    limits.ELEMENTS.check(elements)
    bits = bits_of(initializer.type)
    size = -(-elements * bits // 8)
    file, start, length = 0, 0, 0
    if initializer.external is not None:
        location = _location(initializer.external)
        file = data_files.setdefault(location, len(data_files) + 1)
        limits.SHARDS.check(len(data_files))
        start, length = _number(initializer.external, "offset", 0), _number(initializer.external, "length", size)
    elif initializer.data:
        start, length = initializer.data.start, initializer.data.length

    if not bits:
        size = length
    elif initializer.encoding == "scattered":
        details = details._replace(obstacle="each value is a field of its own")
    elif initializer.encoding == "varints" and not file:
        is_possible = size // max(bits // 8, 1) <= length <= 10 * elements
        details = details._replace(varint_bytes=length) if is_possible else details._replace(obstacle=_MISSIZED)
    elif length != size:
        details = details._replace(obstacle=_MISSIZED)
    return Tensor(
        id=position,
        name=initializer.name,
        type=initializer.type,
        shape=initializer.shape,
        elements=elements,
        bytes=size,
        file=file,
        data_offset=start,
        details=details,
    )


def _location(external: dict[str, str]) -> str:
    location = external.get("location", "")
    if re.search(LEAVES_FOLDER, location):
        raise TensordocError(
            f"it keeps weights in {wording.shorten(location, 200)!r}, which is outside its own folder. "
            "A model may name only files in that folder: export it again."
        )
    limits.NAME_LENGTH.check(len(location))
    return posixpath.normpath(location.replace("\\", "/"))


def _number(external: dict[str, str], key: str, default: int) -> int:
    if not external.get(key):
        return default
    if not re.fullmatch(r"[0-9]{1,18}", external[key]):
        raise damaged(f"the {key} of a tensor's external data is not a number")
    return int(external[key])


def _tie(tensors: list[Tensor]) -> list[Tensor]:
    """Two initializers can name the same bytes of an external file."""
    owners: dict[tuple[int, int, int], str] = {}
    for tensor in tensors:
        if tensor.file and tensor.bytes:
            owner = owners.setdefault((tensor.file, tensor.data_offset, tensor.bytes), tensor.name)
            if owner != tensor.name:
                tensors[tensor.id] = tensor._replace(details=tensor.details._replace(tied_to=owner))
    return tensors


def _faults(tensors: Sequence[Tensor]) -> Iterator[Finding]:
    if missized := [tensor.name for tensor in tensors if tensor.details.obstacle == _MISSIZED]:
        message = f"The size of {wording.some(missized)} disagrees with its shape and type."
        yield Finding("size_mismatch", f"{message} Runtimes refuse the file: download or export it again.")
    if unknown := [tensor for tensor in tensors if tensor.type.startswith("TYPE_")]:
        names = wording.some([tensor.name for tensor in unknown])
        message = f"The type {unknown[0].type} of {names} is unknown, so sizes come from the data."
        yield Finding("unknown_type", f"{message} Update tensordoc.")


def _graph(model: Model) -> Graph:
    stored = {initializer.name for initializer in model.initializers}
    operators = Counter(
        node.operator if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.operator}"
        for node in model.nodes
        if not node.is_in_function
    )
    return Graph(
        producer=" ".join(model.producer[:2]).strip(),
        ir_version=model.ir_version,
        opsets=model.opsets,
        inputs=tuple(port for port in model.inputs if port.name not in stored),  # Old files list the weights too.
        outputs=tuple(model.outputs),
        operators=tuple(sorted(operators.items(), key=lambda counted: (-counted[1], counted[0]))),
        node_remarks=model.node_remarks,
    )
