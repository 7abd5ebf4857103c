"""The declared figures that the main stack's shapes contradict, and what the shapes show in their place."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from tensordoc.analysis.blocks.block import Block
from tensordoc.analysis.blocks.declared import blocks_of, layer_count, of_layer
from tensordoc.analysis.blocks.layers import Layer, in_area
from tensordoc.analysis.identity.shapes import Shapes, is_packed
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.sizes.packing import Packing
from tensordoc.knowledge.layer_shapes import Shape
from tensordoc.reading.checkpoint import Checkpoint

_HEADS, _KV_HEADS, _SIZE = "attention.head_count", "attention.head_count_kv", "attention.key_length"
_VALUE_SIZE = "attention.value_length"
_NETWORK, _EXPERT = "feed_forward_length", "expert_feed_forward_length"
# A config may give some of its blocks a width of their own, under a name like these.
_OTHER_WIDTHS = r"^(?!moe_|expert).*(?:intermediate|ffn|mlp|ff_dim)"


class Contradiction(NamedTuple):
    subject: Literal["width", "vocabulary", "missing blocks", "extra blocks", "heads", "network", "experts"]
    shown: Mapping[str, int | None]  # by setting; None where the shapes allow several values
    tensor: str = ""
    evidence: str = ""  # follows the tensor's name
    declared: Mapping[str, int] = {}  # by setting
    needed: int | None = None  # what the declared figures come to, if they are several


class _Projection(NamedTuple):
    tensor: str
    length: int  # of the side that is not the model's width


class _Measured(NamedTuple):
    declared: Block
    layers: list[Layer]
    projections: dict[str, _Projection]  # by layer id


def corrected(settings: Settings, contradictions: Sequence[Contradiction]) -> Settings:
    return settings.corrected({key: value for each in contradictions for key, value in each.shown.items()})


def contradictions_in(
    checkpoint: Checkpoint, shapes: Shapes, packing: Packing, settings: Settings
) -> list[Contradiction]:
    stack, row = shapes.main, settings.row
    if stack is None or not stack.width or checkpoint.traits.is_exported or shapes.is_draft or row.is_irregular:
        return []
    if row.blocks_differ or not (row.is_regular or follows_llama(settings, stack)):
        return []
    found = list(_outer(checkpoint, shapes, stack, settings)) if row.is_regular else []
    settings = corrected(settings, found)
    if settings.number("embedding_length") != stack.width:  # The settings may be those of another stack.
        return found
    found += _depth(shapes, stack, settings)
    blocks = list(_measure(checkpoint, packing, stack, settings))
    for area, check in (("attention", _heads), ("feed_forward", _network), ("expert", _experts)):
        if area == "expert" and checkpoint.partial:  # The other experts may be in the missing shard.
            continue
        if wrong := [each for block in blocks if (each := check(block, settings))]:
            # A few blocks that are out of line say nothing of the others' figures.
            alike = sum(bool(in_area(block.layers, area)) for block in blocks)
            if all(each.shown == wrong[0].shown for each in wrong) and 2 * len(wrong) > alike:
                found.append(wrong[0])
            elif row.is_regular and not settings.has_own_code:
                found.append(wrong[0]._replace(shown={}))
    return found


def follows_llama(settings: Settings, stack: Stack) -> bool:
    """transformers' own decoders follow its conventions. Code that comes with a model may do anything."""
    classes = str(settings.config.get("architectures"))
    is_own = settings.from_config and "ForCausalLM" in classes and not settings.has_own_code
    return is_own and stack.path == "model.layers"


def padded(vocabulary: int) -> set[int]:
    """Returns the rows that an embedding may have beside a config, since it may be padded to a round number."""
    return {vocabulary, *(vocabulary + -vocabulary % 2**power for power in range(3, 11))}


def _outer(checkpoint: Checkpoint, shapes: Shapes, stack: Stack, settings: Settings) -> Iterator[Contradiction]:
    tables = {checkpoint.torch_shape(table) for table in shapes.embeddings if not is_packed(table)}
    if len(tables) != 1:
        return
    rows, columns = tables.pop()
    if columns == stack.width and settings.declared("embedding_length") not in (None, columns):
        yield Contradiction("width", {"embedding_length": columns})
    vocabulary = settings.declared("vocab_size")
    if vocabulary and settings.from_config and rows not in padded(vocabulary):
        yield Contradiction("vocabulary", {"vocab_size": rows})
    depth = layer_count(settings)
    if depth and stack.layers and stack.layers < depth and columns == stack.width:
        drafts = (settings.number("block_count") or depth) - depth
        yield Contradiction("missing blocks", {"block_count": stack.layers + drafts})


