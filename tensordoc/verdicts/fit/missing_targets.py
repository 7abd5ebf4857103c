"""Whether a target that was not found is really absent, or may be there under a name that is not known."""

from collections.abc import Iterable, Sequence

from tensordoc.analysis.adapters.peft_config import PeftConfig
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.metadata.model_classes import declared_model_classes
from tensordoc.verdicts.fit.assignment import is_for_diffusion
from tensordoc.verdicts.fit.base_components import BaseComponent
from tensordoc.verdicts.fit.targets import Match

# This is how the names of a denoiser's blocks begin, once they are translated.
_DESIGNS = {
    "unet": ("down_blocks_", "mid_block_", "up_blocks_"),
    "transformer": ("transformer_blocks_", "single_transformer_blocks_", "blocks_"),
}
_LANGUAGE_MODELS = ("ForCausalLM", "LMHeadModel")
_FUSED_AREAS = {"parallel", ""}


def is_another_kind(adapter: Analysis, matches: Sequence[Match], base: BaseComponent) -> bool:
    """No translation can help an adapter of another kind, such as a UNet's on a language model."""
    model = base.model
    reads_tokens = any(series.name.layer == "embedding.token" for series in model.structure.series)
    if is_for_diffusion(adapter) and not is_for_diffusion(model) and reads_tokens:
        return True
    if is_for_diffusion(model) and not is_for_diffusion(adapter) and _adapts_a_language_model(adapter):
        return True
    adapted = _design(base.key(match.layer, "translation") for match in matches)
    if {adapted, _design(base.index("translation").holders)} == _DESIGNS.keys():
        return True
    return _has_literal_names(adapter, base) or not _shares_a_width(matches, base)


def _design(paths: Iterable[str]) -> str | None:
    return next((design for path in paths for design, starts in _DESIGNS.items() if path.startswith(starts)), None)


def _adapts_a_language_model(adapter: Analysis) -> bool:
    config = PeftConfig(adapter.checkpoint.adapter_config)
    return adapter.has_llama_cpp_names or bool(config.model_type or config.values.get("task_type"))


def _shares_a_width(matches: Sequence[Match], base: BaseComponent) -> bool:
    needed = {shape.inputs for match in matches for shape in match.layer.shapes}
    offered = {weight.shape.inputs for weight in base.layers if weight.shape.outputs is None}
    offered |= {
        length for weight in base.layers for length in (weight.shape.inputs, weight.shape.outputs) if length
    }
    return None in needed | offered or not needed.isdisjoint(offered)


def _has_literal_names(adapter: Analysis, base: BaseComponent) -> bool:
    """The adapter and the base both have the names that one library gives a language model's layers."""
    if adapter.has_llama_cpp_names:
        return base.model.has_llama_cpp_names
    is_language_model = any(
        name.endswith(_LANGUAGE_MODELS) for name in declared_model_classes(base.model.checkpoint)
    )
    return is_language_model and bool(adapter.checkpoint.adapter_config)


def maybe_misnamed(adapter: Analysis, matches: Sequence[Match]) -> list[Match]:
    """Returns the modules with no target whose block has a weight of the right sort that nothing else claims."""
    claimed = {weight.name for match in matches if match.target for weight in match.target.weights}
    doubtful = []
    for base in dict.fromkeys(match.base for match in matches):
        lost = [match for match in matches if match.base is base and not match.target]
        if base is None or not lost or _has_literal_names(adapter, base):
            continue
        spare = {
            (weight.group.number, weight.meaning.area, weight.shape.inputs)
            for weight in base.layers
            if weight.name not in claimed and weight.meaning.layer != "norm"
        }
        doubtful += [match for match in lost if not _is_understood(match, base) and _has_candidate(match, spare)]
    return doubtful


def are_all_understood(matches: Sequence[Match]) -> bool:
    return all(_is_understood(match, match.base) for match in matches if match.base)


def _is_understood(match: Match, base: BaseComponent) -> bool:
    """If a module is known to be named as the base would name it, the base really lacks that layer."""
    if base.has_in_some_block(match.layer):
        return True
    # Only image-to-video and two-stream models have the added projections, and every table knows them.
    is_added = "_add_" in base.key(match.layer, "translation")
    return is_added and any(path.endswith("_to_q") for path in base.index("translation").holders)


def _has_candidate(match: Match, spare: set[tuple[int | None, str, int | None]]) -> bool:
    number, area = match.layer.group.number, match.layer.meaning.area
    inputs = match.layer.shapes[0].inputs
    return any(
        number == other_number
        and (area == other_area or not _FUSED_AREAS.isdisjoint((area, other_area)))
        and (inputs == other_inputs or None in (inputs, other_inputs))
        for other_number, other_area, other_inputs in spare
    )
