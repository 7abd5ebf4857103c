"""The static site, on a plain server. `make test-site` builds it and runs these."""

import json
import re
from pathlib import PurePosixPath

import pytest
from playwright.sync_api import expect

from helpers.builders import LOHA, PEBBLE, ROOT, ones, write_gguf, write_layout
from helpers.drop_page import (
    answer_both_questions,
    drag,
    drop,
    listed,
    remove,
    report,
    save,
    walk_back_through_two_reports,
    write_adapter,
)
from helpers.onnx_files import external, write_onnx
from helpers.static_host import static_host
from helpers.torch_files import write_sparse_torch

pytestmark = pytest.mark.site

COUNT_READS = """() => {
  const read = FileReaderSync.prototype.readAsArrayBuffer;
  self.bytesRead = 0;
  FileReaderSync.prototype.readAsArrayBuffer = function (blob) {
    self.bytesRead += blob.size;
    return read.call(this, blob);
  };
}"""
# Each way in which a script can reach a server. The worker has replaced its own fetch, so the browser's is used.
CONNECT = """(url) => Promise.allSettled([
  (self.WorkerGlobalScope?.prototype.fetch ?? fetch).call(self, `${url}fetch`, { mode: "no-cors" }),
  import(`${url}import`),
  new Promise((done) => {
    const request = Object.assign(new XMLHttpRequest(), { onloadend: done });
    request.open("GET", `${url}xhr`);
    request.send();
  }),
  new Promise((done) => (new WebSocket(`${url.replace("http", "ws")}socket`).onerror = done)),
]).then(() => null)"""


@pytest.fixture
def page(new_page, site_host):
    page = new_page()
    page.goto(site_host.site)
    return page


def wait_for_python(page):
    expect(page.locator("#starting")).to_be_hidden(timeout=120_000)


def test_the_page_shows_its_progress_and_takes_the_example_before_python_has_started(new_page, site_host, run):
    page, held, asked = new_page(), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.route("**/pyodide.asm.wasm*", lambda route: held.append(route))
    page.goto(site_host.site)
    expect(page.locator("footer")).to_contain_text("Nothing leaves your browser")
    expect(page.locator("#starting")).to_contain_text("Downloading Python")
    expect(page.locator("#progress")).not_to_have_js_property("value", 0)
    page.click("#example")
    held[0].continue_()
    wait_for_python(page)
    expect(report(page, "h1")).to_have_text("Pebble")
    expect(report(page, "#filter")).to_be_visible()  # The report's script has run.
    assert save(page, "#save-html") == ("pebble-Q4_0.html", run(PEBBLE, "--html").out)
    assert all(url.startswith((site_host.site, "blob:")) for url in asked)


def test_every_format_gives_the_commands_report_and_only_headers_are_read(page, tmp_path, run):
    huge = {"a.weight": (100_000, 100_000), "last": (2,)}  # The values of the last one lie 20 GB into the file.
    write_layout(tmp_path / "huge.safetensors", huge)
    write_sparse_torch(tmp_path / "net.pt", {"fc.weight": (50_000, 50_000), "fc.bias": (4,)})
    write_onnx(tmp_path / "net.onnx", tensors={"w": external("w", [2], "net.data")})
    (tmp_path / "net.data").write_bytes(bytes(8))
    wait_for_python(page)
    page.workers[0].evaluate(COUNT_READS)
    for names in (["huge.safetensors"], ["net.pt"], ["net.onnx", "net.data"], [LOHA]):
        drop(page, *(tmp_path / name for name in names))
        assert save(page)[1] == run(tmp_path / names[0], "--markdown").out
    assert 0 < page.workers[0].evaluate("bytesRead") < 3_000_000

    (tmp_path / "split").mkdir()
    write_gguf(tmp_path / "split/m.gguf", {name: ones(16) for name in "abc"}, split_max_tensors=1)
    drop(page, tmp_path / "split")
    expect(report(page, "header")).to_contain_text("3 shards")


def test_files_outlast_the_history_a_reload_and_a_second_tab(page, tmp_path):
    weights, config = write_adapter(tmp_path, alpha=111)
    wait_for_python(page)
    drop(page, weights)
    drop(page, PEBBLE)
    page.evaluate("history.back()")
    expect(page.locator(".chips bdi")).to_have_text([weights.name])
    page.reload()
    wait_for_python(page)
    expect(report(page, "h1")).to_be_visible()
    with page.expect_popup() as popup:
        page.evaluate("void open(location.href)")
    expect(report(popup.value, "h1")).to_be_visible(timeout=120_000)
    drop(popup.value, config)
    assert "111" in save(popup.value)[1]

    config.write_text("Changed since it was chosen.")
    drop(popup.value, LOHA)
    popup.value.evaluate("history.back()")
    expect(popup.value.locator(".chips bdi")).to_have_count(2)
    popup.value.set_input_files("#files-b", PEBBLE)
    expect(report(popup.value)).to_contain_text(f"{config.name} was not used: the browser cannot read it")
    remove(popup.value, "all of A")
    assert listed(popup.value, "b") == [PEBBLE.name]


