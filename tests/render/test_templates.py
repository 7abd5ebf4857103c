from itertools import cycle

import pytest

from helpers.builders import EXAMPLES, PEBBLE, ones, run_process, write_gguf


@pytest.fixture
def override(tmp_path):
    def write(text):
        (tmp_path / "markdown").mkdir(exist_ok=True)
        (tmp_path / "markdown" / "glance.md").write_text(text)
        return tmp_path

    return write


def test_the_example_overrides_one_partial_and_keeps_the_rest(run):
    markdown = run(PEBBLE, "--templates", EXAMPLES / "templates").out
    assert markdown.startswith("# Pebble\n\n164K parameters in")
    assert markdown.partition("## Architecture")[2] == run(PEBBLE).out.partition("## Architecture")[2]


def test_an_override_escapes_without_being_asked(tmp_path, run, override):
    path = write_gguf(tmp_path / "m.gguf", metadata={"general.name": "<s>"})
    assert run(path, "--templates", override("{{ report.title }}\n")).out.startswith("\\<s\\>\n")


@pytest.mark.parametrize(
    "mistake",
    [
        "{% if %}",
        "{{ report.titel }}",
        "{{ 1 / 0 }}",
        "{{ 1|nope }}",
        "{% include 'absent.md' %}",
        "{{ 'x'|size }}",
    ],
)
def test_a_mistake_is_reported_with_its_file_and_line(run, override, mistake):
    result = run(PEBBLE, "--templates", override(f"fine\n{mistake}\n"))
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert "glance.md:2: " in result.err


def test_a_mistake_that_surfaces_in_one_of_our_templates(run, override):
    folder = override("")
    (folder / "markdown" / "macros.md").write_text("{% macro facts() %}{% endmacro %}")
    result = run(PEBBLE, "--templates", folder)
    assert (result.status, "macro 'facts' takes" in result.err) == (2, True)


def test_an_edited_override_is_never_served_from_the_cache(run, override):
    for text in ("one", "two"):
        assert run(PEBBLE, "--templates", override(text)).out.startswith(text)


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path):
    expected = run_process(PEBBLE, env={"XDG_CACHE_HOME": str(tmp_path)}).stdout
    entries = list((tmp_path / "tensordoc").iterdir())
    damages = (lambda data: data[:100], lambda data: bytes(4), lambda data: data[:200] + b"Broken" + data[206:])
    for file, damage in zip(entries, cycle(damages)):
        file.write_bytes(damage(file.read_bytes()))
    for home in (tmp_path, entries[0]):
        done = run_process(PEBBLE, env={"XDG_CACHE_HOME": str(home)})
        assert (done.stdout, done.stderr) == (expected, b"")


HOSTILE = "a|b [c](http://d)"
ESCAPED = r"a\|b \[c\](http\://d)"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("report.title ~ 2000|rounded", "TITLE~2K"),
        ("report.title ~ ' in **' ~ 'x'|code ~ '**'", "TITLE in **`x`**"),
        ("[report.title, 'x'|code]|join(' | ')", "TITLE | `x`"),
        ("['x'|code, 'y'|code]|join(report.title)", "`x`TITLE`y`"),
        ("reports|join(', ', attribute='title')", "TITLE"),
        ("report.title + 'x'|code", "TITLE`x`"),
        ("bold() ~ report.title", "**b**TITLE"),
        ("bold() + report.title", "**b**TITLE"),
        ("'*%s*'|safe|format(report.title)", "*TITLE*"),
        ("'*{}*'|safe ~ report.title|e", "*{}*TITLE"),
        ("('*{}*'|safe).format(report.title)", "*TITLE*"),
        ("report.title|tojson", '"TITLE"'),
        ("bold()|indent(report.title, true)", "TITLE**b**"),
        ("bold()|indent('> ', true)", "> **b**"),
    ],
)
def test_escaping_holds_where_text_meets_markup(tmp_path, run, override, expression, expected):
    path = write_gguf(tmp_path / "m.gguf", metadata={"general.name": HOSTILE})
    folder = override("{% macro bold() %}**b**{% endmacro %}{{ " + expression + " }}\n")
    for _ in ("compiled", "cached"):
        assert run(path, "--templates", folder).out.partition("\n")[0] == expected.replace("TITLE", ESCAPED)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ('{% filter replace("k", report.title) %}**k**{% endfilter %}', "**TITLE**"),
        ('{% filter trim|replace("k", new=report.title)|trim %} k {% endfilter %}', "TITLE"),
        ('{% filter replace("k", "*") %}kxk{% endfilter %}', "*x*"),
        ('{% filter replace("k", "**" ~ report.title ~ "**") %}k{% endfilter %}', "**TITLE**"),
        ('{% set pad = "> " %}{% filter indent(pad, first=true) %}x{% endfilter %}', "> x"),
        ('{% for mark in ["_"] %}{% filter replace(mark, " ") %}a_b{% endfilter %}{% endfor %}', "a b"),
        ('{% set x = "*" %}{% set x = report.title %}{% filter replace("k", x) %}k{% endfilter %}', "TITLE"),
        ("{% filter default(report.title, true) %}{% endfilter %}", "TITLE"),
        ("{% filter center(report.totals.tensors + 2) %}x{% endfilter %}", " x "),
    ],
)
def test_escaping_holds_in_the_arguments_of_a_filter_block(tmp_path, run, override, block, expected):
    path = write_gguf(tmp_path / "m.gguf", {"w": ones(4)}, metadata={"general.name": HOSTILE})
    printed = run(path, "--templates", override(block + "!\n")).out
    assert printed.startswith(expected.replace("TITLE", ESCAPED) + "!")


def test_a_fences_language_cannot_end_it(tmp_path, run, override):
    path = write_gguf(tmp_path / "m.gguf", metadata={"general.name": "x\n```\n[a](b)"})
    printed = run(path, "--templates", override("{{ 'text'|fenced(report.title) }}\n")).out
    assert printed.splitlines()[1:3] == ["text", "```"]
