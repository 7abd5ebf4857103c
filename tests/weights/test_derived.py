"""Each of a converter's steps against numpy, read in runs that begin and end anywhere."""

import numpy as np
import pytest

from tensordoc.knowledge import steps
from tensordoc.knowledge.steps import Step, plan
from tensordoc.weights import derived
from tensordoc.weights.layers import Rows, run_of

from helpers.builders import noise

STACK = noise(3, 12, 10)


def given(operation, argument):
    return Step(operation, "", lambda shape, figures: argument)


CASES = {
    "interleave": ([steps.interleave("heads")], STACK.reshape(3, 2, 2, 3, 10).swapaxes(2, 3)),
    "half": ([steps.half(1)], STACK[:, 6:]),
    "pad": ([given("rows", [11, -1, 0])], np.stack([STACK[:, 11], 0 * STACK[:, 0], STACK[:, 0]], axis=1)),
    "columns": ([given("columns", range(1, 10, 2))], STACK[..., 1::2]),
    "transpose and halve": ([steps.TRANSPOSE, steps.half(0)], STACK.swapaxes(1, 2)[:, :5]),
    "transpose in blocks": ([given("transpose", 4)], STACK.reshape(9, 4, 10).swapaxes(1, 2)),
    "arithmetic": ([steps.add(1), given("multiply", 0.5), steps.NEGATE_EXPONENTIAL], -np.exp((STACK + 1) / 2)),
    "multiply rows": ([given("multiply rows", range(36))], STACK * np.arange(36).reshape(3, 12, 1)),
    "reshape": ([given("reshape", (8, 45))], STACK),
    "tile": ([given("rows", steps.tiled(12, 2, 6))], STACK.reshape(3, 2, 3, 2, 10).swapaxes(1, 2)),
    "normalise": ([given("normalise columns", 0.1)], STACK / (np.sqrt(np.square(STACK).sum((0, 1))) + 0.1)),
}


@pytest.mark.parametrize(("taken", "expected"), CASES.values(), ids=CASES)
def test_a_step_does_what_numpy_does(monkeypatch, taken, expected):
    monkeypatch.setattr(derived, "_BAND", 36)
    monkeypatch.setattr(derived, "_SKIPPED", 10)
    source = Rows(STACK.shape, lambda first, count: STACK.ravel()[first : first + count].copy(), lambda *_: None)
    layer = derived.after_steps(plan(taken, STACK.shape, {"heads": 2}), source)
    runs = [run_of(layer, first, min(37, expected.size - first)) for first in range(0, expected.size, 37)]
    np.testing.assert_allclose(np.concatenate(runs), expected.ravel(), rtol=1e-5)


def test_a_step_that_changes_nothing_is_not_taken():
    idle = [given("rows", range(12)), given("reshape", (1, 12, 10)), steps.multiply(lambda figures: 1)]
    assert [each.argument for each in plan([*idle, given("rows", range(11))], (12, 10), {})] == [range(11)]


def test_figures_that_do_not_fit_the_shape_are_refused():
    with pytest.raises(ValueError, match="do not fill"):
        plan([steps.interleave("heads")], (12, 10), {"heads": 5})
