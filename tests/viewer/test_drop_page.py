"""The drop page over several drops, with files dragged from the disk as a person drags them."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from helpers.builders import LOHA, PEBBLE, ones, write_gguf, write_layout
from helpers.onnx_files import external, write_onnx
from helpers.torch_files import write_sparse_torch

WEIGHTS = {"model.embed_tokens.weight": (100, 16)}
CONFIG = {"model_type": "llama", "max_position_embeddings": 7777}


@pytest.fixture
def lenient_page(browser):
    """One on which a request may fail."""
    page = browser.new_page()
    yield page
    page.close()


def drag(page, *paths):
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 20, "y": 15, "data": data})


def report(page, selector="body"):
    return page.frame_locator("#report").locator(selector)


def drop(page, *paths):
    """Waits for the new report."""
    before = page.evaluate("location.href")
    drag(page, *paths)
    expect(page).not_to_have_url(before)
    expect(report(page, "h1").first).to_be_visible()


def save(page, button="#save-markdown"):
    with page.expect_download() as download:
        page.click(button)
    return download.value.suggested_filename, download.value.path().read_text("utf-8")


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
    page = view(PEBBLE, page=lenient_page)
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
        expect(page.locator("#status")).to_contain_text("Now drop the model's weights")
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
    drag(page, tmp_path / "pointer.gguf")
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
def test_a_folders_other_files_are_passed_over_in_one_line(view, tmp_path, way):
    folder = write_layout(tmp_path / "otter/model.safetensors", WEIGHTS, config=CONFIG).parent
    for name in ("README.md", "LICENSE", "preview.png", "training_args.bin", "notes.xyz", ".gitattributes"):
        (folder / name).write_text("Not a model at all.")
    page = view()
    if way == "chosen":
        page.set_input_files("#folder", folder)
    else:
        drop(page, *([folder] if way == "dragged" else folder.iterdir()))
    expect(report(page)).to_contain_text("7777")
    expect(page.locator("#status")).to_contain_text("Passed over LICENSE")
    expect(page.locator("#error")).to_be_hidden()


@pytest.mark.parametrize(
    ("ranks", "configs", "alphas"),
    [
        ({"": 4}, {" (1)": (4, 111)}, [111]),
        ({"": 4, " (1)": 4}, {"": (4, 111), " (1)": (4, 222)}, [111, 222]),
        ({"": 4, " (1)": 8}, {"": (8, 111), " (1)": (4, 222)}, [222, 111]),
        ({"": 4, " (1)": 8}, {"": (8, 111)}, [None, 111]),
        ({"": 4, " (1)": 4}, {"": (4, 111)}, [None, None]),
        ({"": 4}, {"": (4, 111), " (1)": (4, 222)}, [None]),
    ],
)
def test_an_adapter_gets_its_own_alpha_or_none(view, tmp_path, ranks, configs, alphas):
    module = "base_model.model.model.layers.0.self_attn.q_proj"
    for mark, rank in ranks.items():
        shapes = {f"{module}.lora_A.weight": (rank, 16), f"{module}.lora_B.weight": (16, rank)}
        write_layout(tmp_path / f"adapter_model{mark}.safetensors", shapes)
    for mark, (rank, alpha) in configs.items():
        write_json(tmp_path / f"adapter_config{mark}.json", {"peft_type": "LORA", "r": rank, "lora_alpha": alpha})
    page = view()
    drop(page, *tmp_path.iterdir())
    text = save(page)[1]
    # "adapter_model (1)" sorts first.
    parts = text.split("\n# ")[1:][::-1] if len(ranks) > 1 else [text]
    for part, alpha in zip(parts, alphas, strict=True):
        assert [each for each in (111, 222) if str(each) in part] == ([alpha] if alpha else [])
        assert ("cannot be told" in part) == (alpha is None)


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
