"""Which component of the base goes with which component of the adapter."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensordoc.analysis.adapters.peft_config import PeftConfig
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.structure.components import MAIN, Component
from tensordoc.verdicts.fit.adapted_layers import AdaptedLayer
from tensordoc.verdicts.fit.base_components import BaseComponent
from tensordoc.verdicts.fit.targets import Match, Target, find_target


class _Trial(NamedTuple):
    """A trial matches one of the adapter's components with one of the base's."""

    component: Component
    base: BaseComponent
    matches: list[Match]

    @property
    def targets(self) -> list[Target]:
        return [match.target for match in self.matches if match.target]

    @property
    def is_same_category(self) -> bool:
        return self.component.category == self.base.component.category

    def merit(self) -> tuple[int, ...]:
        agreeing = sum(match.agrees for match in self.matches)
        found_by_name = sum(target.strategy is None for target in self.targets)
        is_same_component = self.component.id == self.base.component.id
        return agreeing, len(self.targets), is_same_component, self.is_same_category, found_by_name


def match_all(adapter: Analysis, layers: Sequence[AdaptedLayer], bases: Sequence[BaseComponent]) -> list[Match]:
    members = defaultdict(list)
    for layer in layers:
        members[layer.address.component].append(layer)
    trials = [_try(adapter, component, members[component], base) for component in members for base in bases]
    chosen = _choose(adapter, filter(None, trials))
    matches: list[Match] = []
    for component, own in members.items():
        matches += chosen[component].matches if component in chosen else map(Match, own)
    return [match for match in matches if match.target or not match.layer.is_saved_whole]


def _try(adapter: Analysis, component: Component, layers: list[AdaptedLayer], base: BaseComponent) -> _Trial | None:
    is_same_category = component.category == base.component.category
    if not is_same_category and MAIN not in (component, base.component):
        return None
    # A text encoder may be a file of its own, and so a main model. A vision tower is never a language model.
    may_stand_in = is_same_category or component.category == "text_encoder"
    by_meaning = may_stand_in and _is_one_model_under_two_namings(adapter, component, base.model)
    return _Trial(component, base, [Match(layer, base, find_target(layer, base, by_meaning)) for layer in layers])


def _choose(adapter: Analysis, trials: Iterable[_Trial]) -> dict[Component, _Trial]:
    """Tools number text encoders differently, so each takes the one that suits it best and is still free."""
    chosen: dict[Component, _Trial] = {}
    for trial in sorted(trials, key=_Trial.merit, reverse=True):
        is_free = all(other.base.place != trial.base.place for other in chosen.values())
        if trial.component not in chosen and is_free and (trial.targets or trial.is_same_category):
            chosen[trial.component] = trial
    # Against a file that holds only a text encoder, the denoiser is absent, and not the file's remaining tensors.
    is_any_found = any(trial.targets for trial in chosen.values())
    main = chosen.get(MAIN)
    if (
        is_any_found
        and main
        and not main.targets
        and is_for_diffusion(adapter)
        and not is_for_diffusion(main.base.model)
    ):
        del chosen[MAIN]
    return chosen


def _is_one_model_under_two_namings(adapter: Analysis, component: Component, base: Analysis) -> bool:
    if adapter.has_llama_cpp_names != base.has_llama_cpp_names:
        return not is_for_diffusion(base) and not (component is MAIN and is_for_diffusion(adapter))
    # transformers renames some models' layers as it loads them.
    declared = PeftConfig(adapter.checkpoint.adapter_config).model_type
    return declared is not None and declared == base.checkpoint.config.get("model_type")


def is_for_diffusion(model: Analysis) -> bool:
    """An IP-Adapter or an embedding is made for a denoiser, and is none itself."""
    return model.denoises or (model.family is not None and model.family.is_confirmed)
