"""The viewer's guards. test_browser.py uses it as a person would."""

import http.client
import json
from threading import Thread

import pytest

from tensordoc.commands.viewer.server import Viewer
from tensordoc.options import Options

from helpers.builders import PEBBLE


@pytest.fixture
def viewer():
    with Viewer(0, Options(), None) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def ask(viewer, path, body=None, headers=None, token=None):
    connection = http.client.HTTPConnection(*viewer.server_address)
    url = f"{path}{'&' if '?' in path else '?'}token={viewer.token if token is None else token}"
    connection.request("GET" if body is None else "POST", url, body, headers or {})
    response = connection.getresponse()
    return response.status, response.read()


def listing(**file):
    return json.dumps({"list": [{"name": "a", "size": 9} | file]}).encode()


def test_only_its_own_page_is_answered(viewer):
    assert viewer.server_address[0] == "127.0.0.1"
    assert ask(viewer, "/")[0] == 200
    assert [ask(viewer, "/", token=token)[0] for token in ("", "wrong", "%C3%A9")] == [403] * 3
    assert ask(viewer, "/", headers={"Host": f"example.org:{viewer.server_port}"})[0] == 403
    assert ask(viewer, "/drop", b"[]", {"Origin": "https://example.org"})[0] == 403


def test_requests_are_bounded_and_checked(viewer):
    assert ask(viewer, "/drop", b"", {"Content-Length": "2000000"})[0] == 413
    for body in (b"x", b"[1]", b'{"list": [1]}', listing(size=-1), listing(side=2), listing(name=None)):
        assert ask(viewer, "/drop", body)[0] == 400
    step = json.loads(ask(viewer, "/drop", listing())[1])
    assert [ask(viewer, f"/bytes?drop={step['drop']}", bytes(size))[0] for size in (10, 8, 9)] == [413, 400, 200]


def test_no_path_that_a_request_names_is_opened(viewer):
    assert ask(viewer, str(PEBBLE))[0] == ask(viewer, f"/report.html?report={PEBBLE}")[0] == 404
    step = json.loads(ask(viewer, "/drop", listing(name=str(PEBBLE), size=20))[1])
    assert "all zeros" in json.loads(ask(viewer, f"/bytes?drop={step['drop']}", bytes(20))[1])["errors"][0]
