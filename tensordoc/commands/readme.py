"""The file that holds a card: whether it may be written, the options that it remembers, and updating it."""

import argparse
import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tensordoc.commands import console, delivery
from tensordoc.commands.files import descriptor_named, is_special, write_atomically
from tensordoc.commands.protection import refuse_to_replace_a_model
from tensordoc.documents.card import remembered
from tensordoc.documents.card.markers import section_of, with_section
from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.sources.local import LocalFile
from tensordoc.render.escaping import block


def check_readme(readme: str, inputs: Sequence[str], checkpoints: Sequence[Checkpoint]) -> None:
    if descriptor_named(readme) is not None or is_special(readme):
        raise TensordocError(f"{readme}: a card must be a regular file. To print the section, leave out --readme.")
    refuse_to_replace_a_model(readme, inputs, checkpoints)
    _refuse_a_stray_link(readme)
    delivery.refuse_another_format(readme, "A card is Markdown, so name a .md file.")


def _refuse_a_stray_link(readme: str) -> None:
    """A repository's author chooses where its README leads, and could have us print or change any file."""
    if not os.path.islink(readme):
        return
    target = remembered.open_way_to(readme, os.path.dirname(readme))
    if target is None or target.suffix.lower() not in (".md", os.path.splitext(readme)[1].lower()):
        raise TensordocError(
            f"{readme}: it is a link that leaves its folder, or leads to a hidden file or to one that is no card. "
            "If you mean that file, name it with --readme."
        )


def options_in(readme: str, arguments: argparse.Namespace) -> Mapping[str, Any]:
    with _naming(readme):
        return remembered.recall(section_of(_read(readme)), vars(arguments), readme)


@contextmanager
def _naming(readme: str) -> Iterator[None]:
    try:
        yield
    except TensordocError as error:
        raise TensordocError(f"{readme}: {error}") from error


def _read(readme: str) -> str:
    stored = b""
    if os.path.exists(target := os.path.realpath(readme)):
        source = LocalFile(target)
        stored = source.read(0, source.size)
    if b"\0" in stored[:4096]:
        raise TensordocError("it is not UTF-8 text. Save it as UTF-8.")
    return stored.decode("utf-8", "surrogateescape")  # Bytes that are not UTF-8 survive as they are.


def update_readme(readme: str, section: str, arguments: argparse.Namespace) -> bool:
    """Returns whether the file was stale."""
    comment, left_out = remembered.comment_for(vars(arguments), readme)
    with _naming(readme):
        old = _read(readme)
        # --check judges what a reader sees, so a card that has no comment yet is not stale for that.
        if arguments.check:
            comment = remembered.comment_in(section_of(old))
        new = with_section(old, comment + section)
    if new != old and arguments.check:
        lines = difflib.unified_diff(
            old.splitlines(), new.splitlines(), readme, f"{readme} (up to date)", lineterm=""
        )
        console.write(block("\n".join(lines)) + "\n")
        console.say(f"{readme} is stale. Run the same command without --check.")
    elif new != old:
        write_atomically(readme, new.encode("utf-8", "surrogateescape"))
        console.say(f"updated {readme}")
        for sentence in left_out:
            console.say(sentence)
    return new != old
