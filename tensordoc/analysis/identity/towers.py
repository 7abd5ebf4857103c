"""A model as towers: its main stack, and any encoder, vision or audio model beside it."""

import re
from typing import Literal, NamedTuple

from tensordoc import wording
from tensordoc.analysis.blocks.block import Block
from tensordoc.analysis.blocks.declared import blocks_of, layer_count
from tensordoc.analysis.identity.contradictions import Contradiction, contradictions_in, corrected
from tensordoc.analysis.identity.hyperparameters import Hyperparameters, hyperparameters_of
from tensordoc.analysis.identity.shapes import Shapes
from tensordoc.analysis.identity.stack import Stack
from tensordoc.analysis.metadata.config_sections import TowerSection
from tensordoc.analysis.metadata.model_classes import class_traits, declared_model_classes
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.sizes.packing import Packing
from tensordoc.analysis.structure.groups import Structure
from tensordoc.knowledge.architectures import Architecture
from tensordoc.model import Finding, Tensor
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.stored import Array

TowerRole = Literal["main", "encoder", "decoder", "text", "vision", "audio", "other"]

# Each row has a role, and what the keys that lead to a tower's config may hold. The first that fits wins.
_ROLES: tuple[tuple[TowerRole, str], ...] = (
    ("vision", "vision|visual|image|video|backbone"),
    ("audio", "audio|speech|acoustic|codec"),
    ("text", "text"),
    ("encoder", "encoder"),
    ("decoder", "decoder"),
)
# What a stack's shapes add to GGUF metadata. llama.cpp has defaults of its own for the rest.
_OPEN_IN_METADATA = ("block_count", "embedding_length", "expert_count")


class Tower(NamedTuple):
    role: TowerRole
    title: str  # Vision
    model_type: str | None
    stack: str | None  # the id of its stack, where one stack is known to be it
    hyperparameters: Hyperparameters
    blocks: list[Block]
    settings: Settings


class Design(NamedTuple):
    architecture: Architecture | None  # the row of the main tower
    style: str | None  # what its blocks are laid out like, where nothing declares an architecture
    is_decoder: bool  # Nothing that it declares says otherwise. `Analysis.writes_text` also weighs its layers.
    declares_halves: bool  # an encoder and a decoder
    may_read_inner_block: bool  # LLaVA and its kin read their tower before its last norm.
    main: Tower  # the language model if there is one, and the decoder of an encoder-decoder
    towers: list[Tower]  # the others
    settings: Settings  # of the main tower, with what its shapes add
    stated: Settings  # of the main tower, as the file gives them
    contradictions: list[Contradiction]  # where the two disagree
    notes: list[Finding]

    def tower_of(self, stack: Stack) -> Tower | None:
        return next((tower for tower in (self.main, *self.towers) if tower.stack == stack.id), None)


def design_of(
    checkpoint: Checkpoint, shapes: Shapes, packing: Packing, declared: Settings, is_whole_model: bool
) -> Design:
    if not is_whole_model:
        shapes = Shapes(checkpoint, Structure([]), {})
    others = declared.towers()
    architecture = architecture_of(declared)
    is_decoder = is_whole_model and _is_decoder(checkpoint, declared, architecture)
    contradictions = contradictions_in(checkpoint, shapes, packing, declared)
    settings = corrected(declared, contradictions)
    stack = _main_stack(settings, shapes, has_other_towers=bool(others))
    settings = _completed(settings, stack)
    tokens = checkpoint.values.get("tokenizer.ggml.tokens")
    if stack is shapes.main and not isinstance(tokens, Array):
        settings = settings.completed({"vocab_size": shapes.vocabulary})

    towers = [_declared_tower(each, shapes) for each in others]
    if not settings.architecture and not others:
        towers = _measured_towers(checkpoint, shapes)
    main = _tower(settings, _role_of_main(settings, stack, towers), stack)
    needs_output = is_decoder and (not architecture or architecture.cache.has_cache)
    needs_output = needs_output or (main.role == "decoder" and "conditional" in class_traits(checkpoint))
    figures = main.hyperparameters
    if isinstance(tokens, Array) and tokens.length:
        figures = figures._replace(vocabulary=tokens.length)
    if figures.vocabulary:
        figures = figures._replace(tied_embeddings=_is_tied(checkpoint, settings, shapes, needs_output))
    findings = [finding for each in (settings, *others) for finding in each.unusable.values()]
    return Design(
        architecture=architecture,
        style=stack.style.name if stack and stack.style and not settings.architecture else None,
        is_decoder=is_decoder,
        declares_halves=checkpoint.config.get("is_encoder_decoder") is True,
        may_read_inner_block=not checkpoint.config or checkpoint.config.get("vision_feature_layer") is not None,
        main=main._replace(hyperparameters=figures),
        towers=towers,
        settings=settings,
        stated=declared,
        contradictions=contradictions,
        notes=list(dict.fromkeys(findings)),
    )


def _main_stack(settings: Settings, shapes: Shapes, has_other_towers: bool) -> Stack | None:
    if layer_count(settings):
        return _stack_of(settings, "main", shapes)
    # A config that only lists towers has no main stack of its own, unless one reads tokens.
    return shapes.main if shapes.vocabulary or not has_other_towers else None


def _role_of_main(settings: Settings, stack: Stack | None, towers: list[Tower]) -> TowerRole:
    has_encoder = not settings.architecture and any(tower.role == "encoder" for tower in towers)
    is_nested_decoder = any(key.startswith("decoder") for key in settings.section.path)
    if is_nested_decoder or (has_encoder and stack and stack.half == "decoder"):
        return "decoder"
    return settings.section.half or "main"


