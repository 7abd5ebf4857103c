"""Which family of diffusion models a checkpoint belongs to, or an adapter was trained on."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.structure.groups import Structure
from tensordoc.embedded_json import as_object, embedded_object
from tensordoc.knowledge.algorithms import ALGORITHMS, adapted_shape
from tensordoc.knowledge.families import FAMILIES, FamilyRow, Rule, Width, family_row, squeezed
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.plain_types import INTEGER_TYPES


class Family(NamedTuple):
    name: str
    evidence: str
    is_confirmed: bool = True  # by the tensors
    size: str | None = None  # 14B, where a family's models differ in width
    alike: tuple[str, ...] = ()  # other families that an adapter may just as well be for

    @property
    def possible(self) -> tuple[str, ...]:
        """Lists every family that the model may be of, the commonest first."""
        return tuple(dict.fromkeys((*candidates(self.name), *self.alike)))

    @property
    def title(self) -> str:
        return f"{self.name} {self.size}" if self.size else self.name


# The parts that show their module's output width, and its input width.
_WIDTH_PARTS = [("weight", "weight"), ("", ""), *(row.widths_from for row in ALGORITHMS if row.widths_from)]
_DENOISER = ("main", "part", "controlnet")
_IN_A_BLOCK = r"(?:blocks|layers|refiner)_\d"
_OR_A_COPY = " or a model with the same blocks"
_DECLARING_KEYS = ("ss_base_model_version", "modelspec.architecture")
# No rule is tried unless some name holds one of these, which spares language models the cost.
_HINTS = ["blocks", *(hint for row in FAMILIES for hint in row.hints.split())]


def candidates(name: str) -> tuple[str, ...]:
    """Returns the families that a family's name mentions."""
    return tuple(name.removesuffix(_OR_A_COPY).split(" or "))


def _flat(name: str) -> str:
    """Turns dots into underscores, as kohya does. Wan's `transformer.blocks` are not `transformer_blocks`."""
    return name.replace("transformer.blocks.", "blocks.").replace(".", "_")


class _Layers:
    """This holds the denoiser's names, and the widths of its layers."""

    def __init__(self, checkpoint: Checkpoint, structure: Structure) -> None:
        self._checkpoint = checkpoint
        own = [series for series in structure.series if series.group.component.category in _DENOISER]
        self._samples = {f"{_flat(series.tensors[0].path)}_": series for series in own}
        # The first tensor of each group shows how many blocks there are, and the last block what it holds.
        stacks = [stack for stack in structure.stacks if stack[0].component.category in _DENOISER]
        firsts = [group.tensors[0] for stack in stacks for group in stack]
        lasts = [tensor for stack in stacks for tensor in stack[-1].tensors]
        self._text = "\n".join([*self._samples, *(_flat(tensor.path) for tensor in firsts + lasts)])
        self._series = structure.series
        self._found: dict[str, bool] = {}  # Rules share patterns.
        self.has_stem = any(not re.search(_IN_A_BLOCK, name) for name in self._samples)

    def suit(self, rule: Rule, is_whole_model: bool) -> bool:
        """Tells whether the names are those of the rule, whatever the widths."""
        if not all(map(self._have, rule.has.split())) or (rule.lacks and self._have(rule.lacks)):
            return False
        return not is_whole_model or self._have(rule.stem)

    def alike(self, rule: Rule) -> tuple[str, ...]:
        """Lists the rule's other families that no name rules out. A text encoder's names count too."""
        names = "\n".join([self._text, *(_flat(series.tensors[0].path) for series in self._series)])
        return tuple(name for name, unless in rule.alike.items() if not (unless and re.search(unless, names)))

    def _have(self, pattern: str) -> bool:
        if pattern not in self._found:
            self._found[pattern] = re.search(pattern, self._text, re.MULTILINE) is not None
        return self._found[pattern]

    def width(self, wanted: Width) -> int | None:
        found = re.compile(wanted.layer).search
        matches = [series for name, series in self._samples.items() if found(name) and "audio" not in name]
        for series in matches:
            tensor = series.tensors[0]
            shape = self._checkpoint.torch_shape(tensor)
            is_packed = tensor.type in INTEGER_TYPES and tensor.type != "I8"  # INT8 keeps a weight to a byte.
            shows_width = any(series.name.part == parts[wanted.axis] for parts in _WIDTH_PARTS)
            if shows_width and len(shape) == 2 and not is_packed:
                return shape[wanted.axis]
        # No one part of a LoKr shows a width.
        module = [series for series in matches if series.name.module == matches[0].name.module]
        layer = adapted_shape(
            {series.name.part: self._checkpoint.torch_shape(series.tensors[0]) for series in module}
        )
        return (layer.outputs, layer.inputs)[wanted.axis] if layer.outputs and layer.inputs else None


