"""All that a model says of itself, in one mapping, for the rows that work out what a converter should write."""

from typing import Any

from tensordoc.analysis.identity.towers import Design
from tensordoc.analysis.metadata import config_meanings
from tensordoc.embedded_json import as_object
from tensordoc.knowledge.converters.converter import ACTIVATION, HEAD_SIZE, HEADS, KV_HEADS, WIDTH
from tensordoc.knowledge.spellings import SETTINGS
from tensordoc.knowledge.steps import Figures

# A row's function raises one of these where a figure is missing, or is not of the kind that it should be.
FIGURE_ERRORS = (LookupError, TypeError, ValueError, ArithmeticError)
# The forms of GELU differ by less than rounding does, so they count as one.
_ACTIVATIONS = {
    "swish": "silu",
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gated-gelu"), "gelu"),
}


def figures_of(design: Design, assumed: Figures) -> dict[str, Any]:
    """What the config states comes first, then what is `assumed`, and last what the shapes show."""
    stated, known = design.stated, design.main.hyperparameters
    config = config_meanings.of_model(stated.config)
    config |= {f"rope_scaling.{key}": value for key, value in as_object(config.get("rope_scaling")).items()}
    settings = {key: _one_for_all(stated.get(key)) for key in SETTINGS}
    if stated.get(HEADS):
        settings[KV_HEADS] = 1 if known.kv_heads == 1 else settings[KV_HEADS]
    settings[ACTIVATION] = _ACTIVATIONS.get(settings[ACTIVATION], settings[ACTIVATION])
    shown = {
        "block_count": known.layers,
        WIDTH: known.width,
        "feed_forward_length": known.feed_forward_width,
        HEADS: known.heads,
        KV_HEADS: known.kv_heads,
        HEAD_SIZE: known.head_size,
    }
    blocks = design.main.blocks
    by_block = {
        "blocks.heads": [block.heads for block in blocks],
        "blocks.kv_heads": [block.kv_heads for block in blocks],
        "blocks.head_size": [block.key_length for block in blocks],
        "blocks.window": [block.window or 0 for block in blocks],
        "blocks.is_recurrent": [block.is_recurrent for block in blocks],
        "blocks.network_width": [(block.network.width or 0) if block.network else 0 for block in blocks],
        "blocks.expert_width": [(block.expert.width or 0) if block.expert else 0 for block in blocks],
    }
    sources = (shown, assumed, config, settings)
    return {key: value for source in sources for key, value in source.items() if value not in (None, [])} | by_block


def _one_for_all(value: Any) -> Any:
    """Some settings are read as a list, with a value for each layer or one for all."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value
