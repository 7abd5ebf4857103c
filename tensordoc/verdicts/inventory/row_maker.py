"""Making a checkpoint's row. Adapters with the same tensors, whatever their rank, are analysed only once."""

import json
from collections.abc import Callable
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.naming import architecture_title
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.metadata.statements import declared_base
from tensordoc.analysis.metadata.training import describe_about, describe_training, saved_at
from tensordoc.analysis.structure.suffixes import has_rank_first
from tensordoc.model import Finding
from tensordoc.options import Options
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.checks.gravity import is_damaged
from tensordoc.verdicts.examination import Examination, examine
from tensordoc.verdicts.inventory.bases import own_names
from tensordoc.verdicts.inventory.rows import ModelRow

# This is all the metadata that bears on an adapter's family, algorithm, ranks and summary.
IDENTIFYING_KEYS = (
    *("ss_base_model_version", "modelspec.architecture", "ss_network_args", "lora_adapter_metadata"),
    *("general.architecture", "general.type", "_quantization_metadata"),
    *("modelspec.prediction_type", "ss_v_parameterization"),
)
_HIGHEST_RANK = 256  # A higher one could be taken for the width that tells a family.
# These come from metadata and values, which a signature does not cover. A report has them.
_UNLISTED_WARNINGS = ("secret", "alpha_not_a_number")
_MOST_TAGS, _LONGEST_TEXT = 3, 100


class _Described(NamedTuple):
    row: ModelRow
    warnings: list[Finding]  # beyond those of its files
    elements: int


class RowMaker:
    def __init__(self, options: Options, summarise: Callable[[Analysis], str] | None) -> None:
        self._options, self._summarise = options, summarise
        self._by_signature: dict[tuple[int, int | None], _Described] = {}  # None stands for any rank.

    def row_of(self, checkpoint: Checkpoint) -> ModelRow:
        """The row has no name, path or blobs yet."""
        row, warnings, _ = self._describe(checkpoint)
        if warnings := [*checkpoint.warnings, *warnings]:
            message = " ".join(warning.message for warning in warnings)
            row = row._replace(status="warning", message=message, is_damaged=is_damaged(warnings))
        if checkpoint.progress:
            row = row._replace(saved_at=saved_at(checkpoint.progress))
        if row.kind == "adapter":
            row = self.with_own_metadata(row, checkpoint)
        return row

    def _describe(self, checkpoint: Checkpoint) -> _Described:
        tensors = checkpoint.tensors
        elements = sum(tensor.elements for tensor in tensors)
        is_whole = not checkpoint.partial and not is_damaged(checkpoint.warnings)
        if not checkpoint.traits.uses_configs or checkpoint.traits.has_details or not is_whole:
            return self._from_examination(examine(checkpoint, self._options), elements)
        rank = _first_rank(checkpoint)
        signature = _signature(checkpoint, rank)
        if known := self._by_signature.get((signature, rank)):
            return known
        if rank and (known := self._by_signature.get((signature, None))):
            parameters = (known.row.parameters or 0) + elements - known.elements
            weight_bytes = sum(tensor.bytes for tensor in tensors)
            row = known.row._replace(ranks=(rank,), parameters=parameters, weight_bytes=weight_bytes)
            if budget := self._options.budget:
                row = row._replace(needed_bytes=weight_bytes, fits=weight_bytes <= budget)
            return known._replace(row=row)

        model = examine(checkpoint, self._options)
        described = self._from_examination(model, elements)
        if model.analysis.adapter and not model.analysis.packing.scheme:
            self._by_signature[signature, rank] = described
            has_one_type = len({tensor.type for tensor in tensors if tensor.elements > 1}) == 1
            row = described.row
            suits_any_rank = has_one_type and not described.warnings and not row.summary
            if row.ranks == (rank,) and row.parameters and suits_any_rank:
                self._by_signature[signature, None] = described
        return described

    def _from_examination(self, model: Examination, elements: int) -> _Described:
        analysis = model.analysis
        family = self._shown(analysis.family.name) if analysis.family else None
        purpose = analysis.purpose
        is_base = analysis.kind == "model" and not (purpose and purpose.part.needs)
        row = ModelRow(
            format=model.checkpoint.format,
            summary=self._summarise(analysis) if self._summarise else "",
            kind=analysis.kind,
            purpose=purpose.kind if purpose else None,
            task=analysis.task,
            architecture=self._shown(analysis.settings.architecture),
            base_family=family,
            possible_families=analysis.family.possible if analysis.family and analysis.adapter else (),
            group=family or self._shown(architecture_title(analysis.design, analysis.settings)) or "",
            is_base=is_base,
            own_names=own_names(model.checkpoint) if is_base else (),
            parameters=analysis.totals.parameters,
            quantisation=analysis.quantisation.name,
            weight_bytes=analysis.totals.bytes,
            needed_bytes=model.budget.needed_bytes if model.budget else None,
            fits=model.budget.fits if model.budget else None,
            cpu_moe_layers=model.budget.cpu_moe_layers if model.budget else None,
            algorithm=analysis.adapter.algorithm if analysis.adapter else None,
            ranks=tuple(analysis.adapter.ranks) if analysis.adapter else (),
        )
        of_files = {warning.code for warning in model.original.warnings}
        warnings = [each for each in model.warnings if each.code not in (*of_files, *_UNLISTED_WARNINGS)]
        return _Described(row=row, warnings=warnings, elements=elements)

    def with_own_metadata(self, row: ModelRow, checkpoint: Checkpoint) -> ModelRow:
        """Adds what differs between adapters that are built alike: trigger words, declared base and thumbnail."""
        training, about = describe_training(checkpoint), describe_about(checkpoint)
        phrase = checkpoint.text("modelspec.trigger_phrase").strip()
        tags = [tag.text for tag in training.triggers[:_MOST_TAGS]] if training else []
        return row._replace(
            trigger_words=tuple(filter(None, map(self._shown, [phrase] if phrase else tags))),
            triggers_are_declared=bool(phrase),
            declared_base=self._shown(declared_base(checkpoint)),
            thumbnail_length=len(about.thumbnail) if about else 0,
        )

    def _shown(self, text: str) -> str | None:
        return wording.shorten(redact_value("", text) if self._options.redact else text, _LONGEST_TEXT) or None


def _first_rank(checkpoint: Checkpoint) -> int | None:
    factors = (tensor for tensor in checkpoint.tensors if has_rank_first(tensor.name) and tensor.shape)
    factor = next(factors, None)
    return factor.shape[0] if factor and 1 < factor.shape[0] <= _HIGHEST_RANK else None


def _signature(checkpoint: Checkpoint, rank: int | None) -> int:
    """Returns a hash of all that the analysis sees, in whatever order the tensors lie, and with the rank left
    blank.
    """
    blanked = {
        shape: (*(None if length == rank else length for length in shape[:2]), *shape[2:])
        for shape in {tensor.shape for tensor in checkpoint.tensors}
    }
    tensors = frozenset((tensor.name, tensor.type, blanked[tensor.shape]) for tensor in checkpoint.tensors)
    configs = json.dumps([checkpoint.config, checkpoint.adapter_config])
    return hash((tensors, configs, *map(checkpoint.text, IDENTIFYING_KEYS)))
