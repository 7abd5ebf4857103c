"""Whether a tensor is packed, and how it decodes. This needs no numpy, so a diff of headers can ask too."""

from tensordoc.analysis.sizes.packing import Packing
from tensordoc.knowledge.packings.coding import Coding, UndecodableError, check
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.weights.ranges import is_row_by_row, is_whole

_LONGEST_SETTINGS = 4096  # bytes


def coding_of(
    checkpoint: Checkpoint, packing: Packing, tensor: Tensor, may_download: bool = True
) -> Coding | UndecodableError | None:
    """Returns None for a tensor whose stored numbers are its weights."""
    if tensor.id not in packing.packed:
        return None
    packed = packing.packed[tensor.id]

    def read(part: Tensor) -> bytes:
        source = checkpoint.files[part.file].source
        is_at_hand = source.serves_ranges and (may_download or not source.remote) and is_whole(checkpoint, part)
        if not is_at_hand or part.bytes > _LONGEST_SETTINGS or not is_row_by_row(part):
            return b""
        return source.read(part.data_offset, part.bytes)

    try:
        coding = packed.decode(read)
        if coding:
            check(coding, coding.true_shape)
    except UndecodableError as error:
        return error if error.args else UndecodableError(f"no decoder for {packed.scheme or tensor.type}")
    return coding


def with_true_shapes(checkpoint: Checkpoint, packing: Packing, may_download: bool) -> Checkpoint:
    """Gives each packed tensor the shape of the layer that it holds, where that is known."""
    tensors = list(checkpoint.tensors)
    for tensor in (checkpoint.tensors[tensor_id] for tensor_id in packing.packed):
        coding, layer = coding_of(checkpoint, packing, tensor, may_download), packing.shapes.get(tensor.id)
        if isinstance(coding, Coding):
            shape = coding.true_shape
        elif coding and tensor.id in packing.parameters and layer and layer.outputs and layer.inputs:
            shape = (*filter(None, [layer.experts]), layer.outputs, layer.inputs)
        else:
            continue
        tensors[tensor.id] = tensor._replace(details=tensor.details._replace(packed_shape=shape))
    return checkpoint._replace(tensors=tuple(tensors)) if packing.packed else checkpoint
