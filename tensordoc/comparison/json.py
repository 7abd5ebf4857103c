"""A comparison as JSON."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from tensordoc.report.json import SCHEMA, plain

if TYPE_CHECKING:
    from tensordoc.comparison.comparison import Comparison


def comparison_document(comparison: "Comparison") -> dict[str, Any]:
    pairing, metadata = comparison.pairing, comparison.metadata
    changed: dict[str, dict[str, Any]] = defaultdict(dict)
    for pair in comparison.reshaped:
        changed[pair.after.name]["shape"] = {"before": list(pair.before.shape), "after": list(pair.after.shape)}
    for pair in comparison.retyped:
        changed[pair.after.name]["type"] = {"before": pair.before.type, "after": pair.after.type}
    values = {
        each.pair.after.name: plain({"relative_error": each.relative_error, "cosine_similarity": each.cosine})
        for each in comparison.distances
    }
    for distance in comparison.different_values:
        changed[distance.pair.after.name] |= values[distance.pair.after.name]
    return {
        "schema": SCHEMA,
        "before": comparison.before.checkpoint.path,
        "after": comparison.after.checkpoint.path,
        "same": comparison.is_same,
        "added": [tensor.name for tensor in pairing.added],
        "removed": [tensor.name for tensor in pairing.removed],
        "changed": dict(changed),
        "renamed": plain(pairing.renames),
        "matched": {
            pair.before.name: pair.after.name for pair in pairing.pairs if pair.before.name != pair.after.name
        },
        "metadata": {
            "added": [change.key for change in metadata if change.before is None],
            "removed": [change.key for change in metadata if change.after is None],
            "changed": {
                change.key: {
                    "before": change.before,
                    "after": change.after,
                    "remark": change.remark,
                    "text_diff": list(change.text_diff),
                }
                for change in metadata
                if change.before is not None and change.after is not None
            },
        },
        "values": values if comparison.has_values else None,
        "not_compared": comparison.not_compared | comparison.on_purpose if comparison.has_values else None,
        "warnings": plain(comparison.warnings),
        "notes": plain(comparison.notes),
    }
