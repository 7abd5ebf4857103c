import base64
import ssl

import pytest
import trustme

from tensordoc.reading.sources import connections

from helpers.builders import PEBBLE, run_process


@pytest.fixture
def secure(start, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    server = start(tls=context)
    server.files["m.gguf"] = PEBBLE.read_bytes()
    return server


def test_requests_share_a_connection(server, start, run):
    server.cdn = start()
    server.cdn.files, server.cdn.most_bytes = server.files, 10_000
    assert run(f"{server.url}/absent.gguf", f"{server.url}/m.gguf").out.startswith("# Pebble")
    assert (len(server.requests), len(server.cdn.requests) > 5) == (2, True)
    assert (server.connections, server.cdn.connections) == (1, 1)


@pytest.mark.parametrize("quirk", [{"drips": "head"}, {"drips": "body"}, {"most_bytes": 1, "delay": 0.02}])
def test_a_trickle_times_out(server, run, waits, monkeypatch, quirk):
    monkeypatch.setattr(connections, "TIMEOUT", 0.3)
    vars(server).update(quirk)
    result = run(f"{server.url}/m.gguf")
    assert (result.status, "timed out" in result.err, len(server.requests) < 40) == (2, True, True)


def test_an_answer_that_breaks_off_is_asked_for_again(server, run, waits):
    broken = (206, {"Content-Range": "bytes 0-99/100000", "Transfer-Encoding": "chunked"}, b"no chunk\r\n")
    server.faults = [broken]
    assert run(f"{server.url}/m.gguf").status == 0
    server.faults = [broken] * 10
    assert "broke" in run(f"{server.url}/m.gguf").err
    assert len(server.faults) == 6


@pytest.mark.parametrize(("asked", "status", "slept"), [(3600, 2, []), ("soon", 0, [])])
def test_a_wait_that_is_too_long_or_makes_no_sense(server, run, waits, asked, status, slept):
    server.faults = [(503, {"Retry-After": asked})]
    assert (run(f"{server.url}/m.gguf").status, waits) == (status, slept)


def test_a_certificate_is_checked_against_the_users_authorities(secure, tmp_path):
    refused = run_process(f"{secure.url}/m.gguf", text=True)
    assert (refused.returncode, "certificate" in refused.stderr, "offline" in refused.stderr) == (2, True, False)
    trusted = run_process(f"{secure.url}/m.gguf", env={"SSL_CERT_FILE": str(tmp_path / "authority.pem")})
    assert trusted.stdout.startswith(b"# Pebble")


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_is_used_unless_the_host_is_exempt(server, start, run, monkeypatch, scheme):
    proxy = start()
    proxy.files = server.files
    monkeypatch.setenv("http_proxy", f"{scheme}me:p%40ss@127.0.0.1:{proxy.server_port}")
    monkeypatch.setenv("no_proxy", "")
    assert (run(f"{server.url}/m.gguf").status, server.requests) == (0, [])
    login = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert {(request.path, request.proxy_login) for request in proxy.requests} == {(f"{server.url}/m.gguf", login)}
    proxy.requests.clear()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert (run(f"{server.url}/m.gguf").status, proxy.requests) == (0, [])


def test_a_proxy_that_fails_is_named(secure, server, run, waits, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    for proxy in (server.url, server.url.replace("http", "socks5")):
        monkeypatch.setenv("https_proxy", proxy)
        assert "HTTPS_PROXY" in run(f"{secure.url}/m.gguf").err
    assert {request.path for request in server.requests} == {f"127.0.0.1:{secure.server_port}"}