def _depth(shapes: Shapes, stack: Stack, settings: Settings) -> Iterator[Contradiction]:
    declared = settings.declared("block_count")
    if not declared or stack.holds_stages or (stack.half and settings.section.half not in ("", stack.half)):
        return
    # A config leaves the draft blocks out of its count, and GGUF does not.
    drafts = max(settings.number("nextn_predict_layers") or 0, stack.drafts) if settings.from_config else 0
    extra = [group for group in stack.groups if (group.number or 0) >= declared + drafts]
    is_of_another = any(len(other.groups) == declared for other in shapes.stacks if other.half != stack.half)
    if extra and not is_of_another:
        count = max(group.number or 0 for group in extra) + 1 - drafts
        evidence = f"is in one of {count:,} blocks"
        shown = {"block_count": count} if stack.layers else {}
        yield Contradiction("extra blocks", shown, extra[0].tensors[0].name, evidence, {"block_count": declared})


def _measure(checkpoint: Checkpoint, packing: Packing, stack: Stack, settings: Settings) -> Iterator[_Measured]:
    declared = blocks_of(settings, settings.row.cache if settings.row.gguf else None)
    is_padded = any(note.code == "parameters_estimated" for note in packing.notes)
    seen: dict[int, dict[str, _Projection]] = {}
    for group in stack.groups:
        if (number := group.number or 0) < len(declared):
            layers = stack.layers_in(group)
            if id(layers) not in seen:
                seen[id(layers)] = {} if is_padded else _projections(checkpoint, packing, layers, stack.width or 1)
            yield _Measured(declared[number], layers, seen[id(layers)])


