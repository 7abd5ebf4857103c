"""What a checkpoint calls itself, its architecture and its base, and whether its contents agree."""

from collections.abc import Iterator, Sequence

from tensordoc.analysis.identity.towers import Design
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.analysis.sizes.totals import Totals
from tensordoc.knowledge.wrappers import DATA_PARALLEL, Wrapper
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.table import without_extension
from tensordoc.reading.sources.base import without_shard_number


def architecture_title(design: Design, settings: Settings) -> str:
    """The title is "Gemma 3", say, or "Gemma 3-style" where only the tensors' names tell."""
    if design.style:
        return f"{design.style}-style"
    is_whole = settings.model_type == settings.architecture
    return design.architecture.name if design.architecture and is_whole else settings.architecture


def file_stem(checkpoint: Checkpoint) -> str:
    return without_shard_number(without_extension(checkpoint.files[0].name))


def count_notes(checkpoint: Checkpoint, totals: Totals) -> Iterator[Finding]:
    count = checkpoint.values.get("general.parameter_count")
    if not totals.parameters or totals.partial or type(count) is not int:
        return
    if abs(count - totals.parameters) > totals.parameters / 100:
        message = f"general.parameter_count says {count:,}, but the tensors hold {totals.parameters:,}."
        yield Finding("count_mismatch", message)


def wrapper_notes(wrappers: Sequence[Wrapper]) -> Iterator[Finding]:
    if DATA_PARALLEL in wrappers:
        yield Finding(
            "data_parallel",
            f'The names begin with "{DATA_PARALLEL.step}", which {DATA_PARALLEL.added_by} add when a '
            "model is trained on several devices. Take it off to load the weights into the plain model.",
        )
