"""The drop page over several drops, with files dragged from the disk as a person drags them."""

import json
import shutil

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
    set_budget,
    walk_back_through_two_reports,
    write_adapter,
)
from helpers.onnx_files import external, write_onnx
from helpers.torch_files import write_sparse_torch

WEIGHTS = {"model.embed_tokens.weight": (100, 16)}
CONFIG = {"model_type": "llama", "max_position_embeddings": 7777}


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def test_back_forward_and_reload_show_and_save_the_same_model(view, run):
    page = view(PEBBLE)
    expect(report(page, "h1")).to_have_text("Pebble")
    drop(page, LOHA)
    for step, title, model in (
        ("location.reload()", "Mossfox", LOHA),
        ("history.back()", "Pebble", PEBBLE),
        ("location.reload()", "Pebble", PEBBLE),
        ("history.forward()", "Mossfox", LOHA),
    ):
        with page.expect_navigation():
            page.evaluate(step)
        expect(report(page, "h1")).to_have_text(title)
        assert save(page) == (f"{model.stem}.md", run(model, "--markdown").out)


def test_saving_and_going_back_need_no_server(view, lenient_page, run):
    page = view(PEBBLE, page=lenient_page, as_command=True)
    expect(report(page, "h1")).to_have_text("Pebble")
    drop(page, LOHA)
    page.stop_server()
    drag(page, PEBBLE)
    expect(page.locator("#error")).to_contain_text("has stopped")
    assert save(page, "#save-html")[1] == run(LOHA, "--html").out
    page.evaluate("history.back()")
    expect(report(page, "h1")).to_have_text("Pebble")
    expect(report(page, "#filter")).to_be_visible()  # The report's script has run.
    assert save(page)[1] == run(PEBBLE, "--markdown").out


def test_a_report_that_another_tab_pushed_out_is_saved_and_reloaded(view, lenient_page, new_page, run):
    page, other = view(page=lenient_page), new_page()
    other.goto(page.url)
    drop(page, LOHA)
    for _ in range(4):
        drop(other, PEBBLE)
    assert save(page)[1] == run(LOHA, "--markdown").out
    page.reload()
    expect(report(page, "h1")).to_have_text("Mossfox")


@pytest.mark.parametrize("way", ["later", "after a reload", "first", "from the command line", "to a folder"])
def test_a_config_joins_its_model(view, tmp_path, way):
    model, config = write_layout(tmp_path / "a/model.safetensors", WEIGHTS), tmp_path / "config (1).json"
    write_json(config, CONFIG)
    page = view(model) if way == "from the command line" else view()
    if way == "first":
        drag(page, config)
        expect(page.get_by_text("it waits for its model's weights")).to_be_visible()
    if way != "from the command line":
        drop(page, model.parent if way == "to a folder" else model)
    if way == "after a reload":
        page.reload()
    expect(report(page, "h1")).to_be_visible()
    if way != "first":
        drop(page, config)
    expect(report(page)).to_contain_text("7777")
    drop(page, write_layout(tmp_path / "b/model.safetensors", WEIGHTS))
    expect(report(page)).not_to_contain_text("7777")


def test_shards_join_one_by_one_and_a_bad_file_leaves_the_report(view, tmp_path):
    write_gguf(tmp_path / "m.gguf", {name: ones(16) for name in "abc"}, split_max_tensors=1)
    first, second, third = sorted(tmp_path.iterdir())
    page = view()
    drop(page, first)
    expect(report(page)).to_contain_text("Drop the rest on the page")
    (tmp_path / "pointer.gguf").write_text("version https://git-lfs.github.com/spec/v1\n")
    drop(page, tmp_path / "pointer.gguf")
    expect(page.locator("#error code")).to_have_text("git lfs pull")
    expect(page.locator("#error")).not_to_contain_text("`")
    drop(page, third.rename(third.with_stem(f"{third.stem} (1)")))
    expect(report(page)).to_contain_text("Missing 1 of 3")
    drop(page, second)
    expect(report(page, "header")).to_contain_text("3 shards")


