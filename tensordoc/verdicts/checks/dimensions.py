"""Shapes that disagree with the declared figures."""

from collections import Counter
from collections.abc import Iterator

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.blocks.declared import layer_count
from tensordoc.analysis.identity.contradictions import padded
from tensordoc.analysis.identity.shapes import is_packed
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.structure.groups import Series
from tensordoc.model import Finding, Tensor
from tensordoc.reading.stored import Array

_ROWS, _COLUMNS = -2, -1
# This is the axis of a layer's matrix that is the model's width.
_WIDTH_AXES = {
    **dict.fromkeys(("attention.query", "attention.key", "attention.value", "attention.query_key_value"), _COLUMNS),
    **dict.fromkeys(("feed_forward.gate", "feed_forward.up", "feed_forward.gate_up"), _COLUMNS),
    **dict.fromkeys(("attention.output", "feed_forward.down"), _ROWS),
}
# These are norms of the whole state. Others are of a head, or of a latent form.
_STATE_NORMS = ("attn_norm", "ffn_norm", "input_layernorm", "post_attention_layernorm")
_FINAL_NORMS = ("output_norm.weight", "model.norm.weight")
_HEADS = ("output.weight", "lm_head.weight")
_CODES = {
    "extra blocks": "extra_blocks",
    "heads": "heads_mismatch",
    "network": "feed_forward_mismatch",
    "experts": "experts_mismatch",
}
_MOST_BLOCKS = 100_000  # A damaged count must not be counted out.


def wrong_width(analysis: Analysis) -> Iterator[Finding]:
    width, stack = analysis.design.stated.declared("embedding_length"), analysis.shapes.main
    if not width or stack is None:
        return
    if analysis.is_regular and (analysis.shapes.embeddings or stack.width == width):
        wrong = list(_not_of_width(analysis, stack, width))
    elif analysis.shapes.embeddings and stack.width and not analysis.shapes.has_dimension(width):
        wrong = [tensor for tensor in analysis.shapes.embeddings if stack.width in tensor.shape]
    else:
        return
    if wrong:
        yield _mismatch(analysis, "width_mismatch", f"a width of {width:,}", wrong)


def _not_of_width(analysis: Analysis, stack: Stack, width: int) -> Iterator[Tensor]:
    torch_shape = analysis.checkpoint.torch_shape
    embeddings = [tensor for tensor in analysis.shapes.embeddings if not is_packed(tensor)]
    if len(embeddings) == len(analysis.shapes.embeddings) and all(
        torch_shape(t)[_COLUMNS] != width for t in embeddings
    ):
        yield from embeddings[:1]
    yield from (head for head in _heads(analysis) if torch_shape(head)[_COLUMNS] != width)
    final_norms = [series for series in analysis.shapes.loose if series.tensors[0].path in _FINAL_NORMS]
    yield from (series.tensors[0] for series in final_norms if series.tensors[0].elements != width)
    # Where two modules read as one layer, as Qwen's w2 and c_proj do, nothing says which way round each is.
    modules = Counter(layer for layer, _ in {(each.name.layer, each.name.module) for each in stack.series})
    for series in stack.series:
        if series.name.layer in _WIDTH_AXES and modules[series.name.layer] > 1 and width in series.tensors[0].shape:
            continue
        packed = analysis.packing.shapes.get(series.tensors[0].id)
        if packed and series.name.layer in ("feed_forward.up", "feed_forward.down") and packed.outputs:
            is_padded = any(note.code == "parameters_estimated" for note in analysis.packing.notes)
            if packed.inputs and width not in (packed.outputs, packed.inputs) and not is_padded:
                yield from series.tensors
            continue
        axis = _width_axis(analysis, series)
        if axis is None:
            continue
        examples = {batch[-1].shape: batch[-1] for batch in series.batches}
        for shape, example in examples.items():
            if len(shape) < -axis or len(shape) > 2 or is_packed(example):
                continue
            if torch_shape(example)[axis] != width:
                yield from (tensor for tensor in series.tensors if tensor.shape == shape)


def _width_axis(analysis: Analysis, series: Series) -> int | None:
    name = series.name
    if name.part != "weight":
        return None
    if name.module.lstrip(".") in _STATE_NORMS:
        return _COLUMNS
    if name.layer not in _WIDTH_AXES or "indexer" in name.module:
        return None
    if analysis.settings.get("attention.kv_lora_rank") and name.layer.startswith("attention"):
        return None  # Latent attention projects in two steps.
    if name.module.endswith(analysis.inputs_first):
        return _ROWS if _WIDTH_AXES[name.layer] == _COLUMNS else _COLUMNS
    return _WIDTH_AXES[name.layer]


def wrong_vocabulary(analysis: Analysis) -> Iterator[Finding]:
    tokens = analysis.checkpoint.values.get("tokenizer.ggml.tokens")
    # llama.cpp counts the token list, and ignores vocab_size where there is one.
    vocabulary = tokens.length if isinstance(tokens, Array) else analysis.design.stated.declared("vocab_size")
    embeddings = analysis.shapes.embeddings
    if not vocabulary or not embeddings or analysis.shapes.main is None:
        return
    allowed = padded(vocabulary) if analysis.settings.from_config else {vocabulary}
    if not allowed.isdisjoint(map(analysis.shapes.rows, embeddings)):
        heads = _heads(analysis) if analysis.is_regular else []
        wrong = [head for head in heads if analysis.shapes.rows(head) not in allowed]
    elif isinstance(tokens, Array):
        return  # That is the token list's fault.
    else:
        wrong = embeddings[:1] if analysis.is_regular or _is_surely_short(analysis, vocabulary) else []
    if wrong:
        yield _mismatch(analysis, "vocabulary_mismatch", f"a vocabulary of {vocabulary:,}", wrong)


