"""What a model is, whatever the options. It is worked out once, and every output and check only reads it."""

from functools import cached_property
from typing import NamedTuple

from tensordoc.analysis.adapters.adapter import TEXTUAL_INVERSION, Adapter, describe_adapter
from tensordoc.analysis.blocks.block import Block, Wiring
from tensordoc.analysis.blocks.conventions import convention_of
from tensordoc.analysis.blocks.wiring import wiring_of
from tensordoc.analysis.graphs.recorded import Recorded
from tensordoc.analysis.identity import naming
from tensordoc.analysis.identity.classification import (
    Classification,
    Input,
    Sense,
    classify,
    inputs_of,
    is_denoiser,
)
from tensordoc.analysis.identity.family import Family, settle_family
from tensordoc.analysis.identity.layer_lookup import LayerLookup
from tensordoc.analysis.identity.purpose import Purpose, purpose_of
from tensordoc.analysis.identity.quantisation import Quantisation, label_notes, quantisation_of
from tensordoc.analysis.identity.shapes import Shapes, layers_stored_inputs_first
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.identity.towers import Design, design_of
from tensordoc.analysis.metadata.model_classes import class_traits
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.metadata.statements import Statements, statements_of
from tensordoc.analysis.sizes.packing import Packing, Use, unpack
from tensordoc.analysis.sizes.parameters import leave_out_buffers
from tensordoc.analysis.sizes.totals import Cell, Share, Totals, model_bytes, shares, tally, totals_of
from tensordoc.analysis.sizes.trainable import Trainable, count_trainable
from tensordoc.analysis.structure.grouping import build_structure
from tensordoc.analysis.structure.groups import Structure
from tensordoc.analysis.structure.wrappers import unwrap
from tensordoc.knowledge.families import family_row
from tensordoc.knowledge.heads import LOGITS, WRITING_TASKS, ClassTrait, Head
from tensordoc.knowledge.wrappers import Wrapper
from tensordoc.model import Finding, Kind, Tensor, TinyValues
from tensordoc.reading.checkpoint import Checkpoint

_BY_GENERAL_TYPE: dict[str, Kind] = {
    "mmproj": "multimodal projector",
    "imatrix": "importance matrix",
    "adapter": "adapter",
}


class _Evidence(NamedTuple):
    """The fields stand in the order in which `analyse` works them out."""

    checkpoint: Checkpoint
    tiny_values: TinyValues
    wrappers: list[Wrapper]  # that were taken off its names
    structure: Structure
    inputs_first: tuple[str, ...]  # how the names end of the layers that store their matrix as inputs x outputs
    adapter: Adapter | None
    kind: Kind
    family: Family | None
    denoises: bool
    packing: Packing
    shapes: Shapes
    design: Design
    recorded: Recorded | None  # its wiring, where an ONNX graph or a trace has it
    cells: list[Cell]
    totals: Totals
    types: list[Share]
    quantisation: Quantisation
    notes: list[Finding]


