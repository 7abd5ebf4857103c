"""The one list of the facts that lead a report. A row here reaches Markdown, HTML, the terminal, cards and JSON."""

from collections.abc import Callable, Container
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.metadata.redaction import shown_name
from tensordoc.analysis.metadata.training import saved_at
from tensordoc.documents.report.container import ports_in_a_line
from tensordoc.documents.report.outline import outline
from tensordoc.facts import Fact, fact
from tensordoc.verdicts.examination import Examination


class Figure(NamedTuple):
    """A figure is a fact as the top of a page shows it."""

    name: str
    value: str
    remark: str = ""


class Headline(NamedTuple):
    key: str  # Its caption is this as a sentence, unless facts.py has another.
    value: Callable[[Examination], str | list[str] | None]  # None or "" leaves it out, and a list repeats the row
    figure: Callable[[Examination], Figure | None] | None = None  # Without this, a page shows the value as it is.
    # This gives the row's value under the summary, where that differs. None says that it would add nothing there.
    beside_summary: Callable[[Examination, str], str | None] | None = None
    in_terminal: bool = True  # which has only one screen
    is_in_tables: bool = True  # False where Markdown and cards give it a chapter of its own
    is_of_weights: bool = False  # An importance matrix has none.
    is_of_one_file: bool = False  # It differs between the quants of one model, so their card leaves it out.


def _said_elsewhere(model: Examination) -> None:
    """Gives no figure, since the page has this fact under the title, in the summary or in another figure."""


def _partial(model: Examination) -> str:
    return " (partial)" if model.analysis.totals.partial else ""


def _format(model: Examination) -> str:
    checkpoint = model.checkpoint
    version = f" v{checkpoint.version}, {checkpoint.endian.lower()}-endian" if checkpoint.version else ""
    return checkpoint.traits.title + version


def _format_beside_summary(model: Examination, value: str) -> str | None:
    return value if model.checkpoint.version or not model.checkpoint.traits.is_file else None


def architecture_name(analysis: Analysis) -> str | None:
    adapter, family = analysis.adapter, analysis.family
    declared = "" if adapter and analysis.settings.from_config else analysis.settings.architecture
    if not family and analysis.design.style:
        return f"not declared; its blocks are laid out like {analysis.design.style}'s"
    if not family or family.name == declared:
        return declared or None
    if adapter:
        return f"{adapter.algorithm}{'' if family.is_confirmed else ', declared to be'} for {family.name}"
    return f"{family.name} ({family.evidence})" + (f", {declared}" if declared else "")


def _architecture_beside_summary(model: Examination, value: str) -> str | None:
    analysis = model.analysis
    is_known = analysis.settings.architecture or analysis.design.style or analysis.family
    is_said = analysis.adapter and (analysis.family or analysis.settings.from_config)
    return value if is_known and not is_said else None


def _chunks(model: Examination) -> str | None:
    _, chunks, size = model.analysis.stated.calibration
    if model.analysis.kind != "importance matrix" or not chunks:
        return None
    return f"{chunks:,}" + (f", each of {size:,} tokens" if size else "")


def _dataset(model: Examination) -> str | None:
    return model.analysis.stated.calibration.datasets if model.analysis.kind == "importance matrix" else None


def _parameters_figure(model: Examination) -> Figure:
    count = model.analysis.totals.parameters
    return Figure("Parameters", wording.short(count), (wording.exact(count) if count else "") + _partial(model))


def _active(model: Examination) -> str | None:
    totals = model.analysis.totals
    if totals.expert_bytes is None:
        return None
    each_token = " for each token, embeddings included" if totals.active_parameters else ""
    return wording.short_and_exact(totals.active_parameters) + each_token


def _active_beside_summary(model: Examination, value: str) -> str | None:
    """Returns where the number is unknown, a note says why."""
    count = model.analysis.totals.active_parameters
    return None if count is None else f"{wording.exact(count)} for each token, embeddings included"


def _active_figure(model: Examination) -> Figure:
    totals = model.analysis.totals
    remark = f"for each token; experts take {wording.size(totals.expert_bytes)}"
    return Figure("Active parameters", wording.short(totals.active_parameters), remark)


def _trainable(model: Examination) -> str | None:
    if (trainable := model.analysis.trainable) is None:
        return None
    return (
        f"{wording.short_and_exact(trainable.whole.trainable)}, {wording.percent(trainable.whole.percent)} of all"
    )


def _trainable_figure(model: Examination) -> Figure | None:
    if (trainable := model.analysis.trainable) is None:
        return None
    remark = f"{wording.exact(trainable.whole.trainable)}, or {wording.percent(trainable.whole.percent)}"
    return Figure("Trainable", wording.short(trainable.whole.trainable), remark)


