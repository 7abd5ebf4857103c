"""What a model is, whatever the options. It is worked out once, and every output and check only reads it."""

from functools import cached_property

from tensordoc.analysis.adapters.adapter import TEXTUAL_INVERSION, describe_adapter
from tensordoc.analysis.blocks.block import Block, Wiring
from tensordoc.analysis.blocks.conventions import convention_of
from tensordoc.analysis.blocks.wiring import wiring_of
from tensordoc.analysis.identity import naming
from tensordoc.analysis.identity.classification import Classification, classify
from tensordoc.analysis.identity.family import settle_family
from tensordoc.analysis.identity.kinds import kind_of
from tensordoc.analysis.identity.layer_lookup import LayerLookup
from tensordoc.analysis.identity.purpose import Purpose, purpose_of
from tensordoc.analysis.identity.quantisation import label_notes, quantisation_of
from tensordoc.analysis.identity.shapes import Shapes
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.identity.towers import design_of
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.sizes import totals
from tensordoc.analysis.sizes.packing import unpack
from tensordoc.analysis.sizes.parameters import leave_out_buffers
from tensordoc.analysis.sizes.trainable import count_trainable
from tensordoc.analysis.structure.grouping import build_structure
from tensordoc.analysis.structure.groups import Structure
from tensordoc.analysis.structure.transposed import layers_stored_inputs_first
from tensordoc.analysis.structure.wrappers import unwrap
from tensordoc.model import TinyValues
from tensordoc.reading.checkpoint import Checkpoint


class Analysis:
    def __init__(self, checkpoint: Checkpoint, tiny_values: TinyValues) -> None:
        checkpoint, self.wrappers = unwrap(checkpoint)
        self.checkpoint = checkpoint
        self.tiny_values = tiny_values
        declared = Settings(checkpoint)
        self.structure = structure = build_structure(checkpoint, declared)
        self.inputs_first = layers_stored_inputs_first(checkpoint, structure)
        self.adapter = None if checkpoint.attached else describe_adapter(checkpoint, structure, tiny_values)
        is_adapter = self.adapter is not None
        self.kind = kind_of(checkpoint, is_adapter)
        self.family, family_notes = settle_family(checkpoint, structure, is_adapter)
        self.packing = leave_out_buffers(unpack(checkpoint, structure, tiny_values), structure, is_adapter)

        # An adapter's shapes say nothing of its model.
        self.shapes = Shapes(checkpoint, Structure([]) if is_adapter else structure, self.packing.parameters)
        self.design = design_of(checkpoint, self.shapes, declared, is_whole_model=self.kind == "model")
        self.settings = self.design.settings
        self._blocks: dict[Stack, list[Block]] = {}

        self.cells = totals.tally(structure, self.packing)
        self.totals, expert_notes = totals.totals(
            self.cells, structure, self.packing, self.settings, checkpoint.partial, self.kind
        )
        self.trainable = count_trainable(structure, self.packing)
        self.model_bytes = totals.model_bytes(self.cells)
        self.weight_bytes = self.totals.bytes - self.packing.spare_bytes
        self.types, self.roles, self.components = (
            totals.shares(self.cells, by) for by in ("type", "role", "component")
        )
        self.quantisation = quantisation_of(checkpoint, self.packing.scheme, self.types)
        self.notes = [
            *self.design.notes,
            *label_notes(checkpoint, self.quantisation, self.types, self.totals),
            *naming.count_notes(checkpoint, self.totals),
            *naming.wrapper_notes(self.wrappers),
            *self.packing.notes,
            *expert_notes,
            *family_notes,
            *(self.adapter.notes if self.adapter else ()),
        ]

    @cached_property
    def classification(self) -> Classification:
        return classify(self.checkpoint, self.structure, self.design, self.cells, self.family)

    @cached_property
    def purpose(self) -> Purpose | None:
        if self.kind not in ("model", "adapter") or not self.checkpoint.tensors:
            return None
        found = {
            "adapter": self.kind == "adapter",
            "textual_inversion": self.adapter and self.adapter.algorithm == TEXTUAL_INVERSION,
            "draft": self.shapes.is_draft and self.design.generates_text,
        }
        traits = {trait for trait, is_there in found.items() if is_there}
        layers = LayerLookup(self.checkpoint, self.structure)
        return purpose_of(
            layers, self.classification.traits | traits, self.design.main.hyperparameters, self.family
        )

    def blocks_in(self, stack: Stack) -> list[Block]:
        """One for each of its groups. The tensors alone describe those that belong to no tower."""
        if stack not in self._blocks:
            self._blocks[stack] = self._wired_blocks(stack)
        return self._blocks[stack]

    def _wired_blocks(self, stack: Stack) -> list[Block]:
        tower = self.design.tower_of(stack)
        declared = tower.blocks if tower else []
        convention = convention_of(tower.settings if tower else self.settings, stack.path)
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
        """Of its first file, relative to the folder that was given, and so safe to publish."""
        return self.checkpoint.files[0].name

    @cached_property
    def has_llama_cpp_names(self) -> bool:
        """False for a diffusion model, which keeps its own names in a GGUF file."""
        if self.checkpoint.traits.naming != "llama.cpp":
            return False
        return all(group.stack.endswith("blk") for group in self.structure.groups if group.stack)

    @property
    def is_regular(self) -> bool:
        """Whether its main stack is of a known architecture, with the usual layout."""
        architecture = self.design.architecture
        if architecture is None or architecture.cache.is_rough or architecture.is_irregular:
            return False
        return not self.shapes.is_draft
