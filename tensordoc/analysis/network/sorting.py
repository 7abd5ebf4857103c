"""Sorting a network's modules into their places."""

from collections import defaultdict
from collections.abc import Sequence

from tensordoc.analysis.blocks.layers import kernels_in
from tensordoc.analysis.network.tree import OpenBlock, Submodule, named, size_of, without
from tensordoc.knowledge import module_names as names
from tensordoc.knowledge.design_rules import WiringRule
from tensordoc.knowledge.places import BODIES, FINAL_NORMS, INPUT_NORMS, PLACE_NAMES, Place

Placed = dict[Place, list[Submodule]]

# These modules only hold a network's other parts. So does any of no known name that has most of the weights.
_WRAPPERS = (
    r"model|transformer|encoder|decoder|enc|dec|embeddings?|backbone|body|features|trunk|prenet|wrapped_\w+"
    r"|(?:language|text|vision|timm)_model"
)
_NOTABLE_SHARE = 0.1


def wrappers_among(modules: Sequence[Submodule]) -> set[Submodule]:
    whole = size_of([each for each in modules if place_of(each) not in (Place.TOKENS, Place.HEAD)])
    return {module for module in modules if _is_wrapper(module, has_most_weights=2 * module.size > whole)}


def _is_wrapper(module: Submodule, has_most_weights: bool) -> bool:
    if module.is_list or not module.children:
        return False
    if module.is_named("embed_tokens"):
        return True
    if module.is_named(_WRAPPERS):
        return module.has_blocks or len(module.layers) > 2 or module.is_named("embeddings?")
    if place_of(module) != Place.UNKNOWN:
        return False
    return has_most_weights or (bool(named(module.children, "embeddings")) and not module.has_blocks)


def sort_out(modules: Sequence[Submodule]) -> Placed:
    placed: Placed = defaultdict(list)
    for place, module in _unwrapped(modules):
        placed[place].append(module)
    _settle_body(placed)
    _settle_stem(placed)
    _settle_heads(placed)
    return placed


def has_notable_unknowns(placed: Placed) -> bool:
    whole = sum(map(size_of, placed.values()))
    return size_of(placed[Place.UNKNOWN]) > _NOTABLE_SHARE * whole


def _unwrapped(modules: Sequence[Submodule]) -> list[tuple[Place, Submodule]]:
    """A wrapper gives way to its parts, unless too little is known of them. It is then drawn closed."""
    found, wrappers = [], wrappers_among(modules)
    for module in modules:
        if module.is_named("backbone") and named(modules, "encoder|decoder|layers"):
            found.append((Place.BACKBONE, module))
        elif module not in wrappers:
            found.append((place_of(module), module))
        elif (
            len(modules) == 1
            or module.has_layer("embedding.token")
            or not has_notable_unknowns(sort_out(module.parts))
        ):
            found += _unwrapped(module.parts)
        else:
            found.append((Place.STEM if module.is_named("embeddings?") else Place.BODY, module))
    return found


def _move(placed: Placed, modules: Sequence[Submodule], new: Place) -> None:
    for place in list(placed):
        placed[place] = without(placed[place], modules)
    placed[new] += modules


def _settle_body(placed: Placed) -> None:
    """Several bodies have a known order only where they are numbered alike."""
    bodies = placed[Place.BODY]
    stacks = [
        module
        for module in placed[Place.UNKNOWN]
        if module.is_list and module.has_layer("attention.output") and module.has_layer("feed_forward.down")
    ]
    if len(stacks) == 1 and not any(placed[place] for place in BODIES):
        _move(placed, stacks, Place.BODY)
    elif any(body.number is None for body in bodies):
        _move(placed, sorted(bodies, key=lambda body: -body.size)[1:], Place.UNKNOWN)
    bodies = placed[Place.BODY] = sorted(placed[Place.BODY], key=lambda body: body.number or 0)
    stages = bodies[0].children if len(bodies) == 1 else bodies
    others = named(
        (module for place, own in placed.items() if place != Place.BODY for module in own), names.STAGE_PARTS
    )
    parts = [module for module in others if module.is_list and len(module.children) == len(stages) > 1]
    if bodies[1:]:
        numbers = {stage.number for stage in stages}
        numbered = [module for module in others if module.number in numbers]
        parts += numbered if named(numbered, "patch.*") else [module for module in numbered if not module.is_norm]
    _move(placed, [part for part in parts if not _is_one_stem(part)], Place.STAGE_PART)


