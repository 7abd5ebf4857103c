"""What the token embedding's values show: tokens that were never trained, and a tied head that is no copy."""

from tensordoc import wording
from tensordoc.analysis.sizes.packing import Packing
from tensordoc.analysis.structure.groups import Structure
from tensordoc.embedded_json import as_object
from tensordoc.knowledge.packings.table import WEIGHT_PARTS
from tensordoc.model import Finding, Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.weights.decoding import Numbers
from tensordoc.weights.layers import Layer, layer_of
from tensordoc.weights.spans import chunks

import numpy as np  # isort: skip  (after decoding, which explains a missing numpy)

_NEARLY_ZERO = 0.01  # of the median row's norm


def token_tables(structure: Structure) -> set[Tensor]:
    return _matrices(structure, "embedding.token")


def _matrices(structure: Structure, layer: str) -> set[Tensor]:
    return {
        tensor
        for series in structure.series
        if series.name.layer == layer and series.name.part in WEIGHT_PARTS
        if not series.group.component.is_training_state
        for tensor in series.tensors
        if len(tensor.shape) == 2
    }


def row_norms(numbers: Numbers, layer: Layer) -> Numbers:
    rows = numbers.reshape(-1, layer.columns)
    norms: Numbers = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return norms


def untrained_token_notes(checkpoint: Checkpoint, table: Tensor, norms: Numbers) -> list[Finding]:
    """A padding token's row is zero by design."""
    trained = norms[np.isfinite(norms) & (norms > 0)]
    if not trained.size:
        return []
    configs = checkpoint.config, as_object(checkpoint.config.get("text_config"))
    stated = [checkpoint.values.get("tokenizer.ggml.padding_token_id"), *(c.get("pad_token_id") for c in configs)]
    padding = {token % norms.size for token in stated if type(token) is int and token < norms.size}
    rows = set(np.flatnonzero(norms < _NEARLY_ZERO * np.median(trained)).tolist()) - padding
    if not rows:
        return []
    runs = [f"{first} to {last}" if last > first else str(first) for first, last in wording.runs(rows)]
    message = (
        f"{wording.shorten(table.name, 200)} has {wording.counted(len(rows), 'row')} at or near zero, as untrained "
        f"tokens do: {wording.some(runs, 6)}. Initialise or train such a token before you use it."
    )
    return [Finding("untrained_tokens", message)]


def tied_head_warnings(checkpoint: Checkpoint, structure: Structure, packing: Packing) -> list[Finding]:
    warnings = []
    heads = [each for each in _matrices(structure, "output") if packing.use_of(each.id) == "copy"]
    for head in sorted(each for each in heads if not each.details.tied_to):
        tables = [each for each in sorted(token_tables(structure)) if each.shape == head.shape]
        if tables and all(_differ(checkpoint, packing, table, head) for table in tables):
            message = (
                f"The config ties the head to the token embedding, but {wording.shorten(head.name, 200)} has other "
                f"values than {wording.shorten(tables[0].name, 200)}. A loader that ties them drops one. If the "
                "head was trained apart, set tie_word_embeddings to false."
            )
            warnings.append(Finding("tied_head_differs", message))
    return warnings


def _differ(checkpoint: Checkpoint, packing: Packing, table: Tensor, head: Tensor) -> bool:
    """Where the two are stored in different ways, they may differ by as much as their storage explains."""
    first, second = (layer_of(checkpoint, packing, tensor) for tensor in (table, head))
    if isinstance(first, str) or isinstance(second, str) or first.shape != second.shape:
        return False
    is_stored_alike = table.type == head.type and not {table.id, head.id} & packing.packed.keys()
    for start, count in chunks(first.rows * first.columns, checkpoint.files[0].source.remote, first.columns):
        rows = start // first.columns, (start + count) // first.columns
        steps = [] if is_stored_alike else [layer.steps(*rows) for layer in (first, second)]
        if any(each is None for each in steps):
            return False
        with np.errstate(all="ignore"):
            allowed = sum(each for each in steps if each is not None)
            if (np.abs(first.read(*rows) - second.read(*rows)) > allowed).any():
                return True
    return False
