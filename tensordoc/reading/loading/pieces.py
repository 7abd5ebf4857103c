"""Files that were cut into pieces to get past a limit on uploads. Unlike a shard, a piece is no whole file."""

import re
from typing import NamedTuple

from tensordoc.errors import TensordocError
from tensordoc.reading.formats.header import Header
from tensordoc.reading.formats.recognise import format_of
from tensordoc.reading.formats.table import EXTENSIONS, any_of
from tensordoc.reading.sources.base import Folder, Source

# The groups are the whole file's name, what leads up to the piece's mark, the mark, and what follows it.
_PIECE_NAMES = (
    r"(.+)(\.part)([0-9]{1,2})(of[0-9]{1,2})",
    r"(.+)([-.]split-)([a-z]{1,2})()",
    rf"(.+{any_of(EXTENSIONS)})([-._]part[-._]?)(a[a-z]|[0-9]{{1,3}})()",
    rf"(.+{any_of(EXTENSIONS)})([-._])(a[a-z]|0[0-9]{{1,2}})()",  # wget names a second copy .1
)
_FAILED_DOWNLOAD = rb"(?i)\Z|version https://git-lfs|# xet version|\s*<(?:!doctype|html|\?xml)"
_MOST_NAMED = 4


class FilePiece(NamedTuple):
    whole: str
    before: str  # its mark
    mark: str  # 1, 001, a or aa
    after: str

    @property
    def is_first(self) -> bool:
        return self.mark.lstrip("0") in ("", "1", "a", "aa")

    def named(self, mark: str) -> str:
        return self.before + mark + self.after

    @property
    def next_name(self) -> str:
        if self.mark.isdecimal():
            return self.named(f"{int(self.mark) + 1:0{len(self.mark)}}")
        return self.named(self.mark[:-1] + chr(ord(self.mark[-1]) + 1))


def as_piece(name: str) -> FilePiece | None:
    for pattern in _PIECE_NAMES:
        if found := re.fullmatch(pattern, name.rpartition("/")[2]):
            return FilePiece(whole=found[1], before=found[1] + found[2], mark=found[3], after=found[4])
    return None


def advise(folder: Folder, name: str, header: Header) -> Header:
    """A first piece is cut short on purpose, and downloading it again would not help."""
    piece = as_piece(name)
    if piece is None or not piece.is_first:
        return header
    message = f"This is only the first piece of a file, and the rest of its weights begin in {piece.next_name}."
    warnings = [
        warning._replace(message=f"{message} {_how_to_join(folder, name, piece)}")
        if warning.code == "truncated"
        else warning
        for warning in header.warnings
    ]
    return header._replace(warnings=warnings)


def explain(folder: Folder, name: str, error: TensordocError, source: Source) -> TensordocError:
    """Returns an error that says so if the file is a piece, and otherwise the error that was given."""
    piece = as_piece(name)
    if piece is None or re.match(_FAILED_DOWNLOAD, source.read(0, 64)):
        return error
    if format_of(source):
        cause = f"this is only the first piece of a file, which goes on in {piece.next_name}."
    elif piece.is_first and not _has_earlier(folder, name, piece):
        return error
    else:
        cause = "this is a later piece of a file, and only the first has a header."
    return TensordocError(f"{cause} {_how_to_join(folder, name, piece)}")


def _has_earlier(folder: Folder, name: str, piece: FilePiece) -> bool:
    """Some tools number the pieces from 0, so piece 1 need not be the first."""
    zeroth = name[: name.rfind("/") + 1] + piece.named("0" * len(piece.mark))
    return zeroth != name and zeroth in (folder.beside(name) or ())


def _how_to_join(folder: Folder, name: str, piece: FilePiece) -> str:
    import shlex

    def quoted(text: str) -> str:
        return shlex.quote(f"./{text}" if text.startswith("-") else text)

    if piece.after:
        numbers = range(1, int(piece.after.removeprefix("of")) + 1)
        names = [piece.named(f"{number:0{len(piece.mark) if piece.mark[0] == '0' else 1}}") for number in numbers]
    else:
        beside = (as_piece(other) for other in folder.beside(name) or ())
        marks = [other.mark for other in beside if other and other.before == piece.before]
        names = [piece.named(mark) for mark in sorted(marks, key=lambda mark: (len(mark), mark))]
    # The shell puts 10 before 2.
    is_in_shells_order = names == sorted(names)
    is_listed = 1 < len(names) <= _MOST_NAMED or not is_in_shells_order
    pieces = " ".join(map(quoted, names)) if is_listed else f"{quoted(piece.before)}*"
    return f"Download all the pieces and join them in order: cat {pieces} > {quoted(piece.whole)}"
