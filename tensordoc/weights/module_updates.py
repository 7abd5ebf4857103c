"""What each module of an adapter adds to its layer, formed as its algorithm's row says."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from tensordoc.analysis.adapters.adapted_modules import AdaptedModule
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.groups import Module
from tensordoc.knowledge import algorithms
from tensordoc.knowledge.algorithms import ADDED_VECTORS, MAGNITUDES, Formula, Pair
from tensordoc.model import Tensor
from tensordoc.weights import matrices
from tensordoc.weights.decoding import Numbers, decode, obstacle
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.matrices import Matrix, length
from tensordoc.weights.ranges import in_torch_order

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

NEEDS_BASE = "DoRA's update depends on the weights of the base"
_MISFIT = "its tensors do not fit each other"
_KEPT_FACTORS = 8  # Two LoHa modules have this many between them.
_MOST_PASSES = 4  # over a remote factor
_LONGEST_BLOCK = 256  # elements, in any quantised type


class Magnitudes(NamedTuple):
    values: Matrix
    is_by_columns: bool


class UpdateLabel(NamedTuple):
    """A result keeps this of an update, and so keeps none of its reader's buffers."""

    name: str
    module: Module
    rank: int | None  # as stored, and only for a plain product, since nothing else is bounded by it
    has_magnitudes: bool


class Update(NamedTuple):
    module: Module
    target: str  # weight or bias
    formed: Matrix | str  # outputs by inputs and before any magnitudes, or else why it is unknown
    rank: int | None = None  # as stored
    magnitudes: Magnitudes | None = None

    @property
    def name(self) -> str:
        return self.module.name if self.target == "weight" else f"{self.module.name}.{self.target}"

    @property
    def bytes(self) -> int:
        return sum(tensor.bytes for tensor in self.module.parts.values())

    @property
    def label(self) -> UpdateLabel:
        is_plain = self.magnitudes is None and not self.module.parts.keys().isdisjoint(("up", "mlx_up"))
        return UpdateLabel(self.name, self.module, self.rank if is_plain else None, self.magnitudes is not None)

    def matrix(self, base: Matrix | None = None) -> Matrix | str:
        """Returns the update, or why it is unknown. Only DoRA needs the weights that it changes."""
        if isinstance(self.formed, str) or self.magnitudes is None:
            return self.formed
        return NEEDS_BASE if base is None else matrices.Renormed(self.formed, base, *self.magnitudes)


def updates_of(model: Analysis) -> list[Update]:
    """No weights are read until a matrix is."""
    adapted = {each.module.name: each for each in model.adapter.modules} if model.adapter else {}
    reader = TensorReader(model.checkpoint)

    @lru_cache(_KEPT_FACTORS)
    def whole(tensor: Tensor) -> Numbers:
        return decode(reader, tensor, 0, tensor.elements)

    return [
        update
        for module in model.structure.modules
        for update in _Former(model, module, reader, whole).updates(adapted.get(module.name))
    ]


def other_tensors(model: Analysis, updates: list[Update]) -> list[Tensor]:
    """Returns what an adapter holds beside its updates, such as a whole layer that replaces the base's."""
    used = {
        tensor.id
        for update in updates
        for part, tensor in update.module.parts.items()
        if part != "bias"  # A bias that is saved whole replaces the base's.
    }
    return [tensor for tensor in model.checkpoint.tensors if tensor.id not in used]