def _projections(
    checkpoint: Checkpoint, packing: Packing, layers: Sequence[Layer], width: int
) -> dict[str, _Projection]:
    """A layer id that several layers of the block have is left out, since nothing says which one is meant."""
    found = {}
    ids = [layer.name.layer for layer in layers]
    for layer in layers:
        if not layer.name.layer or ids.count(layer.name.layer) > 1:
            continue
        tensors = [layer.group.tensors[position] for position in layer.positions]
        tensor = next((each for each in tensors if each.id in packing.shapes), tensors[0])
        shape = packing.shapes.get(tensor.id)
        is_matrix = len(layer.shape) == 2 or (len(layer.shape) == 3 and layer.area == "expert")
        if shape is None and is_matrix and not is_packed(tensor):
            shape = Shape(*layer.shape[-2:])
        shape = (shape or Shape()).unfolded(width)
        if shape.outputs and shape.inputs and width in (shape.outputs, shape.inputs):
            found[layer.name.layer] = _Projection(tensor.name, shape.outputs * shape.inputs // width)
    return found


def _heads(block: _Measured, settings: Settings) -> Contradiction | None:
    own, found = block.declared, block.projections
    if not own.heads or not own.key_length or "attention.output" not in found:
        return None
    if any(key.startswith("attention.") for key in settings.unusable):
        return None
    if settings.get("attention.kv_lora_rank") or any(layer.has("compression") for layer in block.layers):
        return _latent_heads(block, settings)
    heads, shared, size, value_size = own.heads, own.kv_heads, own.key_length, own.value_length
    # A config leaves out what its class has a default for, and then the shapes are all that there is to go by.
    if settings.from_config and not settings.row.needs.derives_heads:
        if not settings.get(_SIZE):
            size = _quotient(found["attention.output"].length, heads) or size
            size, value_size = (own.key_length, value_size) if settings.get(_VALUE_SIZE) else (size, size)
        if not settings.get(_KV_HEADS) and not settings.get("multi_query"):
            shared = 0
    needed = {
        "attention.key": [shared * size],
        "attention.value": [shared * value_size],
        "attention.query": [heads * size, heads * (size + value_size)],  # It may hold a gate as well.
        "attention.output": [heads * value_size],
        "attention.query_key_value": [shared and (heads + shared) * size + shared * value_size],
    }
    if own.is_recurrent or in_area(block.layers, "recurrent"):
        del needed["attention.query_key_value"]
    declared = {_HEADS: heads, _KV_HEADS: shared, _SIZE: size}
    declared = {key: value for key, value in declared.items() if settings.get(key)}
    for layer, lengths in needed.items():
        if layer in found and lengths[0] and found[layer].length not in lengths:
            side = "inputs" if layer == "attention.output" else "outputs"
            evidence = f"has {found[layer].length:,} {side}"
            shown = _heads_shown(block, settings)
            return Contradiction("heads", shown, found[layer].tensor, evidence, declared, lengths[0])
    norm = _head_norm(block)
    if norm and shared and norm.length not in (size, shared * size):
        shown = _heads_shown(block, settings)
        return Contradiction("heads", shown, norm.tensor, f"has {norm.length:,} weights", declared, size)
    return None


def _latent_heads(block: _Measured, settings: Settings) -> Contradiction | None:
    """Only the last projection is sure to have a part for each head."""
    heads, output = block.declared.heads, block.projections["attention.output"]
    is_absorbed = settings.get("attention.key_length_mla")
    key = "attention.value_length_mla" if is_absorbed else _VALUE_SIZE
    size = settings.number(key)
    if (
        not size
        or not settings.row.is_regular
        or block.declared.attention != "full"
        or output.length == heads * size
    ):
        return None
    evidence, declared = f"has {output.length:,} inputs", {_HEADS: heads, key: size}
    return Contradiction("heads", {_HEADS: None}, output.tensor, evidence, declared, heads * size)


def _head_norm(block: _Measured) -> _Projection | None:
    for layer in in_area(block.layers, "norm"):
        if layer.module in ("attn_k_norm", "self_attn.k_norm") and len(layer.shape) == 1:
            return _Projection(layer.group.tensors[layer.positions[0]].name, layer.shape[0])
    return None


def _heads_shown(block: _Measured, settings: Settings) -> dict[str, int | None]:
    """A matrix gives only heads times size, so the answer is the one size that leaves the most figures right."""
    own, found = block.declared, block.projections
    unknown: dict[str, int | None] = dict.fromkeys((_HEADS, _KV_HEADS, _SIZE, _VALUE_SIZE))
    queries, fused = found["attention.output"].length, found.get("attention.query_key_value")
    keys = found["attention.key"].length if "attention.key" in found else fused and (fused.length - queries) // 2
    if not keys or keys < 0 or found.get("attention.value", _Projection("", keys)).length != keys:
        return unknown
    norm = _head_norm(block)
    rotary = None if settings.from_config else settings.number("rope.dimension_count")
    witnesses = [_quotient(queries, own.heads), _quotient(keys, own.kv_heads), settings.number(_SIZE), rotary]
    if norm and norm.length < keys:
        witnesses = [norm.length]
    sizes = [size for size in witnesses if size and _quotient(_quotient(queries, size), _quotient(keys, size))]
    best = {size for size in sizes if sizes.count(size) == max(map(sizes.count, sizes))}
    if len(best) != 1:
        return unknown
    size = best.pop()
    shown = {_HEADS: queries // size, _KV_HEADS: keys // size, _SIZE: size, _VALUE_SIZE: size}
    return {key: value for key, value in shown.items() if settings.number(key) != value}


def _network(block: _Measured, settings: Settings) -> Contradiction | None:
    declared = of_layer(settings.numbers(_NETWORK), block.declared.number)
    down = block.projections.get("feed_forward.down")
    # A dense network beside experts is a shared expert, which has a width of its own.
    if not declared or not down or not settings.row.needs.states_network_width or in_area(block.layers, "expert"):
        return None
    others = [value for key, value in settings.config.items() if re.search(_OTHER_WIDTHS, key)]
    is_doubled = settings.config.get("use_double_wide_mlp") and down.length == 2 * declared
    if down.length != declared and (is_doubled or down.length in others):
        return None
    return _wrong_width(block, "feed_forward", _NETWORK, declared)


def _wrong_width(block: _Measured, area: str, key: str, declared: int) -> Contradiction | None:
    """The first projection may hold the gate too."""
    if f"{area}.down" not in block.projections:  # The network then works at another width than the model's.
        return None
    for layer, factors in (("down", (1,)), ("up", (1, 2)), ("gate_up", (2,)), ("gate", (1,))):
        found = block.projections.get(f"{area}.{layer}")
        if found and found.length not in [factor * declared for factor in factors]:
            is_down = layer == "down"
            evidence = f"has {found.length:,} {'inputs' if is_down else 'outputs'}"
            return Contradiction(
                "network", {key: found.length} if is_down else {}, found.tensor, evidence, {key: declared}
            )
    return None


def _experts(block: _Measured, settings: Settings) -> Contradiction | None:
    experts = [layer for layer in in_area(block.layers, "expert") if layer.experts]
    count, router = settings.declared("expert_count"), block.projections.get("router")
    if not experts or not count:
        return None
    most = max(experts, key=lambda layer: layer.experts or 0)
    # Only a router that agrees with the experts shows that the count is wrong, and not that some experts are lost.
    if most.experts != count and (not router or router.length == most.experts or (most.experts or 0) < count):
        name, evidence = most.group.tensors[most.positions[0]].name, f"is in a block of {most.experts:,} experts"
        return Contradiction("experts", {"expert_count": most.experts}, name, evidence, {"expert_count": count})
    key = _NETWORK if settings.row.needs.experts_have_network_width and not settings.get(_EXPERT) else _EXPERT
    width = settings.declared(key)
    return _wrong_width(block, "expert", key, width) if width else None


def _quotient(whole: int, part: int) -> int:
    return whole // part if part and whole % part == 0 else 0
