import json
import signal
import subprocess
import sys

import jinja2
import pytest

import tensordoc
from tensordoc.verdicts.prompt import process, sandbox
from tensordoc.verdicts.prompt.render import render_prompt

from helpers.builders import ones, write_gguf, write_layout

TURNS = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ eos_token }}{% endfor %}"
SECRET = "hf_" + "a1B2" * 8 + "cd"
harmless = pytest.mark.usefixtures("sandbox_in_this_process")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux is known to limit memory")


@pytest.fixture
def prompt(tmp_path):
    def render(template, redact=True, **config):
        config = {"chat_template": template, "eos_token": "</s>", **config}
        path = write_layout(tmp_path / "model.safetensors", {"w": (2, 2)}, tokenizer_config=config)
        return render_prompt(tensordoc.read(path), redact=redact)

    return render


def failure(result):
    assert result.text is None
    (note,) = result.notes
    assert note.code == "prompt_failed"
    return note.message


def test_the_sample_is_rendered_with_the_configs_tokens(prompt):
    template = "{{ bos_token }}" + TURNS + "{% if add_generation_prompt %}{{ boi_token }}{% endif %}"
    result = prompt(template, bos_token={"content": "<s>"}, extra_special_tokens={"boi_token": "<img>"})
    assert result.text == (
        "<s><system>You are a helpful assistant.</s><user>Hello!</s><assistant>Hello. How can I help?</s>"
        "<user>What is a tensor?</s><img>"
    )
    assert result.notes == []


@harmless
def test_a_gguf_takes_its_tokens_from_its_vocabulary(tmp_path):
    metadata = {
        "tokenizer.chat_template": "{{ bos_token }}|{{ eos_token }}|{{ pad_token }}|{{ unk_token }}",
        "tokenizer.ggml.tokens": [f"<{n}>" for n in range(900)] + [SECRET],
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 800,
        "tokenizer.ggml.padding_token_id": 900,
        "tokenizer.ggml.unknown_token_id": 5000,
    }
    result = render_prompt(tensordoc.read(write_gguf(tmp_path / "m.gguf", {"w": ones(2)}, metadata)))
    assert result.text == "<1>|<800>|[redacted]|"
    assert "uses unk_token" in result.notes[-1].message


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("  {% if true %}\na\n  {% endif %}\nb\n", "a\nb"),
        ("{{ {'b': '<é>', 'a': 1}|tojson }}", '{"b": "<é>", "a": 1}'),
        ("{{ ['é']|tojson(true, 1) }}", '[\n "\\u00e9"\n]'),
        ("{% for n in range(9) %}{% if n == 1 %}{% continue %}{% endif %}{{ n }}{% if n %}{% break %}{% endif %}"
         "{% endfor %}", "02"),
        ("{% set x = 1 %}{% generation %}{% set x = 2 %}{{ x }}{% endgeneration %}{{ x }}", "21"),
        ("{{ tools is none }} {{ documents is none }} {{ enable_thinking is defined }}", "True True False"),
        ("[INST] /a/b [/INST] {{ eos_token }} password: x1", "[INST] /a/b [/INST] </s> password: x1"),
    ],
)  # fmt: skip
@harmless
def test_templates_behave_as_in_transformers(prompt, template, text):
    assert prompt(template).text == text


def test_every_run_gives_the_same_text(prompt):
    template = (
        "{{ strftime_now('%d %b %Y') }} {{ range(9999)|random }} {{ lipsum(1) }} {{ [1]|map('string') }}"
        "{{ dict.fromkeys('abcdefgh').keys() - [] }}"
    )
    first = prompt(template)
    assert first.text.startswith("01 Jan 2025 ")
    assert first == prompt(template)
    assert "was given 2025-01-01" in first.notes[-1].message


