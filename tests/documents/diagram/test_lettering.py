"""The words in a picture: no line crosses them, and each arrow that needs them has them."""

import pytest

import tensordoc
from tensordoc.render.drawing.canvas import Canvas, Drawn, Text, draw
from tensordoc.render.drawing.graph import Edge, Flowchart, Node, side_by_side

from helpers.geometry import crossed_text
from helpers.zoo import ZOO


def labels_in(canvas):
    return [(drawn.style, text.text) for drawn in canvas.nodes for text in drawn.texts if "label" in text.style]


@pytest.mark.parametrize("with_config", [True, False])
@pytest.mark.parametrize("name", ZOO)
def test_no_line_crosses_text_and_each_colour_is_labelled(tmp_path, name, with_config):
    diagram = tensordoc.describe(ZOO[name].write(tmp_path, with_config)).diagram
    coloured = {edge.kind for edge in diagram.graph.flow.edges} & {"side", "timing", "tie"}
    for canvas in (diagram.canvas(), diagram.canvas(most_columns=1)):
        assert crossed_text(canvas) == []
        assert coloured <= {kind for kind, _ in labels_in(canvas)}


def test_the_check_sees_a_line_through_a_word():
    shapes = [Drawn("", texts=[Text(10, 20, "word", "soft")]), Drawn("arrow", paths=["M20.0 0.0L20.0 40.0"])]
    assert crossed_text(Canvas(100, 100, 1, shapes)) == ["word"]


def test_each_skip_of_a_u_net_is_labelled(tmp_path):
    diagram = tensordoc.describe(ZOO["unet"].write(tmp_path)).diagram
    skips = [("skip", "skip") for edge in diagram.graph.edges if edge.kind == "skip"]
    assert skips
    assert sorted(labels_in(diagram.canvas())) == [("side", "text"), *skips, ("timing", "timestep")]


def test_a_label_that_finds_no_room_stands_under_the_picture():
    left, right = Node("Left"), Node("Right")
    canvas = draw(Flowchart(side_by_side(left, right).plus([Edge(left, right, "side", "some long words")])), 800)
    assert labels_in(canvas) == [("side", "some long words")]
    assert crossed_text(canvas) == []
