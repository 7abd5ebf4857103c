"""Using the drop page in Chromium, with files dragged from the disk as a person drags them."""

from playwright.sync_api import expect

from helpers.builders import LOHA, PEBBLE, write_layout


def drag(page, *paths):
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 20, "y": 15, "data": data})


def report(page, selector="body"):
    return page.frame_locator("#report").locator(selector)


def _wait_for_another_report(page, before):
    expect(page).not_to_have_url(before)
    expect(report(page, "h1").first).to_be_visible()


def drop(page, *paths):
    before = page.evaluate("location.href")
    drag(page, *paths)
    _wait_for_another_report(page, before)


def remove(page, name):
    before = page.evaluate("location.href")
    page.get_by_role("button", name=f"Remove {name}").click()
    _wait_for_another_report(page, before)


def listed(page):
    """The files that make up the report."""
    return page.locator(".file.used bdi").all_inner_texts()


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


def write_adapter(folder, alpha):
    """The paths of its weights and of its config."""
    module = "base_model.model.model.layers.0.self_attn.q_proj"
    shapes = {f"{module}.lora_A.weight": (4, 16), f"{module}.lora_B.weight": (16, 4)}
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": alpha}
    weights = write_layout(folder / "adapter_model.safetensors", shapes, adapter_config=config)
    return weights, folder / "adapter_config.json"
