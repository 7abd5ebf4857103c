import struct

import pytest

from helpers.builders import PEBBLE


# Some counts begin as a protobuf, a JSON object or a pickle does.
@pytest.mark.parametrize("entries", [1, 8, 123, 225, 640])
@pytest.mark.parametrize("before", [[], ["diff", PEBBLE, PEBBLE, "--imatrix"]])
def test_a_legacy_importance_matrix_is_named_with_its_remedy(tmp_path, run, entries, before):
    name, path = b"blk.0.attn_k.weight", tmp_path / "imatrix.dat"
    entry = struct.pack("<i", len(name)) + name + struct.pack("<iif", 2, 1, 0.5)
    path.write_bytes(struct.pack("<i", entries) + entry * entries)
    result = run(*before, path)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert "importance matrix in llama.cpp's legacy format" in result.err
    assert "--in-file" in result.err
