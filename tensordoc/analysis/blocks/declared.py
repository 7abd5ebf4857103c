"""What a file's settings say of each block: full or sliding attention, recurrent, both or neither."""

from typing import NamedTuple

from tensordoc.analysis.blocks.block import Block, Reach
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.knowledge.design_rules import CacheRule, Recurrence

_MOST_BLOCKS = 1024


class _Mixers(NamedTuple):
    attention: Reach | None = None
    is_recurrent: bool = False


# What a config's layer_types may hold. Any other kind is attention of a sort that is not known here.
_LAYER_TYPES = {
    **dict.fromkeys(("full_attention", "attention", "global", "indexed_attention"), _Mixers("full")),
    **dict.fromkeys(("sliding_attention", "reference_sliding_attention"), _Mixers("sliding")),
    **dict.fromkeys(("chunked_attention", "window_attention"), _Mixers("chunked")),
    **dict.fromkeys(("mamba", "linear_attention", "conv", "recurrent"), _Mixers(is_recurrent=True)),
    **dict.fromkeys(("mlp", "moe"), _Mixers()),
    "hybrid": _Mixers("full", is_recurrent=True),
    "hybrid_sliding": _Mixers("sliding", is_recurrent=True),
}
_LAYER_LETTERS = {"M": "mamba", "*": "attention", "-": "mlp", "E": "moe"}


def blocks_of(settings: Settings, rule: CacheRule | None) -> list[Block]:
    """Returns the blocks that each token runs, as the model defines them. An unknown architecture has no rule."""
    count = layer_count(settings) or 0
    if count > _MOST_BLOCKS:
        return []
    types = _layer_types(settings, count)
    return [_block(n, count, types[n % len(types)] if types else None, settings, rule) for n in range(count)]


def _block(number: int, count: int, layer_type: str | None, settings: Settings, rule: CacheRule | None) -> Block:
    mixers = _LAYER_TYPES.get(layer_type, _Mixers("unknown")) if layer_type else _by_rule(number, settings, rule)
    block = Block(number=number, recurrent="recurrent" if mixers.is_recurrent else None)
    reach, window = mixers.attention, _window(number, settings, rule)
    if reach is None:
        return block
    if reach == "full" and window and layer_type in (None, "attention"):
        reach = _by_pattern(number, count, settings, rule)
    if reach in ("sliding", "chunked") and window:
        return _with_heads(block._replace(attention=reach, window=window), settings)
    # Shapes do not show a window.
    is_unknown = reach == "unknown" or (rule is None and "block_count" in settings.from_shapes)
    return _with_heads(block._replace(attention="unknown" if is_unknown else "full"), settings)


def layer_count(settings: Settings) -> int | None:
    """The count leaves out the draft blocks, which GGUF counts and a config does not."""
    count = settings.number("block_count")
    if count is None:
        return len(settings.get("layer_letters") or settings.get("layer_types") or ()) or None
    drafts = 0 if settings.from_config else settings.number("nextn_predict_layers") or 0
    return count - drafts if drafts < count else count


def head_size(settings: Settings) -> int | None:
    """Returns the size of one head's key, outside any latent form."""
    if position_free := settings.number("attention.position_free_length"):
        return position_free + (settings.number("rope.dimension_count") or 0)
    if declared := settings.number("attention.key_length_mla") or settings.number("attention.key_length"):
        return declared
    heads, width = settings.number("attention.head_count"), settings.number("embedding_length")
    return width // heads if heads and width else None


def kv_heads(settings: Settings) -> list[int]:
    """Returns one number for all layers, or one for each layer."""
    if settings.get("multi_query") and not settings.get("new_decoder_architecture"):
        return [1]
    return settings.numbers("attention.head_count_kv") or settings.numbers("attention.head_count")


def of_layer(values: list[int], number: int) -> int:
    if len(values) == 1:
        return values[0]
    return values[number] if number < len(values) else 0


