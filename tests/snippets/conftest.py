"""These tests paste what a card prints into the real programs, which `make test-snippets` installs."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants

from helpers.builders import MARKDOWN
from helpers.hub_server import COMMIT


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def publish():
    """Moves a folder into the repository jo/adapters, which the libraries then find in the Hub's cache."""

    def move(folder, to):
        repository = Path(constants.HF_HUB_CACHE, "models--jo--adapters")
        (repository / "refs").mkdir(parents=True)
        (repository / "refs/main").write_text(COMMIT)
        snapshot = repository / "snapshots" / COMMIT
        shutil.copytree(folder, snapshot / to)
        shutil.rmtree(folder)
        return snapshot

    return move


@pytest.fixture
def snippets(run):
    """The blocks of code in one language that a card prints."""

    def read(language, *arguments):
        result = run("card", *arguments)
        assert result.status == 0, result.err
        return [token.content for token in MARKDOWN.parse(result.out) if token.info == language]

    return read


@pytest.fixture
def paste(snippets):
    """Runs a card's one snippet of Python, and gives the variables that it leaves."""

    def run_snippet(*arguments):
        [snippet] = snippets("python", *arguments)
        variables = {}
        exec(snippet, variables)
        return variables

    return run_snippet