def test_pytorch_and_onnx_files_and_data_that_comes_later(view, tmp_path):
    write_sparse_torch(tmp_path / "net.pt", {"fc.weight": (4, 4)})
    page = view()
    drop(page, tmp_path / "net.pt")
    expect(report(page, "header")).to_contain_text("PyTorch")
    drop(page, write_onnx(tmp_path / "net.onnx", tensors={"w": external("w", [2], "net.data")}))
    expect(report(page)).to_contain_text("are missing. Drop them on the page")
    (tmp_path / "net.data").write_bytes(bytes(8))
    drop(page, tmp_path / "net.data")
    expect(report(page, "header")).to_contain_text("ONNX")
    expect(report(page)).not_to_contain_text("are missing")


@pytest.mark.parametrize("way", ["dragged", "chosen", "as files"])
def test_a_folders_other_files_are_counted_in_one_line(view, tmp_path, way):
    folder = write_layout(tmp_path / "otter/model.safetensors", WEIGHTS, config=CONFIG).parent
    for name in ("README.md", "LICENSE", "preview.png", "training_args.bin"):
        (folder / name).write_text("Not a model at all.")
    page = view()
    if way == "chosen":
        page.set_input_files("#folder", folder)
    else:
        drop(page, *([folder] if way == "dragged" else folder.iterdir()))
    expect(report(page)).to_contain_text("7777")
    expect(page.locator("#side-a summary")).to_have_text("4 files are not used")
    expect(page.locator("#error")).to_be_hidden()


def test_a_budget_a_comparison_and_a_fit(view, tmp_path, run):
    page = view()
    expect(page.locator("h1")).to_contain_text("See what a model is")
    answer_both_questions(page, tmp_path, run)


def test_a_comparison_reads_both_tokenizers(view, tmp_path):
    page = view()
    for side, last in (("a", "otter"), ("b", "stoat")):
        tokenizer = {"model": {"type": "BPE", "vocab": {"a": 0, last: 1}, "merges": []}}
        write_layout(tmp_path / side / "model.safetensors", WEIGHTS, config=CONFIG, tokenizer=tokenizer)
        drop(page, tmp_path / side, to=side)
    expect(report(page)).to_contain_text("stoat")


def test_a_budget_is_checked_and_is_a_step_in_the_history(view):
    page = view()
    set_budget(page, "8GB")
    drop(page, PEBBLE)
    page.fill("#budget", "plenty")
    page.press("#budget", "Enter")
    expect(page.locator("#error")).to_contain_text("'plenty' is not a size")
    set_budget(page, "1KB")
    expect(report(page, "#budget")).to_contain_text("does not fit in 1.00 KiB")
    page.evaluate("history.back()")
    expect(page.locator("#budget")).to_have_value("8GB")
    page.reload()
    expect(report(page, "#budget")).to_contain_text("fits in 8.00 GiB")
    set_budget(page, "")
    expect(report(page, "#budget")).to_have_count(0)


def test_a_config_that_contradicts_the_model_is_refused_and_not_kept(view, tmp_path):
    write_sparse_torch(tmp_path / "last.ckpt", {"net.fc.weight": (4, 4)})
    page = view()
    drop(page, tmp_path / "last.ckpt")
    drop(page, write_json(tmp_path / "config.json", {"model_type": "whisper", "d_model": 16}))
    expect(page.locator("#error")).to_contain_text("not applied to last.ckpt. It declares a width of 16")
    expect(page.locator(".file bdi")).to_have_text(["last.ckpt"])
    assert "whisper" not in save(page)[1].lower()
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#error")).to_be_hidden()


def test_a_config_is_replaced_and_removed(view, tmp_path):
    first, second = write_adapter(tmp_path / "a", alpha=111), write_adapter(tmp_path / "b", alpha=222)
    page = view()
    drop(page, *first)
    drop(page, second[1])
    expect(page.locator("#status")).to_have_text("Closed 1 earlier file.")
    text = save(page)[1]
    assert "222" in text and "111" not in text
    remove(page, second[1].name)
    assert listed(page) == [first[0].name] and "222" not in save(page)[1]


