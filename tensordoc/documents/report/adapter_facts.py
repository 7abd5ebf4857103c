"""The facts that only an adapter has."""

from collections.abc import Sequence

from tensordoc import wording
from tensordoc.analysis.adapters.adapter import Adapter
from tensordoc.analysis.analysis import Analysis
from tensordoc.documents.report.headlines import Figure
from tensordoc.facts import Fact, facts

_MOST_LISTED = 8


def adapter_figures(analysis: Analysis, adapter: Adapter) -> list[Figure]:
    family = analysis.family
    base = Figure("Base family", family.name if family else "unknown", family.evidence if family else "")
    if analysis.stated.base:
        base = Figure("Declared base", wording.shorten(analysis.stated.base, 100), family.name if family else "")
    alpha = f"alpha {_listed(adapter.alphas)}" if adapter.alphas else ""
    ranks = [Figure("Rank", _listed(adapter.ranks), alpha)] if adapter.ranks else []
    return [Figure("Algorithm", adapter.algorithm, wording.counted(adapter.module_count, "module")), base, *ranks]


def adapter_facts(analysis: Analysis, adapter: Adapter) -> list[Fact]:
    family = analysis.family
    mix = ", ".join(f"{count:,} {algorithm}" for algorithm, count in adapter.mix.items())
    scaled = [module for module in adapter.modules if module.has_scale]
    unknown = sum(module.scale is None for module in scaled)
    scales = _listed(adapter.scales)
    alphas = _listed(adapter.alphas) or ("" if not scaled else "unknown" if unknown else "not recorded")
    if unknown:
        alphas += f"; unknown for {wording.counted(unknown, 'module')}" if adapter.alphas else ""
        scales = f"{scales}; unknown for {wording.counted(unknown, 'module')}" if scales else "unknown"
    return facts(
        {
            "algorithm": adapter.algorithm,
            "base_family": f"{family.name} ({family.evidence})" if family else "unknown",
            "declared_base": wording.shorten(analysis.stated.base, 100),
            "rank": _listed(adapter.ranks),
            "alpha": alphas,
            "scale": scales,
            "modules": f"{adapter.module_count:,}" + (f", mixed: {mix}" if len(adapter.mix) > 1 else ""),
            "also": "; ".join(adapter.features),
            "key_dialect": adapter.dialect,
        }
    )


def _listed(numbers: Sequence[float]) -> str:
    texts = [wording.number(number, 4) for number in numbers]
    return ", ".join(texts) if len(texts) <= _MOST_LISTED else f"{len(texts)} values from {texts[0]} to {texts[-1]}"
