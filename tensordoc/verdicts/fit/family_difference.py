"""Whether an adapter and a base are known to be of different families."""

from typing import NamedTuple

from tensordoc.analysis.adapters.peft_config import PeftConfig
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.identity.family import Family
from tensordoc.knowledge.architectures import ARCHITECTURES, Architecture
from tensordoc.knowledge.families import family_row


class FamilyDifference(NamedTuple):
    made_for: str
    base: str
    is_certain: bool  # Otherwise only the adapter's metadata says so.

    def __str__(self) -> str:
        return f"made for {self.made_for}, and this model is {self.base}"


def difference_between(adapter: Analysis, base: Analysis) -> FamilyDifference | None:
    if adapter.family and base.family:
        return _of_families(adapter.family, base.family)
    made_for, actual = _made_for(adapter), base.design.architecture
    if not made_for or not actual or (made_for.kin or made_for.gguf) == (actual.kin or actual.gguf):
        return None
    # llama.cpp refuses an adapter of another architecture, and PEFT goes by the names alone.
    is_refused = adapter.has_llama_cpp_names or base.has_llama_cpp_names
    return FamilyDifference(made_for.name, actual.name, is_certain=is_refused)


def _block_designs(family: Family) -> set[str]:
    return {family_row(name).blocks_of or name for name in family.possible}


def _of_families(made_for: Family, actual: Family) -> FamilyDifference | None:
    if _block_designs(made_for) & _block_designs(actual):
        return None
    return FamilyDifference(made_for.name, actual.name, is_certain=made_for.is_confirmed)


def _made_for(adapter: Analysis) -> Architecture | None:
    if adapter.has_llama_cpp_names:
        return adapter.design.architecture
    model_type = PeftConfig(adapter.checkpoint.adapter_config).model_type
    return next((row for row in ARCHITECTURES if row.gguf and model_type in row.configs.split()), None)
