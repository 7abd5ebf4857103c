"""The answer, as JSON and the templates receive it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.title import title_of

Verdict = Literal["fits", "partial", "no", "unknown"]
NO_PROOF = "Matching shapes do not prove that it was trained on this model, since fine-tunes share their shapes."


class Mismatch(NamedTuple):
    module: str
    target: str  # the base's weight; the first, where a fused module spans several
    adapter_shape: str  # outputs x inputs
    base_shape: str


class Problem(NamedTuple):
    """A problem groups the modules of one layer that have the same trouble in every block."""

    layer: str
    blocks: str  # 0-11
    modules: int
    description: str


class Fit(NamedTuple):
    verdict: Verdict
    reason: str  # one line, which follows the verdict
    modules: int
    matched: int
    mismatched: list[Mismatch]
    missing: list[str]  # the modules for which no target was found
    needs_converting: bool
    base_files: list[str]
    base_titles: list[str]  # one for each file
    remarks: list[str]
    problems: list[Problem]

    @property
    def headline(self) -> str:
        return _HEADLINES[self.verdict]

    @property
    def base_names(self) -> list[str]:
        """A file such as model.safetensors names no model, and a title does not tell its quants apart."""
        pairs = zip(self.base_titles, self.base_files, strict=True)
        return [file if file.startswith(title) else f"{title} ({file})" for title, file in pairs]

    def against(self, bases: Sequence[Analysis]) -> "Fit":
        return self._replace(base_files=[base.file_name for base in bases], base_titles=list(map(title_of, bases)))


_HEADLINES = {"fits": "Fits", "partial": "Fits in part", "no": "Does not fit", "unknown": "Cannot tell"}


def plain_fit(verdict: Verdict, reason: str, remarks: Sequence[str] = ()) -> Fit:
    """Returns an answer that counts no modules."""
    return Fit(
        verdict=verdict,
        reason=reason,
        modules=0,
        matched=0,
        mismatched=[],
        missing=[],
        needs_converting=False,
        base_files=[],
        base_titles=[],
        remarks=list(remarks),
        problems=[],
    )
