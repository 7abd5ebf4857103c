"""The few lines that answer "what is this?", for a model and for an adapter."""

from collections.abc import Container, Sequence
from itertools import groupby
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.adapters.adapter import Adapter
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.family import Family
from tensordoc.analysis.identity.naming import declared_base
from tensordoc.analysis.metadata.calibration import calibration, was_made_with_importance_matrix
from tensordoc.analysis.sizes.trainable import Count
from tensordoc.analysis.structure.english import english
from tensordoc.analysis.structure.flow import is_bare, is_stage
from tensordoc.analysis.structure.groups import Group, Structure
from tensordoc.analysis.structure.vocabulary import Terms
from tensordoc.documents.report.facts import Fact, fact, facts
from tensordoc.model import Progress
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.memory.estimate import Memory

_MOST_LISTED = 8
_OF_WEIGHTS = ("parameters", "active_parameters", "routed_experts", "bits_per_weight", "quantisation")


class Figure(NamedTuple):
    name: str
    value: str
    remark: str = ""


def glance_facts(analysis: Analysis, architecture: str | None, stacks: Sequence[str]) -> list[Fact]:
    checkpoint, totals, kind, trainable = analysis.checkpoint, analysis.totals, analysis.kind, analysis.trainable
    quantisation = analysis.quantisation
    is_one_type = [row.name for row in analysis.types] == [quantisation.name]
    partial = " (partial)" if totals.partial else ""
    names = [file.name for file in checkpoint.files]
    stored_as = checkpoint.traits.title
    if checkpoint.version:
        stored_as += f" v{checkpoint.version}, {checkpoint.endian.lower()}-endian"
    files = f"{len(names):,} shards: {names[0]} to {names[-1]}"
    if checkpoint.traits.has_data_files:
        files = f"{names[0]}, with its weights in {wording.some(names[1:])}"
    elif checkpoint.files_in_subfolders:
        files = wording.some(names)
    active = None
    if totals.expert_bytes is not None:
        each_token = " for each token, embeddings included" if totals.active_parameters else ""
        active = wording.short_and_exact(totals.active_parameters) + each_token
    values = {
        "format": stored_as,
        "kind": kind if kind != "model" else None,
        "architecture": architecture or "unknown",
        "structure": wording.some(stacks, 6),
        "parameters": wording.short_and_exact(totals.parameters) + partial,
        "active_parameters": active,
        "trainable_parameters": trainable and _trainable(trainable.whole),
        "size": wording.size(totals.bytes) + partial,
        "routed_experts": wording.size(totals.expert_bytes) if totals.expert_bytes else None,
        "bits_per_weight": wording.bits(totals.bits_per_weight),
        "quantisation": None if is_one_type else quantisation.label or "unknown",
        "importance_matrix": _use_of_importance_matrix(analysis),
        "licence": wording.shorten(checkpoint.text("general.license"), 100),
        "saved_at": checkpoint.progress and saved_at(checkpoint.progress),
        "tensors": wording.exact(totals.tensors) + partial,
        "files" if checkpoint.traits.is_file else "object": names[0] if len(names) == 1 else files,
    }
    if kind == "importance matrix":
        values = {key: value for key, value in values.items() if key not in _OF_WEIGHTS} | _calibration(checkpoint)
    is_one_file = len(names) == 1
    return [each._replace(name="File") if each.key == "files" and is_one_file else each for each in facts(values)]


def key_facts(glance: Sequence[Fact], analysis: Analysis, said: Container[str]) -> list[Fact]:
    """Those that add something to the summary. It rounds the parameters, so their rows are exact."""
    checkpoint, totals = analysis.checkpoint, analysis.totals
    adds = {
        "format": bool(checkpoint.version) or not checkpoint.traits.is_file,
        "architecture": bool(analysis.settings.architecture or analysis.design.style or analysis.family)
        and not (analysis.adapter and (analysis.family or analysis.settings.from_config)),
        "active_parameters": totals.active_parameters is not None,  # If not, a note says why.
    }
    exact = {
        "parameters": wording.exact(totals.parameters) + (" (partial)" if totals.partial else ""),
        "active_parameters": f"{wording.exact(totals.active_parameters)} for each token, embeddings included",
    }
    return [
        each._replace(value=exact.get(each.key, each.value))
        for each in glance
        if adds.get(each.key, each.key not in said)
    ]


def _use_of_importance_matrix(analysis: Analysis) -> str | None:
    """For a quantised GGUF model."""
    values = analysis.checkpoint.values
    if was_made_with_importance_matrix(values):
        datasets, chunks, _ = calibration(values)
        data = " of ".join(filter(None, (wording.counted(chunks, "chunk") if chunks else "", datasets)))
        return f"used, measured on {data}" if data else "used"
    is_quant = analysis.checkpoint.traits.has_ggml_types and not analysis.quantisation.is_plain
    return "none recorded" if is_quant and analysis.kind == "model" else None


def _trainable(count: Count) -> str:
    return f"{wording.short_and_exact(count.trainable)}, {wording.percent(count.percent)} of all"


def saved_at(progress: Progress) -> str:
    """step 500, with a loss of 1.25"""
    loss = "" if progress.loss is None else f", with a loss of {wording.number(progress.loss, 4)}"
    return f"step {progress.step:,}{loss}"


def _calibration(checkpoint: Checkpoint) -> dict[str, str | None]:
    datasets, chunks, size = calibration(checkpoint.values)
    of_size = f", each of {size:,} tokens" if size else ""
    return {"dataset": datasets or None, "chunks": f"{chunks:,}{of_size}" if chunks else None}


