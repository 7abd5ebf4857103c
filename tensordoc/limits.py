"""What a file may declare. Each figure is checked before anything of that size is allocated."""

from typing import NamedTuple

from tensordoc.errors import TensordocError

# A size that a header declares is most likely wrong. One that was counted while reading may well be real.
_ADVICE = {
    "declares": "It is probably damaged: download it again.",
    "has at least": "It is damaged, or holds more than tensordoc reads. If it loads, save the weights alone.",
}


class Limit(NamedTuple):
    most: int
    unit: str
    verb: str = "declares"

    def check(self, declared: int) -> None:
        if declared > self.most:
            amount = f"{declared:,}" if declared < 2**64 else "over 2^64"
            raise TensordocError(
                f"it {self.verb} {amount} {self.unit}, past the limit of {self.most:,}. {_ADVICE[self.verb]}"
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
ZIP_DIRECTORY_BYTES = Limit(32 * 2**20, "bytes of zip directory")
PICKLE_BYTES = Limit(64 * 2**20, "bytes of pickle", "has at least")
PICKLE_OPCODES = Limit(4_000_000, "pickle opcodes", "has at least")
PICKLE_NESTING = Limit(200, "levels of nested values", "has at least")
PICKLE_STACK = Limit(250_000, "values waiting on the pickle's stack", "has at least")
PICKLE_REPEATS = Limit(50_000, "tensors repeated by shared references", "has at least")
PICKLE_IMPORTS = Limit(10_000, "imports", "has at least")
PICKLE_TEXT = Limit(64 * 2**20, "characters of names and metadata", "has at least")
PROTOBUF_NESTING = Limit(100, "levels of nested protobuf messages", "has at least")
PROTOBUF_FIELDS = Limit(5_000_000, "protobuf fields", "has at least")
MESSAGE_FIELDS = Limit(300_000, "fields in one protobuf message", "has at least")
GRAPH_NODES = Limit(500_000, "nodes", "has at least")
PROTOBUF_TEXT = Limit(64 * 2**20, "bytes of names and metadata", "has at least")
METADATA_JSON_DEPTH = 64
TINY_BELOW = 10  # elements; smaller tensors have their values read and shown