def test_a_model_is_removed_with_its_config_and_leaves_the_other_side(view, tmp_path):
    weights, config = write_adapter(tmp_path, alpha=111)
    page = view(PEBBLE)
    expect(report(page, "h1")).to_be_visible()
    page.evaluate("document.getElementById('files-b').onclick = () => ((window.chosen = 'b'), false)")
    page.click("#choose-b")
    assert page.evaluate("window.chosen") == "b"
    page.set_input_files("#files-b", [weights, config])
    expect(page.locator("#side-b bdi")).to_have_text([config.name, weights.name])
    remove(page, "all of A")
    assert (listed(page), listed(page, "b")) == ([], [config.name, weights.name])
    page.get_by_role("button", name="Remove all of B").click()
    expect(page.locator("#welcome")).to_be_visible()
    drop(page, weights, to="b")
    assert "111" not in save(page)[1]
    page.evaluate("history.go(-2)")
    expect(report(page)).to_contain_text("111")


def test_two_files_of_one_name_in_one_drop_are_refused(view, tmp_path):
    page = view()
    page.set_input_files("#files", [write_adapter(tmp_path / name, alpha=1)[0] for name in "ab"])
    expect(page.locator("#error")).to_contain_text("have the same name")


def test_the_sides_fill_the_window_only_during_a_drag(view):
    page = view(PEBBLE)
    expect(report(page, "h1")).to_be_visible()
    drag(page, LOHA, to="b", events=["dragEnter", "dragOver", "dragOver"])
    expect(page.locator("#sides")).to_have_attribute("data-over", "1")
    assert page.locator("#side-b").bounding_box()["height"] > 700
    drag(page, LOHA, to="outside", events=["dragOver", "dragCancel"])
    expect(page.locator("#sides[data-over]")).to_have_count(0)


def test_quick_drops_all_count_in_their_order(view, tmp_path):
    weights, config = write_adapter(tmp_path, alpha=111)
    page, held = view(), []
    page.route("**/drop?*", lambda route: held.append(route), times=1)
    drag(page, PEBBLE)
    expect(page.locator("#status")).to_have_text("Reading…")
    drag(page, weights)
    drag(page, config)
    held[0].continue_()
    expect(page.locator(".file bdi")).to_have_text([config.name, weights.name])


@pytest.mark.parametrize("way", ["Back and Forward", "Back, Forward and a reload", "a second tab"])
def test_the_page_still_has_a_models_files_after(view, tmp_path, way):
    write_gguf(tmp_path / "m.gguf", {name: ones(16) for name in "ab"}, split_max_tensors=1)
    first, second = sorted(tmp_path.iterdir())
    page = view(PEBBLE)
    expect(report(page, "h1")).to_have_text("Pebble")
    drop(page, first)
    if way == "a second tab":
        with page.expect_popup() as popup:
            page.evaluate("void open(location.href)")
        page = popup.value
    else:
        page.evaluate("history.back()")
        expect(report(page, "h1")).to_have_text("Pebble")
        page.evaluate("history.forward()")
    expect(report(page)).to_contain_text("Missing 1 of 2")
    if "reload" in way:
        page.reload()
        expect(report(page)).to_contain_text("Missing 1 of 2")
    drop(page, second)
    expect(report(page, "header")).to_contain_text("2 shards")
    expect(report(page)).not_to_contain_text("Missing")


