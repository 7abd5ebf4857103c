"""What a model does, what it needs in order to run and where it goes, in words."""

from collections.abc import Iterator

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.purpose import Purpose
from tensordoc.analysis.metadata.classes import Classes

_MOST_LABELS = 6
_BESIDE_A_DENOISER = {"text_encoder": "text encoder", "vae": "VAE"}


def what_it_does(analysis: Analysis, purpose: Purpose) -> str:
    pooling = analysis.design.main.hyperparameters.pooling
    does = _filled(purpose.does, purpose).replace("{pooling}", pooling or "")
    does = does.replace("{classes}", _classes(purpose.classes))
    return f"This model {does}{prediction(analysis, ', using')}"


def prediction(analysis: Analysis, link: str) -> str:
    return f"{link} v-prediction" if analysis.family and analysis.stated.predicts_velocity else ""


def _filled(text: str, purpose: Purpose) -> str:
    """Puts the purpose's figure into the clause in brackets, or drops that clause if there is no figure."""
    before, _, rest = text.partition("[")
    clause, _, after = rest.partition("]")
    return before + (clause.format(figure=f"{purpose.figure:,}") if purpose.figure else "") + after


def _classes(classes: Classes) -> str:
    if classes.labels and len(classes.labels) <= _MOST_LABELS:
        *others, last = (wording.shorten(label, 40) for label in classes.labels)
        return f" as {', '.join(others)} or {last}" if others else f" as {last}"
    return f" into {classes.total:,} classes" if classes.total and classes.total > 1 else ""


def how_it_is_used(analysis: Analysis) -> Iterator[str]:
    """Yields clauses that follow "It"."""
    purpose = analysis.purpose
    if purpose is None or analysis.checkpoint.partial:
        return
    part = purpose.part
    if part.needs:
        yield f"needs {_filled(part.needs, purpose)} in order to run"
    if part.is_denoiser:
        categories = {group.component.category for group in analysis.structure.groups}
        lacking = [noun for category, noun in _BESIDE_A_DENOISER.items() if category not in categories]
        if lacking and analysis.family:
            yield f"has no {' or '.join(lacking)}, which it needs in order to run"
        elif lacking and "prompted" in analysis.classification.traits:  # Some work on pixels, and need no VAE.
            yield f"has no {' or '.join(lacking)}"
        if len(lacking) < len(_BESIDE_A_DENOISER):
            part = part._replace(folder="checkpoints", may_be_gguf=False)
    if analysis.checkpoint.traits.has_ggml_types:
        part = part._replace(folder=part.folder if part.may_be_gguf else "", extension="the ComfyUI-GGUF extension")
    if part.folder and _suits_comfy_ui(analysis, purpose):
        where = f", where {part.extension} finds it" if part.extension else ""
        yield f"belongs in ComfyUI's models/{part.folder} folder{where}"


def _suits_comfy_ui(analysis: Analysis, purpose: Purpose) -> bool:
    """ComfyUI loads single files. A denoiser, or a model with a config, must also be of a kind that is known."""
    checkpoint = analysis.checkpoint
    if len(checkpoint.files) > 1 or checkpoint.traits.is_exported or not checkpoint.traits.is_file:
        return False
    return bool(analysis.family or purpose.lineage) or not (checkpoint.configs or purpose.part.is_denoiser)