class Analysis(_Evidence):
    """Each question about a model has its one answer here. The other rooms only read it."""

    # Two files with equal contents are still two models, so an analysis equals only itself.
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    @property
    def task(self) -> str | None:
        """Returns the Hub's name for what the model does."""
        return self.purpose.task if self.purpose else None

    @property
    def senses(self) -> list[Sense]:
        """Returns what the model takes in, other than text."""
        return self.classification.senses

    @property
    def inputs(self) -> list[Input]:
        return inputs_of(self.classification.traits, self.senses)

    @property
    def head(self) -> Head | None:
        """Returns what the model's task says of its last layers."""
        return LOGITS if self.writes_text else self.purpose.head if self.purpose else None

    @property
    def writes_text(self) -> bool:
        return self.task in WRITING_TASKS

    @property
    def is_draft(self) -> bool:
        """A draft model only drafts tokens for another model, whose states it takes in."""
        return self.shapes.is_draft

    def use_of(self, tensor: Tensor) -> Use:
        return self.packing.use_of(tensor.id)

    @property
    def settings(self) -> Settings:
        """Returns the settings of the model's main tower."""
        return self.design.settings

    @cached_property
    def class_traits(self) -> frozenset[ClassTrait]:
        return class_traits(self.checkpoint)

    @cached_property
    def stated(self) -> Statements:
        return statements_of(self.checkpoint)

    @cached_property
    def trainable(self) -> Trainable | None:
        return count_trainable(self.structure, self.packing)

    @cached_property
    def roles(self) -> list[Share]:
        return shares(self.cells, "role")

    @cached_property
    def components(self) -> list[Share]:
        return shares(self.cells, "component")

    @property
    def model_bytes(self) -> int:
        """The size leaves out what only training needs."""
        return model_bytes(self.cells)

    @property
    def weight_bytes(self) -> int:
        """Counts the bytes that a runtime holds in memory, which are the weights and their scales."""
        return self.totals.bytes - self.packing.spare_bytes

    @cached_property
    def classification(self) -> Classification:
        return classify(self.checkpoint, self.structure, self.design, self.cells, self.denoises)

    @cached_property
    def purpose(self) -> Purpose | None:
        if self.kind not in ("model", "adapter") or not self.checkpoint.tensors:
            return None
        found = {
            "adapter": self.kind == "adapter",
            "textual_inversion": self.adapter and self.adapter.algorithm == TEXTUAL_INVERSION,
            "draft": self.is_draft and self.design.is_decoder,
        }
        traits = {trait for trait, is_there in found.items() if is_there}
        layers = LayerLookup(self.checkpoint, self.structure)
        return purpose_of(
            layers, self.classification.traits | traits, self.design.main.hyperparameters, self.family
        )

    @cached_property
    def _blocks(self) -> dict[Stack, list[Block]]:
        return {}

    def blocks_in(self, stack: Stack) -> list[Block]:
        """Returns a block for each group of the stack. The tensors alone describe those that belong to no tower."""
        if stack not in self._blocks:
            self._blocks[stack] = self._wired_blocks(stack)
        return self._blocks[stack]

    def _wired_blocks(self, stack: Stack) -> list[Block]:
        tower = self.design.tower_of(stack)
        declared = tower.blocks if tower else []
        convention = convention_of(tower.settings if tower else self.settings, stack.path)
        if self.family and stack.category == "main":
            convention = family_row(self.family.name).wiring or convention
        may_be_post_norm = (
            stack is self.shapes.main and bool(self.shapes.vocabulary) and not self.shapes.has_final_norm
        )
        wirings: dict[int, Wiring | None] = {}
        blocks = []
        for group, measured in zip(stack.groups, stack.measured(), strict=True):
            block = declared[measured.number] if measured.number < len(declared) else measured
            if group.form not in wirings:
                by_convolution = block.recurrent == "convolution" and not block.attention
                wirings[group.form] = wiring_of(
                    stack.layers_in(group), convention, by_convolution, may_be_post_norm
                )
            blocks.append(block._replace(wiring=wirings[group.form]))
        return blocks

    @property
    def file_name(self) -> str:
        """The first file's name is relative to the folder that was given, and so is safe to publish."""
        return self.checkpoint.files[0].name

    @cached_property
    def has_llama_cpp_names(self) -> bool:
        """A diffusion model does not have them, since it keeps its own names in a GGUF file."""
        if self.checkpoint.traits.naming != "llama.cpp":
            return False
        return all(group.stack.endswith("blk") for group in self.structure.groups if group.stack)

    @property
    def is_regular(self) -> bool:
        """A model is regular if its main stack is of a known architecture, with the usual layout."""
        return self.settings.row.is_regular and not self.is_draft


def analyse(stored: Checkpoint, tiny_values: TinyValues) -> Analysis:
    checkpoint, wrappers = unwrap(stored)
    declared = Settings(checkpoint)
    structure = build_structure(checkpoint, declared)
    adapter = None if checkpoint.attached else describe_adapter(checkpoint, structure, tiny_values)
    kind = _kind_of(checkpoint, is_adapter=bool(adapter))
    family, family_notes = settle_family(checkpoint, structure, is_adapter=bool(adapter))
    denoises = is_denoiser(checkpoint, structure, family)
    if denoises:  # The groups are renamed, and an adapter's modules refer to them.
        structure = structure.with_main_called(("denoiser",))
        adapter = adapter and describe_adapter(checkpoint, structure, tiny_values)
    packing = leave_out_buffers(unpack(checkpoint, structure, tiny_values), structure, is_adapter=bool(adapter))

    # An adapter's shapes say nothing of its model.
    shapes = Shapes(checkpoint, Structure([]) if adapter else structure, packing.parameters)
    design = design_of(checkpoint, shapes, packing, declared, is_whole_model=kind == "model")
    recorded = Recorded(checkpoint.computation, checkpoint, packing) if checkpoint.computation else None
    cells = tally(structure, packing)
    totals, expert_notes = totals_of(cells, structure, packing, design.settings, checkpoint.partial, kind)
    types = shares(cells, "type")
    quantisation = quantisation_of(checkpoint, packing.scheme, types)
    notes = [
        *design.notes,
        *label_notes(checkpoint, quantisation, types, totals),
        *naming.count_notes(checkpoint, totals),
        *naming.wrapper_notes(wrappers),
        *packing.notes,
        *expert_notes,
        *family_notes,
        *(adapter.notes if adapter else ()),
    ]
    return Analysis(
        checkpoint=checkpoint,
        tiny_values=tiny_values,
        wrappers=wrappers,
        structure=structure,
        inputs_first=layers_stored_inputs_first(checkpoint, structure),
        adapter=adapter,
        kind=kind,
        family=family,
        denoises=denoises,
        packing=packing,
        shapes=shapes,
        design=design,
        recorded=recorded,
        cells=cells,
        totals=totals._replace(macs=recorded.cost.macs) if recorded else totals,
        types=types,
        quantisation=quantisation,
        notes=notes,
    )


def _kind_of(checkpoint: Checkpoint, is_adapter: bool) -> Kind:
    if checkpoint.text("general.architecture") == "clip":
        return "multimodal projector"
    return "adapter" if is_adapter else _BY_GENERAL_TYPE.get(checkpoint.text("general.type"), "model")