@harmless
def test_a_refused_system_message_is_left_out(prompt):
    result = prompt("{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + TURNS)
    assert result.text.startswith("<user>Hello!")
    assert "refuses a system message" in result.notes[0].message


@harmless
def test_an_ignored_system_message_is_noted(prompt):
    result = prompt("{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}")
    assert "leaves out the system message" in result.notes[0].message


@harmless
def test_a_multimodal_template_gets_lists_of_parts(prompt):
    result = prompt("{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}|{% endfor %}")
    assert result.text.endswith("|What is a tensor?|")
    assert "list of parts" in result.notes[0].message


@harmless
def test_the_default_of_several_templates_is_used(prompt):
    tools = {"name": "tool_use", "template": "tools"}
    assert prompt([tools, {"name": "default", "template": TURNS}]).notes == []
    assert "named tool_use" in prompt([tools]).notes[-1].message


@harmless
def test_a_token_is_missed_only_where_it_is_not_declared_absent(prompt):
    assert "uses bos_token" in prompt("{{ bos_token }}" + TURNS).notes[0].message
    assert prompt("{{ bos_token }}" + TURNS, bos_token=None).notes == []


def test_no_template(prompt):
    result = prompt(None)
    assert (result.text, result.notes[0].code) == (None, "prompt_no_template")


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ raise_exception('tools\nare needed') }}", '"tools are needed"'),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion"),
        ("{% for n in range(99999) %}words{% endfor %}", "more than 32,000 characters"),
        ("{{ raise_exception('x' * 99999) }}", '"TemplateError"'),
        pytest.param("{{ ('x' * 700000000)|length }}", "512 MiB", marks=on_linux),
        pytest.param("{{ eos_token.ljust(700000000)|length }}", "512 MiB", marks=on_linux),
    ],
)
def test_a_failure_is_a_note(prompt, template, cause):
    assert cause in failure(prompt(template))


@pytest.mark.parametrize("limit", ["PROCESSOR_SECONDS", "CLOCK_SECONDS"])
def test_an_endless_template_is_stopped(prompt, monkeypatch, limit):
    monkeypatch.setattr(process, limit, 1)
    endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    assert "was stopped" in failure(prompt(endless))


def test_an_old_jinja_is_refused(prompt, monkeypatch):
    monkeypatch.setattr(jinja2, "__version__", "3.1.5")
    monkeypatch.setattr(process.subprocess, "run", pytest.fail)
    assert "jinja2>=3.1.6" in failure(prompt(TURNS))


def test_no_code_is_imported_from_the_working_folder(prompt, tmp_path, monkeypatch):
    (tmp_path / "random.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    assert prompt("fine").text == "fine"


@pytest.mark.parametrize(
    "expression",
    [
        f"'{SECRET[:9]}' ~ '{SECRET[9:]}'",
        f"'{SECRET}'|list|join('.')",
        f"raise_exception('{SECRET[:9]}' ~ '{SECRET[9:]}')",
        "'/ho' ~ 'me/a1B2/x.bin'",
        "use_auth_token ~ pad_token|list|join('.')",
    ],
)
@harmless
def test_a_template_is_no_way_round_redaction(prompt, expression):
    result = prompt("{{ " + expression + " }}", use_auth_token="a1B2", pad_token=SECRET)
    assert "a1B2" not in repr(result).replace(".", "")


@harmless
def test_what_the_metadata_section_hides_is_hidden_here(prompt):
    assert "a1B2" not in repr(prompt([{"name": SECRET, "template": "password=a1B2 in /data/a1B2/x.bin"}]))


@harmless
def test_redaction_can_be_turned_off(prompt):
    assert prompt(SECRET, redact=False).text == SECRET


@pytest.mark.parametrize(
    "template",
    ["{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "{{ 9 ** (9 ** 9) }}"],
)
def test_the_sandbox_ends_when_its_parent_is_gone(template):
    request = {"template": template, "attempts": [{}], "moment": "2025-01-01", "most_characters": 9}
    command = [sys.executable, sandbox.__file__, "20", str(process.MEMORY_BYTES)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(json.dumps(request).encode())
        child.stdin.close()
        assert child.stdout.read(2) == b"  "
        child.stdout.close()  # as the system does when the parent ends, whatever ended it
        assert child.wait() == -signal.SIGPIPE
