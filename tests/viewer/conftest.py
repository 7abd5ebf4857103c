import signal
import subprocess

import pytest

from helpers.builders import command


@pytest.fixture
def view(new_page):
    processes = []

    def start(*arguments, page=None):
        # A background job inherits a deaf ear to Ctrl-C, so the handler is put back.
        processes.append(
            subprocess.Popen(
                command("view", "--no-browser", *arguments),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
            )
        )
        page = page or new_page()
        page.goto(processes[-1].stdout.readline())
        page.stop_server = stop
        return page

    def stop():
        while processes:
            process = processes.pop()
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=10)[1]
            assert process.returncode == 0

    yield start
    stop()
