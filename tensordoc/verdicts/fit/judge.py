"""Which rule judges a file against a base."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.errors import TensordocError
from tensordoc.verdicts.fit import guidance
from tensordoc.verdicts.fit.check import fit_of_adapter
from tensordoc.verdicts.fit.draft import fit_of_draft
from tensordoc.verdicts.fit.imatrix import fit_of_importance
from tensordoc.verdicts.fit.projector import fit_of_projector
from tensordoc.verdicts.fit.result import Fit, plain_fit


class _Rule(NamedTuple):
    applies_to: Callable[[Analysis], object]
    judge: Callable[[Analysis, Analysis], Fit]
    is_for_denoiser: bool = False  # and not for the text encoder or the VAE in the same folder


# An IP-Adapter may hold a LoRA too, so these are tried before the rule for adapters.
_RULES = (
    _Rule(lambda file: file.kind == "multimodal projector", fit_of_projector),
    _Rule(lambda file: file.kind == "importance matrix", fit_of_importance),
    _Rule(guidance.image_keys, guidance.fit_of_ip_adapter, is_for_denoiser=True),
    _Rule(guidance.is_controlnet, guidance.fit_of_controlnet, is_for_denoiser=True),
    _Rule(lambda file: file.kind == "model" and file.design.is_decoder, fit_of_draft),
)
_BEST_FIRST = ("fits", "partial", "unknown", "no")


def check_fit(file: Analysis, bases: Sequence[Analysis]) -> Fit:
    """`bases` is one model, or every model in a folder."""
    rule = next((rule for rule in _RULES if rule.applies_to(file)), None)
    if rule is None and file.adapter:
        return fit_of_adapter(file, file.adapter, bases)
    if rule is None:
        raise TensordocError(
            "this is not an adapter, a projector, a language model, an importance matrix, a ControlNet or an "
            "IP-Adapter, so it has no base to fit. Give one of those first."
        )
    models = [base for base in bases if is_whole_model(base)]
    # A draft may lie in the folder that is given as its base, and would always fit itself.
    models = [base for base in models if base.checkpoint.path != file.checkpoint.path] or models
    if rule.is_for_denoiser:
        models = [base for base in models if base.denoises] or models
    if not models:
        return plain_fit("unknown", "the base is not a whole model").against(bases)
    fits = [rule.judge(file, base).against([base]) for base in models]
    best = min(fits, key=lambda fit: _BEST_FIRST.index(fit.verdict))
    if len(fits) > 1:
        best.remarks.append(f"Of the base's {len(fits):,} models, this answer is for {best.base_files[0]}.")
    return best


def is_whole_model(base: Analysis) -> bool:
    return base.kind == "model" and not guidance.is_controlnet(base) and not guidance.image_keys(base)
