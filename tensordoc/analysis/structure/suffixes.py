"""The last part of a tensor's name, which says what the tensor is to its module."""

import re
from collections.abc import Sequence

from tensordoc.knowledge.algorithms import ALGORITHMS
from tensordoc.knowledge.packings.libraries import TORCHAO_NAME
from tensordoc.knowledge.packings.table import PACKINGS, suffixes_of
from tensordoc.knowledge.tensor_parts import Suffix, Suffixes, labelled, spelled_as
from tensordoc.knowledge.wrappers import PEFT_ROOT


def _tail(name: str) -> str:
    return name.removesuffix(".weight").rpartition(".")[2]


_ORDINARY = {
    **spelled_as("weight", "(W)", "weight", "kernel", "weight_orig"),
    **spelled_as("bias", "(B)"),
    **labelled(dim="Rank"),
    **spelled_as("weight_g", "Weight Magnitude", "weight_g", "parametrizations.weight.original0"),
    **spelled_as("weight_v", "Weight Direction", "weight_v", "parametrizations.weight.original1"),
    **labelled(running_mean="Running Mean", running_var="Running Variance", num_batches_tracked="Batch Count"),
}
# What an importance matrix records about each weight.
STATISTICS = {
    **spelled_as("statistic", "Importance Sums", "weight.in_sum2"),
    **spelled_as("statistic_count", "Importance Counts", "weight.counts"),
    **spelled_as("statistic_sum", "Activation Sums", "weight.in_sum"),
    **spelled_as("statistic_summary", "Activation Statistics", "weight.stats"),
}
ADAPTER_PARTS = {spelling: suffix for row in ALGORITHMS for spelling, suffix in row.suffixes.items()}
_RANK_FIRST_PARTS = {part for row in ALGORITHMS for part in row.widths_from if (part, 0) in row.rank_from}
_RANK_FIRST = tuple(
    f".{spelling}" for spelling, suffix in ADAPTER_PARTS.items() if suffix.part in _RANK_FIRST_PARTS
)
_T_LORA_FACTORS = {
    **spelled_as("q_layer", "T-LoRA Down (W)", "q_layer.weight"),
    **spelled_as("p_layer", "T-LoRA Up (W)", "p_layer.weight"),
}
_BARE_FACTORS = {
    **spelled_as("down", "LoRA Down (W)", "down", "down.weight"),
    **spelled_as("up", "LoRA Up (W)", "up", "up.weight"),
}
_ADAPTER_SETTINGS = labelled(alpha="Alpha", rescale="Rescale", m="Magnitude")
_OF_PACKINGS = {key: suffix for row in PACKINGS if not row.signs for key, suffix in suffixes_of(row).items()}
_SUFFIXES = _ORDINARY | STATISTICS | _OF_PACKINGS | ADAPTER_PARTS
# Models have `down`, `up` and `bias` too. `default` is the adapter's name, which PEFT may leave after a factor's.
_ADAPTER_SIGNS = {*map(_tail, ADAPTER_PARTS), "default"} - {"down", "up", "bias"}
# Other models use these words for learned tensors. They are suffixes only where some name ends in one of the signs.
_IN_COMPANY = (
    *((set(row.signs), suffixes_of(row)) for row in PACKINGS if row.signs),
    (_ADAPTER_SIGNS, _ADAPTER_SETTINGS),
    ({"lambda_layer"}, _T_LORA_FACTORS),
    ({"weight_orig"}, labelled(weight_mask="Pruning Mask", weight_u="Spectral Norm Vector")),
)
# These may be joined to their module by an underscore, as in in_proj_weight. Longest first.
_UNDERSCORED = (
    *("lora.down.weight", "lora.up.weight", "weight_scale_2", "weight_scale", "input_scale", "scale_inv"),
    *("weight", "bias", "blocks", "scales"),
)
_HAS_OWN_DOWN_AND_UP = r"^(?:mlp|ffn?|feed_forward|moe|\w*experts?|\w*adapter|\w*projector)$"
# PEFT's other methods put their own name before each tensor's, and it is their peft_type but for one.
_OTHER_PEFT_PART = (
    "(adamss|adaption|beft|bone|c3a|deft|delora|fourierft|frod|glora|gralora|hira|hra|lily|ln_tuning|miss|osf|paca"
    "|peanut|poly|psoft|pvera|randlora|road|shadow|shira|supertuning|tinylora|trainable_tokens|unilora|vblora|vera"
    "|waveft)_"
)
_PEFT_TYPES = {"adaption": "ADAPTION_PROMPT"}
_LONGEST_SIGN = 32
_MOST_SEGMENTS = 3
_PEFT_ADAPTER_NAME = re.compile(r"(?<=\.lora_[AB])\.[^.]+(?=\.weight$)")
NO_SUFFIX = Suffix("", "")


