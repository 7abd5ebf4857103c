"""Times the static site in Chromium. `make bench-site FILES="..."` adds models of your own, as files or folders."""

import os
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Page, sync_playwright

from helpers.browser import PROGRAMS, QUIET
from helpers.builders import PEBBLE, ROOT, write_layout
from helpers.static_host import static_host

RUNS = int(os.environ.get("RUNS", "5"))
THINKING = 3000  # milliseconds between Python's start and the choice of a file
# The page's own clock, so that Playwright's delays are not counted.
STOPWATCH = """
  window.times = {};
  document.addEventListener("change", () => (times = { chosen: performance.now() }), true);
  document.addEventListener("load", ({ target }) => target.src && (times.shown = performance.now()), true);
  addEventListener("DOMContentLoaded", () => {
    const starting = document.getElementById("starting");
    times.page = performance.now();
    new MutationObserver(() => (times.ready = performance.now())).observe(starting, { attributes: true });
  });
"""


def choose(page: Page, model: Path) -> dict[str, float]:
    page.set_input_files("#folder" if model.is_dir() else "#files", model)
    while "shown" not in (times := page.evaluate("times")):
        page.wait_for_timeout(20)
    page.wait_for_selector("#save-markdown", timeout=0)
    return times


def visit(browser: Browser, url: str, model: Path) -> dict[str, float]:
    """Two visits with an empty cache: one chooses the model at once, and one after a while."""
    with browser.new_page() as page:
        page.add_init_script(STOPWATCH)
        page.goto(url)
        at_once = choose(page, model)
    with browser.new_page() as page:
        page.add_init_script(STOPWATCH)
        page.goto(url)
        page.wait_for_selector("#starting", state="hidden", timeout=0)
        start = page.evaluate("times")
        page.wait_for_timeout(THINKING)
        first, later = choose(page, model), choose(page, model)
    return {
        "Page": start["page"],
        "Python ready": start["ready"],
        "Chosen at once": at_once["shown"],
        "First report": first["shown"] - first["chosen"],
        "Later report": later["shown"] - later["chosen"],
    }


def main(scratch: Path) -> None:
    sizes = {"2 MB": 1000, "20 GB": 100_000}
    layouts = [write_layout(scratch / f"{name}.safetensors", {"w": (side, side)}) for name, side in sizes.items()]
    with static_host(ROOT / "build/site") as host, sync_playwright() as playwright:
        chromium = next(filter(None, map(shutil.which, PROGRAMS)))
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        print(f"Chromium {browser.version}, {os.cpu_count()} cores. Seconds, as the median of {RUNS} runs.")
        for model in (PEBBLE, *layouts, *map(Path, sys.argv[1:])):
            times = defaultdict(list)
            for _ in range(RUNS):
                for step, milliseconds in visit(browser, host.url, model).items():
                    times[step].append(milliseconds / 1000)
            figures = ", ".join(f"{step} {median(seconds):.2f}" for step, seconds in times.items())
            print(f"{model.name}: {figures}. Load {os.getloadavg()[0]:.1f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
