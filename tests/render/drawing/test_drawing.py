import pytest

from tensordoc.render.drawing.graph import Flowchart, Node, chain, framed, port, residual, side_by_side
from tensordoc.render.drawing.lettering import width_of, wrapped
from tensordoc.render.drawing.text import as_text


def sample():
    branches = side_by_side(Node("Left", ["a detail"], parameters=2000), Node("Right"))
    return Flowchart(chain(port("In"), framed("Block", residual(branches), repeats=3), port("Out")))


def test_a_fork_is_no_node_and_its_edges_start_at_what_it_reads():
    edges = {(edge.source.title, edge.target.title) for edge in sample().edges}
    assert {target for source, target in edges if source == "In"} == {"Left", "Right", "Sum"}
    assert [node.title for node in sample().nodes] == ["In", "Left", "Right", "Sum", "Out"]


def test_text_has_a_lane_for_each_arrow():
    assert [" ".join(line.replace("──", "").split()) for line in as_text(sample()).splitlines()] == [
        "○ In",
        "│ ┌ Block \N{MULTIPLICATION SIGN} 3 ─",
        "├─● │ Left a detail 2K",
        "├─│─● │ Right",
        "⊕─┴─╯ │ Sum",
        "│ └─",
        "○ Out",
    ]


@pytest.mark.parametrize("text", ["Sliding-window attention of many words", "W" * 30, "漢" * 20])
def test_wrapped_text_fits_its_room(text):
    lines = wrapped(text, 150, "title")
    assert max(width_of(line, "title") for line in lines) <= 150
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
