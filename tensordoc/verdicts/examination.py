"""One model with all that its options ask about it. Every document is made from this."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tensordoc.analysis.analysis import Analysis, analyse
from tensordoc.analysis.metadata import redaction
from tensordoc.analysis.sizes.totals import Totals
from tensordoc.analysis.structure.groups import Structure
from tensordoc.errors import TensordocError
from tensordoc.model import Finding
from tensordoc.options import Options
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.checks.gravity import is_damaged, is_refused, may_not_load
from tensordoc.verdicts.checks.run import load_warnings
from tensordoc.verdicts.memory.estimate import Memory, estimate_memory
from tensordoc.weights.tiny import read_tiny

if TYPE_CHECKING:
    from tensordoc.verdicts.fit.result import Fit
    from tensordoc.verdicts.loaders.llama_cpp import ServerCommand
    from tensordoc.verdicts.memory.budget import Budget
    from tensordoc.verdicts.prompt.render import Prompt
    from tensordoc.verdicts.selection import Selection
    from tensordoc.verdicts.strength import Strength
    from tensordoc.weights.hashes import Hash
    from tensordoc.weights.statistics import Measurements


class Examination(NamedTuple):
    options: Options
    original: Checkpoint  # for comparing models, and never for showing
    checkpoint: Checkpoint  # redacted, unless the options say otherwise
    analysis: Analysis
    attached: "Examination | None"  # of the adapter that a model in memory carries
    warnings: list[Finding]
    notes: list[Finding]
    memory: Memory | None
    budget: "Budget | None"
    publishable_command: str  # the budget's, without the folders of this machine
    selected: Structure  # what --match keeps
    selection: "Selection | None"
    measured: "Measurements | None"
    prompt: "Prompt | None"
    fit: "Fit | None"
    strength: "Strength | None"  # of an adapter, with --stats
    hashes: "list[Hash]"  # one for each file, with --hash


def examine(original: Checkpoint, options: Options, bases: Sequence[Examination] = ()) -> Examination:
    """After this, nothing reads the model's files. What one option needs is imported where it is handled."""
    options.check()
    if options.offsets and not original.traits.is_file:
        raise TensordocError("a model in memory has no data offsets. Leave out `offsets`.")
    for file in original.files:
        file.source.check_unchanged()
    attached = original.attached and examine(original.attached, Options(redact=options.redact))
    redacted = redaction.redact(original)
    # The analysis sees only the redacted checkpoint, so no part of it can forget to redact.
    checkpoint = redacted.checkpoint if options.redact else original
    checkpoint = checkpoint._replace(
        notes=(*checkpoint.notes, *redacted.notes), attached=attached.checkpoint if attached else None
    )
    tiny_values, tiny_notes = read_tiny(checkpoint, sparing=not options.stats or bool(options.match))
    analysis = analyse(checkpoint, tiny_values)
    warnings = [*checkpoint.warnings, *redacted.warnings, *load_warnings(analysis)]
    memory = _memory_of(analysis, options)
    budget, command = _judge_budget(analysis, memory, warnings, options)
    selected, selection, selection_notes = _select(analysis, options)
    measured, weight_warnings, weight_notes = _measure(analysis, selected, options)
    prompt = _render_prompt(original, options)
    fit = _check_fit(analysis, bases)
    strength = _strength_of(analysis, selected, options, bases if fit and fit.verdict != "no" else ())
    return Examination(
        options=options,
        original=original,
        checkpoint=checkpoint,
        analysis=analysis,
        attached=attached,
        warnings=[
            *warnings,
            *weight_warnings,
            *(prompt.warnings if prompt else ()),
        ],
        notes=[
            *(*checkpoint.notes, *tiny_notes, *analysis.notes),
            *(memory.notes if memory else ()),
            *(*selection_notes, *weight_notes),
            *(strength.notes if strength else ()),
            *(prompt.notes if prompt else ()),
        ],
        memory=memory,
        budget=budget,
        publishable_command=command.publishable if command else "",
        selected=selected,
        selection=selection,
        measured=measured,
        prompt=prompt,
        fit=fit,
        strength=strength,
        hashes=_hashes_of(original, options),
    )


