import json
from typing import NamedTuple

import pytest

from tensordoc.commands.main import main

pytest_plugins = ["helpers.browser", "helpers.firefox"]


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
