"""What a file may declare. Each figure is checked before anything of that size is allocated."""

from typing import NamedTuple

from tensordoc.errors import TensordocError


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, declared: int) -> None:
        if declared > self.most:
            amount = f"{declared:,}" if declared < 2**64 else "over 2^64"
            raise TensordocError(
                f"it declares {amount} {self.unit}, past the limit of {self.most:,}. "
                "It is probably damaged: download it again."
            )


JSON_BYTES = Limit(100_000_000, "bytes of JSON")
GGUF_HEADER_BYTES = Limit(512 * 2**20, "bytes of GGUF header")
TENSORS = Limit(1_000_000, "tensors")
METADATA_KEYS = Limit(100_000, "metadata keys")
SHARDS = Limit(10_000, "shards")
NAME_LENGTH = Limit(4096, "characters in a tensor's name")
DIMENSIONS = Limit(16, "dimensions in a tensor")
ELEMENTS = Limit(2**63 - 1, "elements in a tensor")
ARRAY_NESTING = Limit(16, "levels of nested arrays")
METADATA_JSON_DEPTH = 64
TINY_BELOW = 10  # elements; smaller tensors have their values read and shown
