"""Using the drop page in Chromium, with files dragged from the disk as a person drags them."""

from playwright.sync_api import expect

from helpers.builders import LOHA, PEBBLE, write_layout


def drag(page, *paths, to="a", events=("dragEnter", "dragOver", "dragOver", "drop")):
    """The files enter the page at its top, and are dropped on its left half or on its right."""
    x = page.viewport_size["width"] * {"a": 0.25, "b": 0.75, "outside": 2}[to]
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in events:
        session.send("Input.dispatchDragEvent", {"type": kind, "x": x, "y": 15, "data": data})


def report(page, selector="body"):
    return page.frame_locator("#report").locator(selector)


def _wait_for_another_report(page, before):
    expect(page).not_to_have_url(before)
    expect(report(page, "h1").first).to_be_visible()


def drop(page, *paths, to="a"):
    before = page.evaluate("location.href")
    drag(page, *paths, to=to)
    _wait_for_another_report(page, before)


def remove(page, name):
    before = page.evaluate("location.href")
    page.get_by_role("button", name=f"Remove {name}").click()
    _wait_for_another_report(page, before)


def set_budget(page, text):
    before = page.evaluate("location.href")
    page.fill("#budget", text)
    page.press("#budget", "Enter")
    expect(page).not_to_have_url(before)


def listed(page, side="a"):
    """The files that make up the report."""
    return page.locator(f"#side-{side} .file.used bdi").all_inner_texts()


def save(page, button="#save-markdown"):
    with page.expect_download() as download:
        page.click(button)
    return download.value.suggested_filename, download.value.path().read_text("utf-8")


def walk_back_through_two_reports(page, reload):
    drop(page, PEBBLE)
    box, row = report(page, "#filter"), report(page, "#t-blk_0_ffn_down_weight")
    box.fill("ffn_down")
    report(page, ".matches a").first.click()
    expect(row).to_have_class("target")
    drop(page, LOHA)
    if reload:
        page.reload()
        expect(report(page, "h1")).to_have_text("Mossfox", timeout=120_000)
    page.evaluate("history.back()")
    expect(row).to_be_in_viewport()
    page.evaluate("history.back()")
    expect(box).to_have_value("ffn_down")
    page.evaluate("history.back()")
    expect(box).to_have_value("")
    expect(report(page, "h1")).to_be_in_viewport()
    page.evaluate("history.back()")
    expect(page.locator("#welcome")).to_be_visible()
    page.evaluate("history.go(2)")
    expect(box).to_have_value("ffn_down")


def answer_both_questions(page, folder, run):
    """Both the served page and the static site must give what the command gives."""
    drop(page, PEBBLE)
    set_budget(page, "8GB")
    assert save(page)[1] == run(PEBBLE, "--markdown", "--budget", "8GB").out
    drop(page, PEBBLE.with_name("pebble-Q8_0.gguf"), to="b")
    expect(report(page, "h1")).to_have_text("pebble-Q4_0.gguf (A) against pebble-Q8_0.gguf (B)")
    expect(report(page, "thead button").first).to_be_visible()  # The comparison's script has run.
    expect(page.locator(".memory")).to_contain_text(["It fits in 8.00 GiB"] * 2)
    expected = run("diff", PEBBLE, PEBBLE.with_name("pebble-Q8_0.gguf"), "--markdown").out
    name, text = save(page)
    assert name == "pebble-Q4_0-against-pebble-Q8_0.md"
    # The site may leave out a note that names an option.
    assert [line for line in expected.splitlines() if line not in text and "--" not in line] == []

    adapter = write_adapter(folder / "adapter", alpha=111)
    drop(page, *adapter, to="b")
    drop(page, write_base(folder / "base", width=16))
    expect(report(page, "header")).to_contain_text("Fits:")
    drop(page, *adapter)
    drop(page, write_base(folder / "wider", width=32), to="b")
    expect(report(page, "header")).to_contain_text("Does not fit:")


def write_base(folder, width):
    return write_layout(folder / "model.safetensors", {"model.layers.0.self_attn.q_proj.weight": (width, width)})


def write_adapter(folder, alpha):
    """The paths of its weights and of its config."""
    module = "base_model.model.model.layers.0.self_attn.q_proj"
    shapes = {f"{module}.lora_A.weight": (4, 16), f"{module}.lora_B.weight": (16, 4)}
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": alpha}
    weights = write_layout(folder / "adapter_model.safetensors", shapes, adapter_config=config)
    return weights, folder / "adapter_config.json"
