import html
import random
import re
import runpy

import pytest

from tensordoc.render import escaping, tables

from helpers.builders import EXAMPLES, MARKDOWN, PEBBLE, ones, table_rows, write_gguf, write_safetensors
from helpers.marks import briefly_and_at_length

PIECES = [
    *"|`\\*_~$&<>[]()#!-+.: \n\t\x1b\u202e\ud800é小a1",
    "<s>",
    "&amp;",
    "http://",
    "www.",
    "``",
    "\\|",
    "12. ",
    "a_b",
    "a_b@c.de",
    "---",
]
HOSTILE = "a|b `c` <s>d</s> [e](http://f) \x1b[31m\n# g <!-- tensordoc:end -->"
MAKE_EXAMPLES = runpy.run_path(str(EXAMPLES / "make_examples.py"))
REPORTS = MAKE_EXAMPLES["REPORTS"]


def texts(seed):
    chance = random.Random(seed)
    return ["".join(chance.choices(PIECES, k=chance.randint(1, 8))) for _ in range(1500)]


@pytest.mark.parametrize("escape", [escaping.markdown, escaping.markdown_for_pagers])
@briefly_and_at_length("seed", [0], [1, 2])
def test_any_text_survives_a_table_cell(seed, escape):
    samples = texts(seed)
    rows = "".join(f"| {escape(text)} | {escaping.code_span(text)} | end |\n" for text in samples)
    table = tables.align(f"| a | b | c |\n|:-|:-|-:|\n{rows}")
    visible = map(escaping.one_line, samples)
    assert table_rows(table)[1:] == [[text.strip(" "), text, "end"] for text in visible]
    assert set(re.findall(r"<(\w+)", MARKDOWN.render(table))) == {
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "code",
    }


@pytest.mark.parametrize(("mark", "tag"), [("- ", "li"), ("# ", "h1")])
def test_any_text_survives_a_list_item_and_a_heading(mark, tag):
    for text in texts(3):
        shown = re.search(f"<{tag}>(.*)</{tag}>", MARKDOWN.render(mark + escaping.markdown(text)), re.DOTALL)[1]
        shown = re.sub("</?code>", "", shown)
        assert "<" not in shown
        assert html.unescape(shown) == escaping.one_line(text).strip(" ")


def test_any_text_survives_a_fence():
    for text in texts(4):
        (token,) = MARKDOWN.parse(escaping.fenced(f"{text}\n```\nend"))
        assert token.content == escaping.block(f"{text}\n```\nend\n")


def test_underscores_are_safe_from_older_renderers_in_pager_mode(run):
    assert "`Q8_0` in 0, 3; `Q4_0` in 1-2" in run(PEBBLE, "--no-anchors", "--detail", "folded").out


def test_nothing_becomes_a_link_on_github():
    assert escaping.markdown("see www.example.org or http://x") == r"see www\.example.org or http\://x"


@pytest.mark.parametrize("flags", [[], ["--detail", "folded", "--offsets"], ["--group-by", "module"], ["--stats"]])
def test_a_hostile_file_adds_no_markup(tmp_path, run, flags):
    keys = (HOSTILE, "modelspec.title", "modelspec.description", "modelspec.trigger_phrase", "ss_optimizer")
    tensors = {
        f"{HOSTILE}.layers.{n}.{HOSTILE}.{part}": ones(2, 2) for n in (0, 1) for part in ("weight", "lora_A.weight")
    }
    path = write_safetensors(tmp_path / "m", tensors, dict.fromkeys(keys, HOSTILE))
    page = MARKDOWN.render(run(path, *flags).out)
    assert not re.search(r'<s>|href="http|\x1b|<!--|<h1>g', page)
    assert "\x1b" not in run(path, "--text", *flags).out + run(path, "--json").out


def test_the_chat_template_appears_whole(tmp_path, run):
    template = "{{ a | b }}\n```\n" * 6000
    markdown = run(write_gguf(tmp_path / "m.gguf", metadata={"tokenizer.chat_template": template})).out
    assert [token.content for token in MARKDOWN.parse(markdown) if token.type == "fence"] == [template]


def test_a_group_keeps_gguf_dumps_form(run):
    markdown = run(PEBBLE).out
    assert '### <a name="blk_1">Block 1 Tensor Group : ~37K Elements</a>' in markdown
    assert "- Total elements in blk.1: (~37K) 36992\n- Percentage of total elements: 22.50%" in markdown
    query = "|   12 | blk.1.attn_q.weight      | Block 1 Attention Query (W)                    |"
    assert f"{query} (~4K) 4096 |  64 x  64 x 1 x 1 | Q4_0 |  4.5000 |" in markdown
    assert "| ( 64)   64 |  64 x   1 x 1 x 1 | F32  | 32.0000 |" in markdown
    assert "- Bits per Weight (BPW) for blk.1: 4.5952 bits" in markdown
    assert markdown.index("Total BPW for pebble-Q4_0.gguf: 5.3935 bits") > markdown.index("for blk.3: 5.4810 bits")


def test_links_resolve_and_no_anchors_leaves_no_html(run):
    markdown = run(EXAMPLES).out
    assert set(re.findall(r"\]\(#([^)]+)\)", markdown)) == set(re.findall(r'<a name="([^"]+)"', markdown))
    tokens = MARKDOWN.parse(run(EXAMPLES, "--no-anchors").out)
    assert not [child for token in tokens for child in (token, *(token.children or ())) if "html" in child.type]


@pytest.mark.parametrize("name", REPORTS)
def test_the_example_reports_are_current(run, name, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    assert run(*REPORTS[name]).out == (EXAMPLES / name).read_text("utf-8"), "run `make examples`"


def test_the_example_adapter_is_written_the_same_each_time(tmp_path):
    for name in ("first", "second"):
        MAKE_EXAMPLES["write_loha"](tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize(
    ("text", "escaped"),
    [("Of width 512. It is", "Of width 512. It is"), ("512. It", r"512\. It"), ("7) a", r"7\) a")],
)
def test_only_a_number_that_could_open_a_list_is_escaped(text, escaped):
    assert escaping.markdown(text) == escaped