def test_a_budget_a_comparison_and_a_fit(page, tmp_path, run):
    wait_for_python(page)
    answer_both_questions(page, tmp_path, run)


def test_back_passes_through_an_earlier_report_after_a_reload(page):
    wait_for_python(page)
    walk_back_through_two_reports(page, reload=True)


def test_a_large_report_offers_no_option_of_the_command(page, tmp_path, run):
    shapes = {f"model.layers.{block}.mlp.experts.{n}.weight": (2, 2) for block in range(60) for n in range(100)}
    model = write_layout(tmp_path / "model.safetensors", shapes, config={"notes": ["word"] * 20_000})
    assert all(flag in run(model, "--markdown").out for flag in ("--detail", "--json"))
    wait_for_python(page)
    drop(page, model.parent)
    for text in (save(page)[1], save(page, "#save-html")[1]):
        assert "Shortened from" in text and not re.search("--(detail|json)", text)


def test_the_policy_binds_the_page_and_the_worker(lenient_page, site_host, tmp_path):
    page = lenient_page
    (tmp_path / "index.html").write_text("<script>new Worker(URL.createObjectURL(new Blob([''])))</script>")
    with static_host(tmp_path) as other_host:
        # Without a policy, every one of these ways gets through.
        with page.expect_worker() as unbound:
            page.goto(other_host.url)
        unbound.value.evaluate(CONNECT, other_host.url)
        assert {"/fetch", "/import", "/xhr", "/socket"} <= set(other_host.requests)

        page.goto(site_host.site)
        wait_for_python(page)
        for host in (other_host, site_host):
            host.requests.clear()
            (worker,) = page.workers
            for context in (page, worker):
                context.evaluate(CONNECT, host.url)
        drop(page, PEBBLE)
        assert other_host.requests == site_host.requests == []


def test_a_part_that_the_host_lacks_is_named(lenient_page, site_host):
    next(site_host.folder.glob("parts/app.data*")).unlink()
    lenient_page.goto(site_host.site)
    expect(lenient_page.locator("#error")).to_contain_text("the host answered 404 for parts/app.data")
    drag(lenient_page, PEBBLE)
    expect(lenient_page.locator("#error")).to_contain_text("Python could not start")


def test_a_file_that_overflows_the_stack_gets_one_line_and_the_page_goes_on(lenient_page, site_host, tmp_path):
    header = b'{"__metadata__":' + b"[" * 200_000 + b"]" * 200_000 + b"}"
    (tmp_path / "deep.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    lenient_page.goto(site_host.site)
    wait_for_python(lenient_page)
    drag(lenient_page, tmp_path / "deep.safetensors")
    expect(lenient_page.locator("#error")).to_have_text(re.compile(r"^.*(stack|recursion).*$"))
    drop(lenient_page, PEBBLE)
    assert listed(lenient_page) == [PEBBLE.name]


def test_the_site_carries_its_licences(site_host):
    text = (site_host.folder / "licences.txt").read_text("utf-8")
    for words in ("Mozilla Public License", "PYTHON SOFTWARE FOUNDATION", "Pallets", "humanize", "mdurl"):
        assert words in text


@pytest.mark.parametrize(
    "notice",
    [
        r"stackframe\n=+\n\n.*\n\nCopyright \(c\) 2017 Eric Wendelin",
        r"error-stack-parser\n=+\n\n.*\n\nCopyright \(c\) 2017 Eric Wendelin",
        r"Copyright \(c\) 2012 Pierre Curto",  # MiniLZ4
        r"Copyright .* Emscripten authors",
        r"Copyright .* Rich Felker",  # musl
        r"Copyright .* Anthony Green",  # libffi
        r"Copyright .* Expat maintainers",
        r"Copyright .* HACL\* Contributors",
        r"Copyright .* Daan Leijen",  # mimalloc
        r"Copyright .* Stefan Krah",  # mpdecimal
        r"Copyright .* Meta Platforms",  # Zstandard
        r"Copyright .* Makoto Matsumoto",  # CPython's random numbers
        r"Copyright .* Vinay Sajip",  # logging, in a comment of its own
        r"Copyright .* Unicode, Inc",
        r"\(C\) .* Jean-loup Gailly",  # zlib
        r"\(C\) .* Julian R Seward",  # bzip2
        r"LLVM Exceptions",
    ],
)
def test_the_site_carries_the_notices_of_what_is_inside_pyodide(site_host, notice):
    assert re.search(notice, (site_host.folder / "licences.txt").read_text("utf-8"))


def test_every_script_that_pyodide_vendors_has_a_notice(site_host):
    source_map = json.loads((ROOT / "build/site-tools/node_modules/pyodide/pyodide.mjs.map").read_text("utf-8"))
    vendored = {
        PurePosixPath(path).stem for path in source_map["sources"] if re.search("vendor|node_modules", path)
    }
    assert vendored and vendored <= set((site_host.folder / "licences.txt").read_text("utf-8").splitlines())
