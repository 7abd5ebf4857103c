import itertools

import pytest

import tensordoc

from helpers.builders import write_layout


@pytest.fixture
def write(tmp_path):
    """Each layout gets a folder of its own."""
    numbers = itertools.count()

    def write(shapes, name="model.safetensors", **options):
        return write_layout(tmp_path / str(next(numbers)) / name, shapes, **options)

    return write


@pytest.fixture
def fit(write):
    """Either side is a path, or the shapes of its tensors."""

    def check(adapter, base):
        adapter, base = (write(side) if isinstance(side, dict) else side for side in (adapter, base))
        return tensordoc.describe(adapter, base=base).fit

    return check
