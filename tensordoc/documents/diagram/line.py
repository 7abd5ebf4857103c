"""One network as a line, from its input through its blocks to its heads."""

from collections.abc import Sequence

from tensordoc import wording
from tensordoc.analysis.blocks.conventions import convention_of
from tensordoc.analysis.blocks.layers import Layer, kernels_in, usual_channels
from tensordoc.analysis.network.sorting import has_notable_unknowns, settle_by_blocks, sort_out
from tensordoc.analysis.network.tree import Submodule, layers_in, named
from tensordoc.analysis.structure.english import in_sentence_case
from tensordoc.documents.diagram import boxes, ends
from tensordoc.documents.diagram.panels import blocks_in, draw_stack, figures_of
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.knowledge import module_names as names
from tensordoc.knowledge.heads import LOGITS
from tensordoc.knowledge.places import BODIES, Place
from tensordoc.render.drawing.graph import Flow, Node, added, beside, chain, links, port, residual

_LEVELS = {Place.DOWN: "Down level", Place.UP: "Up level"}
_PROJECTIONS = {
    Place.FEATURE_PROJECTION: "Feature projection",
    Place.INPUT_PROJECTION: "Projection",
    Place.BRIDGE: "Projection",
}


class Line:
    def __init__(self, sheet: Sheet, modules: Sequence[Submodule], is_alone: bool = False) -> None:
        """`is_alone` is whether no other network feeds it."""
        self._sheet, self._is_alone = sheet, is_alone
        self.placed = placed = sort_out(modules)
        self._bodies = [module for place in BODIES for module in placed[place]]
        self._opened = {body: blocks for body in placed[Place.BODY] if (blocks := blocks_in(sheet, body))}
        self._figures = figures_of(sheet, self._bodies[0]) if self._bodies else None
        tokens = layers_in(placed[Place.TOKENS])
        self.embedding = ends.table("Token embedding", "token", tokens) if tokens else None
        self.vocabulary = tokens[0].rows if tokens else None
        blocks = [block for own in self._opened.values() for block in own]
        settle_by_blocks(placed, blocks, convention_of(sheet.analysis.settings, ""))

    @property
    def is_known(self) -> bool:
        """Returns whether enough is known to draw the network.

        Nothing comes between a language model's embedding and its blocks.
        """
        if self.embedding and self._opened:
            return True
        has_middle = self._bodies or self.placed[Place.BACKBONE] or len(self.placed[Place.STEM]) > 1
        return bool(has_middle) and not has_notable_unknowns(self.placed)

    @property
    def has_open_blocks(self) -> bool:
        return bool(self._opened)

    def whole(self, join: Node | None) -> Flow:
        rest = chain(self.trunk(join), self.heads())
        layers = layers_in(self.placed[Place.PER_LAYER])
        if not (layers and self.embedding):
            return chain(self.source(), rest)
        tokens, table = port("Tokens"), boxes.box("Per-layer embeddings", [], layers, "embedding")
        inputs = [layer for layer in layers_in(self._bodies) if layer.is_named(names.READS_PER_LAYER_INPUT)]
        edges = links([tokens, self.embedding], [table]) + links(
            [table], boxes.holding(inputs, rest), "side", "per-layer input"
        )
        return chain(tokens, beside(table, self.embedding), rest).plus(edges)

    def source(self, title: str = "") -> Flow:
        """Draws the network's input, and its token embedding if it has one."""
        return chain(port(title or self.takes() or "Input"), self.embedding)

    def takes(self) -> str | None:
        """Names what the network's first layers take, or returns None where that cannot be told."""
        first = layers_in(self.placed[Place.STEM] or self.placed[Place.BACKBONE] or self._bodies)
        return "Tokens" if self.embedding else ends.input_of(self._sheet, first)

    def trunk(self, join: Node | None = None, adds_positions_late: bool = False) -> Flow:
        """Draws everything between the network's source and its heads.

        At `join`, other inputs enter among its tokens.
        """
        placed = self.placed
        convolution = layers_in(placed[Place.POSITION_CONVOLUTION])
        positions = added(*ends.positions(placed[Place.POSITIONS])) if placed[Place.POSITIONS] else None
        entry = [positions, self._norm(Place.INPUT_NORM)]
        return chain(
            join,
            ends.stem(placed[Place.STEM], placed[Place.CLASS_TOKEN]) if placed[Place.STEM] else None,
            self._projection(Place.FEATURE_PROJECTION),
            residual(boxes.box("Position convolution", [], convolution, "embedding")) if convolution else None,
            *(reversed(entry) if adds_positions_late else entry),
            self._projection(Place.INPUT_PROJECTION),
            self._backbone(),
            self._projection(Place.BRIDGE),
            *(self._body(place) for place in BODIES if placed[place]),
            self._norm(Place.FINAL_NORM),
            self._neck(),
        )

    def heads(self, embedding: Node | None = None, vocabulary: int | None = None) -> Flow:
        """Draws the heads with their outputs. A decoder is given the embedding that it shares with its encoder."""
        figures = self._sheet.analysis.design.main.hyperparameters
        if self.embedding and figures.pooling not in (None, "rank"):
            return ends.pooling(str(figures.pooling), layers_in(self.placed[Place.AFTER_POOLING]))
        is_main = self._figures is None or self._figures is figures
        # A model that writes text and stores no head can only be using its embedding's matrix.
        analysis = self._sheet.analysis
        lacks_its_head = analysis.writes_text and not (analysis.shapes.has_output or analysis.checkpoint.partial)
        is_tied = is_main and (figures.tied_embeddings or (figures.tied_embeddings is None and lacks_its_head))
        heads = ends.Heads(self._sheet, self.embedding or embedding, self.vocabulary or vocabulary, is_tied)
        return heads.draw(self.placed[Place.POOLER], self.placed[Place.HEAD]) or chain(port(self._bare_output()))

    def drop(self, *places: Place) -> None:
        """Empties these places, for the parts that a network does not run when another reads it."""
        for place in places:
            self.placed[place] = []

    def _bare_output(self) -> str:
        if self.embedding and self._sheet.analysis.writes_text and self._sheet.analysis.checkpoint.partial:
            return LOGITS.output
        if named(self.placed[Place.NECK], names.GIVES_A_VECTOR):
            return "Vector"
        if named(self.placed[Place.NECK], names.LAST_CONVOLUTION):
            return "Output"
        is_convolutional = "convolutional" in self._sheet.analysis.classification.traits
        return "Feature maps" if is_convolutional else "Vectors"

    def _norm(self, place: Place) -> Node | None:
        return boxes.norm(layers_in(self.placed[place]), self._figures) if self.placed[place] else None

    def _projection(self, place: Place) -> Node | None:
        layers = layers_in(self.placed[place])
        return boxes.box(_PROJECTIONS[place], [boxes.widths(layers)], layers) if layers else None

    def _backbone(self) -> Node | None:
        layers = layers_in(self.placed[Place.BACKBONE])
        return boxes.closed("Backbone", layers) if layers else None

    def _neck(self) -> Node | None:
        modules = self.placed[Place.NECK]
        if not modules:
            return None
        layers, title = layers_in(modules), names.NECK_TITLES.get(modules[0].name, "")
        if kernels_in(layers):
            return boxes.convolutions(layers, title)
        return boxes.box(title or "Projection", [boxes.widths(layers)], layers)

    def _body(self, place: Place) -> Flow | Node:
        modules = self.placed[place]
        body = modules[0]
        if body in self._opened and not modules[1:]:
            return draw_stack(self._sheet, body, self._opened[body], self._is_alone)
        if place == Place.LATE_BODY:
            return boxes.closed("Further blocks", layers_in(modules))
        if place == Place.MIDDLE or not (modules[1:] or body.is_list):
            return boxes.closed("Middle block" if place == Place.MIDDLE else title_of(body), layers_in(modules))
        from tensordoc.documents.diagram.stages import draw_stages  # A transformer has no stages.

        members = modules if modules[1:] else body.children
        first, last = (usual_channels(member.layers) or 0 for member in (members[0], members[-1]))
        # Channels fall on the way up, so where they rise, the levels run from the last to the first.
        if place == Place.UP and first < last:
            members = members[::-1]
        return draw_stages(
            self._sheet, members, self.placed[Place.STAGE_PART], self._after(place), _LEVELS.get(place, "")
        )

    def _after(self, place: Place) -> list[Layer]:
        later = [each for each in sorted(self.placed) if place < each <= Place.HEAD and each != Place.FINAL_NORM]
        return next((layers_in(self.placed[each]) for each in later if self.placed[each]), [])


def title_of(module: Submodule) -> str:
    """A module keeps its real name, unless that is one of the few plain words, which get a capital."""
    if module.is_named(names.PLAIN_WORDS):
        return in_sentence_case((module.name.lower(),))
    return wording.shorten(module.name, 60)