def suffix_table(names: Sequence[str]) -> Suffixes:
    """Returns the suffixes that hold in a model with these tensors."""
    # Thousands of names end alike, and no sign is longer than this.
    tails = set(map(_tail, {name[-_LONGEST_SIGN:] for name in names}))
    tails |= {f"_{tail.rpartition('_')[2]}" for tail in tails if tail.startswith("_")}  # torchao's _weight_qdata
    table = dict(_SUFFIXES)
    for signs, suffixes in _IN_COMPANY:
        if not tails.isdisjoint(signs):
            table |= suffixes
    if {"down", "up"} <= tails and _has_bare_factors(names):
        table |= _BARE_FACTORS | _ADAPTER_SETTINGS
    if all(name.startswith(PEFT_ROOT) for name in names):
        table |= _other_peft_suffixes(names)
    return table


def has_rank_first(name: str) -> bool:
    """Tells whether a tensor is an adapter's matrix of rank x inputs, as lora_A is."""
    return _PEFT_ADAPTER_NAME.sub("", name).endswith(_RANK_FIRST)


def peft_type_of(part: str) -> str | None:
    """Returns the PEFT method that a part belongs to, among those that are known by name alone."""
    found = re.match(_OTHER_PEFT_PART, part)
    return _PEFT_TYPES.get(found[1], found[1].upper()) if found else None


def _other_peft_suffixes(names: Sequence[str]) -> Suffixes:
    endings = (re.search(rf"\.({_OTHER_PEFT_PART}\w+(?:\.\w+){{0,2}})$", name[-200:]) for name in names)
    suffixes = {}
    for spelling, method in {found.groups() for found in endings if found}:
        words = re.split(r"[._]", spelling.removeprefix(f"{method}_").removesuffix(".weight"))
        suffixes[spelling] = Suffix(
            spelling, " ".join([method.upper().replace("_", " "), *map(str.capitalize, words)])
        )
    return suffixes


def _has_bare_factors(names: Sequence[str]) -> bool:
    """In XLabs' and Control-LoRA's files, `down` and `up` are a LoRA's factors and not layers of a model."""
    present = set(names)
    if "lora_controlnet" in present:
        return True
    holders = [name.rpartition(".down")[0] for name in names if name.endswith((".down", ".down.weight"))]
    factored = [
        holder
        for holder in holders
        if not re.search(_HAS_OWN_DOWN_AND_UP, _tail(holder)) and f"{holder}.down.bias" not in present
    ]
    other_layers = sum(name.endswith(".weight") and _tail(name) not in ("down", "up") for name in names)
    return len(factored) > other_layers


def split_suffix(name: str, table: Suffixes) -> tuple[str, Suffix]:
    """`mlp.up_proj.lora_A.weight` is the `down` part of the module `mlp.up_proj`."""
    if "_qdata" in table and (field := re.fullmatch(TORCHAO_NAME, name)):
        holder, parameter, spelling = field.groups()
        return holder.rstrip(".") if parameter == "weight" else holder + parameter, table[spelling]
    plain = _PEFT_ADAPTER_NAME.sub("", name) if ".lora_" in name else name
    segments = plain.split(".")
    for start in range(max(len(segments) - _MOST_SEGMENTS, 0), len(segments)):
        ending = ".".join(segments[start:])
        if ending in table:
            return ".".join(segments[:start]), table[ending]
        if ending.endswith(_UNDERSCORED):
            for spelling in _UNDERSCORED:
                if ending.endswith(f"_{spelling}") and spelling.count(".") == ending.count("."):
                    return plain[: -len(spelling) - 1], table[spelling]
    return name, NO_SUFFIX
