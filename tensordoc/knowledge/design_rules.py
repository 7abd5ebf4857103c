"""An architecture's code decides these things, and its files do not state them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Recurrence = Literal["nowhere", "everywhere", "beside_attention", "without_heads", "without_layers", "between_full"]


class CacheRule(NamedTuple):
    """This says what an architecture's code knows of its cache and its files do not say."""

    has_cache: bool = True
    slides: bool = False  # llama.cpp keeps only the window of a sliding layer
    period: int = 0  # one layer in this many is full, unless the file has a pattern; with 0, all slide
    full_first: bool = False  # the full layer opens each period, where most close it
    window: int | None = None  # where the file gives none
    fixed_window: int | None = None  # llama.cpp's, whatever size the file gives
    slides_at_depth: int | None = None  # only a model of this many layers has a window
    sliding_heads_factor: int = 1  # times the key-value heads that its config gives, in a sliding layer
    chunked: bool = False
    recurrent: Recurrence = "nowhere"
    interval: int = 4  # between the full layers of a "between_full" hybrid, unless the file gives it
    has_square_state: bool = False  # a recurrent layer keeps a matrix of the head size for each attention head
    cached_layers: int | None = None  # the rest reuse the caches of these
    expands_latent: bool = False  # keys and values are cached whole, although the model has a latent form
    is_rough: bool = False  # the cache has a design of its own, which the formula only comes near


# A norm stands before its sublayer, after it and still inside the residual branch, or after the residual sum.
NormPlace = Literal["before", "after", "after_sum"]


class WiringRule(NamedTuple):
    """This says how an architecture's blocks are wired, where their layers' names leave that open or mislead."""

    norms: NormPlace | None = None  # the place of any norm whose name does not tell
    # A norm's name within the block, in GGUF or in transformers, with its sublayer and its place. This is never
    # overruled. A sublayer is "attention", "cross_attention", "network", or "mixer" for whichever mixes the tokens.
    stated_norms: Mapping[str, tuple[str, NormPlace]] = {}
    spellings: Mapping[str, str] = {}  # its own name for a norm whose place varies, and the usual name
    sublayers: Mapping[str, str] = {}  # a module of the block, and the sublayer that everything in it belongs to
    is_parallel: bool | None = False  # attention and the feed-forward network; None where that cannot be told
    cross_attention_first: bool = False
    decoder_adds_positions_late: bool = False  # after the norm of its embeddings
    opens_with_layer_norm: bool = False  # a norm of that name comes before the blocks, and not after them


class Programs(NamedTuple):
    """This says what is known to run an architecture's GGUF files, as of llama.cpp b9222 and Ollama 0.24."""

    llama_cpp: Literal["generates", "embeds"] | None = None
    ollama: bool = False
