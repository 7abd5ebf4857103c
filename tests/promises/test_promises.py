"""Programs written for a release rely on its JSON keys. The list beside this file never changes."""

from pathlib import Path

from helpers.builders import EXAMPLES, LOHA, PEBBLE

HERE = Path(__file__).parent
DIFF = ["diff", EXAMPLES / "pebble-Q8_0.gguf", PEBBLE]
DOCUMENTS = {"model": [PEBBLE, "--stats", "--match", "blk"], "adapter": [LOHA], "diff": [*DIFF, "--values"]}
KEYED_BY_NAME = {"tensors", "metadata", "by_module", "changed", "values", "mix"}


def keys_of(node, path):
    """Each key's path and type. Items of a list, and of an object whose keys come from the model, are *."""
    if isinstance(node, list) or (
        isinstance(node, dict) and path.rpartition(".")[2] in KEYED_BY_NAME and path != "diff.metadata"
    ):
        for item in node if isinstance(node, list) else node.values():
            yield from keys_of(item, f"{path}.*")
    elif isinstance(node, dict):
        for key, item in node.items():
            yield from keys_of(item, f"{path}.{key}")
    elif node is not None:
        yield f"{path} {'number' if type(node) in (int, float) else type(node).__name__}"


def test_no_key_of_schema_1_is_lost(run):
    present = {
        key for name, arguments in DOCUMENTS.items() for key in keys_of(run(*arguments, "--json").json, name)
    }
    assert set((HERE / "json_keys_1.txt").read_text().splitlines()) - present == set()
