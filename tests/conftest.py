import gc
import json
import sys
from typing import NamedTuple

import pytest

from tensordoc.commands.main import main
from tensordoc.verdicts.prompt import process, sandbox

pytest_plugins = ["helpers.browser", "helpers.firefox"]
sys.dont_write_bytecode = False  # Otherwise each worker rewrites the assertions of every test, on every run.


def pytest_collection_finish():
    """The command runs with the collector off. Here it runs seldom, and passes over the modules and the tests."""
    gc.freeze()
    gc.set_threshold(100_000)


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in ("NO_COLOR", "FORCE_COLOR"):
            patch.delenv(name, raising=False)
        # Without stored bytecode, each process that a test starts would compile the whole package again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture
def run(capsysbinary):
    """The command, called in this process."""

    def call(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsysbinary.readouterr()
        return Run(status, out.decode(), err.decode())

    return call


@pytest.fixture
def sandbox_in_this_process(monkeypatch):
    """For harmless chat templates, in tests that are not about the sandbox's own process or its limits."""
    monkeypatch.setattr(process, "_ask_child", lambda request: json.dumps(sandbox._answer(json.loads(request))))
