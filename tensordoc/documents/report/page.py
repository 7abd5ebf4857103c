"""What our own templates show of a model beyond what the manual promises. They reach it as `report._page`."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.metadata.training import Training, describe_training, records_triggers
from tensordoc.analysis.title import title_of
from tensordoc.documents.report.adapter_facts import adapter_facts, adapter_figures
from tensordoc.documents.report.chapters import Chapter, chapters_of
from tensordoc.documents.report.configuration import Sidecar, sidecars
from tensordoc.documents.report.design import design_facts
from tensordoc.documents.report.headlines import Figure, Headlines, architecture_name
from tensordoc.documents.report.metadata import MetadataRow, metadata_rows
from tensordoc.documents.report.outline import outline
from tensordoc.documents.report.storage import Storage
from tensordoc.documents.summary.sentences import Summary, summarise
from tensordoc.facts import Fact, fact
from tensordoc.model import Tensor
from tensordoc.verdicts.examination import Examination

if TYPE_CHECKING:
    from tensordoc.documents.report.drawing import Drawing
    from tensordoc.documents.report.listing import Listing
    from tensordoc.documents.report.ollama_settings import Ollama
    from tensordoc.documents.report.pictures import Pictures
    from tensordoc.documents.report.update_rows import UpdateRows
    from tensordoc.weights.statistics import BlockMagnitude

_DRAWN_KINDS = ("model", "multimodal projector")


class _Placement(NamedTuple):
    model: Examination
    name_among_others: str = ""  # its file's name, with as much more as tells it from the others in its document
    all_types: Sequence[str] = ()  # of all the models in its document, in the order in which they get colours
    image: str = ""  # the address of its diagram's picture, where Markdown shows that in place of the text


class Page(_Placement):
    """Each part is worked out when an output first asks for it, and what only one output needs is imported then."""

    @property
    def analysis(self) -> Analysis:
        return self.model.analysis

    @property
    def name(self) -> str:
        return self.name_among_others or self.analysis.file_name

    @cached_property
    def title(self) -> str:
        options = self.model.options
        return options.title or title_of(self.analysis, options.title_from_folder)

    @cached_property
    def training(self) -> Training | None:
        return describe_training(self.model.checkpoint)

    @cached_property
    def summary(self) -> Summary:
        tags = [tag.text for tag in self.training.tags] if self.training else []
        return summarise(self.analysis, tags, self.model.attached.analysis if self.model.attached else None)

    @cached_property
    def headlines(self) -> Headlines:
        return Headlines(self.model)

    @property
    def ollama_facts(self) -> list[Fact]:
        return self.ollama.facts if self.ollama else []

    @cached_property
    def adapter_facts(self) -> list[Fact]:
        analysis = (self.model.attached or self.model).analysis
        found = adapter_facts(analysis, analysis.adapter) if analysis.adapter else []
        # The base of an attached adapter is here, so there is nothing to work out about that.
        left_out = ("base_family", "key_dialect") if self.model.attached else ()
        return [each for each in found if each.key not in left_out]

    @property
    def brief_facts(self) -> list[Fact]:
        """These facts are for a terminal, which has one screen."""
        said = self.summary.said
        of_adapter = [each for each in self.adapter_facts if each.key not in (*said, "declared_base")]
        return [*self.headlines.beside_summary(said, in_terminal=True), *self.ollama_facts, *of_adapter]

    @property
    def figures(self) -> list[Figure]:
        adapter = self.analysis.adapter
        return [*(adapter_figures(self.analysis, adapter) if adapter else ()), *self.headlines.figures()]

    @property
    def subtitle(self) -> list[str]:
        keys = ("format", "architecture", "files") if architecture_name(self.analysis) else ("format", "files")
        return [each.value for each in self.headlines.all() if each.key in keys]

    @cached_property
    def architecture_facts(self) -> list[Fact]:
        return design_facts(self.analysis.design)

    @property
    def architecture_rows(self) -> list[Fact]:
        """A bare number of layers is left out where the summary and the diagram have just given it."""
        is_said = "structure" in self.summary.said and self.diagram and len(outline(self.analysis.structure)) == 1
        bare = fact("layers", wording.exact(self.analysis.design.main.hyperparameters.layers))
        return [each for each in self.architecture_facts if not (is_said and each == bare)]

    @property
    def progress_cells(self) -> list[str]:
        """Returns the step, the loss and the evaluation loss, for the table of a training run."""
        step, *losses = self.model.checkpoint.progress or (None, None, None)
        cells = ["-" if loss is None else wording.number(loss, 4) for loss in losses]
        return ["-" if step is None else f"{step:,}", *cells]

    @property
    def needed_for_budget(self) -> str:
        """This figure stands in a table beside whether the model fits."""
        model = self.model
        needed = model.budget.needed_bytes if model.budget else None
        return model.memory.rounded(needed, model.options.budget) if model.memory else wording.size(needed)

    @property
    def lacks_trigger_words(self) -> bool:
        return self.analysis.kind == "adapter" and not records_triggers(self.model.checkpoint, self.training)

    @cached_property
    def tensors(self) -> list[Tensor]:
        """Returns the selected tensors, in the file's order."""
        return self.model.selected.tensors if self.model.selection else list(self.model.checkpoint.tensors)

    @cached_property
    def diagram(self) -> "Drawing | None":
        if self.analysis.kind not in _DRAWN_KINDS:
            return None
        from tensordoc.documents.diagram.build import draw_model
        from tensordoc.documents.report.drawing import Drawing

        diagram = draw_model(self.analysis)
        return Drawing(diagram, self.tensors, self.image) if diagram else None

    @cached_property
    def no_diagram(self) -> str:
        """This line stands in for the diagram of a model whose order is not known."""
        if self.analysis.kind not in _DRAWN_KINDS or self.diagram:
            return ""
        from tensordoc.documents.diagram.build import why_not_drawn

        return why_not_drawn(self.analysis)

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.analysis, self.model.selected)

    @cached_property
    def magnitudes(self) -> list["BlockMagnitude"]:
        if self.model.measured is None:
            return []
        from tensordoc.weights.statistics import magnitudes

        return magnitudes(self.model.selected, self.model.measured)

    @cached_property
    def extremes(self) -> list[tuple[str, str, str]]:
        from tensordoc.documents.report.extremes import extremes

        return extremes(self.model)

    @cached_property
    def updates(self) -> "UpdateRows | None":
        if self.model.strength is None:
            return None
        from tensordoc.documents.report.update_rows import UpdateRows

        return UpdateRows(self.model.strength)

    @cached_property
    def ollama(self) -> "Ollama | None":
        if self.model.checkpoint.files[0].source.ollama is None:
            return None
        from tensordoc.documents.report.ollama_settings import describe_ollama

        return describe_ollama(self.model.checkpoint, self.model.options.redact)

    @cached_property
    def metadata(self) -> list[MetadataRow]:
        return metadata_rows(self.model.checkpoint.metadata)

    @cached_property
    def sidecars(self) -> list[Sidecar]:
        return sidecars(self.model.checkpoint) + (self.ollama.sidecars if self.ollama else [])

    @cached_property
    def listing(self) -> "Listing":
        from tensordoc.documents.report.listing import Listing

        return Listing(self.model, sum(each.markdown_bytes for each in self.metadata + self.sidecars))

    @cached_property
    def pictures(self) -> "Pictures":
        from tensordoc.documents.report.pictures import draw

        analysis = self.analysis
        types = self.all_types or [row.name for row in analysis.types]
        return draw(analysis.cells, self.model.selected, analysis.adapter, self.listing.row_anchors, types)

    def chapters(self, report: object, language: str) -> list[Chapter]:
        """Returns the chapters that the report has in "markdown" or "html", in order."""
        return chapters_of(report, language)