def _fitting_family(checkpoint: Checkpoint, structure: Structure, is_adapter: bool) -> Family | None:
    names = "\n".join(series.tensors[0].path for series in structure.series).replace(".", "_")
    if not any(hint in names for hint in _HINTS):
        return None
    layers = _Layers(checkpoint, structure)
    is_whole = not is_adapter and not checkpoint.partial and layers.has_stem
    declared_class = None if is_adapter else checkpoint.config.get("_class_name")
    for row in FAMILIES:
        for rule in row.rules:
            if layers.suit(rule, is_whole) and _has_class(row, declared_class):
                width = layers.width(rule.width) if rule.width else None
                if not rule.width or width in rule.width.values:
                    evidence = rule.evidence.format(width=width)
                    alike = layers.alike(rule) if is_adapter else ()
                    return Family(row.name, evidence, size=row.sizes.get(width or 0), alike=alike)
    return None


def _has_class(row: FamilyRow, class_name: object) -> bool:
    """A model that has a family's layers under a class of its own is another model."""
    if not isinstance(class_name, str) or class_name.endswith("Pipeline"):
        return True
    first_word = re.split("[^A-Za-z0-9]", row.name)[0]
    return re.search(row.classes or first_word, class_name, re.IGNORECASE) is not None


def _family_called(text: str) -> str | None:
    declared = squeezed(text[:100])
    starts = [(re.match(row.declared, declared), row.name) for row in FAMILIES if declared and row.declared]
    lengths = [(start.end(), name) for start, name in starts if start]
    return max(lengths)[1] if lengths else None  # flux1chroma is Chroma, and not Flux.1.


def _declared(name: str, place: str) -> Family:
    return Family(name, f"declared in {place}; the tensors do not confirm it", is_confirmed=False)


def _family_from_metadata(checkpoint: Checkpoint) -> Family | None:
    for key in _DECLARING_KEYS:
        if name := _family_called(checkpoint.text(key)):
            return _declared(name, key)
    return None


def _bases_in_config(checkpoint: Checkpoint) -> Iterator[str]:
    """Yields the base's class, and its path's steps from the last. diffusers puts a component before each key."""
    config = {**embedded_object(checkpoint.text("lora_adapter_metadata")), **checkpoint.adapter_config}
    for key, value in sorted(config.items()):
        if key.endswith("auto_mapping"):
            yield str(as_object(value).get("base_model_class"))
        elif key.endswith("base_model_name_or_path"):
            yield from reversed(re.split(r"[/\\]|--", str(value)[-200:]))


def _chosen(found: Family, declared: Family, place: str) -> Family | None:
    """Returns the declared family if the tensors allow it, and otherwise None."""
    for name in candidates(found.name):
        if declared.name in (name, family_row(name).variant_of):
            evidence = found.evidence if found.possible == (name,) else f"{found.evidence}, and its {place}"
            return found._replace(name=name, evidence=evidence, alike=())
    return declared if declared.name in found.alike else None


def _left_open(found: Family) -> Family:
    """Where nothing chooses between families that share their blocks, the name says so."""
    if not found.alike:
        return found
    first, *others = found.possible
    if len(others) == 1:
        return found._replace(name=f"{first} or {others[0]}")
    evidence = f"{found.evidence}, as {wording.some(others, len(others))} have too"
    return found._replace(name=first + _OR_A_COPY, evidence=evidence, alike=tuple(others))


def settle_family(
    checkpoint: Checkpoint, structure: Structure, is_adapter: bool
) -> tuple[Family | None, list[Finding]]:
    """The tensors decide. What an adapter declares chooses among what they allow, and is noted if it disagrees."""
    found = _fitting_family(checkpoint, structure, is_adapter)
    if not is_adapter:
        return found, []
    declared = _family_from_metadata(checkpoint)
    if not found:
        architecture_name = checkpoint.text("general.architecture")
        if architecture_name and not declared:
            declared = Family(architecture_name, "declared in general.architecture", is_confirmed=False)
        return declared, []
    if not declared:
        # A path may be called anything, so a config only chooses, and is never said to disagree.
        named = filter(None, map(_family_called, _bases_in_config(checkpoint)))
        choices = (_chosen(found, _declared(name, "its config"), "config") for name in named)
        return next(filter(None, choices), _left_open(found)), []
    if chosen := _chosen(found, declared, "metadata"):
        return chosen, []
    found = _left_open(found)
    message = f"The metadata names the base {declared.name}, but the tensors are those of {found.name}."
    return found, [Finding("adapter_mismatch", message)]
