"""What a network's head gives, from its size, its name and the model's task."""

from collections.abc import Sequence

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.network.tree import Submodule, layers_in, named
from tensordoc.knowledge import module_names as names
from tensordoc.knowledge.heads import (
    ATTENTION_POOLING,
    HEADS_BY_NAME,
    LABELS,
    LOGITS,
    SCORE,
    UNKNOWN_HEAD,
    UNKNOWN_HEADS,
    Head,
)


def head_of(analysis: Analysis, modules: Sequence[Submodule], vocabulary: int | None) -> Head:
    layers = layers_in(modules)
    if named(modules, names.LANGUAGE_HEAD) or (vocabulary and any(layer.rows == vocabulary for layer in layers)):
        return LOGITS
    head = _by_name(analysis, modules)
    if head.output == LABELS.output and any(layer.rows == 1 for layer in layers):
        return head._replace(output=SCORE)
    return head


def _by_name(analysis: Analysis, modules: Sequence[Submodule]) -> Head:
    """A name as general as `head` or `classifier` gives way to the task."""
    own = None if analysis.head is LOGITS else analysis.head
    known = [head for pattern, head in HEADS_BY_NAME.items() if named(modules, pattern)]
    if named(modules, names.CLASSIFIERS):
        known.append(own or LABELS)
    if len(known) == 1:
        return known[0]
    if modules[1:]:
        return UNKNOWN_HEADS
    attends = any(layer.has("attention", "query", "key") for layer in layers_in(modules))
    return own or (ATTENTION_POOLING if attends else UNKNOWN_HEAD)
