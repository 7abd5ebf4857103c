"""Networks that feed one another: an encoder and its decoder, and the towers of a multimodal model."""

from collections.abc import Sequence

from tensordoc.analysis.blocks.conventions import convention_of
from tensordoc.analysis.blocks.layers import in_area
from tensordoc.analysis.network.sorting import place_of, spread
from tensordoc.analysis.network.tree import Submodule, layers_in, named, size_of, without
from tensordoc.documents.diagram import boxes, ends
from tensordoc.documents.diagram.line import Line, title_of
from tensordoc.documents.diagram.sheet import Sheet
from tensordoc.knowledge import module_names as names
from tensordoc.knowledge.places import Place
from tensordoc.render.drawing.graph import Flow, Node, beside, chain, links, port, side_by_side


def draw_network(sheet: Sheet, modules: Sequence[Submodule]) -> Flow | None:
    """Returns None where the names do not tell the order of the modules."""
    parts = spread(modules)
    towers = [tower for tower in named(parts, names.TOWERS) if tower.has_blocks]
    if towers:
        return _with_towers(sheet, towers, without(parts, towers))
    return _main(sheet, parts)


def _main(sheet: Sheet, parts: Sequence[Submodule], join: Node | None = None, is_fed: bool = False) -> Flow | None:
    encoders, decoders = (
        [half for half in named(parts, pattern) if half.children and not half.is_list]
        for pattern in (names.ENCODER, names.DECODER)
    )
    if len(encoders) == len(decoders) == 1:
        rest = without(parts, encoders, decoders)
        is_declared = sheet.analysis.design.declares_halves
        # One that writes tokens may read its encoder in its self-attention.
        writes = any(half.has_layer("embedding.token") for half in (*encoders, *decoders)) or named(
            rest, names.WRITES_TOKENS
        )
        if (is_declared and writes) or in_area(decoders[0].layers, "cross_attention"):
            return _encoder_decoder(sheet, encoders[0], decoders[0], rest, join)
        traits = sheet.analysis.classification.traits
        if traits & {"compresses", "convolutional"} and 20 * size_of(
            without(rest, named(rest, names.LATENT))
        ) < size_of(parts):
            return _autoencoder(sheet, encoders[0], decoders[0], rest)
        return None
    line = Line(sheet, parts, is_alone=not is_fed)
    return line.whole(join) if line.is_known else None


def draw_unplaced(sheet: Sheet, module: Submodule) -> Flow | None:
    """Opens a transformer whose own order is known, although its place in the model is not."""
    if not module.has_blocks or module.is_list:
        return None
    line = Line(sheet, [module])
    if not (line.has_open_blocks and line.is_known):
        return None
    flow = chain(port("In"), line.embedding, line.trunk(), port("Out"))
    return boxes.enclosed(title_of(module), flow, "its place is not known")


def apart(*flows: Flow | None) -> Flow:
    return side_by_side(*flows)._replace(entries=[], exits=[])


def _half(
    line: Line,
    title: str,
    modules: Sequence[Submodule],
    join: Node | None = None,
    adds_positions_late: bool = False,
) -> Flow:
    if not line.is_known:
        return chain(
            join, boxes.closed(title, [each for each in layers_in(modules) if each.name.layer != "embedding.token"])
        )
    return boxes.enclosed(title, line.trunk(join, adds_positions_late))


def _encoder_decoder(
    sheet: Sheet, encoder: Submodule, decoder: Submodule, rest: Sequence[Submodule], join: Node | None
) -> Flow:
    places = {module: Place.BACKBONE if module.is_named(names.BACKBONE) else place_of(module) for module in rest}
    shared = [module for module in rest if places[module] == Place.TOKENS]
    before = [module for module in rest if places[module] in (Place.BACKBONE, Place.BRIDGE)]
    after = [module for module in rest if places[module] in (Place.POOLER, Place.HEAD)]
    queries = named(rest, names.QUERIES)

    first, second = Line(sheet, [encoder]), Line(sheet, [decoder, *after])
    first.drop(Place.POOLER, Place.HEAD)
    is_late = convention_of(sheet.analysis.settings, "").decoder_adds_positions_late
    reader, writer = _half(first, "Encoder", [encoder], join), _half(second, "Decoder", [decoder], None, is_late)
    context = links(reader.exits, _listeners(writer, decoder), "side", "encoder output")
    if shared or (first.embedding and not second.embedding):
        tables = layers_in([*shared, *first.placed[Place.TOKENS], *second.placed[Place.TOKENS]])
        embedding = ends.table("Token embedding", "token", tables)
        embedding.details.append("shared by both halves")
        second.embedding = None
        writer = chain(writer, second.heads(embedding, tables[0].rows))
        if first.placed[Place.STEM]:
            return apart(chain(first.source(), reader), chain(port("Output tokens"), embedding, writer)).plus(
                context
            )
        inputs = side_by_side(port("Input tokens"), port("Output tokens so far"))
        return chain(inputs, embedding, side_by_side(reader, writer)).plus(context)

    backbone = [
        boxes.closed(title_of(each) if places[each] == Place.BACKBONE else "Projection", each.layers)
        for each in sorted(before, key=places.__getitem__)
    ]
    source = (
        chain(port(ends.input_of(sheet, layers_in(before)) or "Input"), *backbone) if before else first.source()
    )
    start = second.source("Output tokens so far") if second.embedding else None
    if queries and not start:  # They are added to what attention reads, and not to the stream itself.
        learned = ends.table("Query embedding", "vector", layers_in(queries))
        start = beside(learned, port("Queries"))
        context += links(
            [learned], [node for node in writer.nodes if node.style == "attention"], "timing", "query positions"
        )
    return apart(chain(source, reader), chain(start, writer, second.heads())).plus(context)


