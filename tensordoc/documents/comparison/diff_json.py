"""A comparison as JSON."""

from collections import defaultdict
from typing import Any

from tensordoc.documents.report.json import SCHEMA, plain
from tensordoc.verdicts.difference.changes import Distance, MetadataChange
from tensordoc.verdicts.difference.difference import Difference


def of_difference(diff: Difference) -> dict[str, Any]:
    pairing = diff.pairing
    values = _values(diff.distances, diff.is_weighted)
    renamed = [pair for pair in pairing.pairs if pair.is_renamed]
    return {
        "schema": SCHEMA,
        "before": diff.models[0].checkpoint.path,
        "after": diff.models[1].checkpoint.path,
        "same": diff.is_same,
        "added": [tensor.name for tensor in pairing.added],
        "removed": [tensor.name for tensor in pairing.removed],
        "changed": _changed(diff, values),
        "renamed": plain(pairing.renames),
        "matched": {pair.before_name: pair.after.name for pair in renamed},
        "matched_by": {
            pair.before_name: {
                "basis": pair.basis,
                "piece": pair.after_index or None,
                "rearranged": pair.rearranged or None,
            }
            for pair in renamed
        },
        "metadata": _metadata(diff.metadata),
        "identical": diff.identical if diff.has_values else None,
        "values": values if diff.has_values else None,
        "not_compared": diff.not_compared if diff.has_values else None,
    }


def _figures(distance: Distance, is_weighted: bool) -> dict[str, Any]:
    figures = {"relative_error": distance.relative_error, "cosine_similarity": distance.cosine}
    if is_weighted:
        figures["weighted_error"] = distance.weighted_error
    return {key: plain(figure) for key, figure in figures.items()}


def _values(worst_first: list[Distance], is_weighted: bool) -> dict[str, dict[str, Any]]:
    """A tensor of B that joins several of A has the figures of its worst piece, and lists them all."""
    values: dict[str, dict[str, Any]] = {}
    for distance in worst_first:
        own = values.setdefault(distance.pair.after.name, _figures(distance, is_weighted))
        if distance.pair.after_index:
            own.setdefault("pieces", {})[distance.pair.after_index] = _figures(distance, is_weighted)
    return values


def _changed(diff: Difference, values: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    changed: dict[str, dict[str, Any]] = defaultdict(dict)
    for pair in diff.transposed:
        changed[pair.after.name]["transposed"] = True
    for pair in (*diff.reshaped, *diff.transposed):
        changed[pair.after.name]["shape"] = {"before": list(pair.before.shape), "after": list(pair.after.shape)}
    for pair in diff.retyped:
        changed[pair.after.name]["type"] = {"before": pair.before.type, "after": pair.after.type}
    for distance in (each for each in diff.distances if not each.is_identical):
        name = distance.pair.after.name
        changed[name] |= {key: figure for key, figure in values[name].items() if key != "pieces"}
    return dict(changed)


def _metadata(changes: list[MetadataChange]) -> dict[str, Any]:
    return {
        "added": [change.key for change in changes if change.before is None],
        "removed": [change.key for change in changes if change.after is None],
        "changed": {
            change.key: {
                "before": change.before,
                "after": change.after,
                "remark": change.remark,
                "text_diff": list(change.text_diff),
            }
            for change in changes
            if change.before is not None and change.after is not None
        },
    }