def _multiply_adds(model: Examination) -> str | None:
    if (recorded := model.analysis.recorded) is None:
        return None
    cost = recorded.cost
    if cost.macs is not None:
        batch = f", taking the inputs for a batch of {recorded.batch:,}" if recorded.batch > 1 else ""
        return f"{wording.short_and_exact(cost.macs)} for one sample{batch}"
    if axes := [wording.shorten(shown_name(axis), 60) for axis in cost.free_axes]:
        return f"unknown, since the file does not fix {wording.some(axes)}"
    if cost.is_conditional:
        return "unknown, since the inputs decide which branches run, or how often"
    return f"unknown, since they cannot be worked out past {wording.shorten(shown_name(cost.obstacle), 60)}"


def _multiply_adds_figure(model: Examination) -> Figure | None:
    if (value := _multiply_adds(model)) is None:
        return None
    remark = value.removeprefix("unknown, ").rpartition(") ")[2]
    return Figure("Multiply-adds", wording.short(model.analysis.totals.macs), remark)


def _inputs(model: Examination) -> str | None:
    return ports_in_a_line(graph.inputs) if (graph := model.checkpoint.graph) else None


def _outputs(model: Examination) -> str | None:
    return ports_in_a_line(graph.outputs) if (graph := model.checkpoint.graph) else None


def _size_figure(model: Examination) -> Figure:
    totals = model.analysis.totals
    return Figure("Size", wording.size(totals.bytes), wording.counted(totals.tensors, "tensor") + _partial(model))


def _routed_experts(model: Examination) -> str | None:
    size = model.analysis.totals.expert_bytes
    return wording.size(size) if size else None


def _quantisation(model: Examination) -> str | None:
    quantisation = model.analysis.quantisation
    is_one_plain_type = quantisation.is_plain and [row.name for row in model.analysis.types] == [quantisation.name]
    return None if is_one_plain_type else quantisation.label or "unknown"


def _quantisation_figure(model: Examination) -> Figure | None:
    analysis = model.analysis
    if analysis.quantisation.is_plain or analysis.adapter:
        return None
    remark = "with an importance matrix" if analysis.stated.was_calibrated else "no importance matrix recorded"
    return Figure("Quantisation", analysis.quantisation.label or "unknown", remark if _calibration(model) else "")


def _bits_figure(model: Examination) -> Figure | None:
    bits = wording.bits(model.analysis.totals.bits_per_weight)
    return Figure("Bits per weight", bits) if _quantisation_figure(model) else None


def _calibration(model: Examination) -> str | None:
    """Says whether a quantised GGUF model was made with an importance matrix."""
    analysis = model.analysis
    if analysis.stated.was_calibrated:
        datasets, chunks, _ = analysis.stated.calibration
        data = " of ".join(filter(None, (wording.counted(chunks, "chunk") if chunks else "", datasets)))
        return f"used, measured on {data}" if data else "used"
    is_quant = analysis.checkpoint.traits.has_ggml_types and not analysis.quantisation.is_plain
    return "none recorded" if is_quant and analysis.kind == "model" else None


def _files(model: Examination) -> str | None:
    checkpoint = model.checkpoint
    names = [file.name for file in checkpoint.files]
    if not checkpoint.traits.is_file:
        return None
    if len(names) == 1 or checkpoint.files_in_subfolders:
        return names[0] if len(names) == 1 else wording.some(names)
    if checkpoint.traits.has_data_files:
        return f"{names[0]}, with its weights in {wording.some(names[1:])}"
    return f"{len(names):,} shards: {names[0]} to {names[-1]}"


def _hashes(model: Examination) -> list[str]:
    if not model.hashes:
        return []
    from tensordoc.documents.report.hash_words import hash_in_words

    files = model.checkpoint.files
    names = [f"{file.name}: " if len(files) > 1 else "" for file in files]
    return [name + hash_in_words(found) for name, found in zip(names, model.hashes, strict=True)]


def _weights_read(model: Examination) -> str | None:
    if model.measured is None:
        return None
    from tensordoc.weights.statistics import overall

    return overall(model.measured, model.analysis.packing.parameters)


def _memory(model: Examination) -> str | None:
    if (memory := model.memory) is None:
        return None
    chosen = memory.chosen
    amount = (
        "unknown" if chosen.total_bytes is None else f"{memory.qualifier} {memory.rounded(chosen.needed_bytes)}"
    )
    buffers = "" if memory.has_compute_buffer else ", plus compute buffers"
    return f"{amount}{_partial(model)} at {chosen.context:,} tokens{buffers}"