def _is_surely_short(analysis: Analysis, vocabulary: int) -> bool:
    """An architecture that is not known may add rows of its own, split the table, or have one for each tower."""
    embedding, *others = analysis.shapes.embeddings
    rows, columns = analysis.checkpoint.torch_shape(embedding)
    is_main = (
        not others
        and analysis.settings.from_config
        and columns == analysis.design.stated.declared("embedding_length")
    )
    return is_main and rows < vocabulary and not analysis.shapes.has_dimension(vocabulary)


def _heads(analysis: Analysis) -> list[Tensor]:
    """A model that is wrapped in another may have been given a head for something else."""
    if analysis.settings.section.path or not analysis.design.is_decoder:
        return []
    tensors = (series.tensors[0] for series in analysis.shapes.outside_blocks("output"))
    return [head for head in tensors if head.path in _HEADS and len(head.shape) == 2 and not is_packed(head)]


def contradicted_figures(analysis: Analysis) -> Iterator[Finding]:
    stated = analysis.design.stated
    for each in analysis.design.contradictions:
        if each.subject not in _CODES:  # Other checks look at more tensors for these.
            continue
        effect = _advice(analysis)
        if each.subject == "extra blocks":
            effect = (
                "transformers leaves out the rest, so the model gives wrong results. Correct the count"
                if stated.from_config
                else "llama.cpp refuses the file with a wrong number of tensors. Correct the count"
            )
        figures = [f"{stated.spelling(key)} = {value:,}" for key, value in each.declared.items()]
        yield Finding(
            _CODES[each.subject],
            f"{wording.shorten(each.tensor, 200)} {each.evidence}, where {stated.source} declares "
            f"{wording.some(figures)}{f', which needs {each.needed:,}' if each.needed else ''}. {effect}.",
        )


def _advice(analysis: Analysis) -> str:
    if analysis.settings.from_config:
        return "Loading fails with a size mismatch. Use the config that these weights were saved with"
    return "llama.cpp refuses the file with a wrong shape. Convert it again, with the model's own config"


def _mismatch(analysis: Analysis, code: str, declared: str, wrong: list[Tensor]) -> Finding:
    others = f", and {wording.counted(len(wrong) - 1, 'more tensor')} cannot fit it either" if wrong[1:] else ""
    return Finding(
        code,
        f"{wording.shorten(wrong[0].name, 200)} is {wording.shape(wrong[0].shape)} where "
        f"{analysis.settings.source} declares {declared}{others}. {_advice(analysis)}.",
    )


def missing_blocks(analysis: Analysis) -> Iterator[Finding]:
    declared, stack = analysis.design.stated.declared("block_count"), analysis.shapes.main
    if not declared or stack is None or analysis.checkpoint.partial or analysis.is_draft:
        return
    numbers = {group.number or 0 for group in stack.groups}
    missing = set(range(min(declared, _MOST_BLOCKS))) - numbers
    layers = layer_count(analysis.design.stated) or declared
    holds_only_drafts = min(numbers) >= layers
    if not missing or holds_only_drafts or _may_be_counted_otherwise(analysis, stack, declared):
        return

    if analysis.settings.from_config:
        effect = "transformers fills what is missing with random weights, and other loaders refuse the model"
        remedy = "Save the whole model again, or correct the count if it was pruned"
    else:
        effect = "llama.cpp refuses the file with a missing tensor"
        remedy = "Convert it again, or correct block_count if it was pruned"
        if min(missing) >= layers:
            remedy = "Convert it again with its draft blocks, or lower block_count and nextn_predict_layers"
    which = wording.shorten(wording.ranges(missing), 60)
    yield Finding(
        "missing_blocks",
        f"The file has {wording.counted(len(numbers), 'block')} where {analysis.settings.source} "
        f"declares {declared:,} (missing: {which}). {effect}. {remedy}.",
    )


def _may_be_counted_otherwise(analysis: Analysis, stack: Stack, declared: int) -> bool:
    architecture = analysis.design.architecture
    if architecture and architecture.blocks_differ:
        return True
    if analysis.is_regular and not analysis.settings.from_config:
        return False
    width = analysis.design.stated.declared("embedding_length")
    if analysis.is_regular:  # Beside a config, the file may hold one tower alone.
        return not analysis.shapes.embeddings and stack.width != width
    # The count may be of another stack, of several together, or of the passes through shared blocks.
    others = [len(groups) for groups in analysis.structure.stacks if groups[0].number is not None]
    alike = sum(len(each.groups) for each in analysis.shapes.stacks if each.width == stack.width)
    return (
        not stack.width
        or width not in (None, stack.width)
        or declared in others
        or alike >= declared
        or declared % len(stack.groups) == 0
    )
