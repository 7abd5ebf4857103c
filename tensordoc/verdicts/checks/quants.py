"""Quants of one model should agree on every setting that changes what it writes."""

from collections import Counter
from collections.abc import Iterator, Mapping

from tensordoc import wording
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.gguf_values import array_bytes
from tensordoc.reading.stored import Array

# This is metadata on which quants of one model must agree, by how the key ends.
_MATTERS = (
    *("chat_template", "tokenizer.ggml.pre", "tokenizer.ggml.model", "tokenizer.ggml.tokens", "_token_id"),
    *("add_bos_token", "add_eos_token", ".context_length", ".rope.freq_base", ".rope.scaling.type"),
    *(".rope.scaling.factor", ".attention.sliding_window", ".expert_used_count"),
    *(":max_position_embeddings", ":rope_theta", ":rope_scaling", ":rope_parameters"),
    *(":sliding_window", ":vocab_size"),
)


def odd_ones_out(files: Mapping[str, Checkpoint]) -> Iterator[Finding]:
    """The files are given by name, and as they were before redaction."""

    def settings(checkpoint: Checkpoint) -> dict[str, object]:
        # An array is compared by its bytes, since a vocabulary may differ anywhere.
        return {
            entry.key: hash(array_bytes(entry.value)) if isinstance(entry.value, Array) else repr(entry.value)
            for entry in (*checkpoint.metadata, *checkpoint.config_entries)
            if entry.key.endswith(_MATTERS)
        }

    by_file = {name: settings(checkpoint) for name, checkpoint in files.items()} if len(files) > 1 else {}
    for key in dict.fromkeys(key for own in by_file.values() for key in own):
        values = {name: own.get(key) for name, own in by_file.items()}
        lacking = [name for name, value in values.items() if value is None]
        present = {name: value for name, value in values.items() if value is not None}
        usual, count = Counter(present.values()).most_common(1)[0]
        odd = [name for name, value in present.items() if value != usual or count * 2 <= len(present)]
        shown = redact_value("", key)
        what = f"the chat template ({shown})" if "chat_template" in key else shown
        if lacking:
            yield Finding(
                "siblings_differ", f"Unlike in the other files, {what} is missing from {wording.some(lacking)}."
            )
        if odd:
            yield Finding("siblings_differ", f"The files disagree on {what}: see {wording.some(odd)}.")
