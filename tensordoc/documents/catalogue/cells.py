"""How a row's values are worded, and how they are fitted to a terminal."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from tensordoc import wording
from tensordoc.analysis.adapters.adapter import TEXTUAL_INVERSION
from tensordoc.documents.report.hash_words import hash_in_words
from tensordoc.reading.formats.table import EXTENSIONS
from tensordoc.render.escaping import one_line
from tensordoc.render.tables import display_width
from tensordoc.verdicts.inventory.rows import ModelRow
from tensordoc.verdicts.inventory.stores import SearchPlace
from tensordoc.weights.hashes import Hash

_SHORT_KINDS = {"multimodal projector": "projector", "importance matrix": "imatrix", TEXTUAL_INVERSION: "embedding"}
_WIDEST_CELL, _NARROWEST_NAME = 14, 12
_LONGEST_EXTENSION = max(EXTENSIONS, key=len)  # The others take little room.
_TO_THE_RIGHT = ("Params", "Size")
_SNAPSHOT = r"(?:models--[^/]+/)?snapshots/[0-9a-f]{40}(?:/|$)"
_HASH = r"([0-9a-f]{7})[0-9a-f]{33,}"


def rank(row: ModelRow) -> str:
    return f"{row.ranks[0]}-{row.ranks[-1]}" if len(row.ranks) > 1 else "".join(map(str, row.ranks))


def kind(row: ModelRow) -> str:
    return row.algorithm or row.purpose or row.kind or "unknown"


def short_location(row: ModelRow) -> str:
    """Drops the folders that the Hugging Face cache adds, and keeps only the start of any other hash."""
    return short_hashes(re.sub(_SNAPSHOT, "…/", row.location))


def short_hashes(text: str) -> str:
    return re.sub(_HASH, r"\1…", text)


def triggers(row: ModelRow) -> str:
    words = ", ".join(row.trigger_words)
    return words if row.triggers_are_declared or not words else f"{words} (likely)"


def notes(row: ModelRow) -> Iterator[str]:
    if row.message:
        yield f"{row.status.capitalize()}: {row.message}"
    if row.saved_at:
        yield f"Saved at {row.saved_at}."
    if len(row.possible_families) > 1 and row.group != row.base_family:
        yield f"It is for {row.base_family}: its tensors do not tell which."
    if row.likely_base:
        yield f"Its base is likely {row.likely_base}, going by the name in that model's metadata."
    if row.same_weights_as:
        has = "Has" if row.hashes else "Likely has"
        weights = "Shares its weights with" if row.is_linked else f"{has} the weights of"
        yield f"{weights} {row.same_weights_as}, but their configs do not match."
    elif row.is_linked:
        yield f"Shares its files with {row.same_as_name}."
    elif row.same_as:
        copy = "A copy" if row.hashes else "Likely a copy"
        yield f"{copy} of {row.same_as_name}, taking {wording.size(row.copied_bytes)}."


def hashes(row: ModelRow) -> list[str]:
    names = [f"{file.name}: " if len(row.files) > 1 else "" for file in row.files]
    found = (Hash(file.sha256, file.why_unknown) for file in row.files)
    return [name + hash_in_words(each) for name, each in zip(names, found, strict=True)]


def labelled_path(place: SearchPlace) -> str:
    if place.path.rstrip("/").endswith(place.label):
        return place.path
    label = place.label if place.exists else f"{place.label}, not there"
    return f"{place.path} ({label})"


class TextTable:
    """The columns line up across all the groups. The name takes the room that the others leave."""

    def __init__(self, rows: Sequence[ModelRow], width: int, has_budget: bool) -> None:
        self._headings = ["Name", "Kind", "Params", "Quant", "Size", *(["Fits"] if has_budget else [])]
        columns = zip(self._headings, *map(self._cells, rows), strict=True)
        longest_name, *others = (max(map(display_width, column)) for column in columns)
        others = [min(length, _WIDEST_CELL) for length in others]
        room = width - sum(others) - 2 * len(self._headings)
        self._widths = [min(longest_name, max(room, _NARROWEST_NAME)), *others]
        self.heading = self._line(self._headings)
        self._uses = Counter(map(self._fitted_name, rows))

    def line(self, row: ModelRow) -> str:
        return self._line([self._fitted_name(row), *self._cells(row)[1:]])

    def is_ambiguous(self, row: ModelRow) -> bool:
        """A row is ambiguous if its name, once cut to fit, is the same as another row's."""
        return self._uses[self._fitted_name(row)] > 1

    def _fitted_name(self, row: ModelRow) -> str:
        name = one_line(row.name)
        if display_width(name) > self._widths[0]:
            name = name.removesuffix(_LONGEST_EXTENSION)
        return _elided(name, self._widths[0])

    def _cells(self, row: ModelRow) -> list[str]:
        what = _SHORT_KINDS.get(kind(row), kind(row))
        texts = [
            row.name,
            f"{what} r{rank(row)}" if row.ranks else what,
            wording.short(row.parameters),
            (row.quantisation or "unknown").partition(",")[0],
            wording.size(row.bytes),
            wording.fits(row.fits, row.cpu_moe_layers),
        ]
        return [one_line(text) for text in texts[: len(self._headings)]]

    def _line(self, cells: list[str]) -> str:
        padded = []
        for heading, text, width in zip(self._headings, cells, self._widths, strict=True):
            text = _elided(text, width)
            padding = " " * (width - display_width(text))
            padded.append(padding + text if heading in _TO_THE_RIGHT else text + padding)
        return "  ".join(padded).rstrip()


def folded(text: str, width: int) -> list[str]:
    """Returns lines of at most this many columns, even where a word is longer or its characters are wide."""
    width = max(width, _NARROWEST_NAME)
    lines = [""]
    for word in re.findall(r"\S+", one_line(text)):
        if display_width(joined := f"{lines[-1]} {word}".lstrip()) <= width:
            lines[-1] = joined
            continue
        while word:
            lines.append(_start_of(word, width))
            word = word[len(lines[-1]) :]
    return list(filter(None, lines))


def _start_of(text: str, width: int) -> str:
    start = text[:width]
    while display_width(start) > width:
        start = start[:-1]
    return start


def _elided(text: str, width: int) -> str:
    """Cuts the text in the middle, since versions and quantisations come last."""
    if display_width(text) <= width:
        return text
    end = _start_of(text[::-1], (width - 1) // 2)[::-1]
    return f"{_start_of(text, width - 1 - display_width(end))}…{end}"
