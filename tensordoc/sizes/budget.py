"""Whether a model fits in a given amount of memory, and what would if it does not."""

from bisect import bisect_right
from typing import NamedTuple

from tensordoc import wording
from tensordoc.model import Kind
from tensordoc.sizes.memory import CELL_PADDING, Estimate, Memory
from tensordoc.sizes.offload import gpu_layers
from tensordoc.sizes.totals import Totals
from tensordoc.structure.groups import Structure

_LONGEST_CONTEXT = 2**32
_WIDER_THAN_Q8 = ("f32", "f16", "bf16")
# What comparing the weights alone leaves out, by the kind of file.
_LEFT_OUT = {
    "adapter": "the base model, activations and the runtime's own memory",
    "multimodal projector": "the language model, activations and the runtime's own memory",
}
_USUALLY_LEFT_OUT = "activations, any cache and the runtime's own memory, which grow with the input"


class Budget(NamedTuple):
    """Estimates all. None is unknown, or does not apply."""

    bytes: int
    fits: bool | None
    needed_bytes: int | None
    context: int | None = None  # that `fits` and the layers are for; None where only the weights were compared
    largest_context: int | None = None  # 0 if none fits; never past the trained context, unless more was asked for
    largest_context_q8_0: int | None = None
    layers_that_fit: int | None = None  # llama.cpp's -ngl, up to the number of blocks
    experts_on_cpu_bytes: int | None = None  # what is still needed with the routed experts in system memory
    answer: str = ""


def judge_budget(
    budget: int, memory: Memory | None, totals: Totals, structure: Structure, stack: str | None, kind: Kind
) -> Budget:
    """`stack` is the id of the language model's stack."""
    if memory is None or not (memory.demand.caches or memory.has_recurrent_state):
        return _by_weights(budget, totals, kind)
    chosen = memory.chosen
    if memory.refusal:
        answer = f"There is no answer for {wording.size(budget)}: {memory.refusal} Leave out --cache-type."
        return Budget(bytes=budget, fits=None, needed_bytes=None, context=chosen.context, answer=answer)
    needed = chosen.needed_bytes
    if needed is None or totals.partial:
        reason = "a shard is missing" if totals.partial else "the size of its recurrent state is not recorded"
        least = _known_bytes(chosen)
        return _undecided(budget, least, reason)._replace(context=chosen.context)

    layers, fits = len(memory.demand.blocks), needed <= budget
    on_card = layers if fits else gpu_layers(budget, memory, structure, stack)
    takes_q8 = bool(memory.demand.caches) and not memory.demand.refusal("q8_0")
    figures = Budget(
        bytes=budget,
        fits=fits,
        needed_bytes=needed,
        context=chosen.context,
        largest_context=_largest_context(budget, memory, memory.cache_type),
        largest_context_q8_0=_largest_context(budget, memory, "q8_0") if takes_q8 else None,
        layers_that_fit=None if on_card is None else min(on_card, layers),
        experts_on_cpu_bytes=needed - totals.expert_bytes if totals.expert_bytes else None,
    )
    sentences = [_verdict(figures, memory), _contexts(figures, memory)]
    if not fits:
        sentences += [_layers(on_card), _experts(figures)]
    left_out = (
        "the runtime's own memory" if memory.has_compute_buffer else "compute buffers and the runtime's own memory"
    )
    sentences.append(f"These are estimates, and leave out {left_out}.")
    return figures._replace(answer=" ".join(filter(None, sentences)))


def _by_weights(budget: int, totals: Totals, kind: Kind) -> Budget:
    if totals.partial:
        return _undecided(budget, totals.bytes, "a shard is missing")
    fits = totals.bytes <= budget
    answer = (
        f"Its {wording.size(totals.bytes)} of weights {'fit' if fits else 'do not fit'} in {wording.size(budget)}. "
        f"This estimate leaves out {_LEFT_OUT.get(kind, _USUALLY_LEFT_OUT)}."
    )
    return Budget(bytes=budget, fits=fits, needed_bytes=totals.bytes, answer=answer)


