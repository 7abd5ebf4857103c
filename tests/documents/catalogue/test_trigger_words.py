import json

import pytest

import tensordoc
from tensordoc.knowledge.common_tags import is_common_tag

from helpers.builders import ones, write_safetensors

FACTORS = {f"lora_unet_mid_block_attentions_0_proj_in.lora_{side}.weight": ones(4, 4) for side in ("down", "up")}


def adapter(folder, *tags):
    uses = {"images": {tag: 90 - position for position, tag in enumerate(tags)}}
    return write_safetensors(folder / "fox.safetensors", FACTORS, {"ss_tag_frequency": json.dumps(uses)})


def test_a_tag_is_common_only_as_a_whole():
    common = ["1girl", "2boys", "Solo", "looking_at_viewer", "blue eyes", "score_8_up", "white background"]
    assert all(map(is_common_tag, common))
    assert not any(map(is_common_tag, ["han solo", "ohwx woman", "solo leveling", "hatsune miku", "sks"]))


@pytest.mark.parametrize("command", [[], ["--text"], ["--html"], ["card"], ["list"]])
def test_no_output_offers_a_common_tag(tmp_path, run, command):
    out = run(*command, adapter(tmp_path, "1girl", "solo", "long hair", "mossfox")).out
    offered = out.partition("ss_tag_frequency")[0]  # The table of metadata shows all that the file holds.
    assert "mossfox" in offered and "1girl" not in offered and "long hair" not in offered


def test_what_is_left_out_is_said_and_stays_in_json(tmp_path):
    report = tensordoc.describe(adapter(tmp_path, "1girl", "mossfox"))
    assert 'Apart from common tags, its captions most often say "mossfox"' in report.summary
    assert "of 2 caption tags, apart from common ones" in report.to_markdown()
    assert [tag["text"] for tag in report.to_dict()["training"]["tags"]] == ["1girl", "mossfox"]


def test_common_tags_alone_give_no_trigger_words(tmp_path):
    assert "trigger" not in tensordoc.describe(adapter(tmp_path, "1girl", "solo")).summary
    assert tensordoc.list_models(tmp_path).rows[0].trigger_words == ()
