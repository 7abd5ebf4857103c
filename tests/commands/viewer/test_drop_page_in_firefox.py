"""The main paths of the drop page, as `tensordoc view` serves it and as the static site."""

import pytest

from helpers.builders import PEBBLE, ones, write_gguf, write_layout
from helpers.drop_page import write_adapter, write_base
from helpers.onnx_files import external, write_onnx
from helpers.static_host import static_host
from helpers.torch_files import write_sparse_torch

pytestmark = pytest.mark.firefox
REPORT = "document.getElementById('report').contentDocument"
FETCH_IN_A_WORKER = """new Promise((done) => {
  const script = "fetch('URL/probe', { mode: 'no-cors' }).then(() => 'sent', () => 'blocked').then(postMessage)";
  const blob = new Blob([script], { type: "text/javascript" });
  new Worker(URL.createObjectURL(blob), { type: "module" }).onmessage = ({ data }) => done(data);
})"""


@pytest.fixture(params=["view", pytest.param("site", marks=pytest.mark.site)])
def page(request, firefox, servers):
    firefox.driver.get(servers.start() if request.param == "view" else request.getfixturevalue("site_host").site)
    return firefox


def choose(page, *paths, to="a"):
    page.find(f"#side-{to} input[multiple]").send_keys("\n".join(map(str, paths)))


def shows(page, text):
    page.until(f"{REPORT}.readyState == 'complete' && {REPORT}.body.textContent.includes({text!r})")


def lists(page, *names):
    chips = "[...document.querySelectorAll('.file.used bdi')].map((name) => name.textContent).join()"
    page.until(f"{chips} == {','.join(names)!r}")


def test_each_format_is_read_filtered_and_offered_for_saving(page, tmp_path):
    choose(page, PEBBLE)
    shows(page, "Pebble")
    page.until(f"{REPORT}.hasFocus()")
    page.type("/attn_q")
    page.until(f"{REPORT}.getElementById('filter-count').value.includes('tensor')")
    page.until("document.querySelector('#save-markdown:not([hidden])').download == 'pebble-Q4_0.md'")

    choose(page, write_layout(tmp_path / "huge.safetensors", {"w": (100_000, 100_000), "last": (2,)}))
    shows(page, "18.63 GiB")
    write_sparse_torch(tmp_path / "net.pt", {"fc.weight": (4, 4)})
    choose(page, tmp_path / "net.pt")
    lists(page, "net.pt")
    shows(page, "fc.weight")
    choose(page, write_onnx(tmp_path / "net.onnx", tensors={"w": external("w", [2], "net.data")}))
    shows(page, "are missing")
    (tmp_path / "net.data").write_bytes(bytes(8))
    choose(page, tmp_path / "net.data")
    lists(page, "net.data", "net.onnx")


def test_a_config_is_applied_and_removed(page, tmp_path):
    choose(page, *write_adapter(tmp_path, alpha=111))
    shows(page, "111")
    page.find("[aria-label='Remove adapter_config.json']").click()
    lists(page, "adapter_model.safetensors")


def test_a_comparison_a_budget_and_a_fit(page, tmp_path):
    choose(page, PEBBLE)
    choose(page, write_base(tmp_path / "base", width=16), to="b")
    shows(page, "pebble-Q4_0.gguf (A) against ")
    page.find("#budget").send_keys("8GB")
    page.press("Enter")
    page.wait_for_text(".memory", "It fits in 8.00 GiB")
    choose(page, *write_adapter(tmp_path, alpha=111))
    shows(page, "Fits:")


def test_shards_are_kept_through_the_history_a_reload_and_a_second_tab(page, tmp_path):
    write_gguf(tmp_path / "m.gguf", {name: ones(16) for name in "abcd"}, split_max_tensors=1)
    shards = sorted(tmp_path.iterdir())
    choose(page, shards[0])
    shows(page, "Missing 3 of 4")
    choose(page, PEBBLE)
    shows(page, "Pebble")
    page.evaluate("history.back()")
    shows(page, "Missing 3 of 4")
    choose(page, shards[1])
    shows(page, "Missing 2 of 4")
    page.driver.refresh()
    shows(page, "Missing 2 of 4")
    choose(page, shards[2])
    shows(page, "Missing 1 of 4")
    address = page.driver.current_url
    page.driver.switch_to.new_window("tab")
    page.driver.get(address)
    shows(page, "Missing 1 of 4")
    choose(page, shards[3])
    lists(page, *(shard.name for shard in shards))


def test_back_returns_to_a_search_in_an_earlier_report(page, tmp_path):
    choose(page, PEBBLE)
    shows(page, "Pebble")
    page.until(f"{REPORT}.hasFocus()")
    page.type("/attn_q")
    page.evaluate(f"{REPORT}.querySelector('.matches a').click()")
    choose(page, *write_adapter(tmp_path, alpha=111))
    shows(page, "111")
    page.evaluate("history.back()")
    shows(page, "Pebble")
    page.evaluate("history.back()")
    page.until(f"{REPORT}.getElementById('filter').value == 'attn_q'")


@pytest.mark.site
def test_a_worker_that_is_started_as_the_sites_is_inherits_its_policy(firefox, site_host, tmp_path):
    firefox.driver.get(site_host.site)
    firefox.find("#example").click()
    shows(firefox, "Pebble")
    with static_host(tmp_path) as other_host:
        for host in (other_host, site_host):
            assert firefox.evaluate(FETCH_IN_A_WORKER.replace("URL/", host.url)) == "blocked"
            assert "/probe" not in host.requests