def _layer_types(settings: Settings, count: int) -> list[str]:
    """Reads which layers attend, in whichever way the file says it. A short list repeats."""
    if letters := settings.get("layer_letters"):
        return [_LAYER_LETTERS.get(letter, letter) for letter in letters[:count]]
    if isinstance(flags := settings.get("attention.recurrent_layers"), list):
        return ["recurrent" if is_recurrent else "attention" for is_recurrent in flags]
    attending = settings.numbers("attention_layers") or [n - 1 for n in settings.numbers("attention_layers_from_1")]
    if period := settings.number("attention_period"):
        attending = list(range(settings.number("attention_offset") or 0, count, period))
    types: list[str] = settings.get("layer_types") or []
    if (attending or period) and (not types or "layer_types" in settings.from_shapes):
        return ["attention" if number in attending else "recurrent" for number in range(count)]
    return types


def _by_rule(number: int, settings: Settings, rule: CacheRule | None) -> _Mixers:
    heads = kv_heads(settings)
    has_heads = not heads or of_layer(heads, number) > 0
    recurrence = rule.recurrent if rule else _likely_recurrence(settings)
    if recurrence == "between_full":
        interval = settings.number("full_attention_interval") or (rule or CacheRule()).interval
        has_heads = (number + 1) % interval == 0
    has_feed_forward = of_layer(settings.numbers("feed_forward_length"), number) > 0
    is_recurrent = {
        "nowhere": False,
        "everywhere": True,
        "beside_attention": True,
        "without_heads": not has_heads,
        "without_layers": not has_heads and not has_feed_forward,
        "between_full": not has_heads,
    }[recurrence]
    return _Mixers("full" if has_heads and recurrence != "everywhere" else None, is_recurrent)


def _likely_recurrence(settings: Settings) -> Recurrence:
    if not any(map(settings.get, ("ssm.state_size", "kda.head_dim", "shortconv.l_cache"))):
        return "nowhere"
    if settings.get("full_attention_interval"):
        return "between_full"
    heads = kv_heads(settings)
    if not any(heads):
        return "everywhere"
    return "beside_attention" if all(heads) else "without_heads"


def _window(number: int, settings: Settings, rule: CacheRule | None) -> int | None:
    if settings.get("use_sliding_window") is False:
        return None
    windows = settings.numbers("attention.sliding_window")
    if not windows:
        return rule.window if rule else None
    return windows[number % len(windows)] or None


def _by_pattern(number: int, count: int, settings: Settings, rule: CacheRule | None) -> Reach:
    """Returns the kind of attention that a layer has in a model with a window."""
    pattern = settings.get("attention.sliding_window_pattern")
    if rule and rule.slides_at_depth not in (None, count):
        slides = False
    elif isinstance(pattern, list) and pattern:
        slides = pattern[number % len(pattern)]
    elif period := pattern or (rule.period if rule else 0):
        slides = number % period != (0 if rule and rule.full_first else period - 1)
    elif settings.get("first_sliding_layer") is not None:
        slides = number >= settings.get("first_sliding_layer")
    elif rule:
        slides = True
    else:
        return "unknown"
    if not slides:
        return "full"
    return "chunked" if rule and rule.chunked else "sliding"


def _with_heads(block: Block, settings: Settings) -> Block:
    heads = of_layer(kv_heads(settings), block.number)
    key, value = head_size(settings), settings.number("attention.value_length")
    if block.window:
        factor = settings.row.cache.sliding_heads_factor if settings.from_config else 1
        heads = settings.number("attention.head_count_kv_swa") or heads * factor
        key = settings.number("attention.key_length_swa") or key
        value = settings.number("attention.value_length_swa") or value
    else:
        key = settings.number("attention.key_length_full") or key
        if settings.get("attention.keys_are_values") is not False:
            heads = settings.number("attention.head_count_kv_full") or heads
    if own := settings.of_layer(block.number):
        heads = own.number("attention.head_count_kv") or heads
        key = own.number("attention.key_length") or key
    queries = of_layer(settings.numbers("attention.head_count"), block.number)
    return block._replace(heads=queries, kv_heads=heads, key_length=key or 0, value_length=value or key or 0)
