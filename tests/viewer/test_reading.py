import json

from safetensors.numpy import save

from tensordoc.sources.base import InMemory
from tensordoc.viewer.reading import read

from helpers.builders import ones

WEIGHTS = InMemory(save({"w": ones(4)}))


def test_missing_files_are_to_be_dropped():
    (model,) = read({"m-00001-of-00002.safetensors": WEIGHTS}).checkpoints
    assert model.warnings[0].message.endswith("Drop the rest on the page to add them.")
    index = InMemory(json.dumps({"weight_map": {"w": "a.safetensors"}}).encode())
    (error,) = read({"m.safetensors.index.json": index}).errors
    assert error.endswith("Drop them on the page to add them.")


def test_a_name_that_reads_like_a_message_is_left_alone():
    name = "a.txt: Download them beside it..gguf"
    found = read({name: InMemory(b""), "a.txt": InMemory(b""), "m.safetensors": WEIGHTS})
    assert found.errors[0].startswith(f"{name}: the file is empty")
    assert found.notice == "Passed over a.txt."
