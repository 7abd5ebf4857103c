"""What git gives to an external diff driver: a path, and then a file, a hash and a mode for each version."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.loading.alone import load_alone
from tensordoc.reading.sources.local import LocalFile

_MODE = re.compile(r"[0-7]{6}|\.")
_ABSENT, _LINK = ".", "120000"  # modes
_ONE_FILE = "git compares one file at a time."
_OTHER_FILES = ("missing_shard", "missing_data")  # the warnings that every file of a model in several would get


class Version(NamedTuple):
    side: str  # a or b
    path: str  # in the repository
    file: str  # often a temporary one
    mode: str

    @property
    def name(self) -> str:
        """Returns the name as git shows it, with its side before its path."""
        return f"{self.side}/{self.path}"

    def read(self) -> Checkpoint:
        """Reads the file without its config or its other shards, since git gives an old version none."""
        try:
            if self.mode == _LINK:
                raise TensordocError("it is a symbolic link, and git keeps only the path that it leads to.")
            model = load_alone(os.path.basename(self.name), LocalFile(self.file), _ONE_FILE)
        except TensordocError as error:
            raise TensordocError(error.cause, path=self.name) from error
        return model._replace(
            path=self.name,
            files=(model.files[0]._replace(name=self.path), *model.files[1:]),
            warnings=tuple(warning for warning in model.warnings if warning.code not in _OTHER_FILES),
        )


class GitChange(NamedTuple):
    path: str
    before: Version | None  # Neither is there while a merge is unresolved.
    after: Version | None

    @property
    def heading(self) -> str:
        if self.before and self.after:
            modes = (
                f" (mode {self.before.mode} to {self.after.mode})" if self.before.mode != self.after.mode else ""
            )
            return f"diff --tensordoc {self.before.name} {self.after.name}{modes}"
        return f"{'Added' if self.after else 'Deleted' if self.before else 'Unmerged'}: {self.path}"


def split_arguments(command_line: Sequence[str]) -> tuple[list[str], GitChange | None]:
    """Returns the user's options, and the change that git's arguments describe.

    git's come last. They are found by counting, because a path may begin with a dash or hold a wildcard.
    """
    # A second path is followed by a message, unless git has nothing to say, as when only the modes differ.
    for count in (9, 8, 7):
        given = command_line[-count:]
        if len(given) == count and _MODE.fullmatch(given[3]) and _MODE.fullmatch(given[6]):
            path, old_file, _, old_mode, new_file, _, new_mode, *renaming = given
            new_path = renaming[0] if renaming else path
            before = Version("a", path, old_file, old_mode) if old_mode != _ABSENT else None
            after = Version("b", new_path, new_file, new_mode) if new_mode != _ABSENT else None
            return list(command_line[:-count]), GitChange(path, before, after)
    if "GIT_DIFF_PATH_COUNTER" in os.environ:  # For an unmerged file, git gives only the path.
        return list(command_line[:-1]), GitChange(command_line[-1], None, None)
    return list(command_line), None
