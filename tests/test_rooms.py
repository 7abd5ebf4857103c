"""The rules of the rooms that import-linter cannot see."""

import ast
import re

import pytest

import tensordoc

from helpers.builders import PEBBLE, ROOT

DOCUMENTS = sorted((ROOT / "tensordoc/documents").rglob("*.py"))
CONFIGS = {"config", "adapter_config", "tokenizer_config", "generation_config", "sentence_config"}
# These use patterns on other text: Markdown, HTML, CSV, addresses, metadata values and the names of files.
WITH_PATTERNS = {
    *(
        "card/card",
        "card/columns",
        "card/downloads",
        "card/links",
        "card/markers",
        "card/remembered",
        "card/running",
    ),
    *(
        "catalogue/cells",
        "catalogue/row_groups",
        "comparison/model_names",
        "comparison/error_table",
        "report/metadata",
        "report/notebook",
    ),
    # These find the numbers and the separators in a name, to fold it or to make an anchor of it.
    *("comparison/name_map", "report/folding", "report/sections"),
}


def nodes_in(files):
    for path in files:
        name = path.relative_to(ROOT / "tensordoc/documents").with_suffix("").as_posix()
        yield from ((name, node) for node in ast.walk(ast.parse(path.read_text("utf-8"))))


def test_no_document_looks_into_a_config_or_the_metadata():
    attributes = [(name, node) for name, node in nodes_in(DOCUMENTS) if isinstance(node, ast.Attribute)]
    of_checkpoint = {
        (name, node.attr) for name, node in attributes if ast.unparse(node.value).endswith("checkpoint")
    }
    assert {(name, node.attr) for name, node in attributes if node.attr in CONFIGS} == set()
    assert {each for each in of_checkpoint if each[1] in ("values", "text")} == set()


def test_no_document_has_a_pattern_for_a_tensors_name():
    nodes = list(nodes_in(DOCUMENTS))
    importing = {name for name, node in nodes if isinstance(node, ast.Import) and node.names[0].name == "re"}
    assert importing == WITH_PATTERNS
    calls = [node for _, node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("named")]
    assert calls
    assert [ast.unparse(call) for call in calls if isinstance(call.args[-1], ast.Constant | ast.JoinedStr)] == []


def test_a_reports_public_attributes_are_those_of_the_manual():
    table = (ROOT / "docs/templates.md").read_text("utf-8").partition("| `report.` |")[2].partition("\n\n")[0]
    shown = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    shown |= {*re.findall(r"`report\.(\w+)`", table), "to_markdown", "to_html", "to_text", "to_svg", "to_dict"}
    assert {name for name in dir(tensordoc.describe(PEBBLE)) if not name.startswith("_")} == shown


@pytest.mark.parametrize("name", ["title", "memory", "anything"])
def test_a_report_is_frozen(name):
    with pytest.raises(AttributeError):
        setattr(tensordoc.describe(PEBBLE), name, None)
