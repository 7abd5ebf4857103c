"""The comparison of two models: everything that `tensordoc diff` shows."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tensordoc import wording
from tensordoc.comparison.changes import Change, Distance, fold_changes, metadata_changes
from tensordoc.identity.architectures import conversions_of
from tensordoc.matching.tensors import Pairing
from tensordoc.metadata.redaction import redact_value
from tensordoc.model import Finding, Tensor
from tensordoc.options import Meter
from tensordoc.report.folding import fold_names, pattern_of
from tensordoc.report.json import SCHEMA, plain
from tensordoc.report.report import Path, Report

if TYPE_CHECKING:
    from tensordoc.render.environment import Language

_ACROSS_NAMINGS = (
    "{} were matched by block and role, allowing for GGUF's reversed shapes; added and removed ones have no "
    "partner. Metadata is not compared across formats."
)
_ACROSS_FORMATS = (
    "The files' own metadata is not compared across formats, and a tied weight needs only one of its names."
)
_JOINED = {
    "experts_stacked": "{:,} expert tensors are stacked into {:,} in GGUF. Only their sizes were compared.",
    "layers_fused": "{:,} tensors of one model are fused into {:,} in the other. Only their sizes were compared.",
}
_CONVERTED = "The converter {}, on purpose. That is not damage, so the values of those {} are not compared."


class LayerDistance(NamedTuple):
    name: str
    tensors: int
    mean_error: float
    worst: Distance


def _ends_of_paths(reports: Sequence[Report]) -> list[str]:
    """Each file under the last folder in which their paths differ. A whole path is not for publishing."""
    paths = [re.split(r"[/\\]+", report.checkpoint.path.rstrip("/\\"))[::-1] for report in reports]
    differing = next((pair for pair in zip(*paths, strict=False) if pair[0] != pair[1]), ("", ""))
    return [
        f"{redact_value('', folder)}/{report.checkpoint.files[0].name}" if folder else ""
        for folder, report in zip(differing, reports, strict=True)
    ]


class Comparison:
    def __init__(
        self, before: Report, after: Report, reads_weights: bool = False, meter: Meter | None = None
    ) -> None:
        self.before, self.after, self.reports = before, after, (before, after)
        self.sides = self.reports  # under the name that released templates use
        raw = before.original, after.original
        self.across_formats = raw[0].traits.naming != raw[1].traits.naming
        shown = before.checkpoint, after.checkpoint
        # The formats have no keys in common, so their metadata would only be listed twice.
        self.metadata = [] if self.across_formats else metadata_changes(raw, shown, before.options.redact)
        self.pairing = Pairing(*raw, (before.analysis.structure, after.analysis.structure))
        self.warnings = [
            warning._replace(message=f"{letter}: {warning.message}")
            for letter, report in zip("AB", self.reports, strict=True)
            for warning in report.warnings
        ]
        self.on_purpose = self._conversions() if self.across_formats else {}
        pairs = [pair for pair in self.pairing.pairs if pair.after.name not in self.on_purpose]
        self.reshaped = [pair for pair in pairs if pair.is_reshaped]
        self.retyped = [pair for pair in self.pairing.pairs if pair.before.type != pair.after.type]
        self.changes = self._changes()

        self.has_values = reads_weights
        self.distances: list[Distance] = []
        self.not_compared: dict[str, str] = {}
        if reads_weights:
            from tensordoc.comparison.distances import distances

            found, self.not_compared = distances(
                raw, (before.analysis.packing, after.analysis.packing), pairs, meter
            )
            self.distances = sorted(found, key=lambda each: -math.inf if each.non_finite else -each.relative_error)
        self.different_values = [distance for distance in self.distances if distance.relative_error]
        self.notes = [Finding(code, message) for code, message in self._notes()]

    def to_markdown(self, *, anchors: bool = True, templates: Path | None = None) -> str:
        return self.render("markdown", anchors=anchors, templates=templates)

    def to_html(self, *, templates: Path | None = None) -> str:
        return self.render("html", templates=templates)

    def to_text(self, *, width: int = 100, templates: Path | None = None) -> str:
        return self.render("text", width=width, templates=templates)

    def to_dict(self) -> dict[str, Any]:
        pairing, metadata = self.pairing, self.metadata
        changed: dict[str, dict[str, Any]] = defaultdict(dict)
        for pair in self.reshaped:
            changed[pair.after.name]["shape"] = {"before": list(pair.before.shape), "after": list(pair.after.shape)}
        for pair in self.retyped:
            changed[pair.after.name]["type"] = {"before": pair.before.type, "after": pair.after.type}
        values = {
            each.pair.after.name: plain({"relative_error": each.relative_error, "cosine_similarity": each.cosine})
            for each in self.distances
        }
        for distance in self.different_values:
            changed[distance.pair.after.name] |= values[distance.pair.after.name]
        return {
            "schema": SCHEMA,
            "before": self.before.checkpoint.path,
            "after": self.after.checkpoint.path,
            "same": self.is_same,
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
            "values": values if self.has_values else None,
            "not_compared": self.not_compared | self.on_purpose if self.has_values else None,
            "warnings": plain(self.warnings),
            "notes": plain(self.notes),
        }

    def render(self, language: "Language", **settings: Any) -> str:
        from tensordoc.render.documents import render_document  # JSON needs no Jinja.

        return render_document(language, "diff", {"diff": self}, **settings)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    @property
    def names(self) -> list[str]:
        """For A and B: the first kind of name that tells them apart."""
        files = [report.checkpoint.files[0].name for report in self.reports]
        titles = [report.title for report in self.reports]
        for first, second in (files, titles, _ends_of_paths(self.reports)):
            if first != second:
                return [first, second]
        return [f"{files[0]} ({letter})" for letter in "AB"]

    @property
    def is_same(self) -> bool:
        pairing = self.pairing
        in_names = pairing.renames or pairing.respelled or pairing.translated or pairing.fused
        in_headers = self.metadata or self.changes or in_names
        return not (in_headers or self.across_formats or self.different_values or self.not_compared)

    @property
    def verdict(self) -> str:
        if self.is_same:
            return "The models are the same." if self.has_values else "The headers are the same."
        counts = {
            "added": len(self.pairing.added),
            "removed": len(self.pairing.removed),
            "renamed": self._renamed,
            "fused or split": len(self.pairing.fused),
            "reshaped": len(self.reshaped),
            "retyped": len(self.retyped),
            "with different values": len(self.different_values),
            "not shown to be equal": len(self.not_compared),
        }
        parts = [f"{wording.counted(count, 'tensor')} {what}" for what, count in counts.items() if count]
        if self.metadata:
            parts.append(f"{wording.counted(len(self.metadata), 'metadata key')} changed")
        return f"The models differ: {', '.join(parts or ['in format'])}."

    @property
    def _renamed(self) -> int:
        if self.across_formats:  # Nearly every name differs, and that is no change.
            return sum(rename.tensors for rename in self.pairing.renames)
        return sum(pair.before.name != pair.after.name for pair in self.pairing.pairs)

    @property
    def layer_distances(self) -> list[LayerDistance]:
        """The differing tensors by kind of layer, worst first."""
        layers: dict[str, list[Distance]] = defaultdict(list)
        for distance in self.different_values:
            layers[pattern_of(distance.pair.after.name)].append(distance)
        return [
            LayerDistance(
                name=fold_names([distance.pair.after.name for distance in members]),
                tensors=len(members),
                mean_error=sum(distance.relative_error for distance in members) / len(members),
                worst=members[0],
            )
            for members in layers.values()
        ]

    def _conversions(self) -> dict[str, str]:
        """What the converter did on purpose, by the tensor's name in the second model."""
        gguf_first = self.before.checkpoint.traits.naming == "llama.cpp"
        architecture = (self.before if gguf_first else self.after).analysis.design.architecture
        done: dict[str, str] = {}
        for conversion in conversions_of(architecture):
            for pair in self.pairing.pairs:
                name = (pair.before if gguf_first else pair.after).name
                if pair.before.elements == pair.after.elements and re.search(conversion.names, name):
                    done[pair.after.name] = conversion.action
        return done

    def _changes(self) -> list[Change]:
        def described(tensor: Tensor) -> str:
            return f"{tensor.type}, {wording.shape(tensor.shape)}"

        def shape(report: Report, tensor: Tensor) -> str:
            return wording.shape(report.checkpoint.torch_shape(tensor) if self.across_formats else tensor.shape)

        old, new = self.before.analysis.structure, self.after.analysis.structure
        reshaped = ((p.after, shape(self.before, p.before), shape(self.after, p.after)) for p in self.reshaped)
        return [
            *fold_changes("removed", ((tensor, described(tensor), "") for tensor in self.pairing.removed), old),
            *fold_changes("added", ((tensor, "", described(tensor)) for tensor in self.pairing.added), new),
            *fold_changes("reshaped", reshaped, new),
            *fold_changes(
                "retyped", ((pair.after, pair.before.type, pair.after.type) for pair in self.retyped), new
            ),
        ]

    def _notes(self) -> Iterator[tuple[str, str]]:
        pairing = self.pairing
        if self.across_formats:
            yield "across_formats", _ACROSS_NAMINGS.format(wording.counted(len(pairing.pairs), "tensor"))
        if pairing.respelled:
            count = wording.counted(pairing.respelled, "tensor")
            yield (
                "gamma_and_beta",
                f"One model says gamma and beta where the other says weight and bias, in {count}.",
            )
        if not self.across_formats and self.before.checkpoint.traits is not self.after.checkpoint.traits:
            yield "across_formats", _ACROSS_FORMATS
        if pairing.translated:
            count = wording.counted(pairing.translated, "tensor")
            yield (
                "names_translated",
                f"The models name their layers differently. Translating the names paired {count}.",
            )
        for code, joins in (("experts_stacked", pairing.merged), ("layers_fused", pairing.fused)):
            if joins:
                yield code, _JOINED[code].format(sum(len(members) for members, _ in joins), len(joins))
        for action, tensors in Counter(self.on_purpose.values()).items():
            yield "converted", _CONVERTED.format(action, wording.counted(tensors, "tensor"))
        for reason in dict.fromkeys(self.not_compared.values()):
            names = wording.some([name for name, why in self.not_compared.items() if why == reason], 5)
            yield "not_compared", f"Values not compared ({reason}): {names}."
        if not self.has_values:
            yield "weights_not_compared", "The weights were not compared. Add --values to read them."
