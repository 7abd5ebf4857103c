"""What an architecture or its config says of a block's wiring, where the names of its layers leave that open."""

from tensordoc.analysis.metadata.settings import Settings
from tensordoc.knowledge.design_rules import WiringRule

# These settings are true where the norms come first, and false where they follow the sum.
_NORM_FIRST = ("do_stable_layer_norm", "do_layer_norm_before", "normalize_before", "norm_first", "pre_norm")
# Stacks whose path alone tells an architecture in which only the config decides whether a block is parallel.
_MAY_BE_PARALLEL = ("gpt_neox.",)


def convention_of(settings: Settings, stack_path: str) -> WiringRule:
    convention = settings.row.wiring
    flags = [flag for flag in map(settings.config.get, _NORM_FIRST) if isinstance(flag, bool)]
    if flags and not convention.norms:  # BART's configs have such a flag, and its code does not read it.
        convention = convention._replace(norms="before" if flags[0] else "after_sum")
    if (is_parallel := settings.get("use_parallel_residual")) is not None:
        return convention._replace(is_parallel=is_parallel)
    if not settings.model_type and stack_path.startswith(_MAY_BE_PARALLEL):
        return convention._replace(is_parallel=None)
    return convention
