"""Where a card's files are published, and the command that fetches each."""

import glob
import json
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from tensordoc.documents.card.entries import CardEntry
from tensordoc.documents.report.report import examination_of
from tensordoc.errors import TensordocError
from tensordoc.reading.sources.base import SHARD_NUMBER
from tensordoc.reading.sources.hub_address import HubAddress, parse_address
from tensordoc.reading.sources.locate import is_remote, without_credentials
from tensordoc.verdicts.loaders.peft import public_base

PLACEHOLDER = "BASE_MODEL"


class UsageStep(NamedTuple):
    """A step is a sentence, and the code that it introduces."""

    text: str
    code: str = ""
    language: str = "sh"


class Published(NamedTuple):
    entry: CardEntry
    address: HubAddress | None

    @property
    def local_path(self) -> str:
        """Returns where the file is after downloading it, written so that no program takes it for an option."""
        path = self.entry.path if self.address else self.entry.file_name
        return f"./{path}" if path.startswith("-") else path

    @property
    def is_split(self) -> bool:
        return len(self.entry.report.checkpoint.files) > 1

    @property
    def is_in_model_repository(self) -> bool:
        """A library can fetch a file in a model repository by the repository's name."""
        return self.address is not None and self.address.kind == "model"

    def public_base(self, key: str) -> str:
        """Returns the base under this key of an adapter's config, or "" for a folder on the trainer's disk."""
        return public_base(examination_of(self.entry.report).original, self.entry.report.checkpoint, key)

    def loader_arguments(self, **keywords: str) -> str:
        """Returns the arguments that say where the file is, in a form that both PEFT and diffusers take."""
        place = f"./{self.entry.folder}".rstrip("/")
        if self.address and self.is_in_model_repository:
            place = self.address.repository
            keywords["subfolder"] = self.entry.folder
            if self.address.revision != "main":
                keywords["revision"] = self.address.revision
        return ", ".join([literal(place), *(f"{key}={literal(value)}" for key, value in keywords.items() if value)])

    def download(self) -> list[str]:
        """Returns the command that downloads the file, or an empty list if there is no repository."""
        if not self.address:
            return []
        path, checkpoint = self.entry.path, self.entry.report.checkpoint
        words = ["hf", "download", self.address.repository]
        if checkpoint.configs:  # The files beside the weights are needed too.
            words += ["--include", f"{glob.escape(self.entry.folder)}/*"] if self.entry.folder else []
        elif self.is_split or path.startswith("-"):
            pattern = SHARD_NUMBER.sub(r"-*-of-\2", glob.escape(path))
            words += ["--include", re.sub("^-", "[-]", pattern)]
        else:
            words.append(path)
        if self.address.kind != "model":
            words += ["--repo-type", self.address.kind]
        if self.address.revision != "main":
            words += ["--revision", self.address.revision]
        return [shlex.join([*words, "--local-dir", "."])]


def download_steps(*files: Published) -> list[UsageStep]:
    """These steps are for files that no program is known to run."""
    commands = [command for file in files for command in file.download()]
    return [UsageStep("Download it with the Hugging Face CLI:", "\n".join(commands))] if commands else []


class Repositories:
    def __init__(self, repo: str | None, sources: Sequence[str]) -> None:
        self._given = None if repo is None else _parse_repo(repo)
        addresses = [_hub_address(source) for source in sources if is_remote(source)]
        self._read = {address.repository: address for address in addresses if address}

    def place(self, entry: CardEntry) -> Published:
        return Published(entry, self._given or self._read.get(entry.report.checkpoint.repository or ""))


def _hub_address(typed: str) -> HubAddress | None:
    try:
        return parse_address(without_credentials(typed))
    except (TensordocError, ValueError):
        return None


def _parse_repo(typed: str) -> HubAddress:
    address = _hub_address(typed if is_remote(typed) else f"hf://{typed}")
    if not address or address.path or address.quant or address.repository.startswith(("-", ".")):
        raise TensordocError(f"--repo {without_credentials(typed)}: this is no repository. Write it as OWNER/NAME.")
    return address


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def introduction(library: str, base: str = "") -> str:
    if base:
        return f"With {library}:"
    return f"With {library}, where `{PLACEHOLDER}` is the model that it was trained on:"