def _listeners(flow: Flow, decoder: Submodule) -> list[Node]:
    """Returns the boxes that read the encoder. A decoder with no cross-attention does so in its self-attention."""
    layers = in_area(decoder.layers, "cross_attention") or in_area(decoder.layers, "attention")
    return boxes.holding(layers, flow)


def _autoencoder(sheet: Sheet, encoder: Submodule, decoder: Submodule, rest: Sequence[Submodule]) -> Flow:
    middle = named(rest, names.LATENT)
    first, second = Line(sheet, [encoder]), Line(sheet, [decoder])
    before, after = without(middle, named(middle, names.AFTER_THE_LATENT)), named(middle, names.AFTER_THE_LATENT)
    source = first.source()
    quantiser = (
        boxes.convolutions(layers_in(before), "Quantiser" if named(before, names.QUANTISER) else "")
        if before
        else None
    )
    left = chain(source, _half(first, "Encoder", [encoder]), quantiser, port("Latent"))
    right = chain(
        boxes.convolutions(layers_in(after)) if after else None,
        _half(second, "Decoder", [decoder]),
        port(first.takes() or "Output"),
    )
    return apart(left, right).plus(links(left.exits, right.entries))


def _sense_of(tower: Submodule) -> names.SenseTower:
    return next(sense for sense in names.SENSE_TOWERS if tower.is_named(sense.names))


def _tower(sheet: Sheet, tower: Submodule, projectors: Sequence[Submodule], feeds: bool) -> Flow:
    sense = _sense_of(tower)
    line = Line(sheet, tower.parts)
    if feeds:
        line.drop(Place.POOLER, Place.HEAD)
    if feeds and sheet.analysis.design.may_read_inner_block:
        line.drop(Place.FINAL_NORM)
    flow = _half(line, sense.title, [tower])
    pooling = layers_in([*line.placed[Place.POOLER], *line.placed[Place.HEAD]]) if line.is_known else []
    layers = layers_in(projectors)
    projector = boxes.box("Projector", [boxes.widths(layers)], layers) if layers else None
    return chain(port(sense.source), flow, boxes.box("Pooling", [], pooling) if pooling else None, projector)


def _projectors_of(tower: Submodule, towers: Sequence[Submodule], projectors: list[Submodule]) -> list[Submodule]:
    return projectors if len(towers) == 1 else named(projectors, _sense_of(tower).projector)


def _with_towers(sheet: Sheet, towers: list[Submodule], rest: list[Submodule]) -> Flow | None:
    projectors = named(rest, names.PROJECTORS)
    own = {tower: _projectors_of(tower, towers, projectors) for tower in towers}
    rest = without(rest, projectors)
    texts = [module for module in rest if module.has_layer("embedding.token")]
    is_contrastive = bool(named(rest, names.CONTRASTS))
    generates = not is_contrastive and bool(texts) and (bool(projectors) or sheet.analysis.design.is_decoder)
    flows = [_tower(sheet, tower, own[tower], feeds=generates) for tower in towers]
    if generates:
        return _feeding(sheet, flows, rest)
    prompts, masks = (layers_in(named(rest, name)) for name in (names.PROMPT_ENCODER, names.MASK_DECODER))
    if prompts and masks:
        prompt = chain(port("Points, boxes or a mask"), boxes.box("Prompt encoder", [], prompts))
        return chain(side_by_side(*flows, prompt), boxes.closed("Mask decoder", masks), port("Masks"))
    if not is_contrastive or not texts:
        return apart(*(chain(flow, port("Vectors")) for flow in flows), _main(sheet, rest) if texts else None)

    # OpenCLIP leaves its text layers at the top, and transformers keeps them in a module.
    text = (
        named(rest, names.TEXT_SIDE)
        if named(rest, names.TEXT_MODEL)
        else without(rest, named(rest, names.SIMILARITY_SCALE))
    )
    scale = layers_in(named(rest, names.SIMILARITY_SCALE))
    line = Line(sheet, text)
    line.placed[Place.NECK] += line.placed.pop(Place.POOLER, []) + line.placed.pop(Place.HEAD, [])
    similarity = boxes.box("Similarity", ["of each pair of vectors"], scale, "output")
    text_flow = chain(line.source(), _half(line, "Text encoder", text))
    return chain(side_by_side(*flows, text_flow), similarity, port("Scores"))


def _feeding(sheet: Sheet, towers: list[Flow], rest: list[Submodule]) -> Flow | None:
    """A tower's vectors go to a language model's cross-attention, or else among its tokens."""
    has_halves = named(rest, names.ENCODER) and named(rest, names.DECODER)
    attends = not has_halves and any(layer.area == "cross_attention" for layer in layers_in(rest))
    join = None if attends else Node("Joined in one sequence", shape="pill")
    language = _main(sheet, rest, join, is_fed=True)
    if language is None:
        return None
    targets = [node for node in language.nodes if node is join or (attends and node.style == "cross_attention")]
    edges = [
        edge
        for tower in towers
        for edge in links(tower.exits, targets, "side", f"{tower.entries[0].title.lower()} vectors")
    ]
    return apart(towers[0], language, *towers[1:]).plus(edges)
