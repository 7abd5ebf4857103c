"""What a file's warnings mean for someone who wants to run it."""

from collections.abc import Iterable

from tensordoc.model import Finding

_DAMAGE = ("truncated", "missing_shard", "missing_data", "joined_files", "overlap", "size_mismatch")
# These are the warnings with which a file still loads.
_HARMLESS = ("secret", "no_pre_tokenizer", "special_token_outside")


def is_damaged(warnings: Iterable[Finding]) -> bool:
    return any(warning.code in _DAMAGE for warning in warnings)


def may_not_load(warnings: Iterable[Finding]) -> bool:
    return any(warning.code not in _HARMLESS for warning in warnings)
