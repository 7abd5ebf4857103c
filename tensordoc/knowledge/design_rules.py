"""An architecture's code decides these things, and its files do not state them."""

from typing import Literal, NamedTuple

Recurrence = Literal["nowhere", "everywhere", "beside_attention", "without_heads", "without_layers", "between_full"]


class CacheRule(NamedTuple):
    """What an architecture's code knows and its files do not say."""

    has_cache: bool = True
    slides: bool = False  # llama.cpp keeps only the window of a sliding layer
    period: int = 0  # one layer in this many is full, unless the file has a pattern; with 0, all slide
    full_first: bool = False  # the full layer opens each period, where most close it
    window: int | None = None  # where the file gives none
    fixed_window: int | None = None  # llama.cpp's, whatever size the file gives
    slides_at_depth: int | None = None  # only a model of this many layers has a window
    chunked: bool = False
    recurrent: Recurrence = "nowhere"
    interval: int = 4  # between the full layers of a "between_full" hybrid, unless the file gives it
    has_square_state: bool = False  # a recurrent layer keeps a matrix of the head size for each attention head
    cached_layers: int | None = None  # the rest reuse the caches of these
    expands_latent: bool = False  # keys and values are cached whole, although the model has a latent form
    is_rough: bool = False  # the cache has a design of its own, which the formula only comes near
