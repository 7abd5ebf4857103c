"""The way from a card to each model's first file. It never names a folder above the ones in play."""

import os
import re
from collections.abc import Sequence
from urllib.parse import unquote

from tensordoc.analysis.metadata import secrets
from tensordoc.errors import TensordocError
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.sources.local import LocalFile


def publishable_base(link_base: str | None) -> str | None:
    """A card is public, so the address before its links loses any name and password."""
    if link_base is None:
        return None
    address = re.sub(r"(?<=//)[^/?#]*@", "", link_base, count=1)
    if secrets.mask("", address) != address:
        raise TensordocError(
            "--link-base holds what looks like a token, and a card is public. Leave the token out."
        )
    return address


def links_to(checkpoints: Sequence[Checkpoint], readme: str | None, sources: Sequence[str]) -> list[str]:
    firsts = [checkpoint.files[0].source for checkpoint in checkpoints]
    paths = [source.path for source in firsts if isinstance(source, LocalFile)]
    folders = [os.path.abspath(source) for source in sources or ["."] if os.path.isdir(source)]
    card_folder = os.path.dirname(os.path.abspath(readme)) if readme else None
    local = local_links(paths, folders, card_folder, _working_folder())
    return [
        local[source.path] if isinstance(source, LocalFile) else _remote_link(checkpoint)
        for checkpoint, source in zip(checkpoints, firsts, strict=True)
    ]


def local_links(
    paths: Sequence[str], folders: Sequence[str], card_folder: str | None, project: str | None
) -> dict[str, str]:
    """Returns a link for each path.

    No relative path leads to another of Windows' drives, so each drive has its own starting point.
    """
    links: dict[str, str] = {}
    for drive in set(map(_drive, paths)):
        own_paths = [path for path in paths if _drive(path) == drive]
        own_folders = [folder for folder in folders if _drive(folder) == drive]
        home = os.path.commonpath([*own_folders, *map(os.path.dirname, own_paths)])
        if card_folder:
            share_a_project = project and _is_within(home, project) and _is_within(card_folder, project)
            if share_a_project or _is_within(home, card_folder):
                home = card_folder
        links |= {path: os.path.relpath(path, home).replace(os.path.sep, "/") for path in own_paths}
    return links


def _remote_link(checkpoint: Checkpoint) -> str:
    name = checkpoint.files[0].name
    is_on_hub = checkpoint.repository is not None
    return name if is_on_hub else f"{unquote(checkpoint.path.rpartition('/')[0])}/{name}"


def _drive(path: str) -> str:
    return os.path.normcase(os.path.splitdrive(path)[0])


def _is_within(path: str, folder: str) -> bool:
    return _drive(path) == _drive(folder) and os.path.commonpath([folder, path]) == folder


def _working_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None
