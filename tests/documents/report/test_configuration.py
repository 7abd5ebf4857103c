import json

import tensordoc

from helpers.builders import write_layout

TOKEN = "hf_" + "aB3dE5gH7j" * 3 + "kL9m"


def report_of(tmp_path, **configs):
    return tensordoc.describe(write_layout(tmp_path / "model.safetensors", {"a.weight": (2, 2)}, **configs))


def test_the_whole_config_is_shown_without_secrets_or_paths(tmp_path):
    config = {"rare_setting": {"nested": [1, 2]}, "token": TOKEN, "_name_or_path": "/home/ada/runs/best"}
    report = report_of(tmp_path, config=config)
    for text in (report.to_markdown(), report.to_html(), json.dumps(report.to_dict())):
        assert "rare_setting" in text
        assert TOKEN not in text
        assert "/home/ada" not in text
    assert report.to_dict()["config"]["rare_setting"] == {"nested": [1, 2]}


def test_only_a_long_list_is_shortened_and_json_has_it_whole(tmp_path):
    report = report_of(tmp_path, config={"id2label": {str(n): f"label {n}" for n in range(1000)}, "zebra": 1})
    markdown = report.to_markdown()
    assert '"zebra": 1' in markdown
    assert "800 more" in markdown
    assert len(report.to_dict()["config"]["id2label"]) == 1000


def test_chat_templates_are_shown_from_either_file(tmp_path):
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }} in its own file")
    report = report_of(tmp_path, tokenizer_config={"chat_template": "{{ bos_token }} in the config"})
    markdown = report.to_markdown()
    assert "```jinja\n{{ messages[0].content }} in its own file\n```" in markdown
    assert "```jinja\n{{ bos_token }} in the config\n```" in markdown
    assert list(report.to_dict()["chat_templates"]) == [
        "chat_template.jinja",
        "tokenizer_config.json:chat_template",
    ]
