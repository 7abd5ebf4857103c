import struct


def test_a_whisper_cpp_model_is_named_as_one(run, tmp_path):
    path = tmp_path / "ggml-tiny.bin"
    path.write_bytes(b"lmgg" + struct.pack("<11i", 51865, 1500, 384, 6, 4, 448, 384, 6, 4, 80, 1))
    message = run(path).err
    assert "whisper.cpp" in message
    assert "llama.cpp" not in message