def test_a_tab_that_cannot_get_the_files_says_so(view, new_page, tmp_path):
    weights, config = write_adapter(tmp_path, alpha=111)
    page, stranger = view(), new_page()
    drop(page, weights)
    stranger.goto(page.url)
    expect(stranger.locator(".chips bdi")).to_have_text([weights.name])
    drag(stranger, config)
    expect(stranger.locator("#error")).to_contain_text(f"{weights.name}: the browser cannot read it")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("model.h5", b"\x89HDF" + bytes(20), "HDF5"), ("cat.png", b"PNG", "no model here draws on it")],
)
def test_a_wrong_file_gets_its_cause_beside_a_report(view, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    page = view(PEBBLE)
    expect(report(page, "h1")).to_have_text("Pebble")
    drop(page, tmp_path / name)
    expect(page.get_by_text(cause)).to_be_visible()
    expect(report(page, "h1")).to_have_text("Pebble")


def test_a_folder_gives_its_models_in_every_format_and_data_may_come_first(view, tmp_path):
    folder = write_layout(tmp_path / "zoo/a.safetensors", WEIGHTS).parent
    write_sparse_torch(folder / "b.pt", {"fc.weight": (4, 4)})
    write_onnx(folder / "c.onnx", tensors={"w": external("w", [2], "c.data")})
    (folder / "c.data").write_bytes(bytes(8))
    page = view()
    drop(page, folder)
    assert listed(page) == ["zoo/a.safetensors", "zoo/b.pt", "zoo/c.data", "zoo/c.onnx"]
    assert save(page)[1].startswith("# 3 Models")
    page.get_by_role("button", name="Remove all of A").click()
    drag(page, folder / "c.data")
    expect(page.locator(".file bdi")).to_have_text(["c.data"])
    drop(page, folder / "c.onnx")
    assert listed(page) == ["c.data", "c.onnx"]
    assert "are missing" not in save(page)[1]


def test_a_file_that_is_still_growing_is_named_and_the_others_are_read(view, tmp_path):
    growing = shutil.copyfile(PEBBLE, tmp_path / "growing.gguf")
    page = view()

    def grow(route):
        with growing.open("ab") as file:
            file.write(bytes(64))
        route.continue_()

    page.route("**/drop?*", grow)
    drop(page, growing, LOHA)
    expect(page.locator("#error")).to_contain_text("growing.gguf")
    expect(page.locator("#error")).to_contain_text("still downloading")
    expect(report(page, "h1")).to_have_text("Mossfox")


def test_slash_reaches_the_filter_from_outside_the_report(view):
    page = view(PEBBLE)
    expect(report(page, "#filter")).to_be_visible()
    page.focus("#choose")
    page.keyboard.type("/attn")
    expect(report(page, "#filter")).to_have_value("attn")


def test_each_quant_is_saved_under_its_own_name(view, tmp_path):
    page = view()
    for name, saved in (("小石-Q4_0", "小石-Q4_0"), ("p-Q8_0", "p-Q8_0"), ("model-f16", "Pebble-model-f16")):
        drop(page, shutil.copyfile(PEBBLE, tmp_path / f"{name}.gguf"))
        assert save(page, "#save-html")[0] == f"{saved}.html"


def test_back_passes_through_links_inside_a_report(view):
    page = view(PEBBLE)
    report(page, "nav a").last.click()
    drop(page, LOHA)
    report(page, "nav a").last.click()
    page.evaluate("history.back()")
    expect(report(page, "h1")).to_be_in_viewport()
    expect(report(page, "h1")).to_have_text("Mossfox")
    page.evaluate("history.back()")
    expect(report(page, "h1")).to_have_text("Pebble")
    assert save(page)[0] == "pebble-Q4_0.md"


@pytest.mark.parametrize("reload", [False, True])
def test_every_step_back_through_an_earlier_report_shows_something(view, reload):
    walk_back_through_two_reports(view(), reload)


def test_a_file_that_is_not_used_leaves_the_search(view, tmp_path):
    (tmp_path / "cat.png").write_bytes(b"PNG")
    page = view(PEBBLE)
    report(page, "#filter").fill("ffn_down")
    before = page.url
    drag(page, tmp_path / "cat.png")
    expect(page).not_to_have_url(before)
    expect(report(page, "#filter")).to_have_value("ffn_down")


def test_back_returns_to_the_place_in_a_report(view):
    page = view(PEBBLE)
    last = report(page, "h2").last
    expect(report(page, "h1")).to_be_in_viewport()
    expect(page).to_have_title("Pebble · tensordoc")
    last.scroll_into_view_if_needed()
    expect(report(page, "h1")).not_to_be_in_viewport()
    drop(page, LOHA)
    expect(report(page, "h1")).to_be_in_viewport()
    page.evaluate("history.back()")
    expect(report(page, "h1")).to_have_text("Pebble")
    expect(last).to_be_in_viewport()


def test_an_own_page_that_allows_only_the_servers_frames_still_works(view, tmp_path):
    ours = (ROOT / "templates/view/page.html").read_text("utf-8")
    (tmp_path / "view").mkdir()
    (tmp_path / "view/page.html").write_text(ours.replace("frame-src 'self' blob:", "frame-src 'self'"), "utf-8")
    page = view(PEBBLE, "--templates", tmp_path, as_command=True)
    expect(report(page, "h1")).to_have_text("Pebble")
    drop(page, LOHA)
    page.evaluate("history.back()")
    expect(report(page, "h1")).to_have_text("Pebble")
