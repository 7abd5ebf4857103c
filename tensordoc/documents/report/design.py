"""A model's design in a few lines: layers, width, heads, context, vocabulary."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.blocks.block import Block
from tensordoc.analysis.identity.hyperparameters import Hyperparameters, Rope
from tensordoc.analysis.identity.towers import Design, Tower
from tensordoc.facts import Fact, caption, facts

_ATTENTION_KINDS = {
    "full": "full attention",
    "sliding": "sliding",
    "chunked": "chunked",
    "unknown": "other attention",
}
# This is what an encoder and its decoder may differ in, and still share a table.
_BY_HALF = ("layers", "width", "feed_forward_width", "heads", "kv_heads", "head_size", "activation", "context")


class TowerFacts(NamedTuple):
    title: str
    facts: list[Fact]


def design_facts(design: Design) -> list[Fact]:
    """The facts are those of the main tower, and of its encoder where one config describes both."""
    rows = _rows(design.main)
    if encoder := _own_encoder(design):
        for key, theirs in _rows(encoder).items():
            if key in _BY_HALF and theirs and rows[key] and (theirs != rows[key] or key == "layers"):
                rows[key] = f"{theirs} encoder, {rows[key]} decoder"
            elif not rows[key]:
                rows[key] = theirs
    return facts(rows) or facts({"made_of": wording.some([tower.title for tower in design.towers], 8)})


def tower_facts(design: Design) -> list[TowerFacts]:
    encoder = _own_encoder(design)
    return [
        TowerFacts(title=tower.title, facts=found)
        for tower in design.towers
        if tower is not encoder and (found := facts({"model_type": _own_type(tower, design), **_rows(tower)}))
    ]


def _own_encoder(design: Design) -> Tower | None:
    encoders = (
        tower for tower in design.towers if tower.role == "encoder" and tower.model_type == design.main.model_type
    )
    return next(encoders, None) if design.main.role == "decoder" else None


def _own_type(tower: Tower, design: Design) -> str | None:
    return tower.model_type if tower.model_type != design.main.model_type else None


def _rows(tower: Tower) -> dict[str, str | None]:
    figures = tower.hyperparameters

    def listed(field: str) -> str | None:
        if field in figures.ranges:
            least, most = figures.ranges[field]
            return f"{least:,} to {most:,}, by {'stage' if figures.stages else 'layer'}"
        value = getattr(figures, field)
        return wording.exact(value) if value else None

    def tokens(count: int | None) -> str | None:
        return wording.counted(count, "token") if count else None

    experts = {"experts": "routed", "experts_used": "used for each token", "shared_experts": "shared"}
    measured = [caption(field).lower() for field in figures.from_shapes if getattr(figures, field)]
    return {
        "layers": _layers(figures),
        "layer_kinds": _layer_kinds(tower.blocks),
        "width": listed("width"),
        "feed_forward_width": listed("feed_forward_width"),
        "heads": listed("heads") if figures.heads or figures.stages else None,
        "kv_heads": listed("kv_heads") if listed("kv_heads") != listed("heads") else None,
        "head_size": listed("head_size"),
        "latent_attention_rank": listed("latent_rank"),
        "cross_attention_width": listed("cross_attention_width"),
        "context": tokens(figures.context),
        "pooling": figures.pooling,
        "vector_size": listed("vector_size"),
        "sliding_window": tokens(figures.sliding_window),
        "vocabulary": tokens(figures.vocabulary),
        "tied_embeddings": {True: "yes", False: "no", None: None}[figures.tied_embeddings],
        "positions": _word(figures.positions),
        "rope": ", ".join(_rope(figures.rope)) if figures.rope else None,
        "activation": _word(figures.activation, ", gated" if figures.gated else ""),
        "norm": _norm(figures),
        "state_size": listed("state_size"),
        "experts": ", ".join(f"{listed(field)} {phrase}" for field, phrase in experts.items() if listed(field)),
        "expert_width": listed("expert_width"),
        "image_size": _area(figures.image_size),
        "patch_size": _area(figures.patch_size),
        "input_channels": listed("channels"),
        "mel_bins": listed("mel_bins"),
        "sampling_rate": f"{figures.sampling_rate:,} Hz" if figures.sampling_rate else None,
        "from_shapes": _measured(measured),
    }


def _measured(captions: Sequence[str]) -> str | None:
    return f"The tensors' shapes gave the {wording.some(captions, len(captions))}." if captions else None


def _word(text: str | None, ending: str = "") -> str | None:
    return wording.shorten(text, 40) + ending if text else None


def _area(lengths: list[int] | None) -> str | None:
    if not lengths or not all(lengths):
        return None
    return wording.shape(lengths[:4]) if len(lengths) > 1 else wording.exact(lengths[0])


def _layers(figures: Hyperparameters) -> str | None:
    if not figures.layers:
        return None
    text = wording.exact(figures.layers)
    if figures.stages:
        return f"{text}, in stages of {wording.some([str(layers) for layers in figures.stages], 8)}"
    if figures.single_stream_layers:
        return f"{text}, of which {figures.single_stream_layers:,} are single-stream"
    if figures.draft_layers:
        return f"{text}, not counting {wording.counted(figures.draft_layers, 'draft layer')}"
    return text


def _layer_kinds(blocks: Sequence[Block]) -> str | None:
    """Counts the layers of each kind, as in "22 sliding, 4 full attention"."""
    is_all_unknown = all(block.attention in (None, "unknown") for block in blocks)
    words = {"unknown": "attention"} if is_all_unknown else _ATTENTION_KINDS
    counts: dict[str, int] = {}
    for block in blocks:
        kinds = [words[block.attention]] if block.attention else []
        if block.recurrent:
            kinds.append("convolution" if block.recurrent == "convolution" else "recurrent")
        kind = " and ".join(kinds) or "without attention"
        counts[kind] = counts.get(kind, 0) + 1
    if len(counts) == 1 and not blocks[0].is_recurrent:
        return None
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def _norm(figures: Hyperparameters) -> str:
    epsilon = f"epsilon {wording.number(figures.norm_epsilon)}" if figures.norm_epsilon else None
    return ", ".join(filter(None, (figures.norm, epsilon)))


def _rope(rope: Rope) -> Iterator[str]:
    if rope.base:
        yield f"base {wording.number(rope.base)}"
    if rope.scaling:
        yield f"{_word(rope.scaling)} scaling" + (f" x {wording.number(rope.factor)}" if rope.factor else "")
    if rope.sliding_base:
        yield f"base {wording.number(rope.sliding_base)} in sliding layers"
