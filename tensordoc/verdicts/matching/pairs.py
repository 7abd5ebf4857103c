"""A tensor of one model, its partner in the other, and why they are partners."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from tensordoc.knowledge.steps import Planned
from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.matching.views import halves, transposed

if TYPE_CHECKING:
    from tensordoc.weights.layers import Layer

# JSON has these as they stand.
Basis = Literal[
    "name",
    "graph",
    "prefix",
    "spelling",
    "translation",
    "meaning",
    "fused",
    "stacked",
    "values",
    "rounded",
    "module",
]
BY_CONTENT = ("values", "rounded", "module")


class Derivation(NamedTuple):
    """A derivation is what a converter or an exporter does to a tensor. It is done again before comparing."""

    side: int  # of the model that it starts from
    done: str  # It ends the sentence "The tensor is ...", as "permuted" does.
    operation: str  # the last of those in knowledge/steps.py that it takes
    shape: tuple[int, ...]  # of the result
    apply: "Callable[[Layer], Layer]"
    computes: bool = False  # It does arithmetic, which rounds.
    slack: tuple[float, float] = (
        0.0,
        0.0,
    )  # what rounded operands add to that: a share of each value, and an amount


class Pair(NamedTuple):
    before: Tensor
    after: Tensor
    is_reshaped: bool
    basis: Basis = "name"
    # Where a side is a piece of a stored tensor, its index says which piece, as in [0:768].
    before_index: str = ""
    after_index: str = ""
    rearranged: Literal["", "transposed", "halves swapped"] = ""
    derivation: Derivation | None = None
    merge: "Callable[[Layer], Layer] | None" = None  # gives the first model's layer an adapter's update

    @property
    def weights(self) -> int:
        """Returns how many weights are compared."""
        return math.prod(self.derivation.shape) if self.derivation else self.before.weights

    @property
    def is_as_stored(self) -> bool:
        return not (self.derivation or self.merge)

    @property
    def before_name(self) -> str:
        return self.before.name + self.before_index

    @property
    def after_name(self) -> str:
        return self.after.name + self.after_index

    @property
    def is_renamed(self) -> bool:
        return self.before_name != self.after_name


def could_be_transposed(models: Sequence[Checkpoint], pair: Pair) -> bool:
    """Returns whether the pair is two whole matrices, each with the other's shape reversed."""
    first, second = models[0].torch_shape(pair.before), models[1].torch_shape(pair.after)
    is_whole = pair.is_as_stored and not (pair.before_index or pair.after_index or pair.rearranged)
    return is_whole and len(first) == 2 and first == second[::-1]


def lined_up(models: Sequence[Checkpoint], pair: Pair) -> list[Pair]:
    """Turns a rearranged pair into pairs that compare element by element.

    The list is empty if that cannot be done.
    """
    if pair.rearranged == "transposed":
        if before := transposed(models[0], pair.before):
            return [pair._replace(before=before)]
        after = transposed(models[1], pair.after)
        return [pair._replace(after=after)] if after else []
    if pair.rearranged == "halves swapped":
        firsts, seconds = halves(models[0], pair.before), halves(models[1], pair.after)
        return [
            pair._replace(before=old.tensor, before_index=old.where, after=new.tensor, after_index=new.where)
            for old, new in zip(firsts or [], reversed(seconds or []), strict=False)
        ]
    return [pair]


def transposing(side: int, shape: tuple[int, ...]) -> Derivation:
    """Swaps the last two axes of a tensor of this shape."""
    step = Planned("transpose", shape[-2], shape, (*shape[:-2], shape[-1], shape[-2]))
    return Derivation(side, "transposed", "transpose", step.after, partial(after_steps, (step,)))


def after_steps(steps: Sequence[Planned], layer: "Layer") -> "Layer":
    from tensordoc.weights import derived  # Headers need no numpy.

    return derived.after_steps(steps, layer)
