import html

import tensordoc
from tensordoc.documents.report.container import describe_container

from helpers.builders import PEBBLE, ones, table_rows
from helpers.onnx_files import node, write_onnx
from helpers.torch_files import Named, write_torch


def rendered(path, language):
    report = tensordoc.describe(path)
    return report.to_html() if language == "html" else report.to_markdown()


def test_nothing_to_show():
    assert describe_container(tensordoc.read(PEBBLE)) is None


def test_imports(tmp_path):
    many = [Named(f"a.b{n}") for n in range(150)]
    path = write_torch(tmp_path / "m.pt", {"w": ones(2), "more": [*many, Named("os.system")]})
    markdown, page = rendered(path, "markdown"), rendered(path, "html")
    assert table_rows(markdown.partition("## Imports")[2])[1:3] == [
        ["os.system", "Can run commands or code"],
        ["a.b0", ""],
    ]
    for text in (markdown, page):
        assert "no security scan" in text and "Rows left out: 54" in text


def test_a_graph(tmp_path):
    odd = "<b>|*x*"
    path = write_onnx(tmp_path / "m.onnx", [node(odd, [], [])], inputs=[(odd, ["batch", 3])], outputs=[("y", [])])
    rows = table_rows(rendered(path, "markdown"))
    expected = [
        ["Producer", "tests 1"],
        ["Input", odd, "F32", "batch x 3"],
        ["Output", "y", "F32", "scalar"],
        [odd, "1"],
    ]
    assert [row for row in rows if row in expected] == expected
    assert rendered(path, "html").count(html.escape(odd)) == 3
