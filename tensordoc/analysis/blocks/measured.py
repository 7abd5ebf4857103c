"""What a block's own tensors show of it, and how that joins what the file declares."""

from collections import Counter
from collections.abc import Sequence

from tensordoc.analysis.blocks.block import RECURRENT_DESIGNS, AttentionDesign, Block, Network
from tensordoc.analysis.blocks.layers import Layer, in_area
from tensordoc.analysis.metadata.settings import Settings


def measure(layers: Sequence[Layer], heads: int | None = None, head_size: int | None = None) -> Block:
    """A matrix alone does not tell its heads, so their number or size is given where the file declares it."""
    width = width_of(layers)
    attention, recurrent = in_area(layers, "attention"), in_area(layers, "recurrent")
    dense, routed = in_area(layers, "feed_forward"), in_area(layers, "expert")
    queries, keys = _query_rows(layers, width), _rows(layers, "attention.key")
    if not head_size:
        head_size = _quotient(queries, heads) if heads else _length_of_head_norm(layers, keys)
    designs = (term for term in RECURRENT_DESIGNS if term != "convolution" and _any_has(recurrent, term))
    return Block(
        number=0,
        width=width,
        attention="unknown" if attention else None,
        attention_design=_attention_design(attention, queries, keys),
        heads=_quotient(queries, head_size) if keys else 0,
        kv_heads=_quotient(keys, head_size),
        key_length=head_size if keys else 0,
        recurrent=next(designs, "recurrent") if recurrent else None,
        network=network_of(dense, width) if dense else None,
        expert=network_of(routed, width) if routed else None,
        experts=max((layer.experts or 0 for layer in routed), default=0) or None,
    )


def reconcile(
    measured: Block, declared: Block, layers: Sequence[Layer], settings: Settings, stack_attends: bool
) -> Block:
    """The settings decide the mixers and their heads, and the tensors decide the rest.

    `stack_attends` is whether the tensors of any block of the stack show attention.
    """
    # Declared heads count for attention under names that are not understood, but not for a block that lacks it.
    has_attention = measured.attention or (declared.kv_heads and not stack_attends)
    attention = declared.attention if has_attention else None
    recurrent = measured.recurrent or declared.recurrent
    has_state_or_gap = declared.recurrent or (stack_attends and not measured.attention)
    if has_state_or_gap and not measured.recurrent and _any_has(layers, "convolution"):
        recurrent = "convolution"
    design = measured.attention_design
    if declared.heads and declared.kv_heads and design in (None, "grouped_query"):
        by_shared_heads: dict[int, AttentionDesign] = {1: "multi_query", declared.heads: "multi_head"}
        design = by_shared_heads.get(declared.kv_heads, "grouped_query")
    return declared._replace(
        width=measured.width or settings.number("embedding_length"),
        attention=attention,
        attention_design=design if attention else None,
        recurrent=recurrent,
        network=_with_width(measured.network, settings.number("feed_forward_length")),
        expert=_with_width(measured.expert, settings.number("expert_feed_forward_length")),
        experts=measured.experts or settings.number("expert_count") if measured.expert else None,
        experts_used=settings.number("expert_used_count") if measured.expert else None,
    )


def _with_width(network: Network | None, declared: int | None) -> Network | None:
    return network._replace(width=network.width or declared) if network else None


def width_of(layers: Sequence[Layer]) -> int | None:
    """Returns the length of the vectors that a block passes on, which most of its matrices and norms share."""
    norms: Counter[int] = Counter()
    matrices: Counter[int] = Counter()
    for layer in layers:
        if layer.name.expert is not None or not layer.is_linear:
            continue
        if layer.area == "norm" and len(layer.shape) == 1 and not layer.has("query", "key"):
            norms.update(layer.shape)
        elif len(layer.shape) == 2:
            matrices.update(set(layer.shape))
    scores = {length: (votes, norms[length]) for length, votes in (norms + matrices).items()}
    best = [length for length, score in scores.items() if score == max(scores.values())]
    return best[0] if len(best) == 1 else None


def network_of(layers: Sequence[Layer], width: int | None) -> Network:
    """It is gated if a name says so, or if its first matrix is twice the size of its second."""
    up, down = _matrix(layers, "up_projection"), _matrix(layers, "down_projection")
    is_doubled = width in up and bool(down) and up[0] * up[1] == 2 * down[0] * down[1]
    inner = None
    if width in down:
        inner = down[1] if down[0] == width else down[0]
    return Network(width=inner, is_gated=_any_has(layers, "gate_projection") or is_doubled)


def _matrix(layers: Sequence[Layer], term: str) -> tuple[int, ...]:
    """Returns this term's matrix shape, without a kernel's or experts' axes, or () unless all agree."""
    shapes = {
        layer.shape[-2:] if layer.area == "expert" else layer.shape[:2]
        for layer in layers
        if layer.has(term) and len(layer.shape) > 1
    }
    return shapes.pop() if len(shapes) == 1 else ()


def _attention_design(attention: Sequence[Layer], queries: int | None, keys: int | None) -> AttentionDesign | None:
    if any(layer.has("key_value") and layer.has("compression") for layer in attention):
        return "latent"
    if any(layer.has("text") and layer.has("query", "query_key_value") for layer in attention):
        return "joint"
    if _any_has(attention, "offsets"):
        return "deformable"
    if keys == _rows(attention, "attention.query"):  # Each head may have small matrices of its own.
        return None
    # Queries twice as wide as keys may only hold a gate.
    return "grouped_query" if keys and queries and queries > 2 * keys else None


def _rows(layers: Sequence[Layer], layer_id: str) -> int | None:
    rows = {layer.rows for layer in layers if layer.name.layer == layer_id} - {None}
    return rows.pop() if len(rows) == 1 else None


def _query_rows(layers: Sequence[Layer], width: int | None) -> int | None:
    """The output layer's inputs are the surer count, since a query may carry a gate as well."""
    outputs = {layer.shape for layer in layers if layer.name.layer == "attention.output" and len(layer.shape) == 2}
    if len(outputs) == 1 and (shape := outputs.pop())[0] == width:
        return shape[1]
    return _rows(layers, "attention.query")


def _length_of_head_norm(layers: Sequence[Layer], keys: int | None) -> int:
    """A norm of the keys that is shorter than they are is applied to each head."""
    lengths = (layer.shape[0] for layer in in_area(layers, "norm") if layer.has("key") and len(layer.shape) == 1)
    return next((length for length in lengths if keys and length < keys), 0)


def _any_has(layers: Sequence[Layer], term: str) -> bool:
    return any(layer.has(term) for layer in layers)


def _quotient(whole: int | None, part: int | None) -> int:
    return whole // part if whole and part and whole % part == 0 else 0
