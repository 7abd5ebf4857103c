"""Whether a model fits in a given amount of memory, and what would if it does not."""

from bisect import bisect_right
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.sizes.totals import Totals
from tensordoc.model import Kind
from tensordoc.verdicts.memory.estimate import CELL_PADDING, Memory
from tensordoc.verdicts.memory.offload import Offload, Placement, headroom

_LONGEST_CONTEXT = 2**32
_WIDER_THAN_Q8 = ("f32", "f16", "bf16")
# This is what comparing the weights alone leaves out, by the kind of file.
_LEFT_OUT = {
    "adapter": "the base model, activations and the runtime's own memory",
    "multimodal projector": "the language model, activations and the runtime's own memory",
}
_USUALLY_LEFT_OUT = "activations, any cache and the runtime's own memory, which grow with the input"


class Budget(NamedTuple):
    """Every figure is an estimate. A field is None where its value is unknown or does not apply."""

    bytes: int
    fits: bool | None
    needed_bytes: int | None  # on the graphics card, with every layer there
    context: int | None = None  # that `fits` and the layers are for; None where only the weights were compared
    largest_context: int | None = (
        None  # with the whole model on the card; 0 if none fits; never past the trained context
    )
    largest_context_q8_0: int | None = None
    layers_that_fit: int | None = None  # llama.cpp's -ngl, up to the number of blocks
    experts_on_cpu_bytes: int | None = None  # what is still needed with the routed experts in system memory
    answer: str = ""
    cpu_moe_layers: int | None = None  # the --n-cpu-moe with which every layer fits
    system_bytes: int | None = None  # with the options that the answer advises
    command: str | None = None


def judge_budget(
    budget: int, offload: Offload | None, totals: Totals, kind: Kind, is_damaged: bool, is_refused: bool
) -> Budget:
    memory = offload.memory if offload else None
    gap = "a shard is missing" if totals.partial else "the file is incomplete or damaged" if is_damaged else ""
    gap = gap or ("it will not load as it is, for the reason in its warnings" if is_refused else "")
    if not offload or not memory or not (memory.demand.caches or memory.has_recurrent_state):
        return _undecided(budget, totals.bytes, gap) if gap else _by_weights(budget, totals, kind)
    context, whole = memory.chosen.context, offload.whole
    if memory.refusal:
        answer = f"There is no answer for {wording.size(budget)}: {memory.refusal} Leave out --cache-type."
        return Budget(bytes=budget, fits=None, needed_bytes=None, context=context, answer=answer)
    if gap or memory.chosen.needed_bytes is None:
        reason = gap or "the size of its recurrent state is not recorded"
        return _undecided(budget, whole.card_bytes, reason)._replace(context=context)

    fits = whole.card_bytes <= budget
    layers = offload.with_most_layers(budget).gpu_layers if offload.blocks else None
    advised = offload.best(budget)
    has_every_layer = advised.gpu_layers == whole.gpu_layers
    takes_q8 = bool(memory.demand.caches) and not memory.demand.refusal("q8_0")
    figures = Budget(
        bytes=budget,
        fits=fits,
        needed_bytes=whole.card_bytes,
        context=context,
        largest_context=_largest_context(budget, offload, memory.cache_type),
        largest_context_q8_0=_largest_context(budget, offload, "q8_0") if takes_q8 else None,
        layers_that_fit=len(memory.demand.blocks) if fits else layers,
        experts_on_cpu_bytes=whole.card_bytes - totals.expert_bytes if totals.expert_bytes else None,
        cpu_moe_layers=advised.cpu_moe_layers if offload.has_experts and has_every_layer else None,
        system_bytes=advised.system_bytes,
    )
    uncounted = {
        "compute buffers": not memory.has_compute_buffer,
        "context checkpoints": memory.upper_bound,  # Their size depends on which layers slide.
        "the runtime's own memory": True,
    }
    left_out = wording.some([name for name, applies in uncounted.items() if applies])
    advice = _advice(budget, advised, offload)
    sentences = [
        _verdict(figures, memory),
        memory.overreach,
        *_on_contexts(figures, offload),
        advice,
        f"Of that, {memory.checkpoint_remark}" if memory.checkpoint_bytes and advice else "",
        f"These are estimates, and leave out {left_out}.",
    ]
    return figures._replace(answer=" ".join(filter(None, sentences)))


def server_options(budget: int, offload: Offload) -> list[str]:
    """Without -np 1, llama-server keeps a window and a recurrent state for each of four sequences."""
    advised = offload.best(budget)
    experts = ["--n-cpu-moe", str(advised.cpu_moe_layers)] if advised.cpu_moe_layers and advised.gpu_layers else []
    return [*offload.memory.chat_options, "-np", "1", "-ngl", str(advised.gpu_layers), *experts]


