from itertools import cycle

import pytest

from helpers.builders import EXAMPLES, PEBBLE, run_process, write_gguf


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
    damages = (lambda data: data[:100], lambda data: bytes(4), lambda data: data.replace(b"Tensor", b"Broken"))
    for file, damage in zip(entries, cycle(damages)):
        file.write_bytes(damage(file.read_bytes()))
    for home in (tmp_path, entries[0]):
        done = run_process(PEBBLE, env={"XDG_CACHE_HOME": str(home)})
        assert (done.stdout, done.stderr) == (expected, b"")


def test_a_cached_run_skips_what_jinja_imports_for_compiling(tmp_path):
    for _ in range(2):
        imports = run_process(PEBBLE, env={"XDG_CACHE_HOME": str(tmp_path), "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    names = {line.split()[-1] for line in imports.decode().splitlines()}
    assert names & {"jinja2", "inspect", "tempfile", "hashlib", "random"} == {"jinja2"}


def test_filters_that_need_a_postponed_module_still_work(override):
    folder = override("{{ ['a']|random }} {{ report|attr('title') }} {{ 'a b'|urlencode }} {{ 1.5 }}\n")
    for _ in range(2):
        assert run_process(PEBBLE, "--templates", folder).stdout.startswith(b"a Pebble a%20b 1.5\n")
