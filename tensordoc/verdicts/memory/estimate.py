"""A language model's weights, cache and compute buffer, as llama.cpp allocates them for one sequence.

Most designs cache every token's keys and values in each layer. These do not:

- A sliding layer, as in Gemma, keeps at most its window plus 512 cells. llama.cpp ignores the window of Mistral and
  Phi-3.
- Latent attention, as in DeepSeek-V3, keeps one compressed key for each token, and an indexer's key if it is
  sparse.
- A recurrent layer, as in Mamba, keeps a state in F32 whose size does not depend on the context.
- A layer that reuses an earlier one's cache, as in Gemma 3n, keeps nothing. Nor do encoders, or the draft blocks
  that predict further tokens.
- A model that loops, as Nanbeige does, keeps a cache for each pass.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tensordoc import wording
from tensordoc.analysis.blocks.block import Block
from tensordoc.analysis.blocks.declared import head_size
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.sizes.totals import Totals
from tensordoc.knowledge.design_rules import CacheRule
from tensordoc.model import Finding
from tensordoc.options import Options
from tensordoc.reading.formats.ggml_types import CACHE_TYPES, GGML_TYPES_BY_NAME
from tensordoc.verdicts.memory.compute import MICRO_BATCH, Workspace, workspace_of

Accuracy = Literal["estimate", "upper_bound", "rough"]

_DEFAULT_CONTEXT = 8192
_CONTEXTS = (2048, _DEFAULT_CONTEXT, 32768, 131072)
CELL_PADDING = 256
# llama-server and llama-cli keep copies of a window's cache and of a recurrent state, which cannot be rolled back.
_DEFAULT_CHECKPOINTS = 32
_CHECKPOINTS = 2  # They make two near the end of a prompt, and the next turn goes on from one of those.
_CHECKPOINT_OPTIONS = ("--ctx-checkpoints", str(_CHECKPOINTS))
_STATE_BYTES = 4  # always F32
# With one of these, an unknown architecture may keep more than a full cache in every layer.
_SIGNS_OF_MORE = ("attention.indexer.key_length", "attention.key_length_swa", "attention.kv_lora_rank", "num_loops")
_CACHE_SETTINGS = ("attention.head", "attention.key", "attention.value", "attention.sliding", "ssm.", "layer_")
_REFUSED_CACHE_TYPES = ("f8_e4m3",)
# llama.cpp quantises a cache only with flash attention, which it turns off for these.
_WITHOUT_FLASH_ATTENTION = ("grok", "grok-1")
_LABELS = {"estimate": "an estimate", "upper_bound": "an upper bound", "rough": "a rough figure"}
_QUALIFIERS = {"estimate": "about", "upper_bound": "at most", "rough": "roughly"}


class Estimate(NamedTuple):
    context: int
    weights_bytes: int
    kv_cache_bytes: int
    recurrent_bytes: int | None  # None where the state's size is not recorded
    compute_bytes: int | None  # None where it is not estimated

    @property
    def needed_bytes(self) -> int | None:
        """This total includes the compute buffer, where there is an estimate of it."""
        return None if self.total_bytes is None else self.total_bytes + (self.compute_bytes or 0)

    @property
    def known_bytes(self) -> int:
        """Returns the sum of those parts whose size is known."""
        return self.weights_bytes + self.kv_cache_bytes + (self.recurrent_bytes or 0) + (self.compute_bytes or 0)

    @property
    def total_bytes(self) -> int | None:
        """This total leaves out the compute buffer."""
        if self.recurrent_bytes is None:
            return None
        return self.weights_bytes + self.kv_cache_bytes + self.recurrent_bytes


class _Cache(NamedTuple):
    block: int
    elements: int  # for each token
    window: int | None


class Demand(NamedTuple):
    """A demand is what a model needs, before a context and a type of cache are chosen."""

    weights_bytes: int
    blocks: Sequence[Block]
    caches: Sequence[_Cache]
    state_bytes: int  # of one recurrent block; 0 where it is not recorded
    workspace: Workspace | None
    trained_context: int | None
    has_flash_attention: bool

    def refusal(self, cache_type: str) -> str:
        """Returns why llama.cpp would not start with this type of cache, or "" if it would."""
        opening = f"llama.cpp refuses {wording.with_article(cache_type)} cache"
        if cache_type in _REFUSED_CACHE_TYPES:
            return f"{opening}."
        multiple = GGML_TYPES_BY_NAME[CACHE_TYPES[cache_type]].block
        if multiple > 1 and not self.has_flash_attention:
            return f"{opening} for this architecture."
        for block in self.blocks if self.caches else ():
            for length in (block.key_length, block.value_length):
                if length % multiple:
                    return f"{opening} for heads of {length:,}, which is no multiple of {multiple}."
        return ""

    def at(self, tokens: int, cache_type: str, first_block: int = 0) -> Estimate:
        """The blocks before `first_block` keep their caches and states elsewhere."""
        element = GGML_TYPES_BY_NAME[CACHE_TYPES[cache_type]]
        cells = [(cache, _cells(tokens, cache.window)) for cache in self.caches]
        elements = sum(cache.elements * count for cache, count in cells if cache.block >= first_block)
        recurrent = sum(block.is_recurrent for block in self.blocks[first_block:])
        longest = max((count for _, count in cells), default=0)
        return Estimate(
            context=tokens,
            weights_bytes=self.weights_bytes,
            kv_cache_bytes=elements * element.block_bytes // element.block,
            recurrent_bytes=None if recurrent and not self.state_bytes else recurrent * self.state_bytes,
            compute_bytes=self.workspace.bytes(tokens, longest) if self.workspace else None,
        )


class Memory(NamedTuple):
    chosen: Estimate  # at the context that was asked for, or at the default
    estimates: list[Estimate]
    cache_type: str
    accuracy: Accuracy
    partial: bool  # the weights of a missing shard are left out
    notes: list[Finding]
    demand: Demand

    @property
    def refusal(self) -> str:
        return self.demand.refusal(self.cache_type)

    @property
    def options(self) -> list[str]:
        """Returns the llama.cpp options that the estimate assumes.

        Without them, it may take the whole trained context.
        """
        cache = [] if self.cache_type == "f16" else ["-ctk", self.cache_type, "-ctv", self.cache_type]
        return ["-c", str(self.chosen.context), *cache]

    @property
    def checkpoint_bytes(self) -> int:
        """Returns what the context checkpoints take in system memory, with `chat_options`."""
        sliding = self.demand._replace(caches=[cache for cache in self.demand.caches if cache.window])
        copied = sliding.at(self.chosen.context, self.cache_type)
        return _CHECKPOINTS * (copied.kv_cache_bytes + (copied.recurrent_bytes or 0))

    @property
    def chat_options(self) -> list[str]:
        """These options are for llama-server and llama-cli.

        A design that is not well known may have checkpoints too.
        """
        may_have_checkpoints = self.checkpoint_bytes or self.has_recurrent_state or self.accuracy != "estimate"
        return [*self.options, *(_CHECKPOINT_OPTIONS if may_have_checkpoints else ())]

    @property
    def checkpoint_remark(self) -> str:
        """Returns a sentence, if the model has context checkpoints of a known size."""
        if not self.checkpoint_bytes:
            return ""
        uncapped = wording.estimate(self.checkpoint_bytes // _CHECKPOINTS * _DEFAULT_CHECKPOINTS)
        return (
            f"llama.cpp's context checkpoints take about {wording.estimate(self.checkpoint_bytes)} of system "
            f"memory with {' '.join(_CHECKPOINT_OPTIONS)}, and up to {uncapped} without it."
        )

    @property
    def overreach(self) -> str:
        """Returns a sentence, if the context is longer than the model was trained for."""
        trained, context = self.demand.trained_context, self.chosen.context
        if not trained or context <= trained:
            return ""
        return f"It was trained for {wording.counted(trained, 'token')}, fewer than the {context:,} asked for."

    def with_cache(self, cache_type: str) -> "Memory":
        return self._replace(
            chosen=self.demand.at(self.chosen.context, cache_type),
            estimates=[self.demand.at(estimate.context, cache_type) for estimate in self.estimates],
            cache_type=cache_type,
        )

    @property
    def upper_bound(self) -> bool:
        return self.accuracy == "upper_bound"

    @property
    def has_recurrent_state(self) -> bool:
        return self.chosen.recurrent_bytes != 0

    @property
    def has_compute_buffer(self) -> bool:
        return self.chosen.compute_bytes is not None

    @property
    def label(self) -> str:
        return _LABELS[self.accuracy]

    @property
    def qualifier(self) -> str:
        """This word stands before the estimate's figure."""
        return _QUALIFIERS[self.accuracy]

    def rounded(self, byte_count: int | None, limit: int | None = None) -> str:
        """Puts one of the estimate's totals into words."""
        return wording.estimate(byte_count, self.upper_bound, limit)

    @property
    def caption(self) -> str:
        """This text stands under the table of estimates."""
        cache = f"{wording.with_article(self.cache_type)} cache"
        if self.refusal:
            basis = f", for one sequence with {cache}, but {self.refusal}"
        elif self.chosen.kv_cache_bytes:
            basis = f", for one sequence with {cache} as llama.cpp allocates it."
        else:
            basis = ", for one sequence. This architecture has no KV cache, so the context does not change it."
        partial = " It is partial: the weights of the missing shards are not counted." if self.partial else ""
        compute = "Compute buffers come on top."
        if self.has_compute_buffer:
            compute = "The compute buffer is estimated for flash attention, and differs by back end."
        checkpoints = f" On top of this, {self.checkpoint_remark}" if self.checkpoint_bytes else ""
        return f"{self.label.capitalize()}{basis}{partial} {compute}{checkpoints}"


