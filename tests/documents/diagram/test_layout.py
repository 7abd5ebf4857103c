from itertools import combinations, pairwise

import pytest

import tensordoc
from tensordoc.render.drawing.layout import Area, Layout
from tensordoc.render.drawing.routes import Router

from helpers.zoo import ZOO


def overlap(first, second):
    across = first.left + 1 < second.right and second.left + 1 < first.right
    return across and first.top + 1 < second.bottom and second.top + 1 < first.bottom


DENOISER = ZOO["two-stream-denoiser"]
UNMODULATED = {name: shape for name, shape in DENOISER.shapes.items() if ".lin." not in name}
MODELS = ZOO | {"one modulation for all blocks": DENOISER._replace(shapes=UNMODULATED)}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("width", [340, 800])
def test_no_box_covers_another_and_no_arrow_passes_through_one(tmp_path, name, width):
    flow = tensordoc.describe(MODELS[name].write(tmp_path)).diagram.graph.flow
    layout = Layout(flow.item, width)
    boxes = {node: area for node, area in layout.areas.items() if node.shape != "fork"}
    assert not any(overlap(*pair) for pair in combinations(boxes.values(), 2))
    for edge, route in Router(layout).route_all(flow.edges):
        assert route
        for (x1, y1), (x2, y2) in pairwise(route):
            span = Area(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
            assert [node.title for node, area in boxes.items() if node not in edge and overlap(span, area)] == []
