import pytest

from tensordoc.documents.report import headlines

from helpers.builders import EXAMPLES, PEBBLE


@pytest.mark.parametrize(
    "arguments",
    [
        *((PEBBLE, f"--{output}") for output in ("markdown", "html", "text", "json")),
        ("card", PEBBLE),
        ("card", PEBBLE, EXAMPLES / "pebble-Q8_0.gguf"),
    ],
)
def test_a_new_row_reaches_every_output(monkeypatch, run, arguments):
    row = headlines.Headline("lucky_number", lambda model: "seventeen")
    monkeypatch.setattr(headlines, "HEADLINES", (*headlines.HEADLINES, row))
    shown = run(*arguments).out
    assert (shown.count("Lucky number"), shown.count("seventeen")) == (1, 1)
