import pytest

from helpers.builders import write_layout


@pytest.mark.parametrize("output", ["--markdown", "--html", "--text"])
def test_every_section_sees_the_redacted_checkpoint(tmp_path, run, output):
    metadata = {"modelspec.title": "tuned from /home/jo/models/x", "general.license": "/home/jo/LICENSE"}
    config = {"model_type": "/home/jo/llama", "quantization_config": {"quant_method": "/home/jo/mine"}}
    text = run(write_layout(tmp_path / "m", {"w": ("I32", 4, 4)}, metadata, config=config), output).out
    assert "tuned from x" in text
    assert "home" not in text
