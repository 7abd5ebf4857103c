"""Any text from a file stays text, in every output."""

import json
import re
import unicodedata
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tensordoc
from tensordoc.render.escaping import one_line

from helpers.builders import MARKDOWN, ones, write_gguf, write_layout
from helpers.layouts import llama_in_gguf
from helpers.zoo import ZOO

# Whatever these would make, if they were taken for markup, has "zq" in its name, its address or its whole text.
MARKUP = [
    *("<zq>", '" zq="', "' zq='", "</script><zq>", "</title><zq>", "<!--zq-->", "]]>", "&zq;", "&lt;"),
    *("[a](//zq)", "![a](//zq)", "<ab:zq>", " **zq** ", " _zq_ ", " ~~zq~~ ", "`<zq>`", "|zq|", "\\|"),
    *("\n# zq\n", "\n- zq\n", "\n> zq\n", "\n```\n<zq>", "\n\n", "<!-- tensordoc:end -->", "{{ zq }}"),
    *("\x1b[31m", "\x9b", "\r", "\0", "\u202e", "\u2028", "\uffff"),
]
texts = st.lists(st.sampled_from([*MARKUP, *"`\\|<&\"' \té小"]), min_size=1, max_size=5).map("".join)


def write_model(folder, text):
    shapes = ZOO["bert"].shapes | {f"{text}.weight": (64, 64), f"{text}.0.{text}.weight": (64, 64)}
    settings = dict.fromkeys((text, "model_type", "hidden_act", "_name_or_path"), text)
    config = settings | {"architectures": [text, "BertForSequenceClassification"], "id2label": {0: text, 1: "b"}}
    metadata = dict.fromkeys((text, "modelspec.title", "modelspec.author", "modelspec.license"), text)
    tokenizer = {"chat_template": text, "eos_token": text}
    return write_layout(folder / "model.safetensors", shapes, metadata, config=config, tokenizer_config=tokenizer)


def write_quant(folder, text):
    shapes = llama_in_gguf(8, blocks=1, tokens=8) | {f"blk.0.{text}.weight": (8, 8), f"{text}.weight": (8, 8)}
    keys = ("general.name", "general.license", "general.size_label", "general.base_model.0.name", text)
    metadata = dict.fromkeys((*keys, "tokenizer.chat_template", "tokenizer.ggml.model"), text)
    metadata |= {"general.tags": [text], "tokenizer.ggml.tokens": [text], "tokenizer.ggml.eos_token_id": 0}
    return write_gguf(folder / "m.gguf", {name: ones(*shape) for name, shape in shapes.items()}, metadata, text)


def write_adapter(folder, text):
    shapes = {f"{text}.lora_A.weight": (2, 8), f"{text}.lora_B.weight": (8, 2), f"{text}.weight": (8, 8)}
    keys = (text, "modelspec.title", "modelspec.trigger_phrase", "ss_optimizer", "ss_sd_model_name")
    metadata = dict.fromkeys(keys, text) | {"ss_tag_frequency": json.dumps({text: {text: 1}})}
    config = {"peft_type": "LORA", "base_model_name_or_path": text, "target_modules": [text], "task_type": text}
    return write_layout(folder / "adapter_model.safetensors", shapes, metadata, adapter_config=config)


class Page(HTMLParser):
    """It fails on any markup that came from the file, and keeps what a reader sees."""

    def __init__(self, source):
        super().__init__()
        self.text, self.tags, self.comments = "", [], []
        self.feed(source)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert "zq" not in tag
        for name, value in attributes:
            assert "zq" not in name
            assert name not in ("href", "src") or not re.match(r"//zq|ab:", value)

    def handle_data(self, data):
        assert data != "zq" or self.tags[-1] not in ("strong", "em", "s", "h1", "li", "p", "td")
        self.text += data

    def handle_comment(self, data):
        assert "zq" not in data
        self.comments.append(data)


def assert_has_no_controls(output):
    found = {each for each in set(output) if unicodedata.category(each) in ("Cc", "Zl", "Zp") or each == "\u202e"}
    assert found <= {"\n", "\t"}


def squeezed(text):
    """Outputs differ in whether they keep a line break or a tab, or spell it out."""
    return re.sub(r" |\\[nrt]", "", one_line(text))


@pytest.mark.parametrize("write", [write_model, write_quant, write_adapter])
@settings(max_examples=3)
@given(text=texts)
@example(text="".join(MARKUP[:9]))
@example(text="".join(MARKUP[9:18]))
@example(text="".join(MARKUP[18:]))
def test_text_stays_text(new_folder, run, write, text):
    text = f"a{text}a"
    path = write(new_folder(), text)
    report = tensordoc.describe(path, detail="full", redact=False)
    markdown, page, terminal = report.to_markdown(), report.to_html(), report.to_text(width=1000)
    card, as_json = run("card", path), run(path, "--json", "--no-redact")
    assert (card.status, as_json.status) == (0, 0)
    for output in (markdown, page, terminal, card.out, card.err, as_json.out, as_json.err):
        assert_has_no_controls(output)

    pages = [Page(MARKDOWN.render(markdown)), Page(page)]
    for shown in (terminal, *(each.text for each in pages)):
        assert squeezed(f"{text}.weight") in squeezed(shown)
    assert [each.tags.count("script") for each in pages] == [0, 1]
    assert Page(MARKDOWN.render(card.out)).comments.count(" tensordoc:end ") == 0
    assert f"{text}.weight" in as_json.json["tensors"]
    assert as_json.json["metadata"][text]["value"] == text
    if write is not write_adapter:
        picture = report.to_svg()
        assert_has_no_controls(picture)
        assert "script" not in Page(picture).tags
        assert ElementTree.fromstring(picture).tag.endswith("svg")
