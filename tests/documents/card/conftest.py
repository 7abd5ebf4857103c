import pytest

from helpers.builders import noise, write_gguf


@pytest.fixture
def quant(tmp_path):
    """Writes a small llama with a chat template."""

    def write(name, type_name="Q4_0", metadata=None, **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        tensors = {f"blk.{n}.ffn_up.weight": (noise(32, 64), type_name) for n in range(2)}
        metadata = {
            "tokenizer.chat_template": "{{ messages[0].content }}!",
            "tokenizer.ggml.model": "llama",
            **(metadata or {}),
        }
        return write_gguf(tmp_path / name, tensors, metadata, **options)

    return write