def _is_decoder(checkpoint: Checkpoint, settings: Settings, architecture: Architecture | None) -> bool:
    if not settings.from_config:
        return checkpoint.text("general.type") in ("", "model") and settings.architecture != "clip"
    if settings.get("is_encoder_decoder") or checkpoint.config.get("is_encoder_decoder") is True:
        return False
    if "_class_name" in settings.config or settings.section.half == "encoder":
        return False
    return (
        "generates" in class_traits(checkpoint) if declared_model_classes(checkpoint) else architecture is not None
    )


def _is_tied(checkpoint: Checkpoint, settings: Settings, shapes: Shapes, needs_output: bool) -> bool | None:
    """Tells whether the output head uses the token embedding's matrix.

    Configs say so even where there is no head.
    """
    output = shapes.output
    if output and output.details.is_trainable is not None and shapes.vocabulary in output.shape:
        # A model in memory shows its ties, whatever its config says.
        return any(_owner(output) == _owner(table) for table in shapes.embeddings)
    predicts_tokens = "predicts_tokens" in class_traits(checkpoint)
    if predicts_tokens:
        if settings.declares_tie is not None:
            return settings.declares_tie
        if settings.get("tied_embeddings") is not None and not checkpoint.partial:  # The config contradicts itself.
            return settings.get("tied_embeddings") or not shapes.has_output
    if not (needs_output or predicts_tokens) or not shapes.vocabulary or checkpoint.partial:
        return None
    if shapes.has_output:  # Beside a config that is silent, it may be a copy.
        return None if checkpoint.traits.uses_configs else False
    return True if declared_model_classes(checkpoint) or not checkpoint.traits.uses_configs else None


def _owner(tensor: Tensor) -> str:
    return tensor.details.tied_to or tensor.name


def _stack_of(settings: Settings, role: TowerRole, shapes: Shapes) -> Stack | None:
    """Returns the one stack that has a tower's depth and width."""
    layers, width = layer_count(settings), settings.number("embedding_length")
    fitting = [stack for stack in shapes.stacks if stack.layers in (layers, None) and width in (stack.width, None)]
    if role == "main":
        if shapes.main in fitting:
            return shapes.main
    else:
        fitting = [stack for stack in fitting if stack is not shapes.main or not shapes.vocabulary]
    fitting = [stack for stack in fitting if stack.layers]
    if len(fitting) > 1:
        of_its_half = [stack for stack in fitting if stack.half == (settings.section.half or role)]
        fitting = of_its_half or [stack for stack in fitting if stack.category == role]
    return fitting[0] if len(fitting) == 1 else None


def _completed(settings: Settings, stack: Stack | None) -> Settings:
    if stack is None or settings.get("stage_depths"):
        return settings
    heads, size = settings.number("attention.head_count"), settings.number("attention.key_length")
    width = settings.number("embedding_length")
    measured = stack.settings(heads, size)
    # What the usual defaults give anyway is not credited to the shapes.
    if heads and width and measured["attention.key_length"] == width // heads:
        del measured["attention.key_length"]
    if (
        heads
        and measured["attention.head_count_kv"] == heads
        and "attention.head_count_kv" not in settings.unusable
    ):
        del measured["attention.head_count_kv"]
    if not settings.from_config:
        measured = {key: measured[key] for key in _OPEN_IN_METADATA}
    return settings.completed(measured)


def _tower(settings: Settings, role: TowerRole, stack: Stack | None) -> Tower:
    architecture = architecture_of(settings)
    blocks = (
        [] if settings.get("stage_depths") else blocks_of(settings, architecture.cache if architecture else None)
    )
    blocks = stack.reconciled(blocks, settings) if stack else blocks
    path = settings.section.path if role != "main" else ()
    words = " ".join(key.removesuffix("_config") for key in path).replace("_", " ")
    return Tower(
        role=role,
        title=wording.shorten(words or role, 60).capitalize(),
        model_type=wording.shorten(settings.model_type, 100) or None,
        stack=stack.id if stack else None,
        hyperparameters=hyperparameters_of(settings, architecture, blocks, stack),
        blocks=blocks,
        settings=settings,
    )


def _declared_tower(settings: Settings, shapes: Shapes) -> Tower:
    where = " ".join(settings.section.path) or settings.section.half
    role: TowerRole = next((role for role, words in _ROLES if re.search(words, where)), "other")
    stack = _stack_of(settings, role, shapes)
    return _tower(_completed(settings, stack), role, stack)


def _measured_towers(checkpoint: Checkpoint, shapes: Shapes) -> list[Tower]:
    stacks: dict[TowerRole, Stack | None] = {
        "vision": shapes.principal("vision"),
        "audio": shapes.principal("audio"),
    }
    if shapes.main and shapes.main.half == "decoder":
        encoders = [stack for stack in shapes.stacks if stack.half == "encoder" and stack.category == "main"]
        stacks["encoder"] = encoders[0] if len(encoders) == 1 and encoders[0].width else None
    towers = []
    for role, stack in stacks.items():
        if stack:
            settings = Settings(checkpoint, TowerSection((role,)))
            towers.append(_tower(_completed(settings, stack), role, stack))
    return towers


def architecture_of(settings: Settings) -> Architecture | None:
    """Returns the architecture's row if llama.cpp has it. Only such rows describe a cache and the usual tensors."""
    return settings.row if settings.row.gguf else None