def _by_weights(budget: int, totals: Totals, kind: Kind) -> Budget:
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
    known = f"What is known of it needs about {wording.estimate(least, limit=budget)}."
    answer = f"{verdict.format(wording.size(budget))}: {reason}. {known}"
    return Budget(bytes=budget, fits=False if is_too_much else None, needed_bytes=None, answer=answer)


def _largest_context(budget: int, offload: Offload, cache_type: str) -> int | None:
    """Returns None where nothing limits the context."""
    trained = offload.memory.demand.trained_context
    longest = trained or _LONGEST_CONTEXT

    def needed(tokens: int) -> int:
        return offload.whole_at(tokens, cache_type)

    if needed(longest) <= budget:
        return trained or None
    steps = bisect_right(range(CELL_PADDING, longest, CELL_PADDING), budget, key=needed)
    asked = offload.memory.chosen.context  # It may lie between two steps.
    return max(steps * CELL_PADDING, asked if needed(asked) <= budget else 0)


def _verdict(figures: Budget, memory: Memory) -> str:
    verdict = "fits" if figures.fits else "does not fit"
    if memory.accuracy == "rough" or (memory.upper_bound and not figures.fits):
        verdict = "probably fits" if figures.fits else "may not fit"
    if figures.cpu_moe_layers:
        verdict += " whole"
    return (
        f"It {verdict} in {wording.size(figures.bytes)} at {wording.counted(memory.chosen.context, 'token')}, "
        f"where it needs {memory.qualifier} {memory.rounded(figures.needed_bytes, figures.bytes)}."
    )


def _on_contexts(figures: Budget, offload: Offload) -> list[str]:
    """A mixture of experts keeps every layer on the card at a longer context, once its experts are off it."""
    memory = offload.memory
    if figures.fits or not offload.has_experts or not memory.demand.caches:
        return [_contexts(figures, memory)]
    fits_whole = figures.largest_context or figures.largest_context_q8_0
    sentences = [_contexts(figures, memory, "fits whole")] if fits_whole else []
    if figures.cpu_moe_layers:  # The advice says that the context which was asked for fits.
        return sentences
    room = figures.bytes - headroom(figures.bytes) + offload.expert_bytes
    has_q8 = figures.largest_context_q8_0 is not None
    relieved = figures._replace(
        largest_context=_largest_context(room, offload, memory.cache_type),
        largest_context_q8_0=_largest_context(room, offload, "q8_0") if has_q8 else None,
    )
    if not fits_whole or (relieved.largest_context or 0) > (figures.largest_context or 0):
        sentence = _contexts(relieved, memory)
        sentences.append(f"With only its experts on the CPU, {sentence[0].lower()}{sentence[1:]}")
    return sentences


def _contexts(figures: Budget, memory: Memory, fits: str = "fits") -> str:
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

    opening = f"The largest context that {fits} is {tokens(largest)}" if largest else f"No context {fits}"
    if memory.cache_type not in _WIDER_THAN_Q8:
        return f"{opening}, with this {memory.cache_type} cache."
    if memory.demand.refusal("q8_0"):
        cause = "head size" if memory.demand.has_flash_attention else "architecture"
        return f"{opening}, and its {cause} rules out a q8_0 cache."
    if largest == memory.demand.trained_context:
        opening = f"Its full context of {largest:,} tokens {fits}"
        return f"{opening}, so it needs no q8_0 cache."
    if quantised == largest:
        return f"{opening}, and a q8_0 cache would allow no more."
    return f"{opening}, and a q8_0 cache would allow {tokens(quantised) if quantised else 'any'}."


def _advice(budget: int, advised: Placement, offload: Offload) -> str:
    layers, spare = advised.gpu_layers, budget - advised.card_bytes
    system = f"about {wording.estimate(advised.system_bytes)} of system memory"
    if advised == offload.whole:
        tight = f"That leaves only about {wording.estimate(spare)} spare. " if spare < headroom(budget) else ""
        return f"{tight}With every layer on a graphics card, it also takes {system}."
    if not offload.blocks:
        return ""
    if not layers:
        return f"No layer would fit on a graphics card of that size (-ngl 0), so it takes {system}."
    takes = f"That leaves about {wording.estimate(spare)} spare on the graphics card, and takes {system}."
    flag = f"--n-cpu-moe {advised.cpu_moe_layers}"
    if layers == offload.whole.gpu_layers:
        blocks = wording.counted(advised.cpu_moe_layers, "block")
        return f"It fits with the experts of {blocks} left on the CPU ({flag}). {takes}"
    rest = f"its experts ({flag}) and the other layers" if advised.cpu_moe_layers else "the rest"
    return f"With {rest} on the CPU, {wording.counted(layers, 'layer')} would fit (-ngl {layers}). {takes}"
