"""Whether an adapter and a base are known to be of different families."""

from typing import Literal, NamedTuple

from tensordoc.adapters.peft import PeftConfig
from tensordoc.analysis import Analysis
from tensordoc.identity.architectures import ARCHITECTURES, Architecture
from tensordoc.identity.families import DECLARING_KEYS, Family, candidates
from tensordoc.identity.family_rules import family_row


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
    made_for, actual = _made_for(adapter), base.design.architecture
    if not made_for or not actual or (made_for.kin or made_for.gguf) == (actual.kin or actual.gguf):
        return None
    # llama.cpp refuses an adapter of another architecture, and PEFT goes by the names alone.
    is_refused = adapter.has_llama_cpp_names or base.has_llama_cpp_names
    return Difference(made_for.name, actual.name, certainty="certain" if is_refused else "declared")


def _block_designs(family: Family) -> set[str]:
    return {family_row(name).blocks_of or name for name in candidates(family.name)}


def _of_families(adapter: Analysis, made_for: Family, actual: Family) -> Difference | None:
    if _block_designs(made_for) & _block_designs(actual):
        return None
    if not made_for.is_confirmed:
        return Difference(made_for.name, actual.name, certainty="declared")
    alike = {name for rule in family_row(made_for.name).rules for name in rule.alike}
    is_certain = any(map(adapter.checkpoint.text, DECLARING_KEYS)) or alike.isdisjoint(candidates(actual.name))
    return Difference(made_for.name, actual.name, certainty="certain" if is_certain else "alike")


def _made_for(adapter: Analysis) -> Architecture | None:
    if adapter.has_llama_cpp_names:
        return adapter.design.architecture
    model_type = PeftConfig(adapter.checkpoint.adapter_config).model_type
    return next((row for row in ARCHITECTURES if model_type in row.configs.split()), None)