class _Stored(Matrix):
    """This is a tensor, flattened to its first axis and the rest."""

    def __init__(self, reader: TensorReader, tensor: Tensor, rows: int, whole: Callable[[Tensor], Numbers]) -> None:
        super().__init__(rows, tensor.elements // rows)
        self._reader, self._tensor, self._whole = reader, tensor, whole

    def block(self, rows: slice, columns: slice) -> Numbers:
        if self._tensor.elements <= matrices.BLOCK:
            return self._whole(self._tensor).reshape(self.shape)[rows, columns].copy()
        if columns == self.all_columns:
            return self._run(rows.start * self.columns, length(rows) * self.columns).reshape(-1, self.columns)
        is_remote = self._reader.checkpoint.files[self._tensor.file].source.remote
        if is_remote and self.columns <= _MOST_PASSES * length(columns):  # A request for each row would cost more.
            by_rows = matrices.OfRows(
                *self.shape, lambda start, stop: self.block(slice(start, stop), self.all_columns)
            )
            return by_rows.block(rows, columns)
        starts = range(rows.start * self.columns + columns.start, rows.stop * self.columns, self.columns)
        return np.stack([self._run(start, length(columns)) for start in starts])

    def _run(self, start: int, count: int) -> Numbers:
        """A quantised type decodes only from the edge of a block."""
        first = start - start % _LONGEST_BLOCK
        end = min(math.ceil((start + count) / _LONGEST_BLOCK) * _LONGEST_BLOCK, self._tensor.elements)
        return decode(self._reader, self._tensor, first, end - first)[start - first : start - first + count]


class _UnknownError(Exception):
    """Its message says why an update cannot be formed."""


class _Former:
    """This forms the updates of one module, and notes which parts it has used."""

    def __init__(
        self, model: Analysis, module: Module, reader: TensorReader, whole: Callable[[Tensor], Numbers]
    ) -> None:
        self._model, self._module, self._reader, self._whole = model, module, reader, whole
        self._unused = set(module.parts) - {"alpha", "bias", *ADDED_VECTORS}

    def updates(self, adapted: AdaptedModule | None) -> Iterator[Update]:
        module = self._module
        if adapted and self._unused:
            try:
                yield self._of_weight(adapted)
            except _UnknownError as error:
                yield Update(module, "weight", str(error), adapted.rank)
        for part in filter(module.parts.__contains__, ADDED_VECTORS):
            try:
                scale = _scale(adapted) if part in algorithms.SCALED_VECTORS else 1.0
                yield Update(module, ADDED_VECTORS[part], matrices.Scaled(self._stored(part, True), scale))
            except _UnknownError as error:
                yield Update(module, ADDED_VECTORS[part], str(error))

    def _of_weight(self, adapted: AdaptedModule) -> Update:
        algorithm, _ = algorithms.form_of(tuple(self._module.parts))
        # PEFT's other methods may use LoRA's names for their tensors, and have no scale.
        if not (algorithm and algorithm.update) or (algorithm.rank_from and not adapted.has_scale):
            raise _UnknownError(f"tensordoc does not form the update of {adapted.algorithm}")
        if adapted.has_altered_base:
            raise _UnknownError("its initialisation changed the base, and that change is not saved")
        scale = _scale(adapted) if adapted.has_scale else 1.0
        try:
            matrix: Matrix = matrices.Scaled(
                self._formed(algorithm.update(self._module.parts), adapted.rank), scale
            )
        except ValueError as error:
            raise _UnknownError(_MISFIT) from error
        magnitudes = self._magnitudes(matrix)
        if self._unused:
            raise _UnknownError(f"tensordoc does not know what its {min(self._unused)} does")
        if self._is_turned():
            matrix = matrix.transposed()
            magnitudes = magnitudes and Magnitudes(magnitudes.values, not magnitudes.is_by_columns)
        return Update(self._module, "weight", matrix, adapted.rank, magnitudes)

    def _is_turned(self) -> bool:
        """These factors take a token as their input, whereas an embedding has a row for each token."""
        parts = self._module.parts
        if self._module.meaning.layer == "embedding.token" and (
            "mlx_up" in parts or self._model.has_llama_cpp_names
        ):
            return True
        return "up" in parts and "lora_embedding_" in parts["up"].name

    def _formed(self, formula: Formula, rank: int | None) -> Matrix:
        if isinstance(formula, str):
            return self._stored(formula)
        if isinstance(formula, Pair):
            join = matrices.Kronecker if formula.operation == "kronecker" else matrices.Elementwise
            return join(self._formed(formula.first, None), self._formed(formula.second, None))
        up, down = self._stored(formula.up), self._stored(formula.down)
        is_llama_cpp = self._model.has_llama_cpp_names
        if (formula.is_transposed or is_llama_cpp) and len(self._module.parts[formula.up].shape) > 2:
            raise _UnknownError("it stacks the factors of several experts")
        if formula.is_transposed:
            up, down = up.transposed(), down.transposed()
        elif is_llama_cpp and self._is_turned():
            down = down.transposed()
        if formula.core in self._module.parts:
            down = matrices.Tucker(self._stored(formula.core), down)
            up = up.transposed() if formula.is_up_turned_by_core else up
        if formula.diagonal:
            down = matrices.RowsScaled(down, self._stored(formula.diagonal, True))
        product = matrices.LowRank(up, down)
        if rank not in (None, up.columns):
            raise _UnknownError("it stacks the factors of several experts")
        return product

    def _magnitudes(self, matrix: Matrix) -> Magnitudes | None:
        for part in filter(self._module.parts.__contains__, MAGNITUDES):
            tensor, values = self._module.parts[part], self._stored(part, True)
            of_inputs = algorithms.is_magnitude_of_inputs(tensor.name, tensor.shape)
            if matrix.columns % values.rows if of_inputs else matrix.rows != values.rows:
                raise _UnknownError(_MISFIT)
            return Magnitudes(values, of_inputs)
        return None

    def _stored(self, part: str, as_column: bool = False) -> Matrix:
        tensor, checkpoint = self._module.parts.get(part), self._model.checkpoint
        if tensor is None:
            raise _UnknownError("a factor is missing")
        if reason := obstacle(checkpoint, tensor):
            raise _UnknownError(f"a tensor cannot be read: {reason}")
        if not (tensor.elements and tensor.shape) or tensor.type.startswith("C"):
            raise _UnknownError("a tensor is empty, a scalar or complex")
        self._unused.discard(part)
        rows = tensor.elements if as_column else checkpoint.torch_shape(tensor)[0]
        return _Stored(self._reader, in_torch_order(tensor), rows, self._whole)


def _scale(adapted: AdaptedModule | None) -> float:
    if adapted is None or adapted.scale is None:
        raise _UnknownError("its scale is unknown")
    return adapted.scale