def _memory_figure(model: Examination) -> Figure | None:
    if (memory := model.memory) is None:
        return None
    remark = f"{memory.label}, at {memory.chosen.context:,} tokens{_partial(model)}"
    return Figure("Memory", memory.rounded(memory.chosen.needed_bytes), remark)


HEADLINES = (
    Headline("format", _format, _said_elsewhere, _format_beside_summary, in_terminal=False, is_of_one_file=True),
    Headline(
        "kind",
        lambda model: None if model.analysis.kind == "model" else model.analysis.kind,
        _said_elsewhere,
        is_of_one_file=True,
    ),
    Headline(
        "architecture",
        lambda model: architecture_name(model.analysis) or "unknown",
        _said_elsewhere,
        _architecture_beside_summary,
    ),
    Headline("structure", lambda model: wording.some(outline(model.analysis.structure), 6), _said_elsewhere),
    Headline("dataset", _dataset),
    Headline("chunks", _chunks),
    Headline(
        "parameters",
        lambda model: wording.short_and_exact(model.analysis.totals.parameters) + _partial(model),
        _parameters_figure,
        lambda model, _: wording.exact(model.analysis.totals.parameters) + _partial(model),
        is_of_weights=True,
    ),
    Headline(
        "active_parameters", _active, _active_figure, _active_beside_summary, in_terminal=False, is_of_weights=True
    ),
    Headline("trainable_parameters", _trainable, _trainable_figure),
    Headline("inputs", _inputs, _said_elsewhere),
    Headline("outputs", _outputs, _said_elsewhere),
    Headline("multiply_adds", _multiply_adds, _multiply_adds_figure),
    Headline(
        "size",
        lambda model: wording.size(model.analysis.totals.bytes) + _partial(model),
        _size_figure,
        is_of_one_file=True,
    ),
    Headline("routed_experts", _routed_experts, _said_elsewhere, is_of_weights=True, is_of_one_file=True),
    Headline("quantisation", _quantisation, _quantisation_figure, is_of_weights=True, is_of_one_file=True),
    Headline(
        "bits_per_weight",
        lambda model: wording.bits(model.analysis.totals.bits_per_weight),
        _bits_figure,
        is_of_weights=True,
        is_of_one_file=True,
    ),
    Headline("importance_matrix", _calibration, _said_elsewhere, is_of_one_file=True),
    Headline("licence", lambda model: wording.shorten(model.analysis.stated.licence, 100)),
    Headline(
        "saved_at",
        lambda model: model.checkpoint.progress and saved_at(model.checkpoint.progress),
        is_of_one_file=True,
    ),
    Headline(
        "tensors",
        lambda model: wording.exact(model.analysis.totals.tensors) + _partial(model),
        _said_elsewhere,
        is_of_one_file=True,
    ),
    Headline("files", _files, _said_elsewhere, is_of_one_file=True),
    Headline(
        "object",
        lambda model: None if model.checkpoint.traits.is_file else model.checkpoint.files[0].name,
        _said_elsewhere,
    ),
    Headline("sha256", _hashes, _said_elsewhere, is_of_one_file=True),
    Headline("weights_read", _weights_read, _said_elsewhere, is_of_one_file=True),
    Headline("memory", _memory, _memory_figure, is_in_tables=False),
)


class Headlines:
    """These are the rows that one model has, as each output shows them."""

    def __init__(self, model: Examination) -> None:
        self._model = model
        rows = [row for row in HEADLINES if not (row.is_of_weights and model.analysis.kind == "importance matrix")]
        values = [(row, value) for row in rows if (value := row.value(model))]
        self._found = [
            (row, self._fact(row.key, each))
            for row, value in values
            for each in (value if isinstance(value, list) else [value])
        ]

    def _fact(self, key: str, value: str) -> Fact:
        is_one_file = key == "files" and len(self._model.checkpoint.files) == 1
        return Fact("File", value, key) if is_one_file else fact(key, value)

    def all(self) -> list[Fact]:
        return [each for _, each in self._found]

    def in_tables(self) -> list[Fact]:
        return [each for row, each in self._found if row.is_in_tables]

    def of_any_quant(self) -> list[Fact]:
        return [each for row, each in self._found if row.is_in_tables and not row.is_of_one_file]

    def beside_summary(self, said: Container[str], in_terminal: bool = False) -> list[Fact]:
        """`said` are the keys of the facts that the summary gives."""
        found = []
        for row, each in self._found:
            usual = None if row.key in said else each.value
            value = row.beside_summary(self._model, each.value) if row.beside_summary else usual
            if value and (row.in_terminal if in_terminal else row.is_in_tables):
                found.append(each._replace(value=value))
        return found

    def figures(self) -> list[Figure]:
        found = (
            row.figure(self._model) if row.figure else Figure(each.name, each.value) for row, each in self._found
        )
        return list(filter(None, found))
