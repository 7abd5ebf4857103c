"""Several reports as one model card: the quants of each model together, and everything else apart."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.formats.gguf_values import array_bytes
from tensordoc.identity import naming
from tensordoc.metadata.redaction import redact_value
from tensordoc.model import Array, Finding
from tensordoc.report.facts import Fact, facts
from tensordoc.report.report import Report
from tensordoc.structure.english import english

_SHARED_FACTS = ("architecture", "parameters", "active_parameters")
_MAIN_TYPE_PERCENT = 5
_MOST_LAYERS = 40
_DAMAGE = ("truncated", "missing_shard", "overlap", "size_mismatch")
# Metadata on which quants of one model must agree, by how the key ends.
_MATTERS = (
    *("chat_template", "tokenizer.ggml.pre", "tokenizer.ggml.model", "tokenizer.ggml.tokens", "_token_id"),
    *("add_bos_token", "add_eos_token", ".context_length", ".rope.freq_base", ".rope.scaling.type"),
    *(".rope.scaling.factor", ".attention.sliding_window", ".expert_used_count"),
    *(":max_position_embeddings", ":rope_theta", ":rope_scaling", ":rope_parameters"),
    *(":sliding_window", ":vocab_size"),
)


class Entry(NamedTuple):
    report: Report
    name: str
    link: str
    label: str
    file_bytes: int
    main_types: str
    memory_bytes: int | None


class LayerTypes(NamedTuple):
    layer: str
    types: list[str]  # one for each entry


class QuantSet(NamedTuple):
    """One model, in one or more quantisations."""

    entries: list[Entry]  # smallest first
    facts: list[Fact]
    matrix: list[LayerTypes]

    @property
    def report(self) -> Report:
        return self.entries[-1].report


class Card:
    def __init__(self, reports: Sequence[Report], links: Sequence[str]) -> None:
        """Each link is the way from the card to its report's first file."""
        entries = sorted(map(_entry, reports, links), key=lambda entry: (entry.file_bytes, entry.name))
        main = [entry for entry in entries if entry.report.kind == "model" or len(entries) == 1]
        self.others = sorted((entry for entry in entries if entry not in main), key=lambda entry: entry.report.kind)
        self.adapter = reports[0] if len(reports) == 1 and reports[0].adapter else None
        self.damaged = [
            entry for entry in entries if any(warning.code in _DAMAGE for warning in entry.report.warnings)
        ]

        models: list[list[Entry]] = []
        for entry in main:
            home = next((model for model in models if _are_one_model(model[0].report, entry.report)), None)
            if home is None:
                models.append([entry])
            else:
                home.append(entry)
        self.families = [_quant_set(members) for members in reversed(models)]  # as templates know them
        self.warnings = [warning for quants in self.families for warning in _odd_ones_out(quants.entries)]


def _entry(report: Report, link: str) -> Entry:
    checkpoint = report.checkpoint
    main_types = [row for row in report.types if row.percent >= _MAIN_TYPE_PERCENT][:4]
    return Entry(
        report=report,
        name=checkpoint.files[0].name if "://" in link else link,
        link=link,
        label=naming.file_label(checkpoint) or report.quantisation or "unknown",
        file_bytes=sum(file.bytes for file in checkpoint.files),
        main_types=", ".join(f"{row.name} {row.percent:.0f}%" for row in main_types),
        memory_bytes=report.memory.chosen.total_bytes if report.memory else None,
    )


def _are_one_model(first: Report, second: Report) -> bool:
    """Quants may differ by a tied output matrix, so the blocks decide and not the number of parameters."""

    def blocks(report: Report) -> object:
        stacked = [group for group in report.structure.groups if group.stack is not None]
        return report.outline, stacked[0].elements if stacked and not report.packing.scheme else None

    if (
        first.checkpoint.traits != second.checkpoint.traits
        or first.settings.architecture != second.settings.architecture
    ):
        return False
    if first.totals.partial or second.totals.partial or first.totals.parameters == second.totals.parameters:
        return True
    return bool(first.outline) and blocks(first) == blocks(second)


def _quant_set(entries: list[Entry]) -> QuantSet:
    if len(entries) == 1:
        return QuantSet(entries, [fact for fact in entries[0].report.glance if fact.key != "files"], [])
    everyone = [fact for entry in entries for fact in entry.report.glance]
    shared = {
        key: " or ".join(dict.fromkeys(fact.value for fact in everyone if fact.key == key)) for key in _SHARED_FACTS
    }
    columns = [_types_by_layer(entry.report) for entry in entries]
    layers = list(dict.fromkeys(layer for column in columns for layer in column))[:_MOST_LAYERS]
    return QuantSet(
        entries,
        facts(shared),
        [LayerTypes(layer, [column.get(layer, "-") for column in columns]) for layer in layers],
    )


def _types_by_layer(report: Report) -> dict[str, str]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for series in report.structure.series:
        if len(series.tensors[0].shape) > 1 and report.packing.parameters.get(series.tensors[0].id) != 0:
            component = "" if series.group.component.category == "main" else f"{series.group.component.title} "
            counts[component + english(series.name.general_terms)].update(tensor.type for tensor in series.tensors)
    return {
        layer: ", ".join(f"{name} ({count})" if len(types) > 1 else name for name, count in types.most_common())
        for layer, types in sorted(counts.items())
    }


def _odd_ones_out(entries: Sequence[Entry]) -> Iterator[Finding]:
    def settings(checkpoint: Checkpoint) -> dict[str, object]:
        # An array is compared by its bytes, since a vocabulary may differ anywhere.
        return {
            entry.key: hash(array_bytes(entry.value)) if isinstance(entry.value, Array) else repr(entry.value)
            for entry in (*checkpoint.metadata, *checkpoint.config_entries)
            if entry.key.endswith(_MATTERS)
        }

    by_file = {entry.name: settings(entry.report.original) for entry in entries} if len(entries) > 1 else {}
    for key in dict.fromkeys(key for own in by_file.values() for key in own):
        values = {name: own.get(key) for name, own in by_file.items()}
        lacking = [name for name, value in values.items() if value is None]
        present = {name: value for name, value in values.items() if value is not None}
        usual, count = Counter(present.values()).most_common(1)[0]
        odd = [name for name, value in present.items() if value != usual or count * 2 <= len(present)]
        shown = redact_value("", key)
        what = f"the chat template ({shown})" if "chat_template" in key else shown
        if lacking:
            yield Finding(
                "siblings_differ", f"Unlike in the other files, {what} is missing from {wording.some(lacking)}."
            )
        if odd:
            yield Finding("siblings_differ", f"The files disagree on {what}: see {wording.some(odd)}.")