def estimate_memory(
    settings: Settings,
    rule: CacheRule | None,
    blocks: Sequence[Block],
    totals: Totals,
    options: Options,
    vocabulary: int | None = None,
) -> Memory | None:
    """Returns None where the settings do not give the cache's size. `rule` is None for an unknown architecture."""
    caches = _caches(settings, rule, blocks)
    recurrent = sum(block.is_recurrent for block in blocks)
    keeps_nothing = rule is not None and not rule.has_cache
    if not blocks or not all(cache.elements for cache in caches) or not (caches or recurrent or keeps_nothing):
        return None

    trained = settings.number("context_length")
    demand = Demand(
        weights_bytes=totals.bytes,
        blocks=blocks,
        caches=caches,
        state_bytes=_state_elements(settings, rule) * _STATE_BYTES,
        workspace=None if keeps_nothing else workspace_of(settings, vocabulary),
        trained_context=trained,
        has_flash_attention=settings.model_type not in _WITHOUT_FLASH_ATTENTION,
    )
    context = options.context or min(trained or _DEFAULT_CONTEXT, _DEFAULT_CONTEXT)
    contexts = _contexts(trained) if caches and not options.context else [context]
    accuracy, notes = _accuracy(settings, rule, blocks, totals.partial)
    if refusal := demand.refusal(options.cache_type):
        notes.append(Finding("cache_refused", f"{refusal} Leave out --cache-type."))
    memory = Memory(
        chosen=demand.at(context, options.cache_type),
        estimates=[demand.at(tokens, options.cache_type) for tokens in contexts],
        cache_type=options.cache_type,
        accuracy=accuracy,
        partial=totals.partial,
        notes=notes,
        demand=demand,
    )
    if memory.overreach:
        notes.append(Finding("context_too_long", f"{memory.overreach} llama-server stops at the shorter."))
    return memory


