from playwright.sync_api import expect

from helpers.builders import (
    LOHA,
    PEBBLE,
    ones,
    write_gguf,
    write_layout,
)

DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def test_the_viewer_shows_one_drop_after_another_and_saves_them(view, run):
    page = view(PEBBLE, as_command=True)
    title = page.frame_locator("#report").locator("h1")
    expect(title).to_have_text("Pebble")
    page.frames[1].wait_for_load_state()
    page.frames[1].evaluate(DROP, [LOHA.name, list(LOHA.read_bytes())])
    expect(title).to_have_text("Mossfox")
    for button, output in (("#save-markdown", "--markdown"), ("#save-html", "--html")):
        with page.expect_download() as download:
            page.click(button)
        assert download.value.path().read_text("utf-8") == run(LOHA, output).out
    page.evaluate(DROP, ["pointer.gguf", list(b"version https://git-lfs.github.com/spec/v1\n")])
    expect(page.locator("#error")).to_contain_text("pointer.gguf: this is a Git LFS pointer")


def test_the_viewer_joins_shards(view, tmp_path):
    write_gguf(tmp_path / "m.gguf", {name: ones(16) for name in "abc"}, split_max_tensors=1)
    page = view(as_command=True)
    page.set_input_files("#files", sorted(tmp_path.iterdir()))
    expect(page.frame_locator("#report").locator("header")).to_contain_text("3 shards")


def test_only_the_header_of_a_huge_file_is_sent(view, tmp_path):
    page = view()
    page.set_input_files("#files", write_layout(tmp_path / "huge.safetensors", {"w": (100_000, 100_000)}))
    expect(page.frame_locator("#report").locator("header")).to_contain_text("18.63 GiB")
    assert 0 < sum(len(request.post_data_buffer or b"") for request in page.requests) < 300_000


def test_back_and_forward_keep_the_search_of_a_report_in_the_viewer(view):
    page = view(PEBBLE)
    report = page.frame_locator("#report")
    report.locator("#filter").fill("ffn_down")
    report.locator(".matches a").first.click()
    page.evaluate("history.back()")
    expect(report.locator("#filter")).to_have_value("ffn_down")
    page.evaluate("history.forward()")
    expect(report.locator("#t-blk_0_ffn_down_weight")).to_be_in_viewport()
