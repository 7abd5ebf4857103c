"""Whether an adapter and a base are known to be of different families."""

from typing import Literal, NamedTuple

from tensordoc.adapters.peft import PeftConfig
from tensordoc.analysis import Analysis
from tensordoc.identity.architectures import ARCHITECTURES, Architecture, architecture_of
from tensordoc.identity.families import Family, candidates
from tensordoc.identity.family_rules import RULES
from tensordoc.metadata.settings import Settings

# Families that share their blocks, so that only the shapes can part them.
_KIN = (
    {"SD3", "SD3.5 Medium", "SD3.5 Large"},
    {"Flux.1", "Chroma"},
    {"LTX-Video", "LTX-Video 13B"},
    {"HunyuanVideo", "FramePack"},
    {"Anima", "Cosmos"},
)
_DECLARING_KEYS = ("ss_base_model_version", "modelspec.architecture")


class Difference(NamedTuple):
    made_for: str
    base: str
    # "declared": only the adapter's metadata says so. "alike": its tensors could be the base's family's too.
    certainty: Literal["certain", "declared", "alike"]

    def __str__(self) -> str:
        return f"made for {self.made_for}, and this model is {self.base}"


def difference_between(adapter: Analysis, base: Analysis) -> Difference | None:
    if adapter.family and base.family:
        return _of_families(adapter, adapter.family, base.family)
    made_for, actual = _made_for(adapter), architecture_of(Settings(base.checkpoint))
    if not made_for or not actual or (made_for.kin or made_for.gguf) == (actual.kin or actual.gguf):
        return None
    # llama.cpp refuses an adapter of another architecture, and PEFT goes by the names alone.
    is_refused = adapter.has_llama_cpp_names or base.has_llama_cpp_names
    return Difference(made_for.name, actual.name, certainty="certain" if is_refused else "declared")


def _are_kin(first: str, second: str) -> bool:
    return first == second or any({first, second} <= kin for kin in _KIN)


def _of_families(adapter: Analysis, made_for: Family, actual: Family) -> Difference | None:
    own, others = candidates(made_for.name), candidates(actual.name)
    if any(_are_kin(name, other) for name in own for other in others):
        return None
    if not made_for.is_confirmed:
        return Difference(made_for.name, actual.name, certainty="declared")
    alike = {name for rule in RULES if rule.name == made_for.name for name in rule.alike}
    is_declared = any(map(adapter.checkpoint.text, _DECLARING_KEYS))
    is_certain = is_declared or alike.isdisjoint(others)
    return Difference(made_for.name, actual.name, certainty="certain" if is_certain else "alike")


def _made_for(adapter: Analysis) -> Architecture | None:
    if adapter.has_llama_cpp_names:
        return architecture_of(Settings(adapter.checkpoint))
    model_type = PeftConfig(adapter.checkpoint.adapter_config).model_type
    return next((row for row in ARCHITECTURES if model_type in row.configs.split()), None)
