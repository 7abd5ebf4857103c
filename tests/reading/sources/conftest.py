import pytest

from helpers.builders import PEBBLE, run_process
from helpers.hub_server import TOKEN, Server


@pytest.fixture
def start():
    servers = []
    yield lambda **options: servers.append(Server(**options)) or servers[-1]
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start):
    server = start()
    server.files["m.gguf"] = PEBBLE.read_bytes()
    return server


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    return slept


@pytest.fixture
def on_hub(server, tmp_path):
    """In a process of its own, because huggingface_hub reads its settings on import."""
    env = {"HF_ENDPOINT": server.url, "HF_TOKEN": TOKEN, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0"}
    return lambda *arguments, **more: run_process(*arguments, env=env | more, text=True)
