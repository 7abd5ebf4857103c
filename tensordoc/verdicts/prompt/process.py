"""Running a template in a process of its own, where it can use up nothing that the report needs."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import markupsafe

from tensordoc import wording
from tensordoc.errors import TensordocError

MOMENT = datetime(2025, 1, 1)  # what a template is told that the time is
PROCESSOR_SECONDS, CLOCK_SECONDS = 3, 10
MEMORY_BYTES = 512 * 2**20
MOST_CHARACTERS = 32_000
_SAFE_JINJA = (3, 1, 6)  # Templates can escape from the sandbox of any earlier one.
_NEEDED_TO_START = ("SYSTEMROOT", "PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class Attempt(NamedTuple):
    text: str | None = None
    error: str = ""
    is_syntax_error: bool = False


class SandboxRun(NamedTuple):
    attempts: list[Attempt]
    read_clock: bool


def run_template(template: str, attempts: Sequence[Mapping[str, Any]]) -> SandboxRun:
    """Renders the template once for each set of variables. The limits hold for all of them together."""
    _require_safe_jinja()
    request = {
        "template": template,
        "attempts": attempts,
        "moment": MOMENT.isoformat(),
        "most_characters": MOST_CHARACTERS,
    }
    answer = json.loads(_ask_child(json.dumps(request).encode()))
    if exceeded := answer.get("exceeded"):
        excesses = {
            "memory": f"needed more than {MEMORY_BYTES // 2**20} MiB of memory",
            "output": f"wrote more than {wording.counted(MOST_CHARACTERS, 'character')}",
        }
        raise TensordocError(f"it {excesses[exceeded]}, and was stopped.")
    return SandboxRun(
        attempts=[Attempt(**attempt) for attempt in answer["attempts"]], read_clock=answer["read_clock"]
    )


def _require_safe_jinja() -> None:
    if tuple(map(int, re.findall(r"\d+", jinja2.__version__)[:3])) < _SAFE_JINJA:
        least = ".".join(map(str, _SAFE_JINJA))
        raise TensordocError(
            f"the sandbox of Jinja {jinja2.__version__} is not safe. Upgrade it: pip install 'jinja2>={least}'"
        )


def _ask_child(request: bytes) -> bytes:
    script = Path(__file__).with_name("sandbox.py")
    command = [sys.executable, str(script), str(PROCESSOR_SECONDS), str(MEMORY_BYTES)]
    try:
        done = subprocess.run(
            command, input=request, capture_output=True, timeout=CLOCK_SECONDS, env=_environment(), check=True
        )
    except subprocess.TimeoutExpired as error:
        raise TensordocError(f"it ran for {wording.counted(CLOCK_SECONDS, 'second')}, and was stopped.") from error
    except subprocess.CalledProcessError as error:
        if error.returncode < 0:
            raise TensordocError("it used too much time or memory, and was stopped.") from error
        raise TensordocError(f"the process that runs it failed with status {error.returncode}.") from error
    except OSError as error:
        raise TensordocError(f"no process could be started for it ({error.strerror}).") from error
    return done.stdout


def _environment() -> dict[str, str]:
    """The child gets none of the user's tokens, the very Jinja that was checked, and nothing that varies between
    runs.
    """
    libraries = [str(Path(str(library.__file__)).parents[1]) for library in (jinja2, markupsafe)]
    inherited = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
    return inherited | {"PYTHONPATH": os.pathsep.join(libraries), "PYTHONHASHSEED": "0", "TZ": "UTC"}
