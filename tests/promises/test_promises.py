"""What programs and overrides written for a release rely on. The files beside this one never change."""

from pathlib import Path

import pytest

from helpers.builders import EXAMPLES, LOHA, PEBBLE, table_rows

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


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ([PEBBLE, "--markdown"], '### <a name="blk_1">Block 1 Tensor Group : ~37K Elements</a>'),
        ([LOHA, "--markdown"], "| Module "),
        ([PEBBLE, "--html", "--stats"], "Weights read: 38 tensors"),
        ([LOHA, "--html"], 'id="m-lora_te_text_model_encoder_layers_10_self_attn_q_proj"'),
        ([*DIFF, "--text"], "Retyped"),
        (["card", LOHA], "| Parameters "),
    ],
)
def test_the_first_releases_templates_work_as_overrides(run, arguments, text):
    result = run(*arguments, "--templates", HERE / "templates_1")
    assert (result.err, text in result.out) == ("", True)


def test_an_old_override_prints_the_rows_that_ours_does(run):
    def tensor_rows(*flags):
        rows = [row for row in table_rows(run(PEBBLE, *flags).out) if row[1].endswith(".weight")]
        return [([cell.replace(" ", "") for cell in row[:-1]], float(row[-1])) for row in rows]

    assert tensor_rows("--templates", HERE / "templates_1") == tensor_rows() != []