def _contexts(trained: int | None) -> list[int]:
    shorter = [tokens for tokens in _CONTEXTS if tokens < (trained or _CONTEXTS[-1])]
    return [*shorter, trained] if trained else shorter


def _accuracy(
    settings: Settings, rule: CacheRule | None, blocks: Sequence[Block], partial: bool
) -> tuple[Accuracy, list[Finding]]:
    name = wording.shorten(settings.model_type, 100)
    has_state = any(block.is_recurrent for block in blocks)
    if rule and not rule.has_cache:
        return "estimate", []
    if any(key.startswith(_CACHE_SETTINGS) and key not in settings.from_shapes for key in settings.unusable):
        reason = "a setting that it depends on could not be used"
    elif rule is None:
        reason = f"tensordoc has no cache rule for the architecture {name}".strip()
        may_keep_more = has_state or settings.get("layer_types") or any(map(settings.get, _SIGNS_OF_MORE))
        has_window = settings.number("attention.sliding_window")
        if has_window and blocks[0].attention == "unknown" and not may_keep_more and not partial:
            message = f"The memory figure is an upper bound: {reason}, and gives its sliding layers a full cache."
            return "upper_bound", [Finding("memory_upper_bound", message)]
    elif rule.is_rough:
        reason = f"the cache of {name} has a design of its own"
    elif rule.recurrent != "nowhere" and not has_state and settings.from_config and not settings.get("layer_types"):
        reason = "nothing says which layers are recurrent"
    else:
        return "estimate", []
    message = f"The memory figure is rough, and may be too high or too low: {reason}."
    return "rough", [Finding("memory_rough", message)]


