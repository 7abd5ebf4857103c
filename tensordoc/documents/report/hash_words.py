"""How a file's hash is written, in a report and in the catalogue."""

from tensordoc.weights.hashes import Hash

_AUTO_V2_DIGITS = 10


def hash_in_words(found: Hash) -> str:
    """Civitai knows a file by the first digits of its SHA-256, in capitals, and calls them AutoV2."""
    if found.sha256 is None:
        return f"unknown: {found.why_unknown}"
    return f"{found.sha256} (AutoV2 {found.sha256[:_AUTO_V2_DIGITS].upper()})"
