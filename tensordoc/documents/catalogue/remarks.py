"""The sentences that sum up the rows. A page filters its table by those that count some."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tensordoc import wording
from tensordoc.options import Options
from tensordoc.verdicts.inventory.rows import ModelRow

_COUNTS: dict[str, Callable[[ModelRow], object]] = {
    "unreadable": lambda row: row.status == "unreadable",
    "damaged": lambda row: row.status == "warning" and row.is_damaged,
    "warned": lambda row: row.status == "warning" and not row.is_damaged,
    "copy": lambda row: row.copied_bytes,
    "linked": lambda row: row.is_linked,
    "unhashed": lambda row: any(file.sha256 is None for file in row.files),
    "orphan": lambda row: row.has_base is False,
    "fits": lambda row: row.fits,
    "partly": lambda row: row.cpu_moe_layers,
}
_FAULTS = {"unreadable": "Unreadable", "damaged": "Damaged", "warned": "With a warning"}


class Remark(NamedTuple):
    opening: str
    rest: str = ""
    counted: str = ""  # the key of the count that its opening gives

    @property
    def text(self) -> str:
        return self.opening + self.rest


def counts_of(row: ModelRow) -> list[str]:
    """Returns the keys of the counts that this row is in."""
    return [key for key, holds in _COUNTS.items() if holds(row)]


def remarks_on(rows: Sequence[ModelRow], options: Options, hashing: str) -> Iterator[Remark]:
    """`hashing` is what this reader would type to get hashes."""
    found = {key: list(filter(holds, rows)) for key, holds in _COUNTS.items()}
    for key, fault in _FAULTS.items():
        if names := [row.name for row in found[key]]:
            yield Remark(f"{fault}: {wording.counted(len(names), 'model')}", f" ({wording.some(names)}).", key)
    if copies := found["copy"]:
        likely = "" if options.hash else "likely "
        count = wording.counted(len(copies), f"{likely}copy", f"{likely}copies")
        evidence = "SHA-256 and configs" if options.hash else "Size, header, configs and a sample of each tensor"
        size = wording.size(sum(row.copied_bytes for row in copies))
        yield Remark(f"{count}: {size}.", f" {evidence} agree.", "copy")
        if not options.hash:
            yield Remark(f"Prove it with `{hashing}` before you delete one.")
    if linked := len(found["linked"]):
        yield Remark(f"Linked: {wording.counted(linked, 'model')}.", " Shared files count once.", "linked")
    if unhashed := len(found["unhashed"]):
        yield Remark(f"Not hashed: {wording.counted(unhashed, 'model')}.", " Their copies are unknown.", "unhashed")
    if orphans := len(found["orphan"]):
        yield Remark(f"No base was found here for {wording.counted(orphans, 'adapter')}.", "", "orphan")
    if options.budget:
        yield Remark(
            f"Estimated to fit in {wording.size(options.budget)}: {len(found['fits']):,}.",
            " Language models count their cache. The rest count only their own weights.",
            "fits" if found["fits"] else "",
        )
    if partly := len(found["partly"]):
        yield Remark(
            f"Another {partly:,} would fit",
            " if llama.cpp left some experts in system memory (--n-cpu-moe).",
            "partly",
        )
