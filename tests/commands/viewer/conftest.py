import shutil
import signal
import subprocess
import sys
from threading import Thread

import pytest

import tensordoc
from tensordoc.commands.viewer.server import Viewer
from tensordoc.options import Options

from helpers.builders import ROOT, command
from helpers.static_host import static_host


class _WatchedViewer(Viewer):
    faults = ()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):  # A closed tab is no fault.
            self.faults += (sys.exc_info()[1],)


class Servers:
    def __init__(self):
        self._processes, self._viewers = [], []

    def start_here(self, *models):
        """The same server in this process, which has everything imported already."""
        viewer = _WatchedViewer(0, Options(), None)
        if models:
            viewer.session.start_with([tensordoc.read(model) for model in models])
        Thread(target=viewer.serve_forever, args=(0.01,), daemon=True).start()
        self._viewers.append(viewer)
        return viewer.url

    def start(self, *arguments):
        """Runs `tensordoc view`, and returns its address."""
        # A background job inherits a deaf ear to Ctrl-C, so the handler is put back.
        process = subprocess.Popen(
            command("view", "--no-browser", *arguments),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        self._processes.append(process)
        return process.stdout.readline().strip()

    def stop(self):
        while self._viewers:
            with self._viewers.pop() as viewer:
                viewer.shutdown()
            assert viewer.faults == ()
        while self._processes:
            process = self._processes.pop()
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=10)[1]
            assert process.returncode == 0


@pytest.fixture
def servers():
    running = Servers()
    yield running
    running.stop()


@pytest.fixture
def view(servers, new_page):  # In this order, the pages close before their server stops.
    def start(*arguments, page=None, as_command=False):
        page = page or new_page()
        page.goto((servers.start if as_command else servers.start_here)(*arguments))
        page.stop_server = servers.stop
        return page

    return start


@pytest.fixture
def lenient_page(browser):
    """One on which a request may fail."""
    with browser.new_page() as page:
        yield page


@pytest.fixture
def site_host(tmp_path_factory):
    """Serves the built site at its `site`, which is under a path of its own."""
    root = tmp_path_factory.mktemp("host")
    shutil.copytree(ROOT / "build/site", root / "some/where")
    with static_host(root) as host:
        host.site, host.folder = f"{host.url}some/where/", root / "some/where"
        yield host
