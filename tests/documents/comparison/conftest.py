import pytest

from helpers.builders import write_safetensors


@pytest.fixture
def diff(tmp_path, run):
    def compare(before, after, *flags):
        paths = [write_safetensors(tmp_path / name, tensors) for name, tensors in (("a", before), ("b", after))]
        return run("diff", *paths, *flags)

    return compare
