"""Which component of the base goes with which component of the adapter."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.adapters.peft import PeftConfig
from tensordoc.analysis import Analysis
from tensordoc.fit.addresses import ModuleAddress, address_of
from tensordoc.fit.matching import Match, find_target
from tensordoc.fit.needs import Need
from tensordoc.fit.pools import Pool
from tensordoc.structure.components import MAIN, Component

_Members = list[tuple[Need, ModuleAddress]]


class _Merit(NamedTuple):
    """Compared in this order."""

    agreeing: int
    found: int
    is_same_component: bool
    is_same_category: bool
    found_by_name: int


class _Trial(NamedTuple):
    component: Component
    pool: Pool
    matches: list[Match]
    merit: _Merit


def match_all(adapter: Analysis, needs: Sequence[Need], pools: Sequence[Pool]) -> list[Match]:
    """Tools number text encoders differently, so each takes the one that suits it best and is still free."""
    members: dict[Component, _Members] = defaultdict(list)
    for need in needs:
        address = address_of(need.name)
        members[address.component].append((need, address))
    trials = [
        _try(adapter, component, members[component], pool)
        for component in members
        for pool in pools
        if MAIN in (component, pool.component) or component.category == pool.component.category
    ]
    chosen: dict[Component, _Trial] = {}
    for trial in sorted(trials, key=lambda trial: trial.merit, reverse=True):
        is_free = all(other.pool.place != trial.pool.place for other in chosen.values())
        if trial.component not in chosen and is_free and (trial.merit.found or trial.merit.is_same_category):
            chosen[trial.component] = trial
    # A LoRA's denoiser is not what is left over in a file that holds its text encoder.
    is_any_found = any(trial.merit.found for trial in chosen.values())
    main = chosen.get(MAIN)
    if is_any_found and main and not main.merit.found and is_denoiser(adapter) and not is_denoiser(main.pool.side):
        del chosen[MAIN]
    matches = []
    for component, own in members.items():
        if component in chosen:
            matches += chosen[component].matches
        else:
            matches += [Match(need=need, address=address, pool=None, target=None) for need, address in own]
    return [match for match in matches if match.target or not match.need.is_saved_whole]


def _try(adapter: Analysis, component: Component, members: _Members, pool: Pool) -> _Trial:
    is_same_category = component.category == pool.component.category
    # A text encoder may be a file of its own, but a language model is nobody's vision tower.
    may_stand_in = is_same_category or component.category == "text_encoder"
    by_meaning = may_stand_in and _is_one_model_under_two_namings(adapter, component, pool.side)
    matches = [
        Match(need=need, address=address, pool=pool, target=find_target(need, address, pool, by_meaning))
        for need, address in members
    ]
    targets = [match.target for match in matches if match.target]
    merit = _Merit(
        agreeing=sum(match.agrees for match in matches),
        found=len(targets),
        is_same_component=component.id == pool.component.id,
        is_same_category=is_same_category,
        found_by_name=sum(target.route == "name" for target in targets),
    )
    return _Trial(component=component, pool=pool, matches=matches, merit=merit)


def _is_one_model_under_two_namings(adapter: Analysis, component: Component, base: Analysis) -> bool:
    if adapter.has_llama_cpp_names != base.has_llama_cpp_names:
        return not is_denoiser(base) and not (component is MAIN and is_denoiser(adapter))
    # transformers renames some models' layers as it loads them.
    declared = PeftConfig(adapter.checkpoint.adapter_config).model_type
    return declared is not None and declared == base.checkpoint.config.get("model_type")


def is_denoiser(side: Analysis) -> bool:
    is_diffusion_family = side.family is not None and side.family.is_confirmed
    return is_diffusion_family or any("denoiser" in group.component.terms for group in side.structure.groups)
