import os
import shutil

import pytest

import tensordoc
from tensordoc.reading.sources.local import LocalFile

from helpers.builders import noise, write_safetensors


@pytest.mark.parametrize("values", [False, True])
def test_a_file_that_was_saved_again_is_an_error(tmp_path, values):
    path, trained = (write_safetensors(tmp_path / f"{n}.safetensors", {"w": noise(8, 8, seed=n)}) for n in range(2))
    os.utime(trained, ns=(0, path.stat().st_mtime_ns))
    before = tensordoc.read(path)
    tensordoc.describe(before).to_markdown()
    shutil.copy2(trained, path)
    with pytest.raises(tensordoc.TensordocError, match=r"0\.safetensors changed after its header was read"):
        tensordoc.diff(before, path, values=values)


def test_no_bytes_come_from_a_file_that_has_changed(tmp_path):
    (path := tmp_path / "weights").write_bytes(b"old")
    file = LocalFile(str(path))
    path.write_bytes(b"newer")
    for read in (lambda: file.read(0, 3), lambda: file.read_into(0, memoryview(bytearray(3)))):
        with pytest.raises(tensordoc.TensordocError, match="weights changed"):
            read()
