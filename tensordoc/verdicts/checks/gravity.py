"""What a file's warnings mean for someone who wants to run it."""

from collections.abc import Iterable

from tensordoc.model import Finding

_DAMAGE = ("truncated", "missing_shard", "missing_data", "joined_files", "overlap", "size_mismatch")
# With these, a loader refuses the model or runs it with untrained weights.
_REFUSALS = (
    *("not_gathered", "wrapped_names", "unmerged_adapter", "missing_blocks", "extra_blocks", "missing_tensor"),
    *("missing_head", "missing_tower", "width_mismatch", "vocabulary_mismatch", "heads_mismatch", "type_clash"),
    *(
        "feed_forward_mismatch",
        "experts_mismatch",
        "quantization_mismatch",
        "missing_scales",
        "token_count_mismatch",
    ),
)
# These are the warnings with which a file still loads.
_HARMLESS = ("secret", "no_pre_tokenizer", "special_token_outside")


def is_damaged(warnings: Iterable[Finding]) -> bool:
    return any(warning.code in _DAMAGE for warning in warnings)


def is_refused(warnings: Iterable[Finding]) -> bool:
    return any(warning.code in _REFUSALS for warning in warnings)


def obstacles(warnings: Iterable[Finding]) -> list[Finding]:
    """Returns the warnings for which a file gets no command to run it."""
    return [warning for warning in warnings if warning.code not in _HARMLESS]


def may_not_load(warnings: Iterable[Finding]) -> bool:
    return bool(obstacles(warnings))
