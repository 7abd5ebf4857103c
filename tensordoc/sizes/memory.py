"""The memory for a language model's weights and cache, as llama.cpp allocates it for one sequence."""

from collections.abc import Callable
from typing import NamedTuple

from tensordoc.checkpoint import Checkpoint
from tensordoc.formats.ggml_types import CACHE_TYPES, GGML_TYPES_BY_NAME
from tensordoc.metadata.settings import Settings
from tensordoc.model import Finding

_DEFAULT_CONTEXT = 8192
_CONTEXTS = (2048, _DEFAULT_CONTEXT, 32768, 131072)
_CELL_PADDING = 256
_MICRO_BATCH = 512
_STATE_BYTES = 4  # always F32
_MOST_LAYERS = 1024


class Layer(NamedTuple):
    number: int
    kv_heads: int
    feed_forward: int


LayerTest = Callable[[Layer, Settings], bool]


def _never(layer: Layer, settings: Settings) -> bool:
    return False


def _always(layer: Layer, settings: Settings) -> bool:
    return True


def _without_heads(layer: Layer, settings: Settings) -> bool:
    return not layer.kv_heads


def _without_heads_or_feed_forward(layer: Layer, settings: Settings) -> bool:
    return not layer.kv_heads and not layer.feed_forward


def _between_full_layers(layer: Layer, settings: Settings) -> bool:
    return (layer.number + 1) % (settings.number("full_attention_interval") or 4) != 0


class Rule(NamedTuple):
    period: int = 0  # every period-th layer sees the whole context and the rest slide; 0 ignores any window
    window: int | None = None  # where the file gives none
    cached_layers: int | None = None  # only this many, from the first
    shares_last_layers: bool = False
    recurrent: LayerTest = _never
    attends_too: bool = False  # a recurrent layer has a cache as well


_RULES = {
    **dict.fromkeys(("llama", "qwen2", "qwen3", "qwen3moe", "phi3", "mistral3", "deci", "deepseek2"), Rule()),
    "bert": Rule(cached_layers=0),
    "gemma2": Rule(period=2, window=4096),
    "gpt-oss": Rule(period=2),
    "cohere2": Rule(period=4),
    "olmo2": Rule(period=4),
    "llama4": Rule(period=4, window=8192),
    "gemma3": Rule(period=6),
    "gemma3n": Rule(period=5, cached_layers=20),
    "gemma4": Rule(period=6, shares_last_layers=True),
    **dict.fromkeys(("mamba", "mamba2", "rwkv6", "rwkv7"), Rule(recurrent=_always)),
    **dict.fromkeys(("jamba", "granitehybrid", "lfm2"), Rule(recurrent=_without_heads)),
    "nemotron_h": Rule(recurrent=_without_heads_or_feed_forward),
    **dict.fromkeys(("qwen3next", "qwen35", "qwen35moe"), Rule(recurrent=_between_full_layers)),
    "falcon-h1": Rule(recurrent=_always, attends_too=True),
}
# What llama.cpp calls a config's model_type, where the two differ.
_LLAMA_CPP_NAMES = {
    "mistral": "llama",
    "mixtral": "llama",
    "qwen3_moe": "qwen3moe",
    "gpt_oss": "gpt-oss",
    "olmo3": "olmo2",
    "deepseek_v2": "deepseek2",
    "deepseek_v3": "deepseek2",
    "kimi_k2": "deepseek2",
    "llama4_text": "llama4",
    "gemma3_text": "gemma3",
    "gemma3n_text": "gemma3n",
    "qwen3_next": "qwen3next",
    "qwen3_5_text": "qwen35",
    "falcon_mamba": "mamba",
    "falcon_h1": "falcon-h1",
    "granitemoehybrid": "granitehybrid",
}
_UNCACHED_LAYER_TYPES = ("mamba", "linear_attention", "conv", "recurrent", "mlp", "moe")


class Estimate(NamedTuple):
    context: int
    weights_bytes: int
    kv_cache_bytes: int
    recurrent_bytes: int | None  # None where the state's size is not recorded

    @property
    def total_bytes(self) -> int | None:
        return (
            None
            if self.recurrent_bytes is None
            else self.weights_bytes + self.kv_cache_bytes + self.recurrent_bytes
        )


class Memory(NamedTuple):
    chosen: Estimate  # at the context that was asked for, or at the default
    estimates: list[Estimate]
    cache_type: str
    upper_bound: bool
    notes: list[Finding]

    @property
    def has_recurrent_state(self) -> bool:
        return self.chosen.recurrent_bytes != 0


class _Cache(NamedTuple):
    elements: int  # for each token
    window: int | None