def _is_one_stem(module: Submodule) -> bool:
    """A list of stems has its own layers in each item, and one stem is a list of layers."""
    return module.is_named("patch_embed") and module.is_list


def _settle_stem(placed: Placed) -> None:
    if placed[Place.TOKENS]:
        _move(placed, [*placed[Place.STEM], *placed[Place.CLASS_TOKEN]], Place.UNKNOWN)
        _move(placed, named(placed[Place.NECK], "multi_modal_projector"), Place.UNKNOWN)  # No text passes it.
        _move(placed, named(placed[Place.INPUT_NORM], "pre_ln"), Place.FINAL_NORM)  # It is before the head.
        first, *others = sorted(placed[Place.TOKENS], key=lambda module: -module.size)
        _move(
            placed, [module for module in others if module.layers[0].shape != first.layers[0].shape], Place.UNKNOWN
        )
    elif placed[Place.STEM]:
        _move(placed, [norm for norm in placed[Place.INPUT_NORM] if is_in_embeddings(norm)], Place.STEM)
        _move(placed, _late_convolutions(placed[Place.STEM]), Place.NECK)
    else:
        _move(placed, placed[Place.CLASS_TOKEN], Place.UNKNOWN)
    # Positions that lie outside the module of embeddings are not added to them.
    if any(map(is_in_embeddings, placed[Place.TOKENS])):
        _move(placed, [each for each in placed[Place.POSITIONS] if not is_in_embeddings(each)], Place.UNKNOWN)
    # A batch norm goes with the convolution that has its channels.
    for place in (Place.STEM, Place.NECK):
        channels = {layer.shape[:1] for module in placed[place] for layer in kernels_in(module.layers)}
        norms = [module for module in placed[Place.UNKNOWN] if module.is_norm]
        _move(placed, [norm for norm in norms if norm.layers[0].shape in channels], place)


def _settle_heads(placed: Placed) -> None:
    """A module that is named for one head, as char_module is for char_head, is a part of it."""
    starts = {head.name.removesuffix("head") for head in named(placed[Place.HEAD], r"\w+_head")} - {"lm_"}
    _move(placed, [module for module in placed[Place.UNKNOWN] if module.name.startswith(tuple(starts))], Place.HEAD)
    if not placed[Place.TOKENS]:
        _move(
            placed,
            [
                head
                for head in placed[Place.HEAD]
                if all(len(each.shape) == 1 or each.name.part == "bias" for each in head.layers)
            ],
            Place.UNKNOWN,
        )


def _late_convolutions(stem: Sequence[Submodule]) -> list[Submodule]:
    """Xception's conv3 follows its blocks: it takes more channels than the convolutions before it give."""
    numbered = named(stem, r"conv(?:2d)?_?\d\w*")
    given = 0
    for module in [*without(stem, numbered), *numbered]:
        kernels = kernels_in(module.layers)
        if given and module in numbered and any(layer.shape[1] > given for layer in kernels[:1] + kernels[-1:]):
            return numbered[numbered.index(module) :]
        given = max([given, *(layer.shape[0] for layer in kernels)])
    return []


def settle_by_blocks(placed: Placed, blocks: Sequence[OpenBlock], convention: WiringRule) -> None:
    """A name may mislead, so the width and the wiring of the opened blocks have the last word."""
    first, final = _norms_at_the_ends(placed, blocks, convention)
    width = blocks[0].block.width if blocks else None
    tables = [each for each in placed[Place.POSITIONS] if _is_as_wide(each, width)]
    for place, kept in ((Place.INPUT_NORM, first), (Place.FINAL_NORM, final), (Place.POSITIONS, tables)):
        placed[Place.UNKNOWN] += without(placed[place], first, final, tables)
        placed[place] = kept


