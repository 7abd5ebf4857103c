"""Whether a model's tensors rule out a config. Finding nothing is no proof that the config is the model's own."""

import re
from collections.abc import Iterator

from tensordoc import wording
from tensordoc.analysis.analysis import analyse
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.checks.run import load_warnings

_LOAD_FAULTS = {
    "width_mismatch": "It declares another width than the tensors have.",
    "vocabulary_mismatch": "It declares another vocabulary than the tensors have.",
    "missing_blocks": "It declares more blocks than the tensors have.",
}
_IMAGE_KEY = r"^num_channels$|image|vision|visual|patch"


def contradiction(model: Checkpoint, field: str) -> str:
    """Returns why the config in this field cannot be the model's, or "" if it may be."""
    check = {"config": _of_config, "adapter_config": _of_adapter_config}.get(field, _of_text_settings)
    return next(check(model), "") if model.tensors else ""


def _of_config(model: Checkpoint) -> Iterator[str]:
    analysis = analyse(model, tiny_values={})
    yield from (_LOAD_FAULTS[fault.code] for fault in load_warnings(analysis) if fault.code in _LOAD_FAULTS)
    if model.partial:
        return
    towers = [tower.settings for tower in analysis.design.towers]
    towers.insert(0, analysis.design.stated)
    widths = [width for tower in towers if (width := tower.declared("embedding_length"))]
    if widths and not any(length in widths for tensor in model.tensors for length in model.torch_shape(tensor)):
        yield f"It declares a width of {widths[0]:,}, which no tensor has."
    # Blocks may run several times each, and a last one may only draft tokens.
    counts = [count for tower in towers if (count := tower.declared("block_count"))]
    depths = {stack.layers for stack in analysis.shapes.stacks}
    depth = depths.pop() if len(depths) == 1 else None
    if counts and depth and not any(count % depth == 0 or count + 1 == depth for count in counts):
        yield f"It declares {wording.counted(counts[0], 'block')}, and the tensors have {depth:,}."
    has_heads = any(tower.declared("attention.head_count") for tower in towers)
    has_attention = any(series.name.area == "attention" for series in analysis.structure.series)
    if counts and has_heads and not (has_attention or analysis.shapes.stacks or analysis.adapter):
        yield "It declares blocks of attention, and the tensors have none."
    if "_class_name" in model.config and analysis.shapes.vocabulary and analysis.shapes.has_output:
        yield "It is for a diffusion model, and the tensors are a language model's."
    has_vocabulary = any(tower.declared("vocab_size") for tower in towers)
    has_images = any(re.search(_IMAGE_KEY, key) for key in model.config)
    if has_vocabulary != has_images:
        declared, other = ("images", "text") if has_images else ("text", "images")
        if analyse(model._replace(config={}), tiny_values={}).inputs == [other]:
            yield f"It is for a model of {declared}, and the tensors read only {other}."


def _of_adapter_config(model: Checkpoint) -> Iterator[str]:
    adapter = analyse(model, tiny_values={}).adapter
    if adapter is None:
        yield "The tensors are not an adapter's."
        return
    alone = analyse(model._replace(adapter_config={}), tiny_values={}).notes
    yield from (note.message for note in adapter.notes if note.code == "adapter_mismatch" and note not in alone)
    targets = model.adapter_config.get("target_modules")
    if targets and isinstance(targets, list) and not model.adapter_config.get("target_parameters"):
        for name in (adapted.module.name for adapted in adapter.modules if adapted.rank):
            if not any(str(target) in name for target in targets):
                yield f"Its target_modules leave out {wording.shorten(name, 200)}."


def _of_text_settings(model: Checkpoint) -> Iterator[str]:
    if model.config or model.partial:
        return
    analysis = analyse(model, tiny_values={})
    if not (analysis.adapter or analysis.shapes.vocabulary or analysis.shapes.embeddings):
        yield "It is for a model of text, and no tensor is a token embedding."