def _undecided(budget: int, least: int, reason: str) -> Budget:
    """Where only a part of the need is known, that part may already be too much."""
    is_too_much = least > budget
    verdict = "It does not fit in {}" if is_too_much else "Whether it fits in {} is unknown"
    answer = (
        f"{verdict.format(wording.size(budget))}: {reason}, and the rest is estimated at {wording.size(least)}."
    )
    return Budget(bytes=budget, fits=False if is_too_much else None, needed_bytes=None, answer=answer)


def _known_bytes(estimate: Estimate) -> int:
    return estimate._replace(recurrent_bytes=estimate.recurrent_bytes or 0).needed_bytes or 0


def _largest_context(budget: int, memory: Memory, cache_type: str) -> int | None:
    """None where nothing limits it."""
    demand = memory.demand
    longest = max(demand.trained_context or _LONGEST_CONTEXT, memory.chosen.context)

    def needed(tokens: int) -> int:
        return _known_bytes(demand.at(tokens, cache_type))

    if needed(longest) <= budget:
        return longest if demand.trained_context else None
    steps = bisect_right(range(CELL_PADDING, longest, CELL_PADDING), budget, key=needed)
    asked = memory.chosen.context  # It may lie between two steps.
    return max(steps * CELL_PADDING, asked if needed(asked) <= budget else 0)


def _verdict(figures: Budget, memory: Memory) -> str:
    verdict = "fits" if figures.fits else "does not fit"
    if memory.accuracy == "rough" or (memory.upper_bound and not figures.fits):
        verdict = "probably fits" if figures.fits else "may not fit"
    return (
        f"It {verdict} in {wording.size(figures.bytes)} at {wording.counted(memory.chosen.context, 'token')}, "
        f"where it needs {memory.qualifier} {wording.size(figures.needed_bytes)}."
    )


def _contexts(figures: Budget, memory: Memory) -> str:
    largest, quantised = figures.largest_context, figures.largest_context_q8_0
    if not memory.demand.caches:
        return "It has no KV cache, so the context does not change that."
    if largest is None:
        return "Any context fits."
    if not largest and not quantised:
        return "No context fits" + ("." if quantised is None else ", even with a q8_0 cache.")

    def tokens(context: int) -> str:
        is_whole = context == memory.demand.trained_context
        return f"its full {context:,} tokens" if is_whole else wording.counted(context, "token")

    opening = f"The largest context that fits is {tokens(largest)}" if largest else "No context fits"
    if memory.cache_type not in _WIDER_THAN_Q8:
        return f"{opening}, with this {memory.cache_type} cache."
    if memory.demand.refusal("q8_0"):
        cause = "head size" if memory.demand.has_flash_attention else "architecture"
        return f"{opening}, and its {cause} rules out a q8_0 cache."
    if largest == memory.demand.trained_context:
        opening = f"Its full context of {largest:,} tokens fits"
        return f"{opening}, so it needs no q8_0 cache."
    if quantised == largest:
        return f"{opening}, and a q8_0 cache would allow no more."
    return f"{opening}, and a q8_0 cache would allow {tokens(quantised) if quantised else 'any'}."


def _layers(on_card: int | None) -> str:
    if on_card is None:
        return ""
    if not on_card:
        return "No layer would fit on a graphics card of that size (-ngl 0)."
    return f"With the rest in system memory, {wording.counted(on_card, 'layer')} would fit (-ngl {on_card})."


def _experts(figures: Budget) -> str:
    needed = figures.experts_on_cpu_bytes
    if needed is None:
        return ""
    outcome = "fits" if needed <= figures.bytes else "is still too much"
    return f"With the experts left on the CPU (--cpu-moe) it needs {wording.size(needed)}, which {outcome}."
