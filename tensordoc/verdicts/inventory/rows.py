"""What the catalogue knows of one model."""

from typing import Any, Literal, NamedTuple

Status = Literal["ok", "warning", "unreadable"]
_SCHEMA = 1
_IN_JSON = (
    *("name", "path", "format", "kind", "architecture", "base_family", "parameters", "quantisation", "bytes"),
    *("same_as", "status", "message", "is_linked", "copied_bytes", "algorithm", "ranks", "trigger_words"),
    *("triggers_are_declared", "declared_base", "has_base", "fits", "cpu_moe_layers", "task"),
)


class Blob(NamedTuple):
    """A blob is a file on the disk. All the links to one file give equal blobs."""

    device: int
    inode: int | str  # or else its real path
    bytes: int


class ListedFile(NamedTuple):
    name: str
    bytes: int
    sha256: str | None
    why_unknown: str


class ModelRow(NamedTuple):
    """A field is None where its value is unknown or does not apply."""

    name: str = ""
    path: str = ""
    location: str = ""  # from the place that was searched, so safe to publish
    blobs: tuple[Blob, ...] = ()
    files: tuple[ListedFile, ...] = ()  # with --hash
    summary: str = ""  # where a page will show it
    status: Status = "ok"
    message: str | None = None
    format: str | None = None
    kind: str | None = None
    purpose: str | None = None  # reranker
    task: str | None = None
    architecture: str | None = None
    base_family: str | None = None
    possible_families: tuple[str, ...] = ()  # of an adapter, the commonest first
    group: str = ""  # the title of the rows that it stands with
    is_base: bool = False  # adapters of its family could go with it
    own_names: tuple[str, ...] = ()  # of a base, from its metadata; only ever compared
    parameters: int | None = None
    quantisation: str | None = None
    weight_bytes: int = 0
    needed_bytes: int | None = None  # of memory, where a budget was given
    fits: bool | None = None
    cpu_moe_layers: int | None = None  # the --n-cpu-moe with which a mixture of experts fits
    algorithm: str | None = None
    ranks: tuple[int, ...] = ()
    trigger_words: tuple[str, ...] = ()
    triggers_are_declared: bool = False  # and not just the commonest tags of its captions
    declared_base: str | None = None
    has_base: bool | None = None
    likely_base: str | None = None  # the name of a row whose metadata alone says that it is the declared base
    saved_at: str | None = None  # step 500, with a loss of 1.25
    thumbnail_length: int = 0
    same_as: str | None = None  # the path of an earlier row
    same_as_name: str | None = None
    same_weights_as: str | None = None  # the name of an earlier row whose configs do not agree with its own
    is_linked: bool = False  # its files are those of an earlier row, so it takes no space of its own
    copied_bytes: int = 0
    is_damaged: bool = False  # Its warning is that some of its weights are missing or misplaced.

    @property
    def bytes(self) -> int:
        return sum(blob.bytes for blob in self.blobs)

    @property
    def keywords(self) -> list[str]:
        """`--match` and the page's filter find the row by these words."""
        fields = (self.name, self.location, self.format, self.kind, self.architecture, self.base_family, self.group)
        others = (self.purpose, self.task, self.quantisation, self.algorithm, *self.trigger_words)
        faults = (self.is_damaged or self.status == "unreadable") and "damaged"
        return [text.lower() for text in (*fields, *others, faults) if text]

    @property
    def hashes(self) -> tuple[str, ...]:
        """Returns the SHA-256 of each of its files, or nothing unless all of them are known."""
        known = tuple(file.sha256 for file in self.files if file.sha256)
        return known if len(known) == len(self.files) else ()

    def to_dict(self) -> dict[str, Any]:
        """Returns a line of `tensordoc list --json`."""
        values = {key: getattr(self, key) for key in _IN_JSON}
        files = [{"name": file.name, "bytes": file.bytes, "sha256": file.sha256} for file in self.files]
        values["files"] = files or None
        return {"schema": _SCHEMA, **values, "ranks": list(self.ranks), "trigger_words": list(self.trigger_words)}
