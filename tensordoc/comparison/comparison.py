"""Two reports side by side: everything that `tensordoc diff` shows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tensordoc import wording
from tensordoc.comparison.changes import Change, Distance, fold_changes, metadata_changes
from tensordoc.comparison.json import comparison_document
from tensordoc.comparison.pairing import pair_tensors
from tensordoc.identity.architectures import conversions_of
from tensordoc.metadata.redaction import redact_value
from tensordoc.model import Finding, Tensor
from tensordoc.options import Meter
from tensordoc.report.folding import fold_names, pattern_of
from tensordoc.report.report import Path, Report

if TYPE_CHECKING:
    from tensordoc.render.environment import Language


class LayerDistance(NamedTuple):
    name: str
    tensors: int
    mean_error: float
    worst: Distance


def _ends_of_paths(sides: Sequence[Report]) -> list[str]:
    """Each file under the last folder in which their paths differ. A whole path is not for publishing."""
    paths = [re.split(r"[/\\]+", side.checkpoint.path.rstrip("/\\"))[::-1] for side in sides]
    differing = next((pair for pair in zip(*paths, strict=False) if pair[0] != pair[1]), ("", ""))
    return [
        f"{redact_value('', folder)}/{side.checkpoint.files[0].name}" if folder else ""
        for folder, side in zip(differing, sides, strict=True)
    ]


class Comparison:
    def __init__(
        self, before: Report, after: Report, reads_weights: bool = False, meter: Meter | None = None
    ) -> None:
        self.before, self.after, self.sides = before, after, (before, after)
        raw = before.original, after.original
        self.across_formats = raw[0].traits.naming != raw[1].traits.naming
        shown = before.checkpoint, after.checkpoint
        # The formats have no keys in common, so their metadata would only be listed twice.
        self.metadata = [] if self.across_formats else metadata_changes(raw, shown, before.options.redact)
        self.pairing = pair_tensors(*raw, (before.analysis.structure, after.analysis.structure))
        self.warnings = [
            warning._replace(message=f"{letter}: {warning.message}")
            for letter, side in zip("AB", self.sides, strict=True)
            for warning in side.warnings
        ]
        self.notes: list[Finding] = []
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
            self.distances = sorted(found, key=lambda distance: -distance.relative_error)
        self.different_values = [distance for distance in self.distances if distance.relative_error]
        self._add_notes()

    def to_markdown(self, *, anchors: bool = True, templates: Path | None = None) -> str:
        return self.render("markdown", anchors=anchors, templates=templates)

    def to_html(self, *, templates: Path | None = None) -> str:
        return self.render("html", templates=templates)

    def to_text(self, *, width: int = 100, templates: Path | None = None) -> str:
        return self.render("text", width=width, templates=templates)

    def to_dict(self) -> dict[str, Any]:
        return comparison_document(self)

    def render(self, language: "Language", **settings: Any) -> str:
        from tensordoc.render.documents import render_document  # JSON needs no Jinja.

        return render_document(language, "diff", {"diff": self}, **settings)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    @property
    def names(self) -> list[str]:
        """For A and B: the first kind of name that tells them apart."""
        files = [side.checkpoint.files[0].name for side in self.sides]
        titles = [side.title for side in self.sides]
        for first, second in (files, titles, _ends_of_paths(self.sides)):
            if first != second:
                return [first, second]
        return [f"{files[0]} ({letter})" for letter in "AB"]

    @property
    def is_same(self) -> bool:
        in_headers = self.metadata or self.changes or self.pairing.renames or self.pairing.respelled
        return not (in_headers or self.across_formats or self.different_values or self.not_compared)

    @property
    def verdict(self) -> str:
        if self.is_same:
            return "The models are the same." if self.has_values else "The headers are the same."
        counts = {
            "added": len(self.pairing.added),
            "removed": len(self.pairing.removed),
            "renamed": self._renamed,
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

        def shape(side: Report, tensor: Tensor) -> str:
            return wording.shape(side.checkpoint.torch_shape(tensor) if self.across_formats else tensor.shape)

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

    def _add_notes(self) -> None:
        def note(code: str, message: str) -> None:
            self.notes.append(Finding(code, message))

        if self.across_formats:
            note(
                "across_formats",
                f"{wording.counted(len(self.pairing.pairs), 'tensor')} were matched by block and role, "
                "allowing for GGUF's reversed shapes; added and removed ones have no partner. "
                "Metadata is not compared across formats.",
            )
        if respelled := self.pairing.respelled:
            count = wording.counted(respelled, "tensor")
            note(
                "gamma_and_beta", f"One model says gamma and beta where the other says weight and bias, in {count}."
            )
        if not self.across_formats and self.before.checkpoint.traits is not self.after.checkpoint.traits:
            note(
                "across_formats",
                "The files' own metadata is not compared across formats, "
                "and a tied weight needs only one of its names.",
            )
        if merged := self.pairing.merged:
            experts = wording.counted(sum(len(members) for members, _ in merged), "expert tensor")
            note(
                "experts_stacked",
                f"{experts} are stacked into {len(merged):,} in GGUF. Only their sizes were compared.",
            )
        for action in dict.fromkeys(self.on_purpose.values()):
            count = wording.counted(sum(done == action for done in self.on_purpose.values()), "tensor")
            note(
                "converted",
                f"The converter {action}, on purpose. "
                f"That is not damage, so the values of those {count} are not compared.",
            )
        for reason in dict.fromkeys(self.not_compared.values()):
            names = wording.some([name for name, why in self.not_compared.items() if why == reason], 5)
            note("not_compared", f"Values not compared ({reason}): {names}.")
        if not self.has_values:
            note("weights_not_compared", "The weights were not compared. Add --values to read them.")