def _loaded(analysis: Analysis) -> Totals:
    return analysis.totals._replace(bytes=analysis.weight_bytes)


def _memory_of(analysis: Analysis, options: Options) -> Memory | None:
    design = analysis.design
    if not design.is_decoder:
        return None
    rule = design.architecture.cache if design.architecture else None
    vocabulary = design.main.hyperparameters.vocabulary
    return estimate_memory(design.settings, rule, design.main.blocks, _loaded(analysis), options, vocabulary)


def _judge_budget(
    analysis: Analysis, memory: Memory | None, warnings: list[Finding], options: Options
) -> tuple["Budget | None", "ServerCommand | None"]:
    if not options.budget:
        return None, None
    from tensordoc.verdicts.loaders.llama_cpp import runs_as_generator, server_command
    from tensordoc.verdicts.memory.budget import judge_budget, server_options
    from tensordoc.verdicts.memory.offload import Offload

    offload = memory and Offload(memory, analysis.structure, analysis.design.main.stack)
    judged = judge_budget(
        options.budget, offload, _loaded(analysis), analysis.kind, is_damaged(warnings), is_refused(warnings)
    )
    if not offload or judged.system_bytes is None or not runs_as_generator(analysis) or may_not_load(warnings):
        return judged, None
    command = server_command(analysis.checkpoint, server_options(options.budget, offload), options.redact)
    return judged._replace(command=command.pasteable), command


def _select(analysis: Analysis, options: Options) -> tuple[Structure, "Selection | None", list[Finding]]:
    if not options.match:
        return analysis.structure, None, []
    from tensordoc.verdicts.selection import select

    return select(analysis.structure, analysis.checkpoint.tensors, options.match)


def _measure(
    analysis: Analysis, selected: Structure, options: Options
) -> tuple["Measurements | None", list[Finding], list[Finding]]:
    """The warnings and the notes on the weights come with their figures."""
    if not options.stats:
        return None, [], []
    from tensordoc.verdicts.checks.zeros import zeroed_matrices
    from tensordoc.weights import statistics
    from tensordoc.weights.measure import measure  # It needs numpy.

    measured = measure(analysis.checkpoint, selected, analysis.packing, options.meter)
    warnings, notes = statistics.findings(analysis.checkpoint, selected, measured)
    return measured, warnings + zeroed_matrices(selected, measured.stats, analysis.kind), notes


def _strength_of(
    analysis: Analysis, selected: Structure, options: Options, bases: Sequence[Examination]
) -> "Strength | None":
    if not (options.stats and analysis.adapter):
        return None
    from tensordoc.verdicts.strength import measure_strength

    strength = measure_strength(analysis, selected, [base.analysis for base in bases], options.meter)
    return strength if strength.measured or strength.unknown else None


def _hashes_of(original: Checkpoint, options: Options) -> "list[Hash]":
    if not options.hash:
        return []
    from tensordoc.weights.hashes import Hash, hashes_of

    if not original.traits.is_file:
        return [Hash(None, "a model in memory has no file. Save it first.") for _ in original.files]
    return hashes_of([file.source for file in original.files], options.meter)


def _render_prompt(original: Checkpoint, options: Options) -> "Prompt | None":
    if not options.prompt_format:
        return None
    from tensordoc.verdicts.prompt.render import render_prompt

    return render_prompt(original, redact=options.redact)


def _check_fit(analysis: Analysis, bases: Sequence[Examination]) -> "Fit | None":
    if not bases:
        return None
    from tensordoc.verdicts.fit.judge import check_fit

    return check_fit(analysis, [base.analysis for base in bases])
