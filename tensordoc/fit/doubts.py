"""Whether a target that was not found is really absent, or may be there under a name that is not known."""

from collections.abc import Iterable, Sequence

from tensordoc.adapters.peft import PeftConfig
from tensordoc.analysis import Analysis
from tensordoc.fit.components import is_denoiser
from tensordoc.fit.matching import Match
from tensordoc.fit.pools import Pool, without_numbers
from tensordoc.structure.layers import area_of

# How the names of a denoiser's blocks begin, once they are translated.
_DESIGNS = {
    "unet": ("down_blocks_", "mid_block_", "up_blocks_"),
    "transformer": ("transformer_blocks_", "single_transformer_blocks_", "blocks_"),
}
_LANGUAGE_MODELS = ("ForCausalLM", "LMHeadModel")
_FUSED_AREAS = {"parallel", ""}


def is_another_kind(adapter: Analysis, matches: Sequence[Match], pool: Pool) -> bool:
    """For an adapter none of whose modules was found: no translation could help."""
    base = pool.side
    reads_tokens = any(series.name.layer == "embedding.token" for series in base.structure.series)
    if is_denoiser(adapter) and not is_denoiser(base) and reads_tokens:
        return True
    if is_denoiser(base) and not is_denoiser(adapter) and _adapts_a_language_model(adapter):
        return True
    designs = {_design(pool.translated(match.address.path) for match in matches), _design(pool.by_translation)}
    if designs == _DESIGNS.keys():
        return True
    return has_literal_names(adapter, pool) or not _shares_a_width(matches, pool)


def _design(paths: Iterable[str]) -> str | None:
    return next((design for path in paths for design, starts in _DESIGNS.items() if path.startswith(starts)), None)


def _adapts_a_language_model(adapter: Analysis) -> bool:
    config = PeftConfig(adapter.checkpoint.adapter_config)
    return adapter.has_llama_cpp_names or bool(config.model_type or config.values.get("task_type"))


def _shares_a_width(matches: Sequence[Match], pool: Pool) -> bool:
    needed = {shape.inputs for match in matches for shape in match.need.shapes}
    offered = {weight.shape.inputs for weight in pool.weights if weight.shape.outputs is None}
    offered |= {side for weight in pool.weights for side in (weight.shape.inputs, weight.shape.outputs) if side}
    return None in needed | offered or not needed.isdisjoint(offered)


def has_literal_names(adapter: Analysis, pool: Pool) -> bool:
    """Both sides have the names that one library gives a language model's layers."""
    if adapter.has_llama_cpp_names:
        return pool.side.has_llama_cpp_names
    classes = pool.side.checkpoint.config.get("architectures")
    is_language_model = isinstance(classes, list) and any(str(name).endswith(_LANGUAGE_MODELS) for name in classes)
    return is_language_model and bool(adapter.checkpoint.adapter_config)


def in_doubt(adapter: Analysis, matches: Sequence[Match]) -> list[Match]:
    """The modules with no target whose block has a weight of the right sort that nothing else claims."""
    claimed = {weight.name for match in matches if match.target for weight in match.target.weights}
    doubtful = []
    for pool in dict.fromkeys(match.pool for match in matches):
        lost = [match for match in matches if match.pool is pool and not match.target]
        if pool is None or not lost or has_literal_names(adapter, pool):
            continue
        spare = {
            (weight.group.number, area_of(weight.meaning.layer), weight.shape.inputs)
            for weight in pool.weights
            if weight.name not in claimed and weight.meaning.layer != "norm"
        }
        doubtful += [match for match in lost if not _is_understood(match, pool) and _has_candidate(match, spare)]
    return doubtful


def are_all_understood(matches: Sequence[Match]) -> bool:
    return all(_is_understood(match, match.pool) for match in matches if match.pool)


def _is_understood(match: Match, pool: Pool) -> bool:
    """Other blocks of the base have such a layer, or a table knows its name and the base's names alike."""
    translated = pool.translated(match.address.path)
    if without_numbers(translated) in pool.translated_patterns:
        return True
    # Only image-to-video and two-stream models have the added projections, and every table knows them.
    return "_add_" in translated and any(path.endswith("_to_q") for path in pool.by_translation)


def _has_candidate(match: Match, spare: set[tuple[int | None, str, int | None]]) -> bool:
    number, area = match.need.module.group.number, area_of(match.need.layer)
    inputs = match.need.shapes[0].inputs
    return any(
        number == other_number
        and (area == other_area or not _FUSED_AREAS.isdisjoint((area, other_area)))
        and (inputs == other_inputs or None in (inputs, other_inputs))
        for other_number, other_area, other_inputs in spare
    )
