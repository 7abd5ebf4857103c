"""The sentences under the table of files: importance matrices, and surprising sizes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tensordoc import wording
from tensordoc.analysis.identity import quantisation
from tensordoc.analysis.metadata.statements import Calibration
from tensordoc.documents.card.entries import CardEntry
from tensordoc.reading.formats.ggml_types import GGML_TYPES_BY_NAME, GgmlType

_MOST_LABELS = 40
# Bits per weight are taken as a multiple of those of the label's own type.
# Every recipe keeps some layers in a wider type.
_USUAL_RATIOS = (0.8, 1.4)
_NOTICEABLE_RATIO = 1.1


def importance_matrices(entries: Sequence[CardEntry]) -> str:
    made_with: dict[Calibration, list[str]] = defaultdict(list)
    for entry in entries:
        if entry.has_importance_matrix:
            made_with[entry.analysis.stated.calibration].append(entry.label)
    sentences = []
    for measured, labels in made_with.items():
        subject = f"{wording.some(labels, _MOST_LABELS)} {'was' if len(labels) == 1 else 'were'}"
        if len(labels) == len(entries) > 1:
            subject = "Every file was"
        chunks = wording.counted(measured.chunks, "chunk") if measured.chunks else ""
        data = " of ".join(filter(None, (chunks, measured.datasets)))
        origin = f"measured on {data}" if data else "whose dataset is not recorded"
        sentences.append(f"{subject} made with an importance matrix (imatrix), {origin}.")
    if made_with and not all(entry.has_importance_matrix for entry in entries):
        sentences.append("The other files record none.")
    return " ".join(sentences)


def surprising_sizes(entries: Sequence[CardEntry]) -> str:
    return " ".join(_explanations(entries))


def _explanations(entries: Sequence[CardEntry]) -> Iterator[str]:
    by_rows: dict[str, list[CardEntry]] = defaultdict(list)
    by_mix: list[CardEntry] = []
    for entry in entries:
        expected, bits = _expected_type(entry), entry.report.totals.bits_per_weight
        if not expected or not bits or entry.is_damaged:
            continue
        ratio = bits / (8 * expected.block_bytes / expected.block)
        if ratio > _NOTICEABLE_RATIO and (reason := quantisation.why_wider(entry.report.checkpoint, expected)):
            by_rows[reason].append(entry)
        elif not _USUAL_RATIOS[0] < ratio < _USUAL_RATIOS[1]:
            by_mix.append(entry)
    for reason, alike in by_rows.items():
        labels = wording.some([entry.label for entry in alike], _MOST_LABELS)
        bits_text = wording.bits(alike[0].report.totals.bits_per_weight)
        if len(alike) == 1:
            yield f"At {bits_text} bits per weight, {labels} is larger than its label suggests: {reason}."
        else:
            example = f"{alike[0].label} takes {bits_text} bits per weight"
            yield f"{labels} are larger than their labels suggest ({example}): {reason}."
    for entry in by_mix:
        bits_text = wording.bits(entry.report.totals.bits_per_weight)
        yield f"{entry.label} takes {bits_text} bits per weight, because its weights are {entry.main_types}."


def _expected_type(entry: CardEntry) -> GgmlType | None:
    name = quantisation.main_type(entry.report.quantisation or "")
    return (
        GGML_TYPES_BY_NAME[name]
        if name and entry.report.checkpoint.traits.has_ggml_types and GGML_TYPES_BY_NAME[name].block
        else None
    )