def figures(analysis: Analysis, memory: Memory | None) -> list[Figure]:
    """The headline of a page."""
    checkpoint, totals, trainable = analysis.checkpoint, analysis.totals, analysis.trainable
    adapter, family = analysis.adapter, analysis.family
    partial = " (partial)" if totals.partial else ""
    counted = wording.exact(totals.parameters) if totals.parameters else ""
    found = [Figure("Parameters", wording.short(totals.parameters), counted + partial)]
    if totals.expert_bytes is not None:
        remark = f"for each token; experts take {wording.size(totals.expert_bytes)}"
        found.append(Figure("Active parameters", wording.short(totals.active_parameters), remark))
    if trainable:
        remark = f"{wording.exact(trainable.whole.trainable)}, or {wording.percent(trainable.whole.percent)}"
        found.append(Figure("Trainable", wording.short(trainable.whole.trainable), remark))
    size = Figure("Size", wording.size(totals.bytes), wording.counted(totals.tensors, "tensor") + partial)
    found.append(size)
    if adapter:
        alpha = f"alpha {_listed(adapter.alphas)}" if adapter.alphas else ""
        ranks = [Figure("Rank", _listed(adapter.ranks), alpha)] if adapter.ranks else []
        base = Figure("Base family", family.name if family else "unknown", family.evidence if family else "")
        if declared := declared_base(checkpoint):
            base = Figure("Declared base", wording.shorten(declared, 100), family.name if family else "")
        return [
            Figure("Algorithm", adapter.algorithm, wording.counted(adapter.module_count, "module")),
            base,
            *ranks,
            *found,
        ]
    if analysis.kind == "importance matrix":
        return [*(Figure(each.name, each.value) for each in facts(_calibration(checkpoint))), size]
    if not analysis.quantisation.is_plain:
        remark = ""
        if _use_of_importance_matrix(analysis):
            is_used = was_made_with_importance_matrix(checkpoint.values)
            remark = "with an importance matrix" if is_used else "no importance matrix recorded"
        found.append(Figure("Quantisation", analysis.quantisation.label or "unknown", remark))
        found.append(Figure("Bits per weight", wording.bits(totals.bits_per_weight)))
    if memory:
        remark = f"{memory.label}, at {memory.chosen.context:,} tokens{partial}"
        found.append(Figure("Memory", memory.rounded(memory.chosen.needed_bytes), remark))
    return found


def memory_fact(memory: Memory) -> Fact:
    chosen = memory.chosen
    amount = (
        "unknown" if chosen.total_bytes is None else f"{memory.qualifier} {memory.rounded(chosen.needed_bytes)}"
    )
    partial = " (partial)" if memory.partial else ""
    buffers = "" if memory.has_compute_buffer else ", plus compute buffers"
    return fact("memory", f"{amount}{partial} at {chosen.context:,} tokens{buffers}")


def outline(structure: Structure) -> list[str]:
    """19 Double-Stream Blocks, 38 Single-Stream Blocks, in the order of flow."""
    stacks = [stack for stack in structure.stacks if stack[0].stack is not None]
    stacks = [stack for stack in stacks if not stack[0].component.is_training_state]
    blocks = [stack for stack in stacks if not is_bare(stack)] or stacks
    found = []
    for stem, run in groupby(blocks, _stem_of_stage):
        alike = list(run)
        if stem is None or len(alike) == 1:
            found += [wording.counted(len(stack), stack[0].noun) for stack in alike]
        else:
            depths = "+".join(str(len(stack)) for stack in alike)
            found.append(f"{wording.counted(len(alike), english((*stem, 'stage')))} of {depths} Blocks")
    return found


def _stem_of_stage(stack: list[Group]) -> Terms | None:
    """What the numbered stages of one network share."""
    return stack[0].terms[: stack[0].terms.index("stage")][:1] if is_stage(stack) else None


def adapter_facts(checkpoint: Checkpoint, adapter: Adapter, family: Family | None) -> list[Fact]:
    mix = ", ".join(f"{count:,} {algorithm}" for algorithm, count in adapter.mix.items())
    scaled = [module for module in adapter.modules if module.has_scale]
    unknown = sum(module.scale is None for module in scaled)
    scales = _listed(adapter.scales)
    alphas = _listed(adapter.alphas) or ("" if not scaled else "unknown" if unknown else "not recorded")
    if unknown:
        alphas += f"; unknown for {wording.counted(unknown, 'module')}" if adapter.alphas else ""
        scales = f"{scales}; unknown for {wording.counted(unknown, 'module')}" if scales else "unknown"
    return facts(
        {
            "algorithm": adapter.algorithm,
            "base_family": f"{family.name} ({family.evidence})" if family else "unknown",
            "declared_base": wording.shorten(declared_base(checkpoint), 100),
            "rank": _listed(adapter.ranks),
            "alpha": alphas,
            "scale": scales,
            "modules": f"{adapter.module_count:,}" + (f", mixed: {mix}" if len(adapter.mix) > 1 else ""),
            "also": "; ".join(adapter.features),
            "key_dialect": adapter.dialect,
        }
    )


def _listed(numbers: Sequence[float]) -> str:
    texts = [wording.number(number, 4) for number in numbers]
    return ", ".join(texts) if len(texts) <= _MOST_LISTED else f"{len(texts)} values from {texts[0]} to {texts[-1]}"