def _caches(settings: Settings, rule: CacheRule | None, blocks: Sequence[Block]) -> list[_Cache]:
    if rule and not rule.has_cache:
        return []
    owners = max(len(blocks) - (settings.number("attention.shared_kv_layers") or 0), 0)
    if rule and rule.cached_layers:
        owners = rule.cached_layers
    loops = settings.number("num_loops") or 1
    return [
        _Cache(
            block=block.number,
            elements=loops * _elements(block, settings, rule),
            window=_kept_window(block, settings, rule),
        )
        for block in blocks[:owners]
        if block.attention
    ]


def _elements(block: Block, settings: Settings, rule: CacheRule | None) -> int:
    """Counts the elements that one block caches for one token."""
    latent = settings.number("attention.kv_lora_rank")
    if settings.from_config and latent and not (rule and rule.expands_latent):
        elements = latent + (settings.number("rope.dimension_count") or 0)
    elif settings.number("attention.key_length_mla"):  # Only the latent key is stored.
        elements = settings.number("attention.key_length") or 0
    else:
        elements = block.kv_heads * (block.key_length + block.value_length)
    if elements and _has_indexer(block, settings):
        elements += settings.number("attention.indexer.key_length") or 0
    return elements


def _has_indexer(block: Block, settings: Settings) -> bool:
    """Sparse attention caches a key to pick tokens by, unless a layer takes over an earlier layer's pick."""
    owners = settings.get("attention.indexer.types") or settings.get("indexer_types")
    if isinstance(owners, list) and block.number < len(owners):
        return owners[block.number] in (True, "full")
    return block.window is None


def _kept_window(block: Block, settings: Settings, rule: CacheRule | None) -> int | None:
    """llama.cpp gives the sliding layers of many architectures a full cache all the same."""
    if rule is None or block.window is None:
        return block.window
    is_by_file = not settings.from_config and isinstance(settings.get("attention.sliding_window_pattern"), list)
    return (rule.fixed_window or block.window) if rule.slides or is_by_file else None


def _cells(context: int, window: int | None) -> int:
    tokens = min(context, window + MICRO_BATCH) if window else context
    return tokens + -tokens % CELL_PADDING


def _state_elements(settings: Settings, rule: CacheRule | None) -> int:
    """Counts the state of one recurrent layer. Returns 0 if the settings describe none."""

    def number(key: str) -> int:
        return settings.number(key) or 0

    width = number("embedding_length")
    earlier_tokens = max(number("ssm.conv_kernel") - 1, 0)
    if rule and rule.has_square_state:
        size = head_size(settings) or 0
        return number("attention.head_count") * size * size
    if number("shortconv.l_cache"):
        return width * (number("shortconv.l_cache") - 1)
    if size := number("kda.head_dim"):  # Queries, keys and values each have a convolution.
        inner = size * (number("ssm.value_heads") or number("attention.head_count"))
        return 3 * earlier_tokens * inner + size * inner
    if state := number("ssm.state_size"):
        inner = (
            number("ssm.inner_size")
            or number("ssm.value_heads") * number("ssm.value_length")
            or int((settings.get("ssm.expansion") or 0) * width)
        )
        return earlier_tokens * (inner + 2 * number("ssm.group_count") * state) + state * inner if inner else 0
    if size := number("wkv.head_size"):
        return width * ((number("token_shift_count") or 2) + size)
    return 0
