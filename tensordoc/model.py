"""What a checkpoint's headers say, as plain frozen values."""

import math
from typing import Any, Literal, NamedTuple

Number = float | int | bool | complex
# JSON and templates have these as they stand, so they are ids and cannot be reworded.
Kind = Literal["model", "adapter", "multimodal projector", "importance matrix"]
TinyValues = dict[int, tuple[Number, ...]]  # by tensor id
QUANTISATION_DATA = "quantisation data"  # what a file's own scales and zero points are, as buffers


class Finding(NamedTuple):
    """A finding is a warning or a note. The code is stable; the message may be reworded."""

    code: str
    message: str


class MetadataEntry(NamedTuple):
    key: str
    type: str  # GGUF's name for it: STRING, UINT32, ARRAY
    value: Any
    offset: int | None = None  # of the entry in a GGUF header


class Dequantisation(NamedTuple):
    """This is what an ONNX graph does to stored codes. It names the tensors that it uses."""

    scales: tuple[str, ...]  # which multiply. The bias of a QLinear operator has two.
    zero_point: str = ""
    axis: int = 0  # of the stored tensor, along which the scales vary
    block: int = 0  # how many codes along that axis share a scale, if they are in blocks
    bits: int = 0  # of each code, where the operator unpacks bytes
    groups: str = ""  # the block of each column


class Details(NamedTuple):
    """Details are what PyTorch and ONNX files, and models in memory, can say of a tensor, beyond its name, type and
    shape.
    """

    alias: str = ""  # the name that it would have in a plain state dict
    strides: tuple[int, ...] = ()  # in elements, of a view that does not lie row by row
    varint_bytes: int = 0  # how much of the file it takes, where each value is a protobuf varint
    is_transposed: bool = False  # from the matrix that PyTorch would hold
    tied_to: str = ""  # the name of the tensor that has the very same bytes
    buffer: str = ""  # what it is, if it is no parameter
    scheme: str = ""  # how it is quantised
    packed_shape: tuple[int, ...] = ()  # outermost first, of the weights that it packs or is a shard of
    obstacle: str = ""  # why its values cannot be read
    is_trainable: bool | None = None  # None unless it is known to be a parameter
    dequantisation: Dequantisation | None = None
    first_weight: int = 0  # where it begins, if it stands for only some rows of a packed tensor


NO_DETAILS = Details()


class Tensor(NamedTuple):
    id: int  # position in the model, from 0
    name: str
    type: str
    shape: tuple[int, ...]  # as stored: GGUF is innermost first
    elements: int
    bytes: int
    file: int  # position in Checkpoint.files
    data_offset: int  # from the start of that file
    entry_offset: int | None = None  # of the entry in a GGUF header
    details: Details = NO_DETAILS

    @property
    def path(self) -> str:
        """Returns the name that says where in the model it belongs."""
        return self.details.alias or self.name

    @property
    def weights(self) -> int:
        """Returns its elements, or the weights that they pack if its details have their shape."""
        return math.prod(self.details.packed_shape) if self.details.packed_shape else self.elements


class Import(NamedTuple):
    """An import is a class or function that loading a pickle would import."""

    name: str  # torch._utils._rebuild_tensor_v2
    can_run_code: bool


class Port(NamedTuple):
    """A port is an input or output of a graph."""

    name: str
    type: str
    shape: tuple[int | str, ...] | None  # A string names a length that varies. None is undeclared.


class Graph(NamedTuple):
    producer: str
    ir_version: int
    opsets: dict[str, int]  # by domain
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    operators: tuple[tuple[str, int], ...]  # each with its number of nodes, commonest first
    node_remarks: dict[str, str]  # the first text under each key. Exporters record their source files here.


class Progress(NamedTuple):
    """This records how far training had got when a checkpoint was saved."""

    step: int
    loss: float | None  # the last that was logged
    eval_loss: float | None  # at this very step