def estimate_memory(
    checkpoint: Checkpoint, settings: Settings, weights_bytes: int, context: int | None, cache_type: str
) -> Memory | None:
    layers = _layers(settings)
    if not layers or not _generates_text(checkpoint, settings):
        return None
    known = _RULES.get(_LLAMA_CPP_NAMES.get(settings.architecture, settings.architecture))
    state = _state_elements(settings)
    if known and known.recurrent is not _never and not any(known.recurrent(layer, settings) for layer in layers):
        known = None  # A hybrid whose config does not say, in a way known here, which layers are recurrent.
    rule = known or Rule(recurrent=_always if state else _never, attends_too=True)
    recurrent = {layer.number for layer in layers if rule.recurrent(layer, settings)}
    cached = len(layers) if rule.cached_layers is None else rule.cached_layers
    if rule.shares_last_layers:
        cached = max(cached - (settings.number("attention.shared_kv_layers") or 0), 0)
    caches = [
        _cache(layer, rule, settings)
        for layer in layers[:cached]
        if layer.kv_heads and (rule.attends_too or layer.number not in recurrent)
    ]
    sized = [cache for cache in caches if cache.elements]
    if len(sized) < len(caches) or not (caches or recurrent or rule.cached_layers == 0):
        return None

    element = GGML_TYPES_BY_NAME[CACHE_TYPES[cache_type]]
    state_bytes = None if recurrent and not state else len(recurrent) * state * _STATE_BYTES

    def at(tokens: int) -> Estimate:
        elements = sum(cache.elements * _cells(tokens, cache.window) for cache in sized)
        return Estimate(tokens, weights_bytes, elements * element.block_bytes // element.block, state_bytes)

    trained = settings.number("context_length")
    lengths = [context] if context else [n for n in _CONTEXTS if n < (trained or _CONTEXTS[-1])]
    if trained and not context:
        lengths.append(trained)
    message = (
        f"tensordoc has no cache rule for the architecture {settings.architecture}, so the memory estimate is an "
        "upper bound: it gives every layer a full cache."
    )
    chosen = at(context or min(trained or _DEFAULT_CONTEXT, _DEFAULT_CONTEXT))
    notes = [] if known else [Finding("memory_upper_bound", message)]
    return Memory(chosen, [at(tokens) for tokens in lengths], cache_type, not known, notes)


def _generates_text(checkpoint: Checkpoint, settings: Settings) -> bool:
    if not settings.from_config:
        return checkpoint.text("general.type") in ("", "model") and settings.architecture != "clip"
    if settings.config.get("is_encoder_decoder") or "_class_name" in settings.config:
        return False
    classes = str(checkpoint.config.get("architectures") or "")
    if not classes:
        return settings.architecture in _RULES or settings.architecture in _LLAMA_CPP_NAMES
    return any(head in classes for head in ("CausalLM", "LMHead", "ConditionalGeneration", "ChatModel"))


def _layers(settings: Settings) -> list[Layer]:
    count = settings.number("block_count") or 0
    if count > _MOST_LAYERS:
        return []

    def each(values: list[int]) -> list[int]:
        return values * count if len(values) == 1 else values[:count] + [0] * (count - len(values))

    heads = settings.numbers("attention.head_count_kv") or settings.numbers("attention.head_count")
    if settings.get("multi_query") is True and not settings.config.get("new_decoder_architecture"):
        heads = [1]
    heads = each(heads)
    kinds = settings.get("layer_types")
    if isinstance(kinds, list) and len(kinds) == count:
        heads = [0 if kind in _UNCACHED_LAYER_TYPES else number for number, kind in zip(heads, kinds, strict=True)]
    widths = each(settings.numbers("feed_forward_length"))
    return [Layer(number, heads[number], widths[number]) for number in range(count)]


def _cache(layer: Layer, rule: Rule, settings: Settings) -> _Cache:
    window = settings.number("attention.sliding_window")
    window = rule.window if window is None else window
    if not (window and _slides(layer, rule, settings)):
        window = None
    latent = settings.number("attention.kv_lora_rank")
    if settings.from_config and latent:
        return _Cache(latent + (settings.number("rope.dimension_count") or 0), window)
    if settings.number("attention.key_length_mla"):  # Only the latent key is stored.
        return _Cache(settings.number("attention.key_length") or 0, window)

    heads = max(settings.numbers("attention.head_count"), default=0)
    default = (settings.number("embedding_length") or 0) // heads if heads else 0
    lengths = [
        (settings.number(f"attention.{side}_length_swa") if window else None)
        or settings.number(f"attention.{side}_length")
        or default
        for side in ("key", "value")
    ]
    return _Cache(layer.kv_heads * sum(lengths), window)


def _slides(layer: Layer, rule: Rule, settings: Settings) -> bool:
    if not rule.period:
        return False
    pattern = settings.get("layer_types") or settings.get("attention.sliding_window_pattern")
    if isinstance(pattern, list) and layer.number < len(pattern):
        return pattern[layer.number] in (True, "sliding_attention", "chunked_attention")
    period = settings.number("attention.sliding_window_pattern") or rule.period
    return layer.number % period != period - 1


def _cells(context: int, window: int | None) -> int:
    tokens = min(context, window + _MICRO_BATCH) if window else context
    return tokens + -tokens % _CELL_PADDING


def _state_elements(settings: Settings) -> int:
    """Of one recurrent layer; 0 if the settings describe none."""

    def number(key: str) -> int:
        return settings.number(key) or 0

    width = number("embedding_length")
    if number("shortconv.l_cache"):
        return width * (number("shortconv.l_cache") - 1)
    if number("wkv.head_size"):
        return width * ((number("token_shift_count") or 2) + number("wkv.head_size"))
    inner = (
        number("ssm.inner_size")
        or number("ssm.value_heads") * number("ssm.value_length")
        or number("ssm.expansion") * width
    )
    state = number("ssm.state_size")
    if not (inner and state):
        return 0
    return max(number("ssm.conv_kernel") - 1, 0) * (inner + 2 * number("ssm.group_count") * state) + state * inner