def _norms_at_the_ends(
    placed: Placed, blocks: Sequence[OpenBlock], convention: WiringRule
) -> tuple[list[Submodule], list[Submodule]]:
    """Returns the norms that stand before the blocks, and those that stand after them."""
    steps = [step for block in blocks for step in block.wiring.steps]
    is_pre_norm, is_post_norm = any(step.before for step in steps), any(step.after_sum for step in steps)
    first = placed[Place.INPUT_NORM]
    final = [norm for norm in placed[Place.FINAL_NORM] if not blocks or _may_follow(norm, blocks[-1])]
    if named(placed[Place.UNKNOWN], "rel_embeddings"):  # DeBERTa's is the norm of its relative positions.
        return first, []
    if placed[Place.POSITION_CONVOLUTION] and not is_pre_norm:  # Wav2Vec2 has its norm at the other end.
        return first + (final if is_post_norm else []), []
    if blocks and not final and not is_post_norm:  # LFM2's embedding_norm is its last.
        loose = [norm for norm in named(first, ".*emb.*") if not is_in_embeddings(norm)]
        return without(first, loose), loose if is_pre_norm else []
    # After a patch embedding, this name may stand at either end.
    doubtful = named(final, "layer_norm") if blocks and named(placed[Place.STEM], "patch.*") else []
    return first + (doubtful if convention.opens_with_layer_norm else []), without(final, doubtful)


def _may_follow(norm: Submodule, last: OpenBlock) -> bool:
    """A layer may follow if it has the block's width, or a multiple of it where several vectors are joined."""
    shape = norm.layers[0].shape
    return not (shape and last.block.width) or shape[0] % last.block.width == 0


def _is_as_wide(positions: Submodule, width: int | None) -> bool:
    """A narrower table holds relative positions, unless it lies among embeddings that may all be narrow."""
    tables = [layer.shape for layer in positions.layers if len(layer.shape) == 2]
    return not (width and tables) or is_in_embeddings(positions) or tables[0][1] == width


def place_of(module: Submodule) -> Place:
    if module.is_named(r"embed_tokens_per_layer|per_layer_\w+"):
        return Place.PER_LAYER
    if module.is_norm:
        return _place_of_norm(module)
    if (
        not module.has_blocks
        and len(module.layers) == 1
        and (module.has_layer("embedding.token") or module.is_named("input_embedding"))
    ):
        return Place.TOKENS
    place = next((place for place, pattern in PLACE_NAMES if module.is_named(pattern)), Place.UNKNOWN)
    if place == Place.UNKNOWN and module.is_named("projection|proj") and is_in_embeddings(module):
        return Place.STEM if module.has_layer("embedding.patch") else Place.UNKNOWN
    return place


def is_in_embeddings(module: Submodule) -> bool:
    return module.parent is not None and module.parent.is_named(r"embeddings?|embed_tokens")


def _place_of_norm(module: Submodule) -> Place:
    if module.is_named("cls_token|class_embedding"):  # A lone vector is read as a norm.
        return Place.CLASS_TOKEN
    if is_in_embeddings(module) or module.is_named(INPUT_NORMS):
        return Place.INPUT_NORM
    return Place.FINAL_NORM if module.is_named(FINAL_NORMS) else Place.UNKNOWN


def spread(modules: Sequence[Submodule]) -> list[Submodule]:
    """Replaces the wrappers around a model's towers or halves with their parts."""
    if named(modules, names.ENCODER) and named(modules, names.DECODER):
        return list(modules)
    found, wrappers = [], wrappers_among(modules)
    for module in modules:
        is_part = module.is_named(names.NEVER_SPREAD)
        opens = module in wrappers and (len(modules) == 1 or not is_part)
        found += spread(module.parts) if opens else [module]
    return found
